/** Reads and follows the state and progress of one job. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { JobFailed, type StoreError } from "../../Errors.ts"
import type { Status } from "../../Job.ts"
import { JobStore } from "../../JobStore.ts"
import { inRealTime } from "../util/time.ts"
import type { Codec } from "./codec.ts"
import { resultOf } from "./result.ts"

/** Progress is written about this often, in milliseconds, so polling faster would show nothing new. */
export const reportEvery = 250

/** Returns a job's status, if it exists. With `names`, a job of another name counts as missing. */
export const statusOf = Effect.fnUntraced(function* (
  id: string,
  result: Codec,
  names?: ReadonlyArray<string>
): Effect.fn.Return<Status<unknown> | undefined, StoreError, JobStore> {
  const { admin, producer } = yield* JobStore
  const job = yield* admin.job(id)
  if (job === undefined || names?.includes(job.name) === false) return undefined
  const { state, progress, attempts, errors } = job
  // The result that an operator sees has its secrets masked.
  const ending = state === "completed" ? yield* producer.awaitEnd(id) : undefined
  return {
    state,
    progress,
    result: ending && (yield* Effect.orElseSucceed(resultOf(result, ending), () => undefined)),
    errors,
    attempts,
    runAt: state === "waiting" ? job.at : undefined
  }
})

/** Each status that differs from the one before, until the job has ended or is gone. */
export const watch = (
  id: string,
  result: Codec,
  names?: ReadonlyArray<string>
): Stream.Stream<Status<unknown>, JobFailed | StoreError, JobStore> =>
  Stream.unwrap(Effect.map(makePause(id), (pause) => statuses(id, result, names, pause)))

/** Returns the pause between two polls of a job. The job's end cuts one pause short. */
const makePause = Effect.fnUntraced(function* (id: string) {
  const { producer } = yield* JobStore
  const ended = yield* Effect.forkScoped(producer.awaitEnd(id))
  let hasEnded = false
  const cutShort = Effect.map(Fiber.await(ended), () => void (hasEnded = true))
  const sleep = inRealTime(Effect.sleep(reportEvery))
  return Effect.suspend(() => (hasEnded ? sleep : Effect.raceFirst(sleep, cutShort)))
})

const statuses = (id: string, result: Codec, names: ReadonlyArray<string> | undefined, pause: Effect.Effect<void>) =>
  Stream.paginate(
    undefined,
    Effect.fnUntraced(function* (last: string | undefined) {
      if (last !== undefined) yield* pause
      const status = yield* statusOf(id, result, names)
      if (status === undefined && last === undefined) {
        return yield* new JobFailed({
          id,
          state: "not-found",
          reason: "There is no such job. It was never enqueued, or has been pruned."
        })
      }
      if (status?.state !== "waiting" && status?.state !== "running")
        return [status ? [status] : [], Option.none()] as const
      const shown = JSON.stringify(status)
      return [shown === last ? [] : [status], Option.some(shown)] as const
    })
  )
