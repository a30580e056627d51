/** OpenTelemetry export for `millrace run`, set up by the standard `OTEL_*` variables. */
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as Layer from "effect/Layer"
import * as OtlpLogger from "effect/observability/OtlpLogger"
import * as OtlpMetrics from "effect/observability/OtlpMetrics"
import * as OtlpSerialization from "effect/observability/OtlpSerialization"
import * as OtlpTracer from "effect/observability/OtlpTracer"
import { randomUUID } from "node:crypto"
import { CommandError } from "./output.ts"

const serializations: Readonly<Record<string, Layer.Layer<OtlpSerialization.OtlpSerialization> | undefined>> = {
  "http/protobuf": OtlpSerialization.layerProtobuf,
  "http/json": OtlpSerialization.layerJson
}

const exporters = { TRACES: OtlpTracer, METRICS: OtlpMetrics, LOGS: OtlpLogger }

/** OpenTelemetry's own defaults. Without them Effect exports nothing. */
const defaults = { OTEL_TRACES_EXPORTER: "otlp", OTEL_METRICS_EXPORTER: "otlp", OTEL_LOGS_EXPORTER: "otlp" }

const refuse = (message: string) => Layer.effectDiscard(Effect.fail(new CommandError({ message })))

/** Exports each signal that has an endpoint, its own or the common one. */
export const telemetryLayer = (given: NodeJS.ProcessEnv): Layer.Layer<never, CommandError> => {
  // To OpenTelemetry, an empty variable is one that is not set.
  const { OTEL_SDK_DISABLED: disabled, ...env }: Record<string, string> = Object.fromEntries(
    Object.entries(given).flatMap(([name, value]) => (name.startsWith("OTEL_") && value ? [[name, value]] : []))
  )
  if (disabled?.trim().toLowerCase() === "true") return Layer.empty

  const describes = (attribute: string) =>
    env.OTEL_RESOURCE_ATTRIBUTES?.split(",").some((pair) => pair.split("=")[0].trim() === attribute)
  const resource = {
    serviceName: env.OTEL_SERVICE_NAME || describes("service.name") ? undefined : "millrace",
    // Without it, the counters of all processes would be one series, each overwriting the others.
    attributes: describes("service.instance.id") ? {} : { "service.instance.id": randomUUID() }
  }

  const layers = Object.entries(exporters).map(([signal, exporter]): Layer.Layer<never, CommandError> => {
    const variable = (setting: string) =>
      [`OTEL_EXPORTER_OTLP_${signal}_${setting}`, `OTEL_EXPORTER_OTLP_${setting}`].find((name) => name in env)
    const endpoint = variable("ENDPOINT")
    if (endpoint === undefined) return Layer.empty
    if (!/^https?:\/\/./.test(env[endpoint]) || !URL.canParse(env[endpoint])) {
      return refuse(`${endpoint} must be a URL such as http://127.0.0.1:4318.`)
    }
    const protocol = variable("PROTOCOL")
    const serialization = serializations[protocol === undefined ? "http/protobuf" : env[protocol]]
    if (serialization === undefined) return refuse(`${protocol} must be "http/protobuf" or "http/json".`)
    return Layer.provide(exporter.layerFromConfig({ resource }), [serialization, FetchHttpClient.layer])
  })
  const config = ConfigProvider.layer(ConfigProvider.fromEnv({ env: { ...defaults, ...env } }))
  return Layer.provide(Layer.mergeAll(Layer.empty, ...layers), config)
}
