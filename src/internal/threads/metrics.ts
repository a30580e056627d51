/** Repeats a thread's metric updates on the main thread, where the application's exporter reads them. */
import * as Context from "effect/Context"
import * as Metric from "effect/Metric"

type Metadata = Metric.Metric.Metadata<unknown, unknown>

/** A series as it was before its first update, which is enough to define it again. */
type Series = Exclude<Metric.Metric.Snapshot, { readonly type: "Summary" }>

type Update = readonly [series: Series, operation: "update" | "modify", input: unknown]

export interface Measured {
  readonly _tag: "Measured"
  readonly updates: ReadonlyArray<Update>
}

const maxUpdates = 1_000

/** A registry for a thread. A summary is not forwarded, since its age and size cannot be read to define it again. */
export const forwardingRegistry = (send: (measured: Measured) => void): Metric.MetricRegistry => {
  const updates: Array<Update> = []
  const flush = (): void => {
    if (updates.length > 0) send({ _tag: "Measured", updates: updates.splice(0) })
  }
  const forward = ({ hooks, ...identity }: Metadata): Metadata["hooks"] => {
    // The state of a series is the one that goes with its type.
    const series = { ...identity, state: hooks.get(Context.empty()) } as Series
    const both = (operation: Update[1]) => (input: unknown, context: Context.Context<never>) => {
      hooks[operation](input, context)
      const count = updates.push([series, operation, input])
      if (count === 1) queueMicrotask(flush)
      if (count === maxUpdates) flush()
    }
    return { get: hooks.get, update: both("update"), modify: both("modify") }
  }
  return new (class extends Map<string, Metadata> {
    override set(key: string, metadata: Metadata): this {
      // In place, because the update that registers a series goes on to use this very object.
      if (metadata.type !== "Summary") Object.assign(metadata, { hooks: forward(metadata) })
      return super.set(key, metadata)
    }
  })()
}

const define = ({ attributes, description, id, state, type }: Series): Metric.Metric<never, unknown> => {
  const options = { attributes, description }
  switch (type) {
    case "Counter": {
      const counting = { ...options, incremental: state.incremental }
      return typeof state.count === "bigint"
        ? Metric.counter(id, { ...counting, bigint: true })
        : Metric.counter(id, counting)
    }
    case "Gauge":
      return typeof state.value === "bigint"
        ? Metric.gauge(id, { ...options, bigint: true })
        : Metric.gauge(id, options)
    case "Frequency":
      return Metric.frequency(id, { ...options, preregisteredWords: [...state.occurrences.keys()] })
    case "Histogram":
      return Metric.histogram(id, { ...options, boundaries: state.buckets.map(([boundary]) => boundary) })
  }
}

export const record = ({ updates }: Measured, context: Context.Context<never>): void => {
  const metrics = new Map<Series, Metric.Metric<never, unknown>>()
  for (const [series, operation, input] of updates) {
    const metric = metrics.get(series) ?? define(series)
    metrics.set(series, metric)
    // The same metric has accepted this input in the thread.
    metric[`${operation}Unsafe`](input as never, context)
  }
}
