import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as HttpEffect from "effect/http/HttpEffect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import { createHash, timingSafeEqual } from "node:crypto"
import { Forbidden, Guard, Unauthorized } from "./api.ts"

/** How the dashboard decides who may use it. */
export type Auth =
  /** Requests carry `Authorization: Bearer TOKEN`. At least 16 characters. */
  | { readonly token: string | Redacted.Redacted<string> }
  /** Your own check, such as of a session cookie. Only `true` lets a request in. */
  | { readonly authorize: (request: HttpServerRequest) => boolean | PromiseLike<boolean> | Effect.Effect<boolean> }
  /** Whoever reaches these routes may read and change everything: something in front of them must guard them. */
  | "none"

type Admits = (request: HttpServerRequest, bearer: string) => Effect.Effect<unknown>

const digest = (text: string) => createHash("sha256").update(text).digest()

export const admitsOf = (auth: Auth): Admits => {
  if (auth === "none") return () => Effect.succeed(true)
  if (Predicate.hasProperty(auth, "token")) {
    const token = Redacted.isRedacted(auth.token) ? Redacted.value(auth.token) : auth.token
    if (!Predicate.isString(token) || !/^[!-~]{16,}$/.test(token.trim())) {
      throw new TypeError(
        "The dashboard's token must be at least 16 ASCII characters, without spaces. `openssl rand -hex 24` makes one."
      )
    }
    const expected = digest(token.trim())
    return (_request, bearer) => Effect.succeed(timingSafeEqual(digest(bearer), expected))
  }
  if (Predicate.isFunction(auth?.authorize)) {
    return (request) =>
      Effect.suspend(() => {
        const answer = auth.authorize(request)
        return Effect.isEffect(answer) ? answer : Effect.promise(async () => answer)
      })
  }
  throw new TypeError(
    "The dashboard shows payloads and can delete jobs, so it needs `auth`: { token }, { authorize }, " +
      'or "none" if something in front of it already checks who is asking.'
  )
}

/** A browser adds the user's cookies to a form that any site posts, but it also says where the form came from. */
const isFromAnotherOrigin = ({ headers }: HttpServerRequest): boolean => {
  const site = headers["sec-fetch-site"]
  if (site !== undefined) return site !== "same-origin"
  if (headers.origin === undefined) return false
  return !URL.canParse(headers.origin) || new URL(headers.origin).host !== (headers["x-forwarded-host"] ?? headers.host)
}

const addHeaders = (headers: Record<string, string>) =>
  HttpEffect.appendPreResponseHandler((_request, response) =>
    Effect.succeed(HttpServerResponse.setHeaders(response, headers))
  )

/** Logs a server error here: the caller sees only a 500, and request logging may be off. */
const logDefects = <A, E, R>(answer: Effect.Effect<A, E, R>) =>
  Effect.tapDefect(answer, (defect) => Effect.logError("The dashboard could not answer", Cause.die(defect)))

/** Builds the check of each request. Throws if `auth` is missing or invalid. */
export const makeGuard = (auth: Auth): Guard["Service"] => {
  const admits = admitsOf(auth)
  const refuse = Predicate.hasProperty(auth, "token")
    ? Effect.andThen(
        addHeaders({ "www-authenticate": "Bearer" }),
        new Unauthorized({ message: "Send the dashboard's token as `Authorization: Bearer TOKEN`." })
      )
    : Effect.fail(new Unauthorized({ message: "Sign in to the application that serves this dashboard." }))
  return Guard.of({
    bearer: Effect.fnUntraced(function* (endpoint, { credential }) {
      const request = yield* HttpServerRequest
      yield* addHeaders({ "cache-control": "no-store", "x-content-type-options": "nosniff" })
      if ((yield* admits(request, Redacted.value(credential))) !== true) return yield* refuse
      if (request.method !== "GET" && request.method !== "HEAD" && isFromAnotherOrigin(request)) {
        return yield* new Forbidden({ message: "A page of another origin may not change anything here." })
      }
      return yield* endpoint
    }, logDefects)
  })
}
