/** `connect` and `start`: a project opened for a program that knows only promises. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { JobStore } from "../../JobStore.ts"
import { contexts } from "../util/appContext.ts"
import { catalogOf, lazyCatalog, listJobFiles, readJobs } from "./catalog.ts"
import { findSettings, type Settings } from "./config.ts"
import type { AppOptions } from "./configTypes.ts"
import { makeResources, type Resources } from "./ctx/resources.ts"
import { type ServiceSource, withServices } from "./ctx/services.ts"
import { declaredCatalog } from "./declared.ts"
import { type ProjectError, refusal } from "./error.ts"
import { busy, idleClock, stopAtExit } from "./idle.ts"
import { configuredLogger, loggerLayer, logLevelLayer } from "./logger.ts"
import { implicitNotice, memoryIsPrivate, storeLayer } from "./store.ts"
import type { App } from "./types.ts"

export const connect = (options: AppOptions): Promise<App> =>
  open(options, (settings, stop) =>
    connected(settings, options.jobs).pipe(
      Effect.tap(stopAtExit(stop)),
      provideScoped(storeLayer(settings, "producer")),
      Effect.provideContext(idleClock)
    )
  )

export const start = (options: AppOptions): Promise<App> =>
  open(options, (settings) => {
    if (options.jobs !== undefined) settings = { ...settings, workerPoolSize: 0 }
    else if (options.config !== undefined && settings.workerPoolSize > 0) return Effect.fail(refusal(configInThreads))
    return provideScoped(storeLayer(settings))(started(settings, options.jobs))
  })

const configInThreads =
  "start: a worker thread cannot be given config, and reads the config file. " +
  "Give jobs as well, or set jobs: { workerPoolSize: 0 } in it, and handlers run inline."

const connected = Effect.fnUntraced(function* (settings: Settings, jobs: AppOptions["jobs"]) {
  const pushRefusal = settings.driver === "memory" ? memoryIsPrivate : undefined
  const notice = implicitNotice(settings)
  // A script's standard output may be its result.
  if (notice !== undefined) yield* Effect.provide(Effect.logInfo(notice), loggerLayer(process.stderr))
  return yield* sourceOf(yield* makeResources(settings, yield* catalogToPush(settings, jobs), { pushRefusal }))
})

/** Loads no file yet. A job file may import the very module that awaits `connect()`. */
const catalogToPush = Effect.fnUntraced(function* (settings: Settings, jobs: AppOptions["jobs"]) {
  if (jobs !== undefined) return catalogOf(settings, yield* readJobs(settings, jobs))
  const files = yield* listJobFiles(settings)
  return files.length > 0 ? lazyCatalog(settings, files) : yield* declaredCatalog(settings)
})

/** The pools are built last and so drain first: requests that are under way can use the services meanwhile. */
const started = Effect.fnUntraced(function* (settings: Settings, given: AppOptions["jobs"]) {
  // Imported here, so that a program that only pushes does not load the engine.
  const { loadJobsToWork, resourcesToWork, startPools } = yield* Effect.promise(() => import("./pools.ts"))
  const jobs = yield* given ? readJobs(settings, given) : loadJobsToWork(settings)
  const source = yield* sourceOf(yield* resourcesToWork(settings, jobs))
  yield* startPools(source.resources, jobs)
  return source
})

const sourceOf = Effect.fnUntraced(function* (resources: Resources) {
  // `Effect.abortSignal` would give no reason.
  // @effect-diagnostics-next-line abortControllerInEffect:off
  const stopped = new AbortController()
  yield* Effect.addFinalizer(() => Effect.sync(() => stopped.abort(new Error("The app has been stopped."))))
  const context = yield* Effect.context<JobStore>()
  return { resources, context, holder: { signal: stopped.signal, transactions: new Set() } } satisfies ServiceSource
})

/** Keeps what the layer builds for the life of the scope. `Effect.provide` would close it as the effect ends. */
const provideScoped =
  <Out, E2>(layer: Layer.Layer<Out, E2>) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>) =>
    Effect.flatMap(Layer.build(layer), (context) => Effect.provideContext(effect, context))

const open = async <E>(
  { root = ".", jobs, config }: AppOptions,
  build: (settings: Settings, stop: App["stop"]) => Effect.Effect<ServiceSource, E | ProjectError, Scope.Scope>
): Promise<App> => {
  const scope = Scope.makeUnsafe()
  let stopped: Promise<void> | undefined
  const stop = () => (stopped ??= busy(Effect.runPromise(Scope.close(scope, Exit.void))))
  const source = await findSettings(root, { config, needsNoFiles: jobs !== undefined }).pipe(
    // The level comes from the environment, which the config may have added to.
    Effect.flatMap((settings) =>
      provideScoped(Layer.merge(configuredLogger(settings), logLevelLayer))(build(settings, stop))
    ),
    provideScoped(loggerLayer(process.stdout)),
    Scope.provide(scope),
    Effect.onError(() => Effect.promise(stop)),
    Effect.runPromise,
    busy
  )
  const app = withServices({ stop }, source)
  contexts.set(app, source.context)
  return app
}
