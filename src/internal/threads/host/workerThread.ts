/** One thread of the pool and the tasks aboard it, from its start to its end. */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import { unpackCause } from "../portable.ts"
import type { Answer } from "../protocol.ts"
import * as Seats from "../seats.ts"
import { originOf } from "../telemetry.ts"
import * as Rules from "./rules.ts"
import { spawn, type Thread } from "./spawn.ts"
import type { Ending, Peer, Task } from "./task.ts"

/** What a thread needs of its pool. */
export interface Pool {
  readonly limits: Rules.Limits
  readonly runFork: <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>
  /** For the logs of a thread that belong to no task. */
  readonly context: () => Context.Context<never>
  /** Takes back a task that is to be offered again. */
  readonly requeue: (task: Task) => void
  /** Says that the thread may have room, or has left. */
  readonly changed: () => void
}

interface AssignedTask extends Seats.Reservation {
  readonly task: Task
  stop: Rules.Stop | undefined
  /** Since it was offered or, once it has been told to stop, since then. */
  ticks: number
}

const closeTimeout = "5 seconds"

export class WorkerThread implements Rules.Load {
  /** Ends when the thread has, and every task aboard has been dealt with. */
  readonly life: Fiber.Fiber<void>
  /** A retired thread is offered nothing more, and the pool no longer counts it. */
  retired = false
  reserved = false
  heldConnections = 0
  /** The keys of the programs that it has loaded. */
  readonly loaded = new Set<string>()

  readonly #pool: Pool
  readonly #thread = Deferred.makeUnsafe<Thread>()
  readonly #seats: Seats.Seats
  readonly #freeSeats: Array<number>
  readonly #aboard = new Map<number, AssignedTask>()
  readonly #programPeers = new Map<string, Peer>()
  #nextId = 1
  /** Ticks for which the last ping has gone unanswered. */
  #silence: number | undefined
  #end: Rules.End | undefined
  #closing = false

