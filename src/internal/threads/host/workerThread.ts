/** One thread of the pool and its tasks, from its start to its end. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { PoolTerms } from "../../engine/pool/terms.ts"
import { Roster } from "../../util/roster.ts"
import { unpackCause } from "../portable.ts"
import type { Answer, Offer } from "../protocol.ts"
import * as Seats from "../seats.ts"
import { originOf } from "../telemetry.ts"
import * as Rules from "./rules.ts"
import { spawn, type Thread } from "./spawn.ts"
import type { Ending, Peer, Task } from "./task.ts"

/** What a thread needs of its pool. */
export interface Pool {
  readonly limits: Rules.Limits
  readonly now: () => number
  readonly runFork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
  /** For the logs of a thread that belong to no task. */
  readonly context: () => Context.Context<never>
  /** Takes back a task that is to be offered again. */
  readonly requeue: (task: Task) => void
  /** Says that a task of this program went on past its time limit and its time to clean up. */
  readonly overran: (key: string) => void
  /** Says that the thread may have room, or has left. */
  readonly changed: () => void
}

interface AssignedTask extends Seats.Reservation {
  readonly task: Task
  stop: Rules.Stop | undefined
  /** Since it was offered or, once it has been told to stop, since then. */
  ticks: number
  /** Once it has been told to stop: the `ticks` by which it should have. */
  patience: number
  /** Once it has been told to stop: when its thread is terminated, even with other tasks running. */
  deadline: number
  /** Its submitter no longer wants it, so it must not run again. */
  interrupted: boolean
  readonly unwatchDrain: () => void
}

const closeTimeout = "5 seconds"
const reapTimeout = "200 millis"

const isOverdue = ({ patience, ticks }: AssignedTask): boolean => ticks >= patience

export class WorkerThread implements Rules.Load {
  /** Ends when the thread has, and each of its tasks has been dealt with. */
  readonly life: Fiber.Fiber<void>
  /** A retired thread is offered nothing more, and the pool no longer counts it. */
  retired = false
  kind: Rules.Kind = "shared"
  heldConnections = 0
  /** The keys of the programs that it has loaded. */
  readonly loaded = new Set<string>()

  readonly #pool: Pool
  readonly #thread = Deferred.makeUnsafe<Thread>()
  readonly #seats: Seats.Seats
  /** Seats that have been used and are free again. */
  readonly #freeSeats: Array<number> = []
  readonly #assigned = new Roster<number, AssignedTask>()
  readonly #programPeers = new Map<string, Peer>()
  /** The offers that go out together, at the end of this turn or ahead of the next call. */
  readonly #unsent: Array<Offer> = []
  #nextId = 1
  /** Ticks for which the last ping has gone unanswered. */
  #silence: number | undefined
  #end: Rules.End | undefined
  #closing = false

