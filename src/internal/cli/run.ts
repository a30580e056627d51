import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { plural } from "../admin/words.ts"
import { type ResolvedPool, resolvePools } from "../engine/config.ts"
import { FiresSchedules } from "../engine/recurring/Scheduler.ts"
import { workPools } from "../engine/Supervisor.ts"
import { findSettings, type Settings } from "../jobFiles/config.ts"
import type { JobFile } from "../jobFiles/jobFile.ts"
import { configuredLogger, loggerLayer, logLevelLayer, logStrayRejections } from "../jobFiles/logger.ts"
import { announce, loadJobsToWork, poolsOf, resourcesToWork, threadsLayer } from "../jobFiles/pools.ts"
import { reportLeftBehind, storeLayer } from "../jobFiles/store.ts"
import { reportDrain, untilDrained } from "./drain.ts"
import { Signals } from "./signals.ts"
import { writeTypes } from "./types.ts"
import { isWatched, watch } from "./watch.ts"

interface RunInput {
  readonly drain: boolean
  readonly watch: boolean
  readonly json: boolean
  readonly healthPort: number | undefined
  readonly healthHost: string | undefined
}

export const run = Effect.fnUntraced(
  function* (input: RunInput) {
    if (input.watch && !isWatched) return yield* watch(input)
    const settings = yield* findSettings(process.cwd())
    const services = Layer.provideMerge(threadsLayer(settings), storeLayer(settings))
    yield* loadJobsToWork(settings).pipe(
      Effect.tap((jobs) =>
        isWatched ? Effect.catch(writeTypes(settings, jobs), ({ message }) => Effect.logWarning(message)) : Effect.void
      ),
      Effect.flatMap((jobs) => Effect.provide(work(settings, jobs, input), services)),
      // These read the environment, which the config may have added to.
      Effect.provide(Layer.provideMerge(telemetry, Layer.merge(logLevel, configuredLogger(settings))))
    )
  },
  (effect, { json }) => Effect.provide(effect, loggerLayer(process.stdout, json))
)

/** `--log-level` wins. The layer is `fresh`, because it was already built once, before the config was read. */
const logLevel = Layer.unwrap(
  Effect.map(Effect.serviceOption(GlobalFlag.LogLevel), (flag) =>
    Option.isSome(Option.flatten(flag)) ? Layer.empty : Layer.fresh(logLevelLayer)
  )
)

const namesEndpoint = ([name, value]: [string, unknown]) => /^OTEL_EXPORTER_OTLP_(\w+_)?ENDPOINT$/.test(name) && value

const telemetry = Layer.unwrap(
  Effect.promise(async () =>
    Object.entries(process.env).some(namesEndpoint)
      ? (await import("./telemetry.ts")).telemetryLayer(process.env)
      : Layer.empty
  )
)

const work = Effect.fnUntraced(function* (settings: Settings, jobs: ReadonlyArray<JobFile>, input: RunInput) {
  const resources = yield* resourcesToWork(settings, jobs)
  const resolved = yield* resolvePools(poolsOf(resources, jobs, !input.drain))
  const readable = process.stdout.isTTY && !input.json
  yield* logStrayRejections

  if (input.healthPort !== undefined) {
    const { serveHealth } = yield* Effect.promise(() => import("./http.ts"))
    yield* Layer.build(serveHealth({ port: input.healthPort, host: input.healthHost }))
  }

  const signalled = yield* (yield* Signals).take
  yield* announce(settings, jobs)
  yield* reportLeftBehind(settings)
  yield* listLoaded(settings, resolved, input.drain)
  const stop = Effect.as(
    Effect.andThen(
      signalled,
      Effect.logInfo("Stopping: running jobs get time to finish. Press Ctrl-C again to exit now")
    ),
    "signalled"
  )
  const started = Latch.makeUnsafe(false)
  // Even with nothing to do, the pools must start: that tells the store of their jobs' versions and former names.
  const drained = Effect.andThen(started.await, untilDrained(resolved, readable))
  // The loser of a race is interrupted, and for the pools that is a graceful shutdown.
  const ending = yield* Effect.raceFirst(
    Effect.provideService(workPools(resolved, started.open), FiresSchedules, !input.drain),
    input.drain ? Effect.raceFirst(drained, stop) : stop
  )
  yield* input.drain ? reportDrain(resolved, readable) : Effect.logInfo("Stopped")
  // A drain that was cut short must not look like success to the script that runs it.
  if (input.drain && ending === "signalled") return yield* Effect.interrupt
}, Effect.scoped)

const listLoaded = Effect.fnUntraced(function* (
  { workerPoolSize }: Settings,
  resolved: ReadonlyArray<ResolvedPool>,
  drain: boolean
) {
  let total = 0
  for (const { queue, handlers, crons, loops } of resolved) {
    const loaded = (name: string, fields: object) =>
      Effect.annotateLogs(Effect.logInfo(`Loaded ${name}`), { queue, ...fields })
    for (const { name } of handlers.map(({ config }) => config.definition)) {
      const timetable = crons.find((cron) => cron.name === name)?.timetable
      yield* loaded(name, timetable ? { schedule: timetable.expression, next: nextTick(timetable) } : {})
    }
    for (const { name } of loops) yield* loaded(name, { schedule: "continuous" })
    total += handlers.length + loops.length
  }
  const where = workerPoolSize === 0 ? "inline" : `in up to ${plural(workerPoolSize, "thread")}`
  yield* Effect.logInfo(`${drain ? "Draining" : "Ready to run"} ${plural(total, "kind")} of job ${where}`)
})

const nextTick = ({ next, zone }: ResolvedPool["crons"][number]["timetable"]): string =>
  DateTime.formatIsoOffset(DateTime.makeZonedUnsafe(next(Date.now()), { timeZone: zone })).replace(".000", "")
