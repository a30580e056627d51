/** `queue` and `events`. */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { InvalidPayload, JobFailed } from "../../../Errors.ts"
import type { EnqueueOptions, Status } from "../../../Job.ts"
import { JobStore } from "../../../JobStore.ts"
import * as bulk from "../../admin/bulk.ts"
import { fromDefinition } from "../../job/client.ts"
import { toNewJob, toPlacement, traced } from "../../job/enqueue.ts"
import { setBucket } from "../../job/limits.ts"
import { jsonProblem } from "../../job/plainJson.ts"
import { resultOf } from "../../job/result.ts"
import { statusOf, watch } from "../../job/status.ts"
import { anything, must, show, wholeFrom } from "../../util/options.ts"
import { toTraceparent } from "../../util/tracing.ts"
import { toSignal } from "../../workflows/entries.ts"
import type { Stated } from "../catalog.ts"
import { aTimeout, checkCall, isText, millisecondsFrom } from "../checks.ts"
import { busy } from "../idle.ts"
import { asKey, unknownLimit } from "../jobFile.ts"
import { resultCodec } from "../payload.ts"
import type { Events, JobStatus, PushOptions, Queue, WaitOptions } from "../types.ts"
import type { Caller } from "./caller.ts"
import * as Transactions from "./transactions.ts"
import { joining, trxShape } from "./trx.ts"

const statedShape = {
  key: must("a string or a number", (value) => Predicate.isString(value) || Number.isFinite(value)),
  version: wholeFrom(1)
}

const waitShape = { timeoutMs: aTimeout, signal: must("an AbortSignal", (value) => value instanceof AbortSignal) }

/** The engine checks the values of those marked `anything`. */
const pushShape = {
  delayMs: millisecondsFrom(0),
  runAt: must(
    'a Date, milliseconds since 1970, or an ISO 8601 time with its offset, such as "2030-01-31T09:00:00Z"',
    (value) => !Predicate.isString(value) || /^\d{4}-\d\d-\d\d[T ].*(Z|[+-]\d\d:?\d\d)$/.test(value)
  ),
  priority: anything,
  dedupe: { key: anything, onConflict: anything, maxWaitMs: millisecondsFrom(0), keepForMs: millisecondsFrom(0) },
  tags: anything,
  after: anything,
  onFailure: anything,
  ...statedShape,
  ...trxShape
}

const scheduleShape = {
  cron: anything,
  timeZone: anything,
  payload: anything,
  catchUp: anything,
  overlap: anything,
  tags: anything,
  ...statedShape,
  ...trxShape
}

const toEnqueueOptions = (call: string, given: PushOptions | undefined) => {
  const { trx, key, version, delayMs, dedupe, ...rest } = given === undefined ? {} : checkCall(call, pushShape, given)
  const options: EnqueueOptions | undefined = given && {
    ...rest,
    delay: delayMs,
    dedupe: dedupe && {
      key: dedupe.key,
      onConflict: dedupe.onConflict,
      maxWait: dedupe.maxWaitMs,
      keepFor: dedupe.keepForMs
    }
  }
  return { trx, options, stated: { key, version } }
}

type Item = ReturnType<typeof toEnqueueOptions>

/** As a job's `enqueueAll`, but the payloads may differ in their key or version, and so in their definition. */
const pushEach = Effect.fnUntraced(function* (
  { resources: { catalog } }: Caller,
  name: string,
  payloads: ReadonlyArray<unknown>,
  items: ReadonlyArray<Item>
) {
  const { producer } = yield* JobStore
  const toJob = Effect.fnUntraced(function* (index: number, trace: string | undefined) {
    const definition = yield* catalog.definitionOf(name, items[index].stated)
    return yield* toNewJob(
      definition,
      payloads[index],
      yield* toPlacement(definition, items[index].options),
      trace,
      index
    )
  })
  return yield* traced(yield* catalog.definitionOf(name), (trace) =>
    Effect.flatMap(
      Effect.forEach(items, (_, index) => toJob(index, trace)),
      producer.enqueue
    )
  )
})

