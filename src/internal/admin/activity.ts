/** Sums outcomes and times into the steps of a chart. */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import type { AdminStore } from "../store/admin.ts"
import { ActivityFilter } from "../store/adminFilters.ts"
import type { Activity } from "../store/adminModel.ts"
import { activityBucket } from "../store/constants.ts"
import { type Histogram, merge, percentile } from "../store/histogram.ts"
import type { InvalidInput } from "./errors.ts"
import { checker } from "./input.ts"

const mostSteps = 90

const checkFilter = checker(ActivityFilter)

const percentilesOf = (histogram: Histogram = {}): Activity["run"] => {
  const [p50, p95] = [percentile(histogram, 0.5), percentile(histogram, 0.95)]
  return p50 === null || p95 === null ? null : { p50, p95 }
}

export const activity = Effect.fnUntraced(function* (
  store: AdminStore,
  input: ActivityFilter
): Effect.fn.Return<Activity, InvalidInput | StoreError> {
  const filter = yield* checkFilter(input)
  const length = (filter.minutes ?? 15) * 60_000
  const step = Math.ceil(length / mostSteps / activityBucket) * activityBucket
  const steps = Math.ceil(length / step)
  // Leave out the bucket that is still filling, or every chart would end in a false dip.
  const to = Math.floor(DateTime.toEpochMillis(yield* store.now) / activityBucket) * activityBucket
  const from = to - steps * step

  const sums = new Map((yield* store.activity({ from, to, step }, filter)).map((sum) => [sum.step, sum]))
  const points = Array.from({ length: steps }, (_, index) => {
    const { started = 0, waited = 0, completed = 0, retried = 0, dead = 0, waits, runs } = sums.get(index) ?? {}
    const waitMs = started === 0 ? null : waited / started
    return {
      at: DateTime.makeUnsafe(from + index * step),
      completed,
      retried,
      dead,
      waitMs,
      wait: percentilesOf(waits),
      run: percentilesOf(runs)
    }
  })
  const overall = (field: "waits" | "runs") => percentilesOf(merge([...sums.values()].map((sum) => sum[field])))
  return { stepSeconds: step / 1000, points, wait: overall("waits"), run: overall("runs") }
})
