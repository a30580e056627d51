/** OpenTelemetry export for `millrace run`, set up by the standard `OTEL_*` variables. */
import * as ConfigProvider from "effect/ConfigProvider"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as Layer from "effect/Layer"
import * as Otlp from "effect/observability/Otlp"
import * as OtlpSerialization from "effect/observability/OtlpSerialization"
import { CommandError } from "./output.ts"

const serializations: Readonly<Record<string, Layer.Layer<OtlpSerialization.OtlpSerialization> | undefined>> = {
  "http/protobuf": OtlpSerialization.layerProtobuf,
  "http/json": OtlpSerialization.layerJson
}

/** OpenTelemetry's own defaults. Without them Effect exports nothing. */
const defaults = ConfigProvider.fromUnknown({
  OTEL_TRACES_EXPORTER: "otlp",
  OTEL_METRICS_EXPORTER: "otlp",
  OTEL_LOGS_EXPORTER: "otlp"
})

export const telemetryLayer = (env: NodeJS.ProcessEnv): Layer.Layer<never, CommandError> => {
  const refuse = (message: string) => Layer.effectDiscard(Effect.fail(new CommandError({ message })))
  const serialization = serializations[env.OTEL_EXPORTER_OTLP_PROTOCOL || "http/protobuf"]
  if (serialization === undefined) return refuse('OTEL_EXPORTER_OTLP_PROTOCOL must be "http/protobuf" or "http/json".')
  if (!/^https?:\/\/./.test(env.OTEL_EXPORTER_OTLP_ENDPOINT ?? "")) {
    return refuse("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as http://127.0.0.1:4318.")
  }
  const named = env.OTEL_SERVICE_NAME || env.OTEL_RESOURCE_ATTRIBUTES?.includes("service.name=")
  return Otlp.layerFromConfig({ resource: { serviceName: named ? undefined : "millrace" } }).pipe(
    Layer.provide([serialization, FetchHttpClient.layer, ConfigProvider.layerAdd(defaults)])
  )
}
