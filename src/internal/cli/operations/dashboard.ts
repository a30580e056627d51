import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { randomBytes } from "node:crypto"
import { layerStoreHealth } from "../../dashboard/health.ts"
import { layer } from "../../dashboard/routes.ts"
import { print } from "../output.ts"
import { Signals } from "../signals.ts"
import { withStore } from "../store.ts"
import { listen, unobserved } from "./listen.ts"

const usualPort = 4680

export const dashboard = Effect.fnUntraced(
  function* ({ port, host }: { port: number | undefined; host: string }) {
    const given = yield* Config.option(Config.Redacted("MILLRACE_DASHBOARD_TOKEN"))
    const fresh = randomBytes(24).toString("hex")
    const routes = Layer.merge(layer({ auth: { token: Option.getOrElse(given, () => fresh) } }), layerStoreHealth)
    const listenOn = (port: number) => listen({ port, host }, "--port")
    const server = yield* port === undefined ? Effect.catch(listenOn(usualPort), () => listenOn(0)) : listenOn(port)
    yield* Layer.build(HttpRouter.serve(routes, unobserved)).pipe(Effect.provideService(HttpServer.HttpServer, server))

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
