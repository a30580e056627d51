import * as Effect from "effect/Effect"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import * as Admin from "../../Admin.ts"
import type { JobStore } from "../../JobStore.ts"
import { Api, Guard } from "./api.ts"
import { pageResponse } from "./document.ts"
import { type Auth, makeGuard } from "./guard.ts"
import { handlers } from "./handlers.ts"
import { layerRequestLimits } from "./requestLimits.ts"

/** Options of `layer`, `handler` and `makeHandler`. */
export interface Options {
  /** Who may use it. There is no default: the dashboard shows payloads and can delete jobs. */
  readonly auth: Auth
  /** The path under which it is served, such as "/admin/jobs". By default the root. */
  readonly prefix?: string | undefined
}

const routerUnder = (prefix: string) => {
  if (!/^(\/[^:*?#]*)?$/.test(prefix)) {
    throw new TypeError(`The dashboard's prefix must be a path such as "/admin/jobs", not ${JSON.stringify(prefix)}.`)
  }
  return Layer.effect(
    HttpRouter.HttpRouter,
    Effect.map(HttpRouter.HttpRouter, (router) => (prefix === "" || prefix === "/" ? router : router.prefixed(prefix)))
  )
}

/**
 * Adds the page, and the API under `/api`, to an `HttpRouter`.
 *
 * **Example**
 *
 * ```ts
 * import { Layer } from "effect"
 * import { HttpRouter } from "effect/http"
 * import { MemoryStore } from "millrace"
 * import { Dashboard } from "millrace/dashboard"
 *
 * const routes = Dashboard.layer({ prefix: "/admin/jobs", auth: { token: crypto.randomUUID() } })
 * const { handler, dispose } = HttpRouter.toWebHandler(Layer.provide(routes, MemoryStore.layer))
 * ```
 *
 * Throws a `TypeError` if `auth` is missing or an option is bad.
 */
export const layer = (options: Options): Layer.Layer<never, never, HttpRouter.HttpRouter | JobStore> =>
  Layer.mergeAll(
    HttpRouter.add("GET", "/", pageResponse),
    HttpApiBuilder.layer(Api, { openapiPath: "/api/openapi.json" })
  ).pipe(
    Layer.provide(handlers),
    Layer.provide([
      Admin.layer,
      Layer.succeed(Guard, makeGuard(options?.auth)),
      layerRequestLimits,
      HttpServer.layerServices
    ]),
    Layer.provide(routerUnder(options.prefix ?? "")),
    // Two dashboards in one server must not share their handlers, which hold the guard.
    Layer.fresh
  )
