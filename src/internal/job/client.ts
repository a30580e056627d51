/** The verbs of a job, untyped. `Job.make` gives them their types. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { JobFailed, type StoreError } from "../../Errors.ts"
import type { EnqueueOptions, Job, Settled } from "../../Job.ts"
import { JobStore } from "../../JobStore.ts"
import type { Codec } from "./codec.ts"
import { type Definition, JobTypeId } from "./definition.ts"
import { refuse, toNewJob, toPlacement } from "./enqueue.ts"
import { show } from "../util/options.ts"
import { permanentError } from "../util/problems.ts"
import { cancelledReason, outcomesPage } from "../store/constants.ts"
import type { Ending, Json, NewJob } from "../store/producer.ts"
import { attributesOf, isTracing, toTraceparent } from "../util/tracing.ts"

const traced = <A, E, R>(
  definition: Definition,
  enqueue: (trace: string | undefined) => Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    if (!isTracing(fiber)) return enqueue(undefined)
    return Effect.useSpan(
      `enqueue ${definition.name}`,
      { kind: "producer", attributes: attributesOf(definition) },
      (span) => Effect.withParentSpan(enqueue(toTraceparent(span)), span)
    )
  })

const toNewJobs = Effect.fnUntraced(function* (
  definition: Definition,
  payloads: Iterable<unknown>,
  options: EnqueueOptions | ((payload: unknown) => EnqueueOptions) | undefined,
  trace: string | undefined
) {
  if (typeof payloads === "string" || !Predicate.isIterable(payloads)) {
    return yield* refuse(definition, "enqueueAll takes a list of payloads. For one payload, use enqueue")
  }
  const shared = typeof options === "function" ? undefined : yield* toPlacement(definition, options)
  const jobs: Array<NewJob> = []
  for (const payload of payloads) {
    const placement = typeof options === "function" ? yield* toPlacement(definition, options(payload)) : shared
    jobs.push(yield* toNewJob(definition, payload, placement, trace, jobs.length))
  }
  return jobs
})

export const resultOf = (codec: Codec, { id, state, result, reason }: Ending): Effect.Effect<unknown, JobFailed> => {
  if (state !== "completed") return Effect.fail(new JobFailed({ id, state, reason: reason ?? cancelledReason }))
  if (reason !== undefined) return Effect.fail(new JobFailed({ id, state: "no-result", reason }))
  return Effect.mapError(
    codec.decode(result),
    (problem) =>
      new JobFailed({ id, state: "no-result", reason: `The stored result does not fit the schema: ${problem}` })
  )
}

const awaitResult = Effect.fnUntraced(function* (definition: Definition, id: string) {
  const store = yield* JobStore
  const inTransaction = yield* Effect.match(store.transactions.current, { onFailure: () => true, onSuccess: Boolean })
  if (inTransaction) {
    return yield* permanentError(
      "await was called inside a transaction. The job may not start until that commits: await it afterwards."
    )
  }
  const ending = yield* store.producer.awaitEnd(id)
  if (ending?.name === definition.name) return yield* resultOf(definition.result, ending)
  const reason = `There is no job ${show(definition.name)} with this id. It was never enqueued, or has been pruned.`
  return yield* new JobFailed({ id: String(id), state: "not-found", reason })
})

const toSettled = Effect.fnUntraced(function* (definition: Definition, ending: Ending & { readonly payload: Json }) {
  const { id } = ending
  const decoded = yield* Effect.result(definition.payload.decode(ending.payload))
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
      state: ending.state === "completed" ? "no-result" : ending.state,
      reason
    })
  })
})

const outcomes = (definition: Definition, id: string): Stream.Stream<Settled<unknown, unknown>, StoreError, JobStore> =>
  Stream.paginate(
    undefined,
    Effect.fnUntraced(function* (afterId: string | undefined) {
      const page = yield* (yield* JobStore).producer.outcomes(id, definition.name, afterId)
      const settled = yield* Effect.forEach(page, (ending) => toSettled(definition, ending))
      return [settled, page.length < outcomesPage ? Option.none() : Option.some(page.at(-1)?.id)] as const
    })
  )

export const fromDefinition = (definition: Definition): Job<unknown, unknown> => ({
  [JobTypeId]: definition,
  name: definition.name,
  queue: definition.queue,
  enqueue: (payload, options) =>
    traced(definition, (trace) =>
      Effect.flatMap(
        Effect.flatMapEager(toPlacement(definition, options), (placement) =>
          toNewJob(definition, payload, placement, trace)
        ),
        (job) => JobStore.use((store) => Effect.map(store.producer.enqueue([job]), ([enqueued]) => enqueued))
      )
    ),
  enqueueAll: (payloads, options) =>
    traced(definition, (trace) =>
      Effect.flatMap(toNewJobs(definition, payloads, options, trace), (jobs) =>
        JobStore.use((store) => store.producer.enqueue(jobs))
      )
    ),
  await: (id) => awaitResult(definition, id),
  cancel: (id) => JobStore.use((store) => store.producer.cancel(id, definition.name)),
  outcomes: (id) => outcomes(definition, id)
})
