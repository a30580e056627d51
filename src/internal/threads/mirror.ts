/** Replays one thread's logs and spans on the main thread. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as References from "effect/References"
import * as Tracer from "effect/Tracer"
import { unpack, unpackCause, unpackRecord } from "./portable.ts"
import type { Logged, SpanEnded, SpanId, SpanStarted, Telemetry } from "./telemetry.ts"

export interface Mirror {
  readonly replay: (telemetry: Telemetry) => void
  /** Ends the spans that the thread left open when it ended. */
  readonly abandon: (reason: string) => void
}

/** `contextOf` gives the context of the fiber that handed over a task, or one to use for what belongs to no task. */
export const make = (contextOf: (task: number | undefined) => Context.Context<never>): Mirror => {
  const open = new Map<string, Tracer.Span>()

  const resolve = (id: SpanId, context: Context.Context<never>): Tracer.AnySpan => {
    const own = Context.getOrUndefined(context, Tracer.ParentSpan)
    return open.get(id.spanId) ?? (own?.spanId === id.spanId ? own : Tracer.externalSpan(id))
  }

  const log = (logged: Logged) => {
    const context = contextOf(logged.task)
    if (logged.level === "All" || logged.level === "None") return
    const message = [unpack(logged.message)].flat()
    const write = Effect.logWithLevel(logged.level)(...message, unpackCause(logged.cause)).pipe(
      Effect.annotateLogs(unpackRecord(logged.annotations)),
      Effect.updateService(References.CurrentLogSpans, (outer) => [...logged.logSpans, ...outer]),
      // A task has applied its level already, and may have lowered it.
      Effect.updateService(References.MinimumLogLevel, (level) => (logged.task === undefined ? level : "All"))
    )
    Effect.runForkWith(context)(
      logged.span ? Effect.provideService(write, Tracer.ParentSpan, resolve(logged.span, context)) : write
    )
  }

  const start = ({ kind, name, parent, sampled, spanId, startTime, task, traceId }: SpanStarted) => {
    const context = contextOf(task)
    const span = Context.get(context, Tracer.Tracer).span({
      name,
      kind,
      sampled,
      startTime,
      parent: Option.fromUndefinedOr(parent && resolve(parent, context)),
      root: parent === undefined,
      annotations: Context.empty(),
      links: []
    })
    // The thread has already put its own ids in outgoing requests and enqueued jobs, and a tracer cannot be given ids.
    Reflect.defineProperty(span, "spanId", { value: spanId })
    Reflect.defineProperty(span, "traceId", { value: traceId })
    open.set(spanId, span)
  }

  const end = ({ attributes, endTime, events, failure, links, spanId }: SpanEnded) => {
    const span = open.get(spanId)
    if (span === undefined) return
    open.delete(spanId)
    for (const [key, value] of attributes) span.attribute(key, unpack(value))
    for (const [name, time, fields] of events) span.event(name, time, unpackRecord(fields))
    span.addLinks(links.map(([id, fields]) => ({ span: Tracer.externalSpan(id), attributes: unpackRecord(fields) })))
    span.end(endTime, failure ? Exit.failCause(unpackCause(failure)) : Exit.void)
  }

  return {
    replay: (telemetry) => {
      if (telemetry._tag === "Logged") log(telemetry)
      else if (telemetry._tag === "SpanStarted") start(telemetry)
      else end(telemetry)
    },
    abandon: (reason) => {
      const now = BigInt(Date.now()) * 1_000_000n
      for (const span of open.values()) span.end(now, Exit.die(new Error(reason)))
      open.clear()
    }
  }
}
