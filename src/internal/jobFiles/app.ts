/** `connect` and `start`: a project opened for a program that knows only promises. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { JobStore } from "../../JobStore.ts"
import * as WorkerPool from "../../WorkerPool.ts"
import { contexts } from "../util/appContext.ts"
import { catalogInBackground, catalogOf } from "./catalog.ts"
import { findSettings, type Settings } from "./config.ts"
import { makeResources, type Resources } from "./ctx/resources.ts"
import { type Source, withServices } from "./ctx/services.ts"
import { loggerLayer, logLevelLayer } from "./logger.ts"
import { announce, loadJobsToWork, poolsOf, threadsLayer } from "./pools.ts"
import { implicitNotice, memoryIsPrivate, reportLeftBehind, storeLayer } from "./store.ts"
import type { App } from "./types.ts"

export const connect = (folder: string): Promise<App> => open(folder, connected)

export const start = (folder: string): Promise<App> => open(folder, started)

const connected = Effect.fnUntraced(function* (settings: Settings) {
  const refusal = settings.driver === "memory" ? memoryIsPrivate : undefined
  const notice = implicitNotice(settings)
  // A script's standard output may be its result.
  if (notice !== undefined) yield* Effect.provide(Effect.logInfo(notice), loggerLayer(process.stderr))
  return yield* sourceOf(
    yield* makeResources(settings, yield* catalogInBackground(settings.root, settings.limits), refusal)
  )
})

/** The pools are built last and so drain first: requests that are under way can use the services meanwhile. */
const started = Effect.fnUntraced(function* (settings: Settings) {
  const jobs = yield* loadJobsToWork(settings)
  const source = yield* sourceOf(yield* makeResources(settings, catalogOf(settings.root, jobs)))
  yield* announce(settings, jobs)
  yield* reportLeftBehind(settings)
  yield* Layer.build(Layer.provide(WorkerPool.layer(poolsOf(source.resources, jobs, true)), threadsLayer(settings)))
  return source
})

const sourceOf = Effect.fnUntraced(function* (resources: Resources) {
  // `Effect.abortSignal` would give no reason.
  // @effect-diagnostics-next-line abortControllerInEffect:off
  const stopped = new AbortController()
  yield* Effect.addFinalizer(() => Effect.sync(() => stopped.abort(new Error("The app has been stopped."))))
  const context = yield* Effect.context<JobStore>()
  return { resources, context, holder: { signal: stopped.signal, transactions: new Set() } } satisfies Source
})

/** Keeps what the layer builds for the life of the scope. `Effect.provide` would close it as the effect ends. */
const provideScoped =
  <Out, E2>(layer: Layer.Layer<Out, E2>) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>) =>
    Effect.flatMap(Layer.build(layer), (context) => Effect.provideContext(effect, context))

const open = async <E>(
  folder: string,
  build: (settings: Settings) => Effect.Effect<Source, E, JobStore | Scope.Scope>
): Promise<App> => {
  const scope = Scope.makeUnsafe()
  let stopped: Promise<void> | undefined
  const stop = () => (stopped ??= Effect.runPromise(Scope.close(scope, Exit.void)))
  const source = await findSettings(folder).pipe(
    // The level comes from the environment, which the config may have added to.
    Effect.flatMap((settings) =>
      provideScoped(Layer.provideMerge(storeLayer(settings), logLevelLayer))(build(settings))
    ),
    provideScoped(loggerLayer(process.stdout)),
    Scope.provide(scope),
    Effect.onError(() => Effect.promise(stop)),
    Effect.runPromise
  )
  const app = withServices({ stop }, source)
  contexts.set(app, source.context)
  return app
}