/** Fails when the timeout passes or the signal aborts. */
const givingUp = (id: string, { timeoutMs = Infinity, signal }: WaitOptions): Effect.Effect<never, unknown> => {
  const timeout = () => new DOMException(`Job ${id} has not ended within ${timeoutMs} ms.`, "TimeoutError")
  const aborted = Effect.callback<never, unknown>((resume, unneeded) =>
    signal?.addEventListener("abort", () => resume(Effect.fail(signal.reason)), { once: true, signal: unneeded })
  )
  return Effect.timeoutOrElse(aborted, { duration: timeoutMs, orElse: () => Effect.fail(timeout()) })
}

const checkId = (call: string, id: unknown): void => {
  if (!Predicate.isString(id)) throw new TypeError(`${call} takes the id that push gave, not ${show(id)}.`)
}

const withDates = <Result>({ errors, runAt, result, ...status }: Status<unknown>): JobStatus<Result> => ({
  ...status,
  // The caller says what the job returns.
  result: result as Result,
  errors: errors.map((error) => ({ ...error, at: DateTime.toDateUtc(error.at) })),
  runAt: runAt && DateTime.toDateUtc(runAt)
})

export const makeQueue = (caller: Caller): Queue => {
  const jobNamed = (name: string, stated?: Stated) =>
    Effect.map(caller.resources.catalog.definitionOf(name, stated), fromDefinition)
  /**
   * Runs a call that cannot join a transaction. Inside one it refuses a change, which a rollback would not undo, and on
   * the embedded database also a read, which would wait for the transaction to end.
   */
  const outsideTransaction = <A, E>(
    call: string,
    kind: "read" | "change",
    effect: Effect.Effect<A, E, JobStore>
  ): Promise<A> =>
    Transactions.currentIfOpen(caller.resources) &&
    (kind === "change" || caller.resources.settings.database._tag === "Embedded")
      ? Promise.reject(new Error(`queue.${call} cannot join a transaction. Call it before or after db.transaction.`))
      : caller.run(effect)
  return {
    push: async (name: string, payload?: unknown, given?: PushOptions) => {
      const { trx, options, stated } = toEnqueueOptions("queue.push", given)
      return joining(
        caller,
        trx,
        Effect.flatMap(jobNamed(name, stated), (job) => job.enqueue(payload, options))
      )
    },
    pushAll: async (name, payloads, given) => {
      if (!Predicate.isIterable(payloads) || Predicate.isString(payloads)) {
        throw new TypeError(`queue.pushAll takes a job's name and an array of payloads, not ${show(payloads)}.`)
      }
      if (Predicate.isFunction(given)) {
        const all = [...payloads]
        const items = all.map((payload, index) => toEnqueueOptions("queue.pushAll", given(payload, index)))
        const trx = items[0]?.trx
        if (items.some((item) => item.trx !== trx))
          throw new TypeError("queue.pushAll: every payload must have the same trx.")
        return [...(await joining(caller, trx, pushEach(caller, name, all, items)))]
      }
      const { trx, options, stated } = toEnqueueOptions("queue.pushAll", given)
      return [
        ...(await joining(
          caller,
          trx,
          Effect.flatMap(jobNamed(name, stated), (job) => job.enqueueAll(payloads, options))
        ))
      ]
    },
    schedule: async (name, key, given) => {
      const { trx, key: jobKey, version, ...options } = checkCall("queue.schedule", scheduleShape, given)
      return joining(
        caller,
        trx,
        Effect.flatMap(jobNamed(name, { key: jobKey, version }), (job) =>
          job.schedule(key, { ...options, cron: given.cron })
        )
      )
    },
    unschedule: async (name, key, given = {}) => {
      const { trx } = checkCall("queue.unschedule", trxShape, given)
      return joining(
        caller,
        trx,
        Effect.flatMap(jobNamed(name), (job) => job.unschedule(key))
      )
    },
    cancel: async (id, given = {}) => {
      checkId("queue.cancel", id)
      const { trx } = checkCall("queue.cancel", trxShape, given)
      return joining(
        caller,
        trx,
        JobStore.use((store) => store.producer.cancel(id))
      )
    },
    setLimit: async (limit, key, limits, given = {}) => {
      const problem = unknownLimit(limit, caller.resources.settings)
      if (problem) throw new TypeError(`queue.setLimit: ${problem}.`)
      if (limits === undefined) throw new TypeError("queue.setLimit takes the key's limits, or null to remove them.")
      const { trx } = checkCall("queue.setLimit", trxShape, given)
      return joining(caller, trx, setBucket(limit, asKey(key), limits ?? undefined))
    },
    count: (filter = {}) =>
      outsideTransaction(
        "count",
        "read",
        JobStore.use(({ admin }) => bulk.count(admin, filter))
      ),
    cancelAll: (filter) =>
      outsideTransaction(
        "cancelAll",
        "change",
        JobStore.use(({ admin }) => bulk.cancelAll(admin, filter))
      ),
    erase: (filter) =>
      outsideTransaction(
        "erase",
        "change",
        JobStore.use((store) => bulk.erase(store, filter))
      ),
    get: async (id) => {
      checkId("queue.get", id)
      const status = await outsideTransaction("get", "read", statusOf(id, resultCodec))
      return status && withDates(status)
    },
    watch: async function* (id) {
      checkId("queue.watch", id)
      const statuses = await outsideTransaction("watch", "read", Stream.toAsyncIterableEffect(watch(id, resultCodec)))
      const iterator = statuses[Symbol.asyncIterator]()
      const next = () => busy(iterator.next())
      for await (const status of { [Symbol.asyncIterator]: () => ({ next, return: iterator.return?.bind(iterator) }) })
        yield withDates(status)
    },
    signal: async (id, name, value, given = {}) => {
      checkId("queue.signal", id)
      if (!isText(name)) throw new TypeError(`queue.signal takes a signal's name, not ${show(name)}.`)
      const { trx } = checkCall("queue.signal", trxShape, given)
      return joining(caller, trx, sendSignal(caller, id, name, value))
    },
    wait: async <Result>(id: string, given: WaitOptions = {}) => {
      checkId("queue.wait", id)
      const options = checkCall("queue.wait", waitShape, given)
      options.signal?.throwIfAborted()
      if (Transactions.currentIfOpen(caller.resources)) {
        throw new Error("queue.wait was called inside a transaction, and the job may not start until that commits.")
      }
      const isBounded = Object.keys(options).length > 0
      const waiting = isBounded ? Effect.raceFirst(awaitResult(id), givingUp(id, options)) : awaitResult(id)
      // The caller says what the job returns.
      return (await caller.runUntilAborted(waiting)) as Result
    }
  }
}

