import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as NodeHttpServerRequest from "@effect/platform-node/NodeHttpServerRequest"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Predicate from "effect/Predicate"
import * as Scope from "effect/Scope"
import type { IncomingMessage, ServerResponse } from "node:http"
import type { JobStore } from "../../JobStore.ts"
import type { App } from "../jobFiles/types.ts"
import { contextOf } from "../util/appContext.ts"
import { skipLengthCheck } from "./contentLength.ts"
import { layer, type Options } from "./routes.ts"

/** A request listener for `node:http` or Express. */
export type Handler = (request: IncomingMessage, response: ServerResponse) => void

/** `express.json()` reads the body before any handler does, and leaves what it parsed on the request. */
const withParsedBody = (request: HttpServerRequest): HttpServerRequest => {
  const source = NodeHttpServerRequest.toIncomingMessage(request)
  if (!source.readableEnded || !Predicate.hasProperty(source, "body")) return request
  return Object.create(request, { text: { value: Effect.succeed(JSON.stringify(source.body) ?? "") } })
}

/** Returns the dashboard as a request listener for `node:http` or Express. It works while the scope is open. */
export const makeHandler = Effect.fnUntraced(function* (
  options: Options
): Effect.fn.Return<Handler, never, JobStore | Scope.Scope> {
  const routes = Effect.updateService(yield* HttpRouter.toHttpEffect(layer(options)), HttpServerRequest, withParsedBody)
  const handle = yield* NodeHttpServer.makeHandler(routes, { scope: yield* Effect.scope })
  return (request, response) => handle(request, skipLengthCheck(response))
})

/** Returns the dashboard as a request listener, for the `app` of `millrace/app`. It holds nothing open, so there is nothing to stop. */
export const handler = (app: App, options: Options): Handler =>
  Effect.runSyncWith(contextOf(app))(Scope.provide(makeHandler(options), Scope.makeUnsafe()))
