/**
 * A process that can be crashed or frozen. It is the `Scheduler` of its fibers, which Effect asks before each of their
 * steps. So a fiber of a crashed process stops where it is, and none of its finalizers runs.
 */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { Scheduler, type SchedulerDispatcher } from "effect/Scheduler"
import { SqlClient } from "effect/sql/SqlClient"
import { ConnectionError, SqlError } from "effect/sql/SqlError"

export type AnyFiber = Fiber.Fiber<unknown, unknown>

/** Each crashes the process that is running a job, if it knows of one, and returns whether it did. */
export const Crashers = Context.Reference<Set<(id: string) => Effect.Effect<boolean>> | undefined>(
  "millrace/TestJobs/Crashers",
  { defaultValue: () => undefined }
)

export class Process implements Scheduler {
  readonly executionMode = "async"
  state: "up" | "frozen" | "dead" = "up"
  /** Runs its tasks, and whatever has to go on without it. */
  readonly machine: Scheduler
  private readonly postponed: Array<() => void> = []
  /** The fibers that keep its SQL transactions open. */
  private readonly transactions = new Set<AnyFiber>()

  constructor(machine: Scheduler) {
    this.machine = machine
  }

  shouldYield(fiber: AnyFiber): boolean {
    return this.state !== "up" || this.machine.shouldYield(fiber)
  }

  makeDispatcher(): SchedulerDispatcher {
    const dispatcher = this.machine.makeDispatcher()
    return {
      scheduleTask: (task, priority) => dispatcher.scheduleTask(() => this.run(task), priority),
      flush: () => dispatcher.flush()
    }
  }

  /** Runs the task now, after the thaw, or never. */
  run(task: () => void): void {
    if (this.state === "up") task()
    else if (this.state === "frozen") this.postponed.push(task)
  }

  /** Its SQL transactions roll back, as the server would make them. */
  stop(state: "frozen" | "dead"): void {
    this.state = state
    for (const holder of this.transactions) holder.interruptUnsafe()
  }

  thaw(): void {
    if (this.state !== "frozen") return
    this.state = "up"
    for (const task of this.postponed.splice(0)) this.run(task)
  }

  /** Makes the fibers that have these services part of the process. */
  enclose<R>(services: Context.Context<R>): Context.Context<R> {
    const own = Context.add(services, Scheduler, this)
    const sql = Context.getOrUndefined(services, SqlClient)
    if (sql === undefined) return own
    const withTransaction = <A, E>(body: Effect.Effect<A, E>) => this.transact(sql, body)
    const get = (_: SqlClient, key: string | symbol) =>
      key === "withTransaction" ? withTransaction : Reflect.get(sql, key)
    return Context.add(own, SqlClient, new Proxy(sql, { get }))
  }

  /** A fiber outside the process opens the transaction. Otherwise a crash would keep its connection and locks for ever. */
  private transact<A, E>(sql: SqlClient, body: Effect.Effect<A, E>): Effect.Effect<A, E | SqlError> {
    return Effect.uninterruptibleMask((restore) =>
      Effect.gen({ self: this }, function* () {
        const services = yield* Effect.context<never>()
        if (Context.getOrUndefined(services, sql.transactionService)) return yield* restore(sql.withTransaction(body))
        const opened = Deferred.makeUnsafe<Context.Context<never> | undefined>()
        const ended = Deferred.makeUnsafe<A, E>()
        const lend = Effect.flatMap(Effect.context<never>(), (inside) => Deferred.succeed(opened, inside))
        const holder = Effect.runForkWith(Context.add(services, Scheduler, this.machine))(
          sql.withTransaction(Effect.andThen(lend, Deferred.await(ended)))
        )
        this.transactions.add(holder)
        holder.addObserver(() => {
          this.transactions.delete(holder)
          Deferred.doneUnsafe(opened, Effect.undefined)
        })
        const inside = yield* Effect.onInterrupt(restore(Deferred.await(opened)), () => Fiber.interrupt(holder))
        if (inside !== undefined) {
          const own = Context.add(inside, Scheduler, Context.get(services, Scheduler))
          const exit = yield* Effect.exit(restore(Effect.setContext(body, own)))
          yield* Deferred.done(ended, exit)
          if (Exit.hasInterrupts(exit)) return yield* Effect.andThen(Fiber.await(holder), exit)
        }
        const exit = yield* Fiber.await(holder)
        if (!Exit.hasInterrupts(exit)) return yield* exit
        const message = "The server ended the transaction while the process was frozen."
        return yield* new SqlError({ reason: new ConnectionError({ message, cause: new Error(message) }) })
      })
    )
  }
}

/** Whether the fiber's process has crashed, so that it will never take another step. */
export const isDead = (fiber: AnyFiber): boolean => {
  const scheduler = fiber.getRef(Scheduler)
  return scheduler instanceof Process && scheduler.state === "dead"
}
