/** The HTTP servers of `run --health-port` and `dashboard`. */
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import { createServer, type IncomingMessage, ServerResponse } from "node:http"
import type { JobStore } from "../../JobStore.ts"
import { skipLengthCheck } from "../dashboard/contentLength.ts"
import { layerHealth } from "../dashboard/health.ts"
import { messageOf } from "../jobFiles/error.ts"
import { CommandError } from "./output.ts"

class UncheckedResponse<Request extends IncomingMessage> extends ServerResponse<Request> {
  constructor(...args: [Request]) {
    super(...args)
    skipLengthCheck(this)
  }
}

const makeServer = () => createServer({ ServerResponse: UncheckedResponse })

/** A listening server for as long as the scope is open. `flag` is the one that chooses its port. */
export const listen = (address: { readonly port: number; readonly host?: string | undefined }, flag: string) =>
  address.port < 0 || address.port > 65_535
    ? Effect.fail(new CommandError({ message: `${flag} must be from 0 to 65535, not ${address.port}.` }))
    : NodeHttpServer.make(makeServer, { ...address, gracefulShutdownTimeout: "1 second" }).pipe(
        Effect.mapError(
          ({ cause }) => new CommandError({ message: `Cannot ${messageOf(cause)}. Choose another port with ${flag}.` })
        )
      )

/** Polls and probes would drown the log. */
export const withoutRequestLog = { disableLogger: true, disableListenLog: true }

/** Serves /health/live, /health/ready and /metrics: on every interface by default, since probes come from outside. */
export const serveHealth = (address: {
  readonly port: number
  readonly host?: string | undefined
}): Layer.Layer<never, CommandError, JobStore> =>
  HttpRouter.serve(Layer.merge(layerHealth, PrometheusMetrics.layerHttp()), withoutRequestLog).pipe(
    Layer.provide(Layer.effect(HttpServer.HttpServer, listen(address, "--health-port")))
  )
