/** The store as one simulated process sees it: across a network that is slow, and that faults can cut. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Latch from "effect/Latch"
import * as Record from "effect/Record"
import { Scheduler } from "effect/Scheduler"
import { StoreError } from "../../Errors.ts"
import { TurnLost, type Turn } from "../store/mailbox.ts"
import { heldBy } from "../store/memory/settle.ts"
import type { State } from "../store/memory/state.ts"
import type { Fence, Outcome, SettleAndClaimResult, Settlement } from "../store/model.ts"
import type { Signals } from "../store/signals.ts"
import type { Store } from "../store/Store.ts"
import type { World } from "./world.ts"

/** What a link needs of its run and its process. */
export interface LinkOptions {
  readonly world: World
  readonly store: Store
  readonly state: State
  /** The process's name in the timeline. */
  readonly name: string
  /** Its own signals, and how to reach the other processes'. */
  readonly signals: Signals
  readonly broadcast: Signals["send"]
  readonly setListening: (isListening: boolean) => void
  /** Open during an outage. Unset for a process that has no faults. */
  readonly outage: Latch.Latch | undefined
  /** One way, in milliseconds. */
  readonly latency: () => number
  /** Lets a fault happen, and returns whether the reply is lost. */
  readonly visit: (type: "before" | "after", write: string) => boolean
  readonly inTurn: <A, E>(turn: Turn, handler: Effect.Effect<A, E>) => Effect.Effect<A, E>
}

/** The process's side of its open transaction. */
interface OpenState {
  /** The claims that have written in it. */
  readonly fences: Array<Fence>
  /** What the process does once it has heard that the transaction committed. */
  readonly callbacks: Array<Effect.Effect<void>>
}

const OpenTransaction = Context.Reference<OpenState | undefined>("millrace/TestJobs/OpenTransaction", {
  defaultValue: () => undefined
})

/** The calls that faults are placed around, in the timeline's words. Any call fails during an outage. */
const writes: Readonly<Record<string, string>> = {
  enqueue: "enqueues",
  cancel: "cancels a job",
  start: "starts a run",
  checkpoint: "stores a step",
  signal: "signals a run",
  send: "sends a message",
  put: "stores a schedule",
  advance: "enqueues a tick"
}

const endings: Record<Outcome["_tag"], string> = {
  Completed: "completes",
  Retry: "schedules a retry of",
  Nack: "puts back",
  Dead: "dead-letters",
  Crashed: "counts a crash of",
  Ended: "ends",
  Suspended: "suspends",
  Released: "releases"
}

const cut = (message: string) => Effect.failSync(() => new StoreError({ message, retryable: true }))
const unreachable = cut("The connection was refused.")
const lostReply = cut("The connection was lost before the reply came.")
const leaseEnded = cut("The server ended the transaction, which was idle for longer than its lease.")

