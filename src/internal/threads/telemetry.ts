/** A thread has no logger, tracer or exporter of its own: it reports to those of the fiber that handed it the task. */
import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import type * as LogLevel from "effect/LogLevel"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import * as References from "effect/References"
import * as Tracer from "effect/Tracer"
import { forwardingRegistry, type Measured, record } from "./metrics.ts"
import {
  pack,
  packCause,
  packRecord,
  type Portable,
  type PortableCause,
  type PortableRecord,
  unpack,
  unpackCause,
  unpackRecord
} from "./portable.ts"

export interface SpanId {
  readonly traceId: string
  readonly spanId: string
  readonly sampled: boolean
}

/** What a task inherits from the fiber that handed it over. */
export interface Origin {
  readonly minimumLogLevel: LogLevel.LogLevel
  readonly parent: SpanId | undefined
  /** Whether anybody collects spans. If nobody does, they are not sent. */
  readonly collected: boolean
}

export interface Logged {
  readonly _tag: "Logged"
  readonly task: number | undefined
  readonly level: LogLevel.LogLevel
  readonly message: Portable
  readonly cause: PortableCause
  readonly annotations: PortableRecord
  readonly logSpans: ReadonlyArray<[label: string, timestamp: number]>
  readonly span: SpanId | undefined
}

export interface SpanStarted extends SpanId {
  readonly _tag: "SpanStarted"
  readonly task: number
  readonly name: string
  readonly kind: Tracer.SpanKind
  readonly parent: SpanId | undefined
  readonly startTime: bigint
}

export interface SpanEnded {
  readonly _tag: "SpanEnded"
  readonly spanId: string
  readonly endTime: bigint
  readonly failure: PortableCause | undefined
  readonly attributes: PortableRecord
  readonly events: ReadonlyArray<readonly [name: string, time: bigint, attributes: PortableRecord]>
  readonly links: ReadonlyArray<readonly [span: SpanId, attributes: PortableRecord]>
}

export type Telemetry = Logged | SpanStarted | SpanEnded | Measured

type Send = (telemetry: Telemetry) => void

/** The task that a fiber in a thread works for. */
const CurrentTask = Context.Reference<number | undefined>("millrace/threads/CurrentTask", {
  defaultValue: () => undefined
})

const idOf = ({ traceId, spanId, sampled }: Tracer.AnySpan): SpanId => ({ traceId, spanId, sampled })

const currentSpanId = (context: Context.Context<never>): SpanId | undefined => {
  const span = Context.getOrUndefined(context, Tracer.ParentSpan)
  return span && idOf(span)
}

export const originOf = (context: Context.Context<never>): Origin => ({
  minimumLogLevel: Context.get(context, References.MinimumLogLevel),
  parent: currentSpanId(context),
  collected:
    Context.get(context, References.TracerEnabled) && Context.get(context, Tracer.Tracer) !== Tracer.nativeTracer
})

const forwardingLogger = (send: Send) =>
  Logger.make(({ cause, fiber, logLevel, message }) =>
    send({
      _tag: "Logged",
      task: fiber.getRef(CurrentTask),
      level: logLevel,
      message: pack(message),
      cause: packCause(cause),
      annotations: packRecord(fiber.getRef(References.CurrentLogAnnotations)),
      logSpans: fiber.getRef(References.CurrentLogSpans),
      span: currentSpanId(fiber.context)
    })
  )

class ForwardedSpan extends Tracer.NativeSpan {
  readonly #send: Send

  constructor(options: ConstructorParameters<typeof Tracer.NativeSpan>[0], task: number, send: Send) {
    super(options)
    this.#send = send
    const { name, kind, startTime } = options
    const parent = Option.getOrUndefined(Option.map(options.parent, idOf))
    send({ _tag: "SpanStarted", ...idOf(this), task, name, kind, parent, startTime })
  }

  override end(endTime: bigint, exit: Exit.Exit<unknown, unknown>): void {
    super.end(endTime, exit)
    this.#send({
      _tag: "SpanEnded",
      spanId: this.spanId,
      endTime,
      failure: Exit.isFailure(exit) ? packCause(exit.cause) : undefined,
      attributes: packRecord(Object.fromEntries(this.attributes)),
      events: this.events.map(([name, time, attributes]) => [name, time, packRecord(attributes)]),
      links: this.links.map(({ span, attributes }) => [idOf(span), packRecord(attributes)])
    })
  }
}

/** The logger and metrics of a thread. Outside a task every level is sent, and the main thread filters. */
export const forwarding = (send: Send): Context.Context<never> =>
  Context.make(Logger.CurrentLoggers, new Set([forwardingLogger(send)])).pipe(
    Context.add(References.MinimumLogLevel, "All"),
    Context.add(Metric.MetricRegistry, forwardingRegistry(send))
  )

/** Makes a thread's context that of a task, which goes on from the fiber that handed it over. */
export const inherit = (
  context: Context.Context<never>,
  task: number,
  { collected, minimumLogLevel, parent }: Origin,
  send: Send
): Context.Context<never> => {
  const logging = Context.add(Context.add(context, CurrentTask, task), References.MinimumLogLevel, minimumLogLevel)
  const placed = parent ? Context.add(logging, Tracer.ParentSpan, Tracer.externalSpan(parent)) : logging
  if (!collected) return placed
  return Context.add(placed, Tracer.Tracer, Tracer.make({ span: (options) => new ForwardedSpan(options, task, send) }))
}

export interface Mirror {
  readonly replay: (telemetry: Telemetry) => void
  /** Ends the spans that the thread left open when it ended. */
  readonly abandon: (reason: string) => void
}

/** `contextOf` gives the context of the fiber that handed over a task, or one to use for what belongs to no task. */
export const makeMirror = (
  contextOf: (task: number | undefined) => Context.Context<never>,
  clock: Clock.Clock
): Mirror => {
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
      else if (telemetry._tag === "Measured") record(telemetry, contextOf(undefined))
      else end(telemetry)
    },
    abandon: (reason) => {
      const now = clock.currentTimeNanosUnsafe()
      for (const span of open.values()) span.end(now, Exit.die(new Error(reason)))
      open.clear()
    }
  }
}
