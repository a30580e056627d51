/** Runs the pools of `TestJobs.drain` as a process, which `TestJobs.crash` replaces with another. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { Scheduler } from "effect/Scheduler"
import { Supervisor } from "effect/Supervisor"
import { JobStore } from "../../JobStore.ts"
import type { ResolvedPool } from "../engine/config.ts"
import { makeRuns, type Run, Runs, withRun } from "../engine/Runs.ts"
import { supervise } from "../engine/Supervisor.ts"
import { Crashers, Process } from "./process.ts"

/** Works the pools until `work` or the pools have ended, and then stops them. */
export const whileWorking = Effect.fnUntraced(function* (
  pools: ReadonlyArray<ResolvedPool>,
  supervisor: Supervisor,
  work: Effect.Effect<void, never, JobStore>
) {
  const store = yield* JobStore
  const { active } = yield* Runs
  const machine = yield* Scheduler
  const crashers = (yield* Crashers) ?? new Set()
  const services = (yield* Effect.context<JobStore>()).pipe(
    Context.add(Supervisor, supervisor),
    Context.add(Crashers, crashers)
  )
  const ended = Deferred.makeUnsafe<void, unknown>()
  // A store on a database has connections and timers of its own, which a crash could not take with it.
  const canCrash = store.clock !== undefined

  const start = () => {
    const process = new Process(machine)
    const runs: Array<Run> = []
    const own = Context.add(process.enclose(services), Runs, { ...makeRuns(), active })
    const fiber = Effect.runForkWith(canCrash ? own : services)(
      withRun(pools, (run) => (runs.push(run), supervise(run, pools)))
    )
    fiber.addObserver((exit) => Deferred.doneUnsafe(ended, exit))
    return { process, runs, fiber }
  }
  let current: ReturnType<typeof start>

  const crashIfRunning = (id: string) =>
    Effect.map(Effect.orDie(store.admin.job(id)), (job) => {
      if (!canCrash || job?.state !== "running" || !pools.some(({ queue }) => queue === job.queue)) return false
      current.process.stop("dead")
      for (const run of current.runs) active.delete(run)
      current = start()
      return true
    })

  yield* Effect.acquireUseRelease(
    Effect.sync(() => {
      current = start()
      crashers.add(crashIfRunning)
    }),
    () => Effect.raceFirst(Deferred.await(ended), work),
    () => Effect.suspend(() => (crashers.delete(crashIfRunning), Fiber.interrupt(current.fiber)))
  )
})
