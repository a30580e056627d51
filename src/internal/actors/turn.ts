/** Brings one message to its end: a reply, a refusal or the dead-letter queue. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { backoffAfter, maxCrashes, outcomeOfFailure } from "../engine/attempt/outcome.ts"
import type { Failure } from "../store/model.ts"
import type { Store } from "../store/Store.ts"
import { doubling } from "../util/time.ts"
import { type Behaviour, Refusal } from "./behaviour.ts"
import type { Address, Message, Reply } from "./message.ts"
import { toDeadLetter } from "./messageJobs.ts"
import type { Registry } from "./registry.ts"

/** An actor's oldest message, inside a transaction that has the actor to itself. */
export interface Turn {
  readonly id: string
  readonly message: Message
  readonly state: string | undefined
  /** How many processes have ended or stalled with this message unfinished. A suspect's count includes this turn. */
  readonly crashes: number
  /** Ends the message, if the transaction commits. */
  readonly settle: (reply: Reply, state?: string) => Effect.Effect<void, unknown>
}

/** Gives a turn to `take`, in a transaction of its own. Answers `undefined` if there is no message. */
export type Mailbox = <A>(take: (turn: Turn) => Effect.Effect<A, unknown>) => Effect.Effect<A | undefined, unknown>

export interface Ended {
  readonly id: string
  readonly reply: Reply
}

export interface Turns {
  /** Never fails: it waits out an outage, and holds no connection while it waits for that or for a retry. */
  readonly endNext: (address: Address, mailbox: Mailbox) => Effect.Effect<Ended | undefined>
}

/** What has become of a message so far. A verdict is written in a turn of its own, once the handler's has rolled back. */
interface Progress {
  readonly id: string
  readonly failures: number
  readonly verdict?: Refusal | Failure
}

const crashed: Failure = { message: `The message crashed ${maxCrashes} times: each time its process died or froze.` }

/** 100 ms, 200 ms and so on, at most 2 s. */
const outageWait = (failures: number): number => doubling(failures, 20_000) / 10

export const makeTurns = (store: Store, registry: Registry): Turns => {
  const attempt = Effect.fnUntraced(function* ({ handle }: Behaviour, turn: Turn) {
    const { value, state } = yield* handle(turn.message, turn.state)
    const reply: Reply = { _tag: "Done", value }
    yield* turn.settle(reply, state)
    return { id: turn.id, reply }
  })

  const conclude = Effect.fnUntraced(function* (turn: Turn, verdict: Refusal | Failure) {
    const reply: Reply =
      verdict instanceof Refusal
        ? { _tag: "Refused", error: verdict.error }
        : {
            _tag: "Dead",
            reason: verdict.message,
            jobId: yield* store.producer.insertDead(toDeadLetter(turn.message), verdict)
          }
    yield* turn.settle(reply)
    return { id: turn.id, reply }
  })

  const endWith = Effect.fnUntraced(function* (behaviour: Behaviour, mailbox: Mailbox) {
    let progress: Progress | undefined
    for (let outages = 0; ;) {
      let attempted: Turn | undefined
      const exit = yield* Effect.exit(
        mailbox<Ended>((turn) => {
          if (turn.id === progress?.id && progress.verdict) return conclude(turn, progress.verdict)
          if (turn.crashes > maxCrashes) return Effect.tap(conclude(turn, crashed), Effect.logError(crashed.message))
          attempted = turn
          return attempt(behaviour, turn)
        })
      )
      if (Exit.isSuccess(exit)) return exit.value
      if (attempted === undefined) {
        // The handler did not run, so the message is not to blame.
        if (++outages === 1) yield* Effect.logWarning("An actor is waiting for the database", exit.cause)
        yield* Effect.sleep(outageWait(outages))
      } else {
        progress = yield* afterFailure(behaviour, attempted, progress, exit.cause)
      }
    }
  })

  return {
    endNext: ({ actor, id }, mailbox) =>
      registry.use(actor, (behaviour) =>
        endWith(behaviour, mailbox).pipe(
          Effect.annotateLogs({ actor, actorId: id }),
          Effect.provideContext(behaviour.context)
        )
      )
  }
}

/** Decides what a failed attempt means, and waits out the backoff if there is to be another. */
const afterFailure = Effect.fnUntraced(function* (
  { definition }: Behaviour,
  { id, message }: Turn,
  before: Progress | undefined,
  cause: Cause.Cause<unknown>
): Effect.fn.Return<Progress> {
  const failures = before?.id === id ? before.failures : 0
  const error = Cause.squash(cause)
  if (error instanceof Refusal) {
    if (!message.asked) yield* Effect.logWarning(`${message.tag} was refused, and has no asker to tell`, error.cause)
    return { id, failures, verdict: error }
  }
  const outcome = outcomeOfFailure(cause, yield* backoffAfter(definition, failures + 1, error))
  if (outcome._tag === "Dead") {
    yield* Effect.logError(`${message.tag} failed, and goes to the dead-letter queue`, cause)
    return { id, failures, verdict: outcome.failure }
  }
  if (outcome._tag === "Retry") yield* Effect.logWarning(`${message.tag} failed, and will be retried`, cause)
  if ("delay" in outcome) yield* Effect.sleep(outcome.delay)
  return { id, failures: outcome._tag === "Retry" ? failures + 1 : failures }
})