  constructor(pool: Pool) {
    this.#pool = pool
    this.#seats = Seats.make(pool.limits.tasksPerThread)
    this.life = pool.runFork(this.#live())
  }

  get tasks(): number {
    return this.#assigned.size
  }

  /** Blocked by a task. A thread that is silent with none running is starting up, and will soon be free. */
  get busy(): boolean {
    return (this.#silence ?? 0) >= Rules.busyTicks && this.#running().length > 0
  }

  offer(task: Task): void {
    const { holdsConnection, input, makeProgramPeer, source } = task.request
    const { concurrency, drain, grace } = Context.get(task.context, PoolTerms)
    // The pool offers a task only to a thread with room.
    const reservation = { id: this.#nextId++, seat: this.#freeSeats.pop() ?? this.tasks }
    if (!this.#programPeers.has(source.key)) this.#programPeers.set(source.key, makeProgramPeer())
    this.kind = task.kind
    if (holdsConnection) this.heldConnections++
    Seats.offer(this.#seats, reservation)
    const { id, seat } = reservation
    const count = this.#unsent.push({
      id,
      seat,
      source: this.loaded.has(source.key) ? source.key : source,
      input: input(),
      origin: originOf(task.context),
      terms: { concurrency, grace }
    })
    if (count === 1) queueMicrotask(() => this.#sendOffers())
    const assigned: AssignedTask = {
      id,
      seat,
      task,
      stop: undefined,
      ticks: 0,
      patience: Infinity,
      deadline: Infinity,
      interrupted: false,
      unwatchDrain: drain.watch(() => this.#call((thread) => thread.client.Drain(id)))
    }
    this.#assigned.add(id, assigned)
  }

  /** Interrupts the task if it is in this thread. It ends once it has really stopped. */
  interrupt(task: Task): void {
    const assigned = this.#assigned.values().find((other) => other.task === task)
    if (assigned === undefined) return
    if (Seats.withdraw(this.#seats, assigned)) return this.#finish(assigned, { _tag: "Stopped" })
    assigned.interrupted = true
    if (assigned.stop === undefined) this.#abort(assigned, "interrupt", Rules.stopTicks)
    else assigned.patience = Math.min(assigned.patience, assigned.ticks + Rules.stopTicks)
  }

  /** Offers the thread nothing more. It is closed when the tasks that it has taken have finished. */
  retire(): void {
    if (this.retired) return
    this.retired = true
    this.#withdrawOffers()
    this.#closeIfDone()
    this.#pool.changed()
  }

  /** Retires the thread, and interrupts whatever it is running. */
  close(): void {
    this.#closing = true
    this.retire()
    for (const { task } of this.#assigned.values()) this.interrupt(task)
  }

  tick(): void {
    if (this.#end !== undefined) return
    if (this.#silence !== undefined) this.#silence++
    for (const assigned of this.#assigned.values()) this.#inspect(assigned)
    if (this.busy) this.#withdrawOffers()
    const running = this.#running()
    const stopping = running.filter((assigned) => this.#isStopping(assigned))
    if (stopping.length > 0 || running.length < this.tasks) this.#ping()
    if (this.retired && stopping.length > 0) this.#enforce(stopping, running.length)
  }

  #inspect(assigned: AssignedTask): void {
    assigned.ticks++
    if (assigned.stop !== undefined) {
      if (isOverdue(assigned) && this.#isStopping(assigned)) this.retire()
    } else if (!Seats.isTaken(this.#seats, assigned)) {
      if (assigned.ticks < Rules.loadTicks || !Seats.withdraw(this.#seats, assigned)) return
      this.#loadFailed(assigned, Cause.die(new Error(`It did not load within ${Rules.loadLimitSeconds} seconds`)))
    } else if (Seats.timeUsed(this.#seats, assigned) >= (assigned.task.request.timeLimit ?? Infinity)) {
      this.#abort(assigned, "timeout", this.#pool.limits.tasksPerThread === 1 ? 0 : Rules.cleanupTicks)
      this.retire()
    }
  }

  /** Terminates a retired thread whose tasks have been told to stop and have not. */
  #enforce(stopping: ReadonlyArray<AssignedTask>, running: number): void {
    const overdue = stopping.filter(isOverdue)
    if (overdue.length === 0) return
    const silence = this.#silence ?? 0
    // Several that time out together may all be victims of one: only an answer shows that nothing blocks the thread.
    if (running > 1 && silence >= Rules.answeringTicks) {
      if (silence >= Rules.silentTicks) this.#terminate("silent")
      return
    }
    for (const { stop, task } of overdue) if (stop === "timeout") this.#pool.overran(task.request.source.key)
    // Tasks that have lost one thread to a neighbour are waited for, so that none loses two.
    const deadline = Math.min(...overdue.map((assigned) => assigned.deadline)) + this.#timeToWindUp()
    const pastGrace = this.kind !== "rerun" && deadline <= this.#pool.now()
    if (overdue.length === running || pastGrace) this.#terminate("dismissed")
  }

  /** A handler that is cut off runs again, but a hook does not. So one that is under way gets a grace period of its own. */
  #timeToWindUp(): number {
    const windingUp = this.#assigned.values().filter((assigned) => Seats.isWindingUp(this.#seats, assigned))
    return Math.max(0, ...windingUp.map(({ task }) => Context.get(task.context, PoolTerms).grace))
  }

  #live(): Effect.Effect<void> {
    const thread = spawn({
      setup: { millrace: true, seats: this.#seats, share: { connections: this.#pool.limits.connections } },
      contextOf: (id) => this.#taskOf(id)?.context ?? this.#pool.context(),
      peerOf: (from) =>
        typeof from === "string" ? this.#programPeers.get(from) : this.#taskOf(from)?.request.taskPeer,
      onAnswer: (id, answer) => this.#answered(id, answer)
    })
    return thread.pipe(
      Effect.tap((started) => Deferred.succeed(this.#thread, started)),
      Effect.flatMap((started) => started.ended),
      Effect.map(Cause.die),
      Effect.tap(() => Effect.sync(() => (this.#end ??= "died"))),
      Effect.scoped,
      Effect.catchCause(Effect.succeed),
      Effect.flatMap((cause) => this.#ended(cause))
    )
  }

  #ended(cause: Cause.Cause<unknown>): Effect.Effect<void> {
    const end = (this.#end ??= "died")
    const running = this.#running().length
    const unnoticed = end === "died" && this.tasks === 0
    this.retired = true
    let others = 0
    for (const assigned of this.#assigned.values()) {
      const { stop, task } = assigned
      const fate = Rules.fate({ taken: Seats.isTaken(this.#seats, assigned), stop, kind: task.kind }, end, running)
      if (fate === "againAlone") task.kind = "alone"
      if (fate === "rerun") task.kind = "rerun"
      if (fate === "rerun" || fate === "againAlone") others++
      if (fate === "again" || fate === "rerun" || fate === "againAlone") this.#requeue(assigned)
      else if (fate === "timedOut") this.#finish(assigned, { _tag: "TimedOut" })
      else if (fate === "stopped") this.#finish(assigned, { _tag: "Stopped" })
      else this.#finish(assigned, { _tag: fate === "crashed" ? "Crashed" : "LoadFailed", cause })
    }
    this.#pool.changed()
    if (unnoticed) return Effect.logWarning("A worker thread died between jobs", cause)
    if (others === 0) return Effect.void
    const why = end === "silent" ? "it stopped answering" : "a handler in it did not stop within the grace period"
    return Effect.logWarning(`A worker thread was terminated because ${why}. ${others} of its attempts will run again.`)
  }

  #sendOffers(offers = this.#unsent.splice(0)): void {
    if (offers.length === 0) return
    const refused = (error: unknown): void => {
      // One that cannot be cloned must not fail the others.
      if (offers.length > 1) return offers.forEach((offer) => this.#sendOffers([offer]))
      const assigned = this.#assigned.get(offers[0].id)
      if (assigned) this.#finish(assigned, { _tag: "Failed", cause: Cause.die(error) })
    }
    this.#call((thread) =>
      Effect.catch(thread.send({ _tag: "Offered", offers }), ({ reason }) => Effect.sync(() => refused(reason.cause)))
    )
  }

  #answered(id: number, answer: Answer): void {
    const assigned = this.#assigned.get(id)
    if (assigned === undefined) return
    if (answer._tag !== "LoadFailed") this.loaded.add(assigned.task.request.source.key)
    if (answer._tag === "Withdrawn") return
    if (answer._tag === "Returned") this.#finish(assigned, answer)
    else if (answer._tag === "LoadFailed") this.#loadFailed(assigned, unpackCause(answer.cause))
    else if (assigned.stop === undefined) this.#finish(assigned, { _tag: "Failed", cause: unpackCause(answer.cause) })
    else this.#finish(assigned, { _tag: assigned.stop === "timeout" ? "TimedOut" : "Stopped" })
  }

  /** Node remembers a failed import for as long as the thread lives, so the next try needs a new one. */
  #loadFailed(assigned: AssignedTask, cause: Cause.Cause<unknown>): void {
    this.#finish(assigned, { _tag: "LoadFailed", cause })
    this.retire()
  }

  #abort(assigned: AssignedTask, stop: Rules.Stop, patience: number): void {
    assigned.stop = stop
    assigned.patience = patience
    assigned.deadline = this.#pool.now() + Context.get(assigned.task.context, PoolTerms).grace
    assigned.ticks = 0
    this.#call((thread) => thread.client.Abort(assigned.id))
  }

  #ping(): void {
    if (this.#silence !== undefined) return
    this.#silence = 0
    this.#call((thread) => thread.client.Ping()).addObserver(() => {
      this.#silence = undefined
      this.#pool.changed()
    })
  }

  #withdrawOffers(): void {
    // Last first, since each goes to the head of the queue.
    for (const assigned of this.#assigned.values().toReversed()) {
      if (Seats.withdraw(this.#seats, assigned)) this.#requeue(assigned)
    }
  }

  #requeue(assigned: AssignedTask): void {
    if (assigned.interrupted) return this.#finish(assigned, { _tag: "Stopped" })
    this.#leave(assigned)
    this.#pool.requeue(assigned.task)
  }

  #finish(assigned: AssignedTask, ending: Ending): void {
    this.#leave(assigned)
    assigned.task.end(ending)
  }

  #leave({ id, seat, task, unwatchDrain }: AssignedTask): void {
    unwatchDrain()
    this.#assigned.delete(id)
    this.#freeSeats.push(seat)
    if (this.tasks === 0) this.kind = "shared"
    if (task.request.holdsConnection) this.heldConnections--
    this.#closeIfDone()
    this.#pool.changed()
  }

  #closeIfDone(): void {
    if (!this.retired || this.tasks > 0 || this.#end !== undefined) return
    this.#end = "dismissed"
    this.#call((thread) =>
      thread.client.Close().pipe(Effect.timeoutOption(closeTimeout), Effect.ensuring(thread.terminate))
    )
  }

  #terminate(end: Rules.End): void {
    this.#end = end
    this.#call((thread) =>
      end === "silent"
        ? thread.terminate
        : thread.client.Reap().pipe(Effect.timeoutOption(reapTimeout), Effect.ensuring(thread.terminate), Effect.asVoid)
    )
  }

  #call<A>(use: (thread: Thread) => Effect.Effect<A>): Fiber.Fiber<A> {
    this.#sendOffers()
    return this.#pool.runFork(Effect.flatMap(Deferred.await(this.#thread), use))
  }

  /** Told to stop, and has not. What a task does as it winds up is waited for, unless the pool is closing. */
  #isStopping(assigned: AssignedTask): boolean {
    return assigned.stop !== undefined && (this.#closing || !Seats.isWindingUp(this.#seats, assigned))
  }

  #taskOf(id: number | undefined): Task | undefined {
    return id === undefined ? undefined : this.#assigned.get(id)?.task
  }

  #running(): Array<AssignedTask> {
    return this.#assigned.values().filter((assigned) => Seats.isTaken(this.#seats, assigned))
  }
}
