import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import type { JobStore } from "../../../JobStore.ts"
import { layerHealth } from "../../dashboard/health.ts"
import type { CommandError } from "../output.ts"
import { listen, unobserved } from "./listen.ts"

/** Serves /health/live, /health/ready and /metrics: on every interface by default, since probes come from outside. */
export const serveHealth = (address: {
  readonly port: number
  readonly host?: string | undefined
}): Layer.Layer<never, CommandError, JobStore> =>
  HttpRouter.serve(Layer.merge(layerHealth, PrometheusMetrics.layerHttp()), unobserved).pipe(
    Layer.provide(Layer.effect(HttpServer.HttpServer, listen(address, "--health-port")))
  )
