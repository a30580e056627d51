/** Carries a trace from an enqueue to its handler, and costs nothing where no tracer collects spans. */
import type * as Fiber from "effect/Fiber"
import * as Tracer from "effect/Tracer"

/** Effect's default tracer makes spans that go nowhere. */
export const isTracing = ({ cache }: Fiber.Fiber<unknown, unknown>): boolean =>
  cache.tracerEnabled && cache.tracer !== undefined && cache.tracer !== Tracer.nativeTracer

/** OpenTelemetry's type for each of our operations. */
const operationTypes = { enqueue: "send", process: "process" }

export const attributesOf = (
  { queue, name }: { readonly queue: string; readonly name: string },
  operation: keyof typeof operationTypes
) => ({
  "messaging.system": "millrace",
  "messaging.operation.name": operation,
  "messaging.operation.type": operationTypes[operation],
  "messaging.destination.name": queue,
  "millrace.job": name
})

export const toTraceparent = (span: Tracer.AnySpan): string =>
  `00-${span.traceId}-${span.spanId}-${span.sampled ? "01" : "00"}`

export const fromTraceparent = (traceparent: string | undefined): Tracer.ExternalSpan | undefined => {
  const [, traceId, spanId, flags] = /^00-(\w+)-(\w+)-(\w\w)$/.exec(traceparent ?? "") ?? []
  return traceId ? Tracer.externalSpan({ traceId, spanId, sampled: (parseInt(flags, 16) & 1) === 1 }) : undefined
}
