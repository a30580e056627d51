/** `ctx.step`. Each call is an entry of the job's journal, and gives that entry's result when the handler runs again. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Knex } from "knex"
import { AsyncLocalStorage } from "node:async_hooks"
import { DeadLetter, LeaseLost, StoreError } from "../../../Errors.ts"
import type { JobAttempt } from "../../engine/attempt/jobRun.ts"
import { Chosen, lostAtCommit } from "../../engine/attempt/outcome.ts"
import type { Codec } from "../../job/codec.ts"
import { isOutage, toStoreError } from "../../store/sqlError.ts"
import { OuterTransaction } from "../../store/transactions.ts"
import { describe, storable } from "../../util/failure.ts"
import { aFunction, anything, problemsOf, required, type Shape, show } from "../../util/options.ts"
import * as Entries from "../../workflows/entries.ts"
import { childJob, type Journal, type Wait } from "../../workflows/journal.ts"
import { checkCall, millisecondsFrom, sentence, someText } from "../checks.ts"
import type { Step } from "../types.ts"
import type { Caller } from "./caller.ts"
import type { StepCall, Replay, ValueOrError } from "./replay.ts"
import * as Transactions from "./transactions.ts"

interface StepSource {
  readonly caller: Caller
  readonly attempt: JobAttempt
  readonly result: Codec
  readonly db: () => Knex
  readonly replay: () => Replay
  readonly isStop: (error: unknown) => boolean
}

/** The attempt whose step is running. */
const running = new AsyncLocalStorage<JobAttempt>()

export const isInStep = (attempt: JobAttempt): boolean => running.getStore() === attempt

/** Other fields of an error can hold a request with its credentials. */
const failureEntry = (error: unknown): string => {
  const { name = "Error", code } = Object(error)
  const { message, stack } = describe(error)
  const stored = {
    name: storable(String(name)),
    message: error instanceof Error && error.message ? storable(error.message) : message,
    code: Predicate.isString(code) ? storable(code) : Predicate.isNumber(code) ? code : undefined,
    stack
  }
  return JSON.stringify({ _tag: "Failure", cause: [{ _tag: "Fail", error: stored }] })
}

const resultIn = (value: string): ValueOrError => {
  const exit: Entries.StoredExit = JSON.parse(value)
  return exit._tag === "Success" ? { value: exit.value } : { error: Object.assign(new Error(), exit.cause[0]?.error) }
}

/** The store's error, or a transient one from PostgreSQL. It says nothing about the work, so it must not become a result. */
const isStoreFailure = (error: unknown): boolean =>
  error instanceof StoreError || (Predicate.hasProperty(error, "severity") && toStoreError(error).retryable)

/** Thrown through a step's own handling of errors, to end the attempt. */
class Halt {
  readonly error: unknown

  constructor(error: unknown) {
    this.error = error
  }
}

/** The error to throw when a step's transaction could not begin, store its entry or commit. */
const transactionFailure = (error: unknown): unknown => {
  if (error instanceof DeadLetter || error instanceof LeaseLost) return new Halt(error)
  const fault = toStoreError(error)
  if (fault.code === undefined || isOutage(fault)) return new Halt(new Chosen(lostAtCommit(fault)))
  // Such as a deferred constraint, or a statement whose error was caught: the work has failed.
  return fault.cause
}

