/** A turn's transaction. Its tells and plain jobs wait in a buffer, and it opens only for something else. */
import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { SqlError } from "effect/sql/SqlError"
import type { StoreError } from "../../../../Errors.ts"
import { inRealTime } from "../../../util/time.ts"
import { type Handled, type NewMessage, type Output, pageBytes, type Turn, TurnLost } from "../../mailbox.ts"
import type { Enqueued, NewJob } from "../../model.ts"
import { toStoreError } from "../../sqlError.ts"
import type { ProducerStore } from "../../Store.ts"
import { onCommit } from "../../transactions.ts"
import type { Database } from "../database.ts"
import { raised } from "../routines/fragments.ts"
import { idleBound } from "../settle.ts"
import { outputParams } from "./commit.ts"
import { type FirstStatement, LazyConnection, type Reserved } from "./lazyConnection.ts"

/** What a buffered row costs besides its payload, which also bounds how many rows there are. */
const rowBytes = 200

/** How many job ids a process reserves at a time. */
const idBlock = 500

export class TurnConnection extends LazyConnection {
  private readonly database: Database
  private readonly turn: Turn
  private readonly output: Output = { tells: [], jobs: [], bytes: 0 }
  /** Set from the first attempt to open, which a handler's other statements then wait for. */
  private opening: Semaphore.Semaphore | undefined
  /** Holds the slot and the connection. */
  private scope: Scope.Closeable | undefined
  private stamp: string | undefined
  private handled: Handled | undefined
  /** Why the turn cannot commit, whatever its handler makes of the error. */
  private failure: TurnLost | StoreError | undefined
  /** On the embedded database, work on another connection has to end before the transaction takes the one session. */
  beforeOpening: Effect.Effect<unknown> = Effect.void

  constructor(database: Database, turn: Turn) {
    super(database.origin.client)
    this.database = database
    this.turn = turn
  }

  run<E>(handler: Effect.Effect<Handled, E>): Effect.Effect<void, E | TurnLost | StoreError> {
    const body = Effect.map(handler, (handled) => void (this.handled = handled))
    return this.transact(body).pipe(
      Effect.catchCause((cause): Effect.Effect<never, E | TurnLost | StoreError> =>
        // A failure to open or commit has been recorded, so any other is the handler's.
        this.failure ? Effect.fail(this.failure) : Effect.failCause(cause as Cause.Cause<E>)
      ),
      Effect.ensuring(Effect.suspend(() => this.release()))
    )
  }

  /** Whether the buffer can take these as well. */
  takes(rows: ReadonlyArray<NewMessage | NewJob>): boolean {
    return this.phase === "body" && this.opening === undefined && this.output.bytes + bytesOf(rows) < pageBytes
  }

  buffer(tells: Output["tells"], jobs: Output["jobs"]): void {
    this.output.tells.push(...tells)
    this.output.jobs.push(...jobs)
    this.output.bytes += bytesOf(tells) + bytesOf(jobs)
  }

  protected open(first?: FirstStatement): Effect.Effect<Reserved> {
    if (this.real) return Effect.succeed(this.real)
    const lock = (this.opening ??= Semaphore.makeUnsafe(1))
    const once = Effect.suspend(() => {
      if (this.real) return Effect.succeed(this.real)
      if (this.failure) return Effect.die(this.failure)
      const scope = (this.scope = Scope.makeUnsafe())
      // Outside the handler's context, where the embedded database would take it for a second connection.
      const begin = Effect.setContext(this.begin(first), Context.make(Scope.Scope, scope))
      return Effect.onError(this.recording(begin), () => (this.real ? Effect.void : this.release()))
    })
    return lock.withPermit(once)
  }

  private begin(first: FirstStatement | undefined): Effect.Effect<Reserved, TurnLost | SqlError, Scope.Scope> {
    const { turn, output, database } = this
    const { client, singleSession } = database.origin
    return Effect.gen({ self: this }, function* () {
      yield* this.beforeOpening
      this.stamp = yield* turn.begin
      const real = (yield* client.reserve) as Reserved
      if (!singleSession) yield* Effect.forkScoped(keepAlive(real, turn.maxIdle))
      const params = [turn.key, String(turn.id), idleBound(database.origin, turn.maxIdle), ...outputParams([output])]
      const open = [`select ${database.s}.actor_open($1, $2, $3, $4, $5)::text`, params] as const
      const send = (first?: FirstStatement) =>
        real.executeBatch([["BEGIN", []], open, ...(first ? [first.statement] : [])]).pipe(
          Effect.map(([, , rows]) => {
            if (first) first.rows = rows
            return (this.real = real)
          }),
          Effect.onError(() => rollBack(real))
        )
      // An error does not say which statement it is from, so they are then sent apart.
      return yield* first ? Effect.catch(send(first), () => send()) : send()
    })
  }

