/**
 * Runs one actor's turns. A turn that needs no transaction of its own is committed with others, and the next one starts
 * at once, on the state in memory. Nothing of a turn leaves the process until it has committed.
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as Semaphore from "effect/Semaphore"
import { StoreError } from "../../Errors.ts"
import { backoffAfter, maxCrashes, outcomeOfFailure } from "../engine/attempt/outcome.ts"
import { suspectAt } from "../store/constants.ts"
import { addressOf, type Handled, type Output, pageBytes, type StoredMessage, TurnLost } from "../store/mailbox.ts"
import type { Failure } from "../store/model.ts"
import type { Store } from "../store/Store.ts"
import { type Behaviour, Refusal, type HandlerResult } from "./behaviour.ts"
import { Activation } from "./inbox.ts"
import { encodeReply, type Reply } from "./message.ts"
import { toDeadLetter } from "./messageJobs.ts"
import { NotForThisHost } from "./state.ts"

/** How many turns an actor may have uncommitted. */
const maxAhead = 256

/** What an actor needs of its host. */
export interface HostContext {
  readonly store: Store
  readonly maxIdle: number
  /** Monotonic milliseconds. */
  readonly now: () => number
  readonly random: () => number
  /** A turn holds a permit for as long as it holds a connection. */
  readonly slots: Semaphore.Semaphore
  readonly suspects: Semaphore.Semaphore
  /** Starts a fiber that nothing interrupts. */
  readonly detach: (effect: Effect.Effect<void>) => Fiber.Fiber<void>
  readonly deliver: (ask: string, reply: string) => void
  /** Called when the actor has room for more messages, or has become idle. */
  readonly changed: (actor: ActiveActor) => void
  /** Logs a warning, unless it has been logged before. */
  readonly warn: (text: string) => Effect.Effect<void>
}

/** A behaviour, with a way to start fibers that have its services and end with its layer. */
export interface HostedBehaviour extends Behaviour {
  readonly fork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
  /** Its layer is closing, which interrupts its handlers through no fault of their messages. */
  isClosed: boolean
}

interface Uncommitted {
  readonly turn: Handled & { readonly output: Output }
  readonly resume: (result: Effect.Effect<void, TurnLost | StoreError>) => void
}

const crashed: Failure = { message: `The message crashed ${maxCrashes} times: each time its process died or froze.` }

export class ActiveActor extends Activation {
  private readonly host: HostContext
  private behaviour!: HostedBehaviour
  private isWorking = false
  private uncommitted: Array<Uncommitted> = []
  private uncommittedBytes = 0
  /** Open while every turn that has ended has committed or been lost. */
  private readonly settled = Latch.makeUnsafe(true)
  /** Its uncommitted turns were discarded, so a turn that ran on their state must not commit either. */
  private isLost = false
  private losses = 0
  /** For this many more messages it commits each turn before it starts the next, to find the message that causes a fault. */
  private unbatchedLeft = 0
  /** The milliseconds that its turns have waited to open a transaction, and since when one has been waiting. */
  private waited = 0
  private waitingSince: number | undefined

  constructor(key: string, host: HostContext) {
    super(key)
    this.host = host
  }

  /** Works through the queue, unless that is being done. */
  start(behaviour: HostedBehaviour): void {
    if (this.isWorking) return
    this.isWorking = true
    this.behaviour = behaviour
    if (this.busy === 0) this.isLost = false
    this.track(
      () => behaviour.fork(this.work()),
      (exit) => {
        this.isWorking = false
        if (Exit.isFailure(exit)) this.stopped ??= "reload"
      }
    )
  }

  private track(start: () => Fiber.Fiber<void>, onEnd?: (exit: Exit.Exit<void>) => void): void {
    this.busy++
    start().addObserver((exit) => {
      this.busy--
      onEnd?.(exit)
      this.host.changed(this)
    })
  }

