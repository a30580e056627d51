/** Reads how jobs have ended: one that is awaited, or those that a job was enqueued after. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { JobFailed, type StoreError } from "../../Errors.ts"
import type { Settled } from "../../Job.ts"
import { JobStore } from "../../JobStore.ts"
import { cancelledReason, erasedReason } from "../store/constants.ts"
import type { Ending, StoredPayload } from "../store/model.ts"
import { show } from "../util/options.ts"
import { permanentError } from "../util/problems.ts"
import type { Codec } from "./codec.ts"
import { type Definition, namesOf } from "./definition.ts"
import { decodePayload } from "./versions.ts"

export const resultOf = (codec: Codec, { id, state, result, reason }: Ending): Effect.Effect<unknown, JobFailed> => {
  if (state !== "completed") return Effect.fail(new JobFailed({ id, state, reason: reason ?? cancelledReason }))
  if (reason !== undefined) return Effect.fail(new JobFailed({ id, state: "no-result", reason }))
  return Effect.mapError(
    codec.decode(result),
    (problem) =>
      new JobFailed({ id, state: "no-result", reason: `The stored result does not fit the schema: ${problem}` })
  )
}

export const awaitResult = Effect.fnUntraced(function* (definition: Definition, id: string) {
  const store = yield* JobStore
  const inTransaction = yield* Effect.match(store.transactions.current, { onFailure: () => true, onSuccess: Boolean })
  if (inTransaction) {
    return yield* permanentError(
      "await was called inside a transaction. The job may not start until that commits: await it afterwards."
    )
  }
  const ending = yield* store.producer.awaitEnd(id)
  if (ending && namesOf(definition).includes(ending.name)) return yield* resultOf(definition.result, ending)
  const reason = `There is no job ${show(definition.name)} with this id. It was never enqueued, or has been pruned.`
  return yield* new JobFailed({ id: String(id), state: "not-found", reason })
})

const toSettled = Effect.fnUntraced(function* (definition: Definition, ending: Ending & StoredPayload) {
  const { id, reason } = ending
  if (reason === erasedReason && ending.payload === undefined)
    return { id, state: "erased", payload: undefined as never, reason } as const
  const decoded = yield* Effect.result(decodePayload(definition, ending))
  if (decoded._tag === "Failure") {
    const message = `The stored payload of job ${id} does not fit the schema of ${show(definition.name)}: ${decoded.failure}`
    return yield* permanentError(message)
  }
  const payload = decoded.success
  return yield* Effect.match(resultOf(definition.result, ending), {
    onSuccess: (result): Settled<unknown, unknown> => ({ id, payload, state: "completed", result }),
    onFailure: ({ reason }): Settled<unknown, unknown> => ({
      id,
      payload,
      state: ending.state === "completed" ? "no-result" : ending.state === "dead" ? "dead" : "cancelled",
      reason
    })
  })
})

export const outcomes = (
  definition: Definition,
  id: string
): Stream.Stream<Settled<unknown, unknown>, StoreError, JobStore> =>
  Stream.flatMap(Stream.fromIterable(namesOf(definition).toReversed()), (name) =>
    Stream.paginate(
      undefined,
      Effect.fnUntraced(function* (afterId: string | undefined) {
        const page = yield* (yield* JobStore).producer.outcomes(id, name, afterId)
        const settled = yield* Effect.forEach(page, (ending) => toSettled(definition, ending))
        return [settled, page.length === 0 ? Option.none() : Option.some(page.at(-1)?.id)] as const
      })
    )
  )