export const makeLink = (options: LinkOptions): Store => {
  const { world, store, state, name, outage } = options
  const { worker, journal, mailbox, transactions } = store
  const jobName = (id: string): string => `${state.jobs.get(id)?.name ?? "job"} #${id}`
  const note = (event: string): void => world.note(`${name} ${event}`)

  /** The server goes on whatever happens to the process. */
  const onServer = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.provideService(effect, Scheduler, world)
  const reach = Effect.suspend(() => (outage?.isOpen() ? unreachable : Effect.void))

  const request = (write: string | undefined): Effect.Effect<void, StoreError> =>
    Effect.suspend(() => {
      if (write) options.visit("before", write)
      return Effect.andThen(world.sleep(options.latency(), !write), reach)
    })

  const reply = <A>(write: string | undefined, answer: A): Effect.Effect<A, StoreError> => {
    const isLost = write !== undefined && options.visit("after", write)
    return Effect.andThen(world.sleep(options.latency(), !write), isLost ? lostReply : Effect.succeed(answer))
  }

  /** A call in a transaction changes nothing yet, so the commit stands for its round trip. */
  const call = <A, E>(effect: Effect.Effect<A, E>, write?: string, writeOf?: (answer: A) => string | undefined) =>
    Effect.withFiber((fiber): Effect.Effect<A, E | StoreError> => {
      if (fiber.getRef(OpenTransaction)) return effect
      const answered = Effect.andThen(request(write), write ? onServer(effect) : effect)
      return Effect.flatMap(answered, (answer) => reply(writeOf?.(answer) ?? write, answer))
    })

  /** Every member of a part of the store is an effect, or a function that returns one. */
  const remote = <Part extends object>(part: Part): Part =>
    Record.map(part as Record<string, unknown>, (member, key) =>
      Effect.isEffect(member)
        ? call(member as Effect.Effect<unknown>)
        : (...input: Array<unknown>) =>
            call(
              Effect.suspend(() => (member as (...input: Array<unknown>) => Effect.Effect<unknown>)(...input)),
              writes[key]
            )
    ) as Part

  const transact = <A, B, E, E2, R>(
    write: string,
    run: (body: Effect.Effect<A, E | StoreError, R>) => Effect.Effect<B, E2, R>,
    body: Effect.Effect<A, E, R>
  ): Effect.Effect<B, E2 | StoreError, R> =>
    Effect.uninterruptibleMask((restore) =>
      Effect.withFiber((fiber) => {
        const open: OpenState = { fences: [], callbacks: [] }
        const inProcess = Effect.tap(restore(body), request(write)).pipe(
          Effect.provideService(OpenTransaction, open),
          Effect.provideService(Scheduler, fiber.getRef(Scheduler))
        )
        // PostgreSQL keeps a claim's row locked until the commit, or else ends the transaction. So this check is the
        // server's, and no freeze can come between it and the commit.
        const checked = Effect.tap(inProcess, () =>
          open.fences.every((fence) => heldBy(state, fence)) ? Effect.void : leaseEnded
        )
        return Effect.andThen(reach, onServer(run(checked))).pipe(
          Effect.flatMap((answer) => reply(write, answer)),
          Effect.tap(() => Effect.all(open.callbacks, { discard: true }))
        )
      })
    )

  /** A write by a claim, which is noted in the timeline once it has committed. */
  const fenced = <A, E>(fence: Fence | undefined, write: Effect.Effect<A, E>, event: () => string) =>
    Effect.gen(function* () {
      if (fence) (yield* OpenTransaction)?.fences.push(fence)
      const answer = yield* write
      const told = Effect.sync(() => note(event()))
      yield* (yield* transactions.current)?.afterCommit(told) ?? told
      return answer
    })

  const noteOutcomes = (settlements: ReadonlyArray<Settlement>, { mismatches }: SettleAndClaimResult): void =>
    settlements.forEach(({ id, outcome }, position) => {
      const mismatch = mismatches.get(position)
      if (mismatch === undefined) note(`${endings[outcome._tag]} ${jobName(id)}`)
      else note(`finds that ${jobName(id)} is ${mismatch === "lost" ? "no longer its own" : `already ${mismatch}`}`)
    })

  const noteExpired = Effect.sync(() => {
    for (const { id, leaseUntil } of state.running)
      if (leaseUntil <= world.now) world.note(`the lease of ${jobName(String(id))} runs out`)
  })

  const listen: Signals["listen"] = (_, onListening) =>
    Effect.acquireUseRelease(
      Effect.map(request(undefined), () => options.setListening(true)),
      () => Effect.andThen(onListening, outage ? Effect.andThen(outage.await, unreachable) : Effect.never),
      () => Effect.sync(() => options.setListening(false))
    )

  return {
    ...store,
    signals: {
      subscribe: options.signals.subscribe,
      listen,
      send: (signal) => {
        options.signals.send(signal)
        if (!outage?.isOpen()) options.broadcast(signal)
      }
    },
    transactions: {
      run: (body) =>
        Effect.flatMap(OpenTransaction, (open) =>
          open ? transactions.run(body) : transact("commits", transactions.run, body)
        ),
      current: Effect.zipWith(transactions.current, OpenTransaction, (transaction, open) =>
        transaction && open
          ? {
              ...transaction,
              afterCommit: (callback: Effect.Effect<void>) =>
                transaction.afterCommit(Effect.sync(() => void open.callbacks.push(callback)))
            }
          : transaction
      )
    },
    // A wait for a job outlasts an outage.
    producer: { ...remote(store.producer), awaitEnd: store.producer.awaitEnd },
    recurring: remote(store.recurring),
    admin: remote(store.admin),
    worker: {
      ...remote(worker),
      // Reports are written by fibers that keep real time, and a handler waits for the last one.
      report: (fence, report) => Effect.andThen(reach, worker.report(fence, report)),
      recover: call(Effect.andThen(noteExpired, worker.recover)),
      ack: (fence, ...rest) => fenced(fence, worker.ack(fence, ...rest), () => `completes ${jobName(fence.id)}`),
      settleAndClaim: (queue, settlements, claim) => {
        const write = settlements.length > 0 ? "stores an outcome" : undefined
        const roundTrip = Effect.tap(worker.settleAndClaim(queue, settlements, claim), (answer) =>
          Effect.sync(() => noteOutcomes(settlements, answer))
        )
        return call(roundTrip, write, ({ batches }) => (batches.length > 0 ? "claims jobs" : undefined))
      }
    },
    journal: remote({
      ...journal,
      start: (start, maxIdle) =>
        fenced(start.parent, journal.start(start, maxIdle), () => `enqueues the run of ${start.job.name}`),
      checkpoint: (fence, entry, maxIdle) =>
        fenced(fence, journal.checkpoint(fence, entry, maxIdle), () => `stores ${entry.name} of ${jobName(fence.id)}`)
    }),
    mailbox: {
      ...remote(mailbox),
      turn: (turn, handler) =>
        Effect.suspend(() => {
          let hasFailed = false
          let tell = (): void => {}
          const committed: Turn["committed"] = (...result) => {
            note(`commits message ${turn.id} of ${turn.key}`)
            tell = () => turn.committed(...result)
          }
          const body = Effect.tapCause(options.inTurn(turn, handler), () => Effect.sync(() => (hasFailed = true)))
          return Effect.mapBoth(
            transact("commits a message", (inProcess) => mailbox.turn({ ...turn, committed }, inProcess), body),
            { onSuccess: () => tell(), onFailure: (error) => (hasFailed ? error : new TurnLost()) }
          )
        })
    }
  }
}