export const makeStep = ({ caller, attempt, result, db, replay, isStop }: StepSource): Step => {
  const counts = new Map<string, number>()
  const count = (kind: string, name: string): number => {
    const n = (counts.get(`${kind}/${name}`) ?? 0) + 1
    counts.set(`${kind}/${name}`, n)
    return n
  }

  const check = (method: string, shape: Shape, given: object): void => {
    const problems = problemsOf({ name: required(someText), ...shape }, given)
    if (isInStep(attempt)) problems.push("it was called inside another step")
    else if (Transactions.currentIfOpen(caller.resources))
      problems.push("it was called inside a transaction: use step.transaction")
    if (problems.length > 0) throw new TypeError(`step.${method}: ${problems.map(sentence).join(" ")}`)
  }

  const record = (journal: Journal, entry: string, value: unknown) =>
    result.encode(value).pipe(
      Effect.map((json) => `{"_tag":"Success"${json === undefined ? "" : `,"value":${json}`}}`),
      Effect.mapError(
        (problem) =>
          new DeadLetter({
            reason: `The result of the step ${show(Entries.nameIn(entry))} cannot be stored: ${problem}`
          })
      ),
      Effect.flatMap((json) => journal.record({ name: entry, value: json }))
    )

  /** A failure uses a retry. The last one is stored, unless a commit that seemed to fail has stored a success. */
  const recordFailure = (journal: Journal, name: string, error: unknown): Promise<string> => {
    if (error instanceof Halt) throw error.error
    const isLast = attempt.isLast || Predicate.isTagged(error, "DeadLetter")
    if (!isLast || Predicate.isTagged(error, "Nack") || isStop(error) || isStoreFailure(error)) throw error
    const value = failureEntry(error)
    return caller.runUntilAborted(journal.record({ name, value, failed: true, contended: true }))
  }

  /** `work` records the step's result, and returns what was stored. */
  const step = <A>(name: string, work: (journal: Journal, entry: string) => Promise<string>): Promise<A> => {
    const entry = Entries.stepEntry(name, count("step", name))
    return replay().call(async (journal, { deliver }) => {
      const stored =
        journal.get(entry)?.value ??
        (await running.run(attempt, work, journal, entry).catch((error) => recordFailure(journal, entry, error)))
      deliver(entry, resultIn(stored))
    })
  }

  /** Waits, unless an earlier attempt went past this wait. How it ended is stored, so a late signal cannot change that. */
  const waitOut = (
    journal: Journal,
    call: StepCall,
    entry: string,
    wait: Wait,
    resultOf: (signalled: boolean) => ValueOrError
  ) => {
    const name = Entries.seenEntry(entry)
    const deliver = (stored: string) => call.deliver(name, resultOf(JSON.parse(stored).signalled))
    const seen = journal.get(name)
    if (seen) return deliver(seen.value)
    call.after(wait, async () => {
      const arrived = journal.get(wait.entry ?? "")
      const value = JSON.stringify({ signalled: arrived !== undefined && arrived.at <= (wait.until ?? Infinity) })
      deliver(await caller.runUntilAborted(journal.record({ name, value })))
    })
  }

  return {
    run: (name, work) => {
      check("run", { work: required(aFunction) }, { name, work })
      return step(name, async (journal, entry) => {
        const value = await work()
        return caller.runUntilAborted(record(journal, entry, value)).catch((error) => Promise.reject(new Halt(error)))
      })
    },

    transaction: (name, work) => {
      check("transaction", { work: required(aFunction) }, { name, work })
      return step(name, (journal, entry) => {
        let [isWorking, stored] = [false, ""]
        let thrown: unknown
        const body = async (trx: Knex.Transaction) => {
          isWorking = true
          const value = await Promise.resolve(work(trx)).catch((error) => {
            if (!trx.isCompleted()) thrown = error
            throw error
          })
          if (trx.isCompleted())
            throw new Error("The step ended its own transaction. Return to commit, or throw to roll back.")
          isWorking = false
          const joined = Effect.provideService(
            record(journal, entry, value),
            OuterTransaction,
            Transactions.toTransaction(trx)
          )
          stored = await caller.run(joined)
        }
        return db()
          .transaction(body)
          .then(
            () => stored,
            (error) => {
              // Knex gives another error only if the rollback failed too. The connection is lost, which is no result.
              if (thrown !== undefined && error !== thrown) throw new Halt(thrown)
              throw isWorking ? error : transactionFailure(error)
            }
          )
      })
    },

    sleep: (name, ms) => {
      check("sleep", { ms: required(millisecondsFrom(0)) }, { name, ms })
      const n = count("timer", name)
      const entry = Entries.timerEntry(name, n)
      return replay().call(async (journal, call) => {
        const until = await caller.runUntilAborted(journal.timer(name, n, ms))
        waitOut(journal, call, entry, { entry: Entries.seenEntry(entry), until }, () => ({ value: undefined }))
      })
    },

    waitFor: (name, options = {}) => {
      check("waitFor", {}, { name })
      const { timeoutMs } = checkCall("step.waitFor", { timeoutMs: millisecondsFrom(0) }, options)
      const [n, entry] = [count("timer", name), Entries.signalEntry(name)]
      return replay().call(async (journal, call) => {
        const until =
          timeoutMs === undefined ? undefined : await caller.runUntilAborted(journal.timer(name, n, timeoutMs))
        waitOut(journal, call, Entries.timerEntry(name, n), { entry, until }, (signalled) =>
          signalled ? resultIn(journal.get(entry)?.value ?? "") : { value: undefined }
        )
      })
    },

    invoke: (name, job, payload) => {
      check("invoke", { job: required(someText), payload: anything }, { name, job })
      const n = count("child", name)
      const entry = Entries.endedEntry(name, n)
      return replay().call(async (journal, call) => {
        const start = Effect.matchEffect(caller.resources.catalog.definitionOf(job, {}), {
          onSuccess: (definition) => childJob(definition, payload),
          onFailure: ({ message }) => Effect.fail(new DeadLetter({ reason: message }))
        })
        const id = await caller.runUntilAborted(journal.startChild(name, n, start))
        waitOut(journal, call, entry, { entry }, () => {
          const ending: Entries.ChildEnding = JSON.parse(journal.get(entry)?.value ?? "")
          const error = Entries.failureOf({ id, ...ending })
          return error ? { error } : { value: ending.result }
        })
      })
    }
  }
}

const inLoop = (): never => {
  throw new TypeError("A continuous job has no journal, so it cannot use steps. Push a job that does.")
}

export const noStep: Step = { run: inLoop, transaction: inLoop, sleep: inLoop, waitFor: inLoop, invoke: inLoop }