  protected commit(): Effect.Effect<void> {
    const { turn, output, database } = this
    const handled = this.handled!
    if (this.opening === undefined) return this.recording(turn.group({ ...handled, output }))
    return Effect.gen({ self: this }, function* () {
      const real = yield* this.open()
      const { id, reply, state } = handled
      const params = [turn.key, id, reply, this.stamp, state?.text, state?.version, state === null]
      // In an aborted transaction the first statement fails, so a COMMIT that would roll back is never taken for success.
      const [[{ stamp }]] = yield* this.recording(
        real.executeBatch([
          [
            `select ${database.s}.actor_commit_one($1, $2, $3, $4, $5, $6, $7) as stamp`,
            params.map((one) => one?.toString() ?? null)
          ],
          ["COMMIT", []]
        ])
      )
      yield* this.release()
      turn.committed(handled, stamp ?? undefined)
    })
  }

  /** Under the lock, since a fiber that the handler left behind may be opening the transaction. */
  protected rollBack(): Effect.Effect<void> {
    return (
      this.opening?.withPermit(Effect.suspend(() => (this.real ? rollBack(this.real) : Effect.void))) ?? Effect.void
    )
  }

  private recording<A>(step: Effect.Effect<A, unknown>): Effect.Effect<A> {
    return Effect.catch(step, (cause) => {
      const error = cause instanceof TurnLost ? cause : toStoreError(cause)
      // A connection that was lost with the handler's work on it may have been lost because of that work.
      const isLost = error._tag === "StoreError" && (error.code === raised.turnLost || (error.retryable && !this.real))
      this.failure = isLost ? new TurnLost() : error
      return Effect.die(this.failure)
    })
  }

  private release(): Effect.Effect<void> {
    return this.scope ? Scope.close(this.scope, Exit.void) : Effect.void
  }
}

const bytesOf = (rows: ReadonlyArray<NewMessage | NewJob>): number =>
  rows.reduce((sum, { payload }) => sum + rowBytes + (payload?.length ?? 0), 0)

const rollBack = (real: Reserved): Effect.Effect<void> =>
  Effect.ignore(real.executeUnprepared("ROLLBACK", [], undefined))

/** The idle limit is for a frozen process, not for a slow handler. A cancelled statement would abort the transaction. */
const keepAlive = (real: Reserved, maxIdle: number): Effect.Effect<never> =>
  real
    .executeValues("select 1", [])
    .pipe(Effect.ignore, Effect.uninterruptible, Effect.delay(maxIdle / 4), Effect.forever, inRealTime)

const buffered = new Set(["queue", "name", "payload", "trace"])

const hasNoOptions = (job: NewJob): boolean =>
  Object.entries(job).every(([field, value]) => value === undefined || buffered.has(field))

/** Has a turn buffer the jobs that have no options. They need their ids at once, so ids are reserved in blocks. */
export const bufferingInTurns = (database: Database, enqueue: ProducerStore["enqueue"]): ProducerStore["enqueue"] => {
  const { s, engine, signals, transactions } = database
  const spare: Array<string> = []
  const oneRefill = Semaphore.makeUnsafe(1)
  const reserve = engine<[string]>(`select nextval('${s}.job_id')::text from generate_series(1, ${idBlock})`)
  const refill = Effect.suspend(() =>
    spare.length >= idBlock / 2 ? Effect.void : Effect.map(reserve, (rows) => void spare.push(...rows.flat()))
  ).pipe((once) => oneRefill.withPermit(once), Effect.setContext(Context.empty()))

  const buffer: ProducerStore["enqueue"] = (jobs) =>
    Effect.flatMap(transactions.current, (transaction) => {
      const turn = transaction?.root
      if (!(
        turn instanceof TurnConnection &&
        jobs.length <= idBlock / 2 &&
        turn.takes(jobs) &&
        jobs.every(hasNoOptions)
      )) {
        return enqueue(jobs)
      }
      if (spare.length < jobs.length) {
        turn.beforeOpening = oneRefill.withPermit(Effect.void)
        return Effect.andThen(refill, buffer(jobs))
      }
      const numbered = jobs.map((job) => ({ ...job, id: spare.shift()! }))
      turn.buffer([], numbered)
      const wake = () =>
        new Set(jobs.map(({ queue }) => queue)).forEach((subject) => signals.send({ topic: "jobs", subject }))
      return Effect.as(
        onCommit(transactions, wake),
        numbered.map(({ id }): Enqueued => ({ id, status: "inserted" }))
      )
    })
  return buffer
}