  private work(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      while (!this.stopped && this.queue.length > 0) {
        const message = this.queue.shift()!
        this.host.changed(this)
        // The crash was counted against the first message, but its cause may be any that the last host had not committed.
        if (message.crashes > 0) this.unbatchedLeft = 2 * maxAhead
        if (this.unbatchedLeft > 0) yield* this.settled.await
        const exit = yield* this.attempt(message)
        if (Exit.isFailure(exit)) yield* this.afterFailure(message, exit.cause)
        if (this.unbatchedLeft > 0) this.unbatchedLeft--
        if (this.ahead >= maxAhead || this.uncommittedBytes > pageBytes) yield* this.settled.await
      }
    })
  }

  private attempt(message: StoredMessage): Effect.Effect<Exit.Exit<void, unknown>> {
    if (message.crashes >= maxCrashes) return Effect.as(this.deadLetter(message, crashed), Exit.void)
    const waited = () => this.waited + (this.waitingSince === undefined ? 0 : this.host.now() - this.waitingSince)
    const turn = this.turn(message, this.behaviour.handle(this.key, message, this.loaded!.state, waited))
    if (message.crashes < suspectAt) return turn
    // A suspect's crash is counted beforehand, and uncounted if there was none. Suspects run one at a time, so that one
    // is not charged for another's crash.
    const count = (change: 1 | -1) => this.host.store.mailbox.countCrash(this.key, message.id, change)
    return Effect.acquireUseRelease(
      count(1),
      () => turn,
      () => Effect.ignore(count(-1))
    ).pipe(
      Effect.orElseSucceed(() => Exit.fail(new TurnLost())),
      (alone) => Effect.andThen(this.settled.await, this.host.suspects.withPermit(alone))
    )
  }

  /** Returns once the turn has committed or failed or, unless `unbatchedLeft` is above 0, has joined a batch. */
  private turn({ id, ask }: StoredMessage, body: Effect.Effect<HandlerResult, unknown>) {
    const { store, maxIdle } = this.host
    const { loaded } = this
    // Tells `TestJobs` that these waits are for the actor's other fibers, and not for I/O.
    const onOwnFibers = { blockedOn: this }
    return Effect.callback<Exit.Exit<void, unknown>>((resume) => {
      const end = (exit: Exit.Exit<void, unknown>) => resume(Effect.succeed(exit))
      const group = (turn: Uncommitted["turn"]) =>
        Effect.callback<void, TurnLost | StoreError>((resume) => {
          if (this.isLost || this.loaded !== loaded) return resume(Effect.fail(new TurnLost()))
          this.join({ turn, resume })
          if (this.unbatchedLeft === 0) end(Exit.void)
        }, onOwnFibers)
      const committed = (turn: Handled, stamp: string | undefined) => {
        // A commit can outlast the layer of its handlers, and the actor may have been read afresh by then.
        if (this.loaded !== loaded) return
        this.advance(turn)
        this.release([turn], stamp)
        end(Exit.void)
      }
      const handled = Effect.map(body, ({ reply, state }) => ({ id, ask, reply: encodeReply(reply), state }))
      const turn = { key: this.key, id, maxIdle, begin: this.begin(), group, committed }
      this.behaviour.fork(store.mailbox.turn(turn, handled)).addObserver(end)
    }, onOwnFibers)
  }

  /** A handler's SQL has to see what the earlier turns wrote. It holds no connection while it waits for them. */
  private begin() {
    return Effect.suspend(() => {
      this.waitingSince = this.host.now()
      return this.settled.await.pipe(
        Effect.andThen(this.host.slots.takeScoped(1)),
        Effect.ensuring(
          Effect.sync(() => {
            this.waited += this.host.now() - this.waitingSince!
            this.waitingSince = undefined
          })
        ),
        Effect.flatMap(() => (this.isLost ? Effect.fail(new TurnLost()) : Effect.succeed(this.loaded!.stamp)))
      )
    })
  }

  private advance({ state }: Handled): void {
    if (state !== undefined) this.loaded!.state = state ?? undefined
  }

  private join(one: Uncommitted): void {
    const { turn } = one
    this.advance(turn)
    this.uncommitted.push(one)
    this.ahead++
    this.uncommittedBytes += turn.reply.length + turn.output.bytes + (turn.state?.text.length ?? 0)
    // Detached, so that a shutdown still commits the turns that have ended.
    if (this.settled.closeUnsafe()) this.track(() => this.host.detach(this.commitAll()))
  }

  private commitAll(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      while (this.uncommitted.length > 0) {
        // Lets the turns that can run now join the batch.
        yield* Effect.yieldNow
        const batch = this.uncommitted.splice(0)
        this.uncommittedBytes = 0
        const turns = batch.map(({ turn }) => turn)
        const exit = yield* Effect.exit(
          this.host.store.mailbox.commit({ key: this.key, stamp: this.loaded!.stamp, turns })
        )
        if (Exit.isSuccess(exit)) this.release(turns, exit.value)
        const outcome = Exit.isSuccess(exit) ? Effect.void : this.discard(batch, Cause.squash(exit.cause))
        this.ahead -= batch.length
        this.host.changed(this)
        for (const { resume } of batch) resume(outcome)
      }
      this.settled.openUnsafe()
    })
  }

  private release(turns: ReadonlyArray<Handled>, stamp: string | undefined): void {
    this.loaded!.stamp = stamp
    this.losses = 0
    for (const { id, ask, reply } of turns) {
      this.ended.push(id)
      if (ask !== undefined) this.host.deliver(ask, reply)
    }
  }

  /** Adds the later turns to a batch that did not commit, and returns how they all end. */
  private discard(batch: Array<Uncommitted>, error: unknown): Effect.Effect<never, TurnLost | StoreError> {
    const isRefused = isRefusedStatement(error)
    batch.push(...this.uncommitted.splice(0))
    // Unbatched, there was only one turn. So the refusal is that message's failure.
    if (isRefused && this.unbatchedLeft > 0) return Effect.fail(error)
    if (isRefused) this.unbatchedLeft = batch.length
    this.isLost = true
    this.reload()
    return Effect.fail(new TurnLost())
  }

  private afterFailure(message: StoredMessage, cause: Cause.Cause<unknown>): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      const error = Cause.squash(cause)
      if (error instanceof Refusal) {
        // The refusal depended on the state, so it commits only if that state is still current, like any reply.
        const isEnded = yield* this.end(message, Effect.succeed({ _tag: "Refused", error: error.error }))
        if (!isEnded || message.ask !== undefined) return
        return yield* this.log("Warn", `${message.tag} was refused, and has no asker to tell`, error.cause)
      }
      yield* this.settled.await
      if (error instanceof TurnLost || this.isLost || this.behaviour.isClosed) return this.reload()
      const note = (attempts: number, text: string) =>
        Effect.orElseSucceed(this.host.store.mailbox.noteFailure(this.key, message.id, attempts, text), () => undefined)
      if (error instanceof NotForThisHost) {
        this.stopped = "put off"
        yield* note(message.attempts, error.message)
        return yield* this.host.warn(
          `Messages for actor "${this.behaviour.definition.name}" are waiting. ${error.message}`
        )
      }
      const outcome = outcomeOfFailure(
        cause,
        yield* backoffAfter(this.behaviour.definition, message.attempts + 1, error)
      )
      if (outcome._tag === "Dead") return yield* this.deadLetter(message, outcome.failure, cause)
      if (outcome._tag === "Retry") {
        // No retry is used if the message is gone, because it committed after all, or if the database is unreachable.
        if (!(yield* note(message.attempts + 1, outcome.failure.message))) return this.reload()
        yield* this.log("Warn", `${message.tag} failed, and will be retried`, cause)
      }
      this.reload("delay" in outcome ? outcome.delay : 0)
    })
  }

  private deadLetter(message: StoredMessage, failure: Failure, ...cause: Array<unknown>): Effect.Effect<void> {
    const insert = this.host.store.producer.insertDead(toDeadLetter(this.key, message), failure)
    const reply = Effect.map(insert, (jobId): Reply => ({ _tag: "Dead", reason: failure.message, jobId }))
    return Effect.flatMap(this.end(message, reply), (isEnded) => {
      // The state in memory may be one that the server refused.
      this.reload(0)
      const text = `${message.tag} went to the dead-letter queue: ${failure.message}`
      return isEnded ? this.log("Error", text, ...cause) : Effect.void
    })
  }

  /** Ends a message in a turn that sets no state, and returns whether that worked. */
  private end(message: StoredMessage, reply: Effect.Effect<Reply, unknown>): Effect.Effect<boolean> {
    const body = Effect.map(reply, (reply) => ({ reply, state: undefined }))
    return Effect.flatMap(this.turn(message, body), (exit) => {
      if (Exit.isSuccess(exit)) return Effect.succeed(true)
      this.reload()
      const error = Cause.squash(exit.cause)
      const warning = isRefusedStatement(error) && this.host.warn(`A message could not be ended: ${error.message}`)
      return Effect.as(warning || Effect.void, false)
    })
  }

  /**
   * Drops what the actor has in memory, and reads it again after a delay. The default delay grows from 0 to a second. It
   * is random, so that two hosts which have collided do not collide again.
   */
  private reload(delay = Math.min(10 * (2 ** this.losses++ - 1), 1000) * this.host.random()): void {
    this.stopped ??= "reload"
    if (delay === 0 || this.resting) return
    const latch = (this.resting = Latch.makeUnsafe())
    this.behaviour.fork(Effect.timeoutOption(latch.await, delay)).addObserver(() => {
      this.resting = undefined
      this.host.changed(this)
    })
  }

  private log(level: "Warn" | "Error", ...parts: Array<unknown>): Effect.Effect<void> {
    const { actor, id } = addressOf(this.key)
    return Effect.annotateLogs(Effect.logWithLevel(level)(...parts), { actor, actorId: id })
  }
}

/** Only a statement that the server refused is known to have written nothing. */
const isRefusedStatement = (error: unknown): error is StoreError =>
  error instanceof StoreError && error.code !== undefined && !error.retryable
