/** A project's job files as the engine's pools, one for each queue. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { join } from "node:path"
import * as Threads from "../../Threads.ts"
import * as WorkerPool from "../../WorkerPool.ts"
import { fromDefinition } from "../job/client.ts"
import { inThread } from "../threads/inThread.ts"
import { isBundled } from "../threads/load/scan.ts"
import { pinLoaded } from "../threads/load.ts"
import { checkAddons } from "./addons.ts"
import { catalogOf, loadJobFiles } from "./catalog.ts"
import type { Settings } from "./config.ts"
import { makeResources, type Resources } from "./ctx/resources.ts"
import { refusal } from "./error.ts"
import { setUp } from "./hooks.ts"
import { cronOf, ineffectiveOptions, type JobFile } from "./jobFile.ts"
import { handlerOf, loopOf, scheduleOf } from "./poolEntries.ts"
import { describeStore, reportLeftBehind } from "./store.ts"
import type { ThreadArgs } from "./thread.ts"

const threadModule = new URL("./thread.js", import.meta.url).href

export type Pool = WorkerPool.WorkerPool<Threads.Threads, unknown>

/** Without `schedules`, no cron ticks and no continuous job runs. */
export const poolsOf = (resources: Resources, jobs: ReadonlyArray<JobFile>, schedules: boolean): Array<Pool> => {
  const { root, concurrency, pollIntervalMs, shutdownTimeoutMs } = resources.settings
  const listings = jobs.map(({ file, name, events, continuous }) => ({ file, name, events, continuous }))
  const queues = [...new Set(jobs.map(({ definition }) => definition.queue))]
  const slots = concurrency * queues.length
  const configsOf = (job: JobFile) => {
    if (job.continuous) return schedules ? [loopOf(resources, job)] : []
    const args: ThreadArgs = { root, listings, name: job.name, slots }
    const handler = inThread(handlerOf(resources, job), { module: threadModule, args })
    const cron = cronOf(job.options)
    return schedules && cron !== undefined ? [handler, scheduleOf(job, cron)] : [handler]
  }
  return queues.map((queue) =>
    WorkerPool.named(queue, jobs.filter(({ definition }) => definition.queue === queue).flatMap(configsOf), {
      concurrency,
      onDead: jobs
        .filter(({ events }) => events.includes("millrace.dead"))
        .map(({ definition }) => fromDefinition(definition)),
      pollInterval: pollIntervalMs,
      gracefulShutdownTimeout: shutdownTimeoutMs
    })
  )
}

/** The threads' own clients serve only pushes and the cache, in short statements. `ctx.db` has a pool of its own. */
const storeConnections = 6

export const threadsLayer = ({ workerPoolSize, tasksPerThread, maxConnections }: Settings) =>
  Threads.layer({ size: workerPoolSize, tasksPerThread, maxConnections: Math.min(maxConnections, storeConnections) })

export const loadJobsToWork = Effect.fnUntraced(function* (settings: Settings) {
  const jobs = yield* loadJobFiles(settings)
  if (jobs.length === 0) {
    return yield* refusal(
      `There is no job file in ${join(settings.root, settings.jobsDir)}. Add one, or run "millrace init".`
    )
  }
  if (settings.workerPoolSize > 0 && !isBundled()) {
    yield* Effect.promise(pinLoaded)
    yield* checkAddons(settings, jobs)
  }
  return jobs
})

/** `setup` runs on the main thread even if no handler does, so that its failure stops the start. */
export const resourcesToWork = (settings: Settings, jobs: ReadonlyArray<JobFile>) =>
  Effect.flatMap(setUp(settings), (services) => makeResources(settings, catalogOf(settings, jobs), { services }))

/** Works the jobs until the scope closes. */
export const startPools = Effect.fnUntraced(function* (resources: Resources, jobs: ReadonlyArray<JobFile>) {
  const { settings } = resources
  yield* announce(settings, jobs)
  yield* reportLeftBehind(settings)
  yield* Layer.build(Layer.provide(WorkerPool.layer(poolsOf(resources, jobs, true)), threadsLayer(settings)))
})

/** Says where the jobs are kept, and which options do nothing. */
export const announce = Effect.fnUntraced(function* (settings: Settings, jobs: ReadonlyArray<JobFile>) {
  yield* Effect.logInfo(`Jobs are kept in ${describeStore(settings)}`)
  if (settings.ignored.length > 0) {
    yield* Effect.logWarning(
      `Millrace does not use these options of ${settings.configName}: ${settings.ignored.join(", ")}`
    )
  }
  for (const { file, continuous, options } of jobs) {
    for (const name of ineffectiveOptions(options)) {
      yield* Effect.logWarning(`${file}: ${name} has no effect ${continuous ? "on" : "except on"} a continuous job`)
    }
  }
})