const notFound = (id: string): JobFailed =>
  new JobFailed({
    id,
    state: "not-found",
    reason: "There is no job with this id. It was never pushed, or has been pruned."
  })

const sendSignal = Effect.fnUntraced(function* ({ resources }: Caller, id: string, name: string, value: unknown) {
  const { journal } = yield* JobStore
  const job = yield* journal.nameOf(id)
  if (job === undefined) return yield* notFound(id)
  // A job that this project has no file for can be signalled too.
  const definition = yield* Effect.catchTag(
    resources.catalog.definitionOf(job),
    "InvalidPayload",
    () => Effect.undefined
  )
  const problem = jsonProblem(value)
  const entry = yield* Effect.mapError(
    problem
      ? Effect.fail(`The value of the signal ${show(name)} cannot be stored: ${problem}`)
      : toSignal(name, value, definition?.result.secrets),
    (message) => new InvalidPayload({ message })
  )
  const signalled = yield* journal.signal(id, entry)
  return signalled === "not-found" ? yield* notFound(id) : signalled === "stored"
})

export const awaitResult = Effect.fnUntraced(function* (id: string) {
  const ending = yield* (yield* JobStore).producer.awaitEnd(id)
  return yield* ending ? resultOf(resultCodec, ending) : notFound(id)
})

export const makeEvents = (caller: Caller): Events => ({
  emit: async (event, payload, given = {}) => {
    if (!isText(event)) throw new TypeError(`events.emit takes an event's name, not ${show(event)}.`)
    const { trx } = checkCall("events.emit", trxShape, given)
    const emit = Effect.gen(function* () {
      const jobs = yield* caller.resources.catalog.listeningTo(event)
      const span = Option.getOrUndefined(yield* Effect.option(Effect.currentSpan))
      const trace = span && toTraceparent(span)
      const made = yield* Effect.forEach(jobs, ({ definition }) => toNewJob(definition, payload, undefined, trace))
      const pushed = yield* (yield* JobStore).producer.enqueue(made)
      return pushed.map((job, index) => ({ name: jobs[index].name, ...job }))
    })
    return joining(caller, trx, emit)
  }
})
