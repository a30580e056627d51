/** Tries one seed after another, and shrinks the first run that fails. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import type { SimulateOptions } from "../../TestJobs.ts"
import type { WorkerPool } from "../../WorkerPool.ts"
import { Timings } from "../actors/timings.ts"
import { resolvePools } from "../engine/config.ts"
import { anything, duration, must, problemsOf, required, wholeFrom } from "../util/options.ts"
import { toMillis } from "../util/time.ts"
import { type Fault, fewerThan, planFaults, type Sites } from "./faults.ts"
import { failureOf, inSeconds } from "./report.ts"
import { type Scenario, SimulatedRun } from "./run.ts"
import { yieldToEventLoop } from "./quiescence.ts"

type Options = SimulateOptions<WorkerPool, never, never, never, never, never, never>

const aLayer = must("a Layer", Layer.isLayer)
const anEffect = required(must("an Effect", Effect.isEffect))

const shape = {
  pools: anything,
  layer: aLayer,
  services: aLayer,
  setup: anEffect,
  check: anEffect,
  advance: duration,
  patience: duration,
  workers: wholeFrom(1, 100),
  runs: wholeFrom(1),
  seed: wholeFrom(0)
}

const refuse = (problem: string) => Effect.die(new Error(`TestJobs.simulate: ${problem}.`))

const toScenario = Effect.fnUntraced(function* (options: Options, threads: Layer.Layer<never>) {
  const problems = problemsOf(shape, options)
  if (problems.length > 0) return yield* refuse(problems.join("; "))
  const { pools: given = [], setup, check, workers = 3 } = options
  const pools = given?.length === 0 ? [] : yield* resolvePools(given, false)
  const { runnerExpiry, report } = yield* Timings
  const leases = pools.flatMap(({ handlers }) => handlers.map(({ config }) => config.lease))
  const lease = Math.max(runnerExpiry, ...leases)
  const poll = Math.max(report, ...pools.map(({ pollInterval }) => pollInterval)) + 250
  const advance = Math.ceil(toMillis(options.advance ?? "1 hour"))
  // The longest fault lasts a lease and a half, and may leave a lease to run out.
  const recovery = 3 * lease + 2 * poll
  if (advance <= recovery) {
    return yield* refuse(
      `advance must be over ${inSeconds(recovery)}, which the workers need to recover from a fault. Raise it, or lower visibilityTimeout`
    )
  }
  const context = Context.add(
    Context.omit(Scope.Scope)(yield* Effect.context<never>()),
    References.TracerEnabled,
    false
  )
  return {
    pools,
    setup,
    check,
    context,
    workers,
    advance,
    lease,
    poll,
    layer: options.layer ?? Layer.empty,
    services: Layer.provideMerge(options.services ?? Layer.empty, threads),
    faultsUntil: advance - Math.max(recovery, advance / 10),
    patience: toMillis(options.patience ?? 2_000)
  } satisfies Scenario
})

export const search = Effect.fnUntraced(function* (options: Options, threads: Layer.Layer<never>) {
  const scenario = yield* toScenario(options, threads)
  const { seed: first = 1, runs = 100 } = options
  const play = (seed: number, faults: ReadonlyArray<Fault>, expected: Sites) =>
    Effect.andThen(yieldToEventLoop(0), () => new SimulatedRun(scenario, seed, faults, expected).play())

  // The same for every seed, so that a seed alone says what a run does.
  const faultless = yield* play(0, [], new Map())
  if (faultless.failure) return yield* failureOf(0, faultless.world.timeline, Cause.squash(faultless.failure))
  if (faultless.sites.size === 0) {
    return yield* refuse(
      `no worker did anything in the first ${inSeconds(scenario.faultsUntil)}, so there is nowhere for a fault. Check setup, pools and advance`
    )
  }
  for (let seed = first; seed < first + runs; seed++) {
    let run = yield* play(seed, planFaults(seed, faultless.sites), faultless.sites)
    if (run.failure === undefined) continue
    for (const faults of fewerThan(run.struck)) {
      const smaller = yield* play(seed, faults, faultless.sites)
      if (smaller.failure === undefined) continue
      run = smaller
      break
    }
    return yield* failureOf(seed, run.world.timeline, Cause.squash(run.failure!))
  }
})
