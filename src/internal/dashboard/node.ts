import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as NodeHttpServerRequest from "@effect/platform-node/NodeHttpServerRequest"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import type { IncomingMessage, ServerResponse } from "node:http"
import type { JobStore } from "../../JobStore.ts"
import { layer, type Options } from "./routes.ts"

export type Handler = (request: IncomingMessage, response: ServerResponse) => void

/** `express.json()` reads the body before any handler does, and leaves what it parsed on the request. */
const withParsedBody = (request: HttpServerRequest): HttpServerRequest => {
  const source = NodeHttpServerRequest.toIncomingMessage(request)
  if (!source.readableEnded || !Predicate.hasProperty(source, "body")) return request
  return Object.create(request, { text: { value: Effect.succeed(JSON.stringify(source.body) ?? "") } })
}

/** The same routes as a request listener, for `node:http`, Express and their kin. It works while the scope is open. */
export const makeHandler = (options: Options): Effect.Effect<Handler, never, JobStore | Scope.Scope> =>
  Effect.flatMap(Effect.all([HttpRouter.toHttpEffect(layer(options)), Effect.scope]), ([routes, scope]) =>
    NodeHttpServer.makeHandler(Effect.updateService(routes, HttpServerRequest, withParsedBody), { scope })
  )
