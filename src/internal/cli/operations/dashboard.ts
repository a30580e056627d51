import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import * as Option from "effect/Option"
import { randomBytes } from "node:crypto"
import * as Admin from "../../../Admin.ts"
import { makeGauges } from "../../admin/gauges.ts"
import { admitsOf, type Auth } from "../../dashboard/guard.ts"
import { layerStoreHealth } from "../../dashboard/health.ts"
import { layer } from "../../dashboard/routes.ts"
import { listen, withoutRequestLog } from "../http.ts"
import { print } from "../output.ts"
import { Signals } from "../signals.ts"
import { withStore } from "../store.ts"

const usualPort = 4680

/** `/metrics` takes the token, since it names every queue and job. It counts at each request, so it is never stale. */
const layerGauges = (auth: Auth) =>
  HttpRouter.use(
    Effect.fnUntraced(function* (router) {
      const [admits, admin, setGauges] = [admitsOf(auth), yield* Admin.Admin, makeGauges()]
      const metrics = Effect.andThen(Effect.flatMap(admin.status, setGauges), PrometheusMetrics.format()).pipe(
        Effect.match({
          onSuccess: (text) =>
            HttpServerResponse.text(text, { contentType: "text/plain; version=0.0.4; charset=utf-8" }),
          onFailure: () => HttpServerResponse.empty({ status: 503 })
        })
      )
      const refusal = HttpServerResponse.empty({ status: 401, headers: { "www-authenticate": "Bearer" } })
      yield* router.add("GET", "/metrics", (request) =>
        Effect.flatMap(admits(request, request.headers.authorization?.replace(/^Bearer /i, "") ?? ""), (admitted) =>
          admitted ? metrics : Effect.succeed(refusal)
        )
      )
    })
  ).pipe(Layer.provide(Admin.layer))

export const dashboard = Effect.fnUntraced(
  function* ({ port, host }: { port: number | undefined; host: string }) {
    const given = yield* Config.option(Config.Redacted("MILLRACE_DASHBOARD_TOKEN"))
    const fresh = randomBytes(24).toString("hex")
    const auth = { token: Option.getOrElse(given, () => fresh) }
    const routes = Layer.mergeAll(layer({ auth }), layerStoreHealth, layerGauges(auth))
    const listenOn = (port: number) => listen({ port, host }, "--port")
    const server = yield* port === undefined ? Effect.catch(listenOn(usualPort), () => listenOn(0)) : listenOn(port)
    yield* Layer.build(HttpRouter.serve(routes, withoutRequestLog)).pipe(
      Effect.provideService(HttpServer.HttpServer, server)
    )

    const signalled = yield* (yield* Signals).take
    const url = HttpServer.formatAddress(server.address)
    // A lasting token must not reach the log of whatever runs this.
    yield* print(
      Option.isSome(given)
        ? `Dashboard: ${url}/ (sign in with the token in MILLRACE_DASHBOARD_TOKEN)`
        : `Dashboard: ${url}/#token=${fresh}`
    )
    yield* signalled
  },
  Effect.scoped,
  (serving) => withStore(serving)
)