  constructor(pool: Pool) {
    this.#pool = pool
    this.#seats = Seats.make(pool.limits.tasksPerThread)
    this.#freeSeats = Array.from(this.#seats.keys())
    this.life = pool.runFork(this.#live())
  }

  get tasks(): number {
    return this.#aboard.size
  }

  /** Blocked by a task. A thread that is silent with none running is starting up, and will soon be free. */
  get busy(): boolean {
    return (this.#silence ?? 0) >= Rules.busyTicks && this.#running().length > 0
  }

  offer(task: Task): void {
    const { holdsConnection, input, makeProgramPeer, source } = task.request
    // The pool offers a task only to a thread with room.
    const reservation = { id: this.#nextId++, seat: this.#freeSeats.pop()! }
    const assigned: AssignedTask = { ...reservation, task, stop: undefined, ticks: 0 }
    this.#aboard.set(reservation.id, assigned)
    if (!this.#programPeers.has(source.key)) this.#programPeers.set(source.key, makeProgramPeer())
    this.reserved = task.alone
    if (holdsConnection) this.heldConnections++
    Seats.offer(this.#seats, reservation)
    const offer = { ...reservation, source, input: input(), origin: originOf(task.context) }
    this.#call((thread) => thread.client.Run(offer)).addObserver((exit) => this.#answered(assigned, exit))
  }

  /** Interrupts the task if it is aboard. It ends once it has really stopped. */
  interrupt(task: Task): void {
    const assigned = this.#assignedTasks().find((aboard) => aboard.task === task)
    if (assigned === undefined) return
    if (Seats.withdraw(this.#seats, assigned)) this.#finish(assigned, { _tag: "Stopped" })
    else if (assigned.stop === undefined) this.#abort(assigned, "interrupt")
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
    for (const { task } of this.#assignedTasks()) this.interrupt(task)
  }

  tick(): void {
    if (this.#end !== undefined) return
    if (this.#silence !== undefined) this.#silence++
    for (const assigned of this.#assignedTasks()) this.#inspect(assigned)
    if (this.busy) this.#withdrawOffers()
    const running = this.#running()
    const stopping = running.filter((assigned) => this.#isStopping(assigned))
    if (stopping.length > 0 || running.length < this.tasks) this.#ping()
    if (this.retired && stopping.length > 0) this.#enforce(stopping, running.length)
  }

  #inspect(assigned: AssignedTask): void {
    assigned.ticks++
    if (assigned.stop !== undefined) {
      if (assigned.ticks >= Rules.stopTicks && this.#isStopping(assigned)) this.retire()
    } else if (!Seats.isTaken(this.#seats, assigned)) {
      if (assigned.ticks < Rules.loadTicks || !Seats.withdraw(this.#seats, assigned)) return
      this.#loadFailed(assigned, Cause.die(new Error(`It did not load within ${Rules.loadLimitSeconds} seconds`)))
    } else if (Seats.timeUsed(this.#seats, assigned) >= (assigned.task.request.timeLimit ?? Infinity)) {
      this.#abort(assigned, "timeout")
      this.retire()
    }
  }

  /** Terminates a retired thread whose tasks have been told to stop and have not. */
  #enforce(stopping: ReadonlyArray<AssignedTask>, running: number): void {
    const waited = stopping.map((assigned) => assigned.ticks)
    const atOnce = this.#pool.limits.tasksPerThread === 1 && stopping[0]?.stop === "timeout"
    const cleanup = atOnce ? 0 : Rules.cleanupTicks
    const silence = Math.min(this.#silence ?? 0, Math.max(...waited))
    if (silence >= Rules.silentTicks) return this.#terminate("silent")
    if (stopping.length < running || Math.min(...waited) < cleanup) return
    // Several that time out together may all be victims of one: only an answer shows that nothing blocks the thread.
    if (running === 1 || silence < Rules.cleanupTicks) this.#terminate("dismissed")
  }

  #live(): Effect.Effect<void> {
    const thread = spawn({
      setup: { millrace: true, seats: this.#seats, share: { connections: this.#pool.limits.connections } },
      contextOf: (id) => this.#taskOf(id)?.context ?? this.#pool.context(),
      peerOf: (from) => (typeof from === "string" ? this.#programPeers.get(from) : this.#taskOf(from)?.request.taskPeer)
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
    for (const assigned of this.#assignedTasks()) {
      const fate = Rules.fate({ taken: Seats.isTaken(this.#seats, assigned), stop: assigned.stop }, end, running)
      if (fate === "againAlone") assigned.task.alone = true
      if (fate === "again" || fate === "againAlone") this.#requeue(assigned)
      else if (fate === "timedOut") this.#finish(assigned, { _tag: "TimedOut" })
      else if (fate === "stopped") this.#finish(assigned, { _tag: "Stopped" })
      else this.#finish(assigned, { _tag: fate === "crashed" ? "Crashed" : "LoadFailed", cause })
    }
    this.#pool.changed()
    if (unnoticed) return Effect.logWarning("A worker thread died between jobs", cause)
    return end === "silent" && running > 1
      ? Effect.logWarning(`A worker thread stopped answering with ${running} tasks aboard. Each runs again alone.`)
      : Effect.void
  }

  #answered(assigned: AssignedTask, exit: Exit.Exit<Answer>): void {
    if (!this.#aboard.has(assigned.id)) return
    if (Exit.isFailure(exit)) {
      // An interrupted call means that the thread has ended, and `#ended` decides.
      if (!Cause.hasInterrupts(exit.cause)) this.#finish(assigned, { _tag: "Failed", cause: exit.cause })
      return
    }
    const answer = exit.value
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

  #abort(assigned: AssignedTask, stop: Rules.Stop): void {
    assigned.stop = stop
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
    for (const assigned of this.#assignedTasks().toReversed()) {
      if (Seats.withdraw(this.#seats, assigned)) this.#requeue(assigned)
    }
  }

  #requeue(assigned: AssignedTask): void {
    this.#leave(assigned)
    this.#pool.requeue(assigned.task)
  }

  #finish(assigned: AssignedTask, ending: Ending): void {
    this.#leave(assigned)
    assigned.task.end(ending)
  }

  #leave({ id, seat, task }: AssignedTask): void {
    this.#aboard.delete(id)
    this.#freeSeats.push(seat)
    this.reserved = false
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
    this.#call((thread) => thread.terminate)
  }

  #call<A>(use: (thread: Thread) => Effect.Effect<A>): Fiber.Fiber<A> {
    return this.#pool.runFork(Effect.flatMap(Deferred.await(this.#thread), use))
  }

  /** Told to stop, and has not. What a task does as it winds up is waited for, unless the pool is closing. */
  #isStopping(assigned: AssignedTask): boolean {
    return assigned.stop !== undefined && (this.#closing || !Seats.isWindingUp(this.#seats, assigned))
  }

  #taskOf(id: number | undefined): Task | undefined {
    return id === undefined ? undefined : this.#aboard.get(id)?.task
  }

  #assignedTasks(): Array<AssignedTask> {
    return Array.from(this.#aboard.values())
  }

  #running(): Array<AssignedTask> {
    return this.#assignedTasks().filter((assigned) => Seats.isTaken(this.#seats, assigned))
  }
}
