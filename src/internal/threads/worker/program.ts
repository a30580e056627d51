/** The thread's half of a config: finds it, builds its services, and runs its attempts with the ordinary executor. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { JobStore } from "../../../JobStore.ts"
import {
  makeExecutor,
  type OutcomeSink,
  runHook,
  runUserCode,
  type SettledAs,
  timedOut
} from "../../engine/attempt/execute.ts"
import { JobRun, type RunContext } from "../../engine/attempt/jobRun.ts"
import { toHandler } from "../../engine/config.ts"
import { type AnyConfig, type Handler, PoolEntryTypeId, type UserEffect } from "../../engine/poolEntry.ts"
import { isJob } from "../../job/definition.ts"
import { decodePayload } from "../../job/versions.ts"
import type { ClaimedJob, Outcome } from "../../store/model.ts"
import { show } from "../../util/options.ts"
import { type Locator, placementOf } from "../inThread.ts"
import { loadModule } from "../load.ts"
import type { Args, Entry, Input } from "../protocol.ts"
import type { Host, Program } from "./runner.ts"
import { servicesFor } from "./services.ts"

type MakeConfig = (args: unknown) => Effect.Effect<AnyConfig, unknown, Scope.Scope | JobStore>

const findExported = (
  exports: Record<string, unknown>,
  { module }: Locator,
  name: string
): Effect.Effect<AnyConfig> => {
  const isWanted = (value: unknown): value is AnyConfig =>
    Predicate.hasProperty(value, PoolEntryTypeId) &&
    Predicate.hasProperty(value, "job") &&
    isJob(value.job) &&
    Reflect.get(value.job, "name") === name
  const config = [exports.default, ...Object.values(exports)].find(isWanted)
  return config === undefined
    ? Effect.die(new Error(`${module} exports no config for job ${show(name)}. Export what Threads.make returns.`))
    : Effect.succeed(config)
}

/**
 * With `holdsReport`, a report is not sent at once but kept as `held`, for the task to return with its answer. That
 * saves a message, and is safe only where nothing that can block comes between the report and the task's end.
 */
class ThreadSink implements OutcomeSink {
  held: Entry | undefined = undefined
  private readonly host: Host<string, Entry>
  private readonly jobs: ReadonlyArray<ClaimedJob>
  private readonly holdsReport: boolean

  constructor(host: Host<string, Entry>, jobs: ReadonlyArray<ClaimedJob>, holdsReport: boolean) {
    this.host = host
    this.jobs = jobs
    this.holdsReport = holdsReport
  }

  report(index: number, outcome: Outcome): void {
    const entry: Entry = { _tag: "report", id: this.jobs[index].id, outcome }
    if (this.holdsReport && outcome._tag === "Completed") this.held ??= entry
    else this.host.tell(entry)
  }

  acking(index: number): void {
    this.host.tell({ _tag: "acking", id: this.jobs[index].id })
  }

  acked(index: number): void {
    this.host.tell({ _tag: "acked", id: this.jobs[index].id })
  }

  settledAs(index: number): Effect.Effect<SettledAs> {
    this.flush()
    // Only a fiber that its handler left behind can find that the task has ended.
    return Effect.orElseSucceed(this.host.ask(this.jobs[index].id), () => "lost") as Effect.Effect<SettledAs>
  }

  flush(): void {
    if (this.held !== undefined) this.host.tell(this.held)
    this.held = undefined
  }
}

/**
 * The main thread keeps the handler's time limit, since a timer here cannot fire in a blocked loop. As inline, that
 * limit ends with the handler's finalizers, before the commit, and each hook has one of its own.
 */
const forTask = (own: Handler, { lease, maxDuration }: Input, windUp: Effect.Effect<void>): Handler => {
  const limited = <Event>(hook: ((event: Event) => UserEffect) | undefined) =>
    hook && ((event: Event) => runUserCode(() => hook(event), maxDuration))
  return {
    ...own,
    lease,
    maxDuration: undefined,
    handler: (input, attempt) =>
      Effect.ensuring(
        runUserCode(() => own.handler(input, attempt), undefined),
        windUp
      ),
    hooks: own.hooks && {
      onSuccess: limited(own.hooks.onSuccess),
      onRetry: limited(own.hooks.onRetry),
      onDeadLetter: limited(own.hooks.onDeadLetter)
    }
  }
}

/** The main thread has recorded and logged the timeout. Failing the run again only tells the hook of it. */
const runTimeoutHook = Effect.fnUntraced(function* (
  context: RunContext,
  job: ClaimedJob,
  index: number,
  limit: number
) {
  const run = new JobRun(context, index, job, yield* decodePayload(context.config.definition, job))
  yield* Effect.provideService(run.fail(Cause.fail(timedOut(limit))), References.MinimumLogLevel, "None")
  yield* runHook(context.config, run)
})

/** Modules that load together would each evaluate a TypeScript module that they share. */
const oneAtATime = Semaphore.makeUnsafe(1)

const program: Program<Args, Input> = Effect.fnUntraced(function* ({ locator, name, recipe }, host) {
  const scope = yield* Effect.scope
  const exports = yield* oneAtATime.withPermit(Effect.promise(() => loadModule(locator.module)))
  const exported = locator.exported ? yield* findExported(exports, locator, name) : undefined
  const placement = exported && placementOf(exported[PoolEntryTypeId])
  const { layer, memoMap } = servicesFor(recipe, placement?.client, host)
  let services = yield* Layer.buildWithMemoMap(layer, memoMap, scope)
  const config = exported ?? (yield* Effect.provideContext((exports.default as MakeConfig)(locator.args), services))
  const entry = config[PoolEntryTypeId]
  if (entry.kind !== "handler") return yield* Effect.die(new Error(`${show(name)} is not a job's handler`))
  for (const provided of [entry.layer, placement?.layer].filter(Predicate.isNotUndefined)) {
    const built = yield* Effect.provideContext(Layer.buildWithMemoMap(provided, memoMap, scope), services)
    services = Context.merge(services, built)
  }
  const store = Context.get(services, JobStore)
  const own = toHandler(config, entry.mode)

  return (input, taskHost, windUp) => {
    const { hooksOnly, jobs, maxDuration } = input
    if (jobs.length === 0) return Effect.void
    if (input.announce) taskHost.tell({ _tag: "started" } satisfies Entry)
    const sink = new ThreadSink(taskHost, jobs, own.mode === "make" && !own.definition.keepLogs)
    const context = { config: forTask(own, input, windUp), store, sink }
    const work = hooksOnly
      ? Effect.forEach(jobs, (job, index) => runTimeoutHook(context, job, index, maxDuration!), { discard: true })
      : makeExecutor(context.config, store)(jobs, sink)
    const returning = Effect.map(Effect.provideContext(work, services), () => sink.held)
    return Effect.onError(returning, () => Effect.sync(() => sink.flush()))
  }
})

export default program
