/** The client's half of the journal's routines. Calls outside a transaction share statements where they can. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { LeaseLost, type StoreError } from "../../../Errors.ts"
import type { Checkpoint, Entry, JournalStore, Signalled, Start, StoredJournal } from "../journal.ts"
import type { Fence, JobState } from "../model.ts"
import type { Signal } from "../signals.ts"
import type { Query, Transaction } from "../transactions.ts"
import { coalesce } from "./coalesce.ts"
import type { Database } from "./database.ts"
import { idleBound } from "./settle.ts"
import { arrayOf, columnOf, fitting, toId } from "./values.ts"

type Write = Fence & Checkpoint

const lockNotAvailable = "55P03"

export const makeJournal = Effect.fnUntraced(function* ({
  s,
  app,
  origin,
  signals,
  transactions
}: Database): Effect.fn.Return<JournalStore, never, Scope.Scope> {
  /** Coalesces calls, except on a single session, which must know each caller to refuse one that would deadlock itself. */
  const share = <A, B>(
    run: (items: ReadonlyArray<A>) => Effect.Effect<ReadonlyArray<B>, StoreError>,
    sizeOf: (item: A) => number
  ): Effect.Effect<(item: A) => Effect.Effect<B, StoreError>, never, Scope.Scope> =>
    origin.singleSession
      ? Effect.succeed((item) => Effect.map(run([item]), ([answer]) => answer))
      : coalesce(run, fitting(sizeOf))

  const lost = (transaction: Transaction | undefined, id: string): Effect.Effect<never, LeaseLost> =>
    Effect.andThen(transaction?.doom ?? Effect.void, Effect.fail(new LeaseLost({ id })))

  const signalAfter = (transaction: Transaction | undefined, ...sent: ReadonlyArray<Signal>): Effect.Effect<void> => {
    const send = Effect.sync(() => sent.forEach(signals.send))
    return transaction?.afterCommit(send) ?? send
  }

  /** Returns, for each, whether its claim still held the job. */
  const write = (query: Query, writes: ReadonlyArray<Write>, maxIdle: string | null) =>
    Effect.map(
      query<[string]>(`select ${s}.checkpoint($1, $2, $3, $4, $5, $6, $7)`, [
        arrayOf(writes.map(({ id }) => id)),
        arrayOf(writes.map(({ token }) => token)),
        columnOf(writes, ({ name }) => name),
        arrayOf(writes.map(({ failed }) => (failed ? "t" : "f"))),
        writes.map(({ value }) => value).join("\n"),
        String(writes[0].resetAttempts === true),
        maxIdle
      ]),
      ([[json]]) => {
        const held = new Set<number>(JSON.parse(json))
        return Array.from(writes.keys(), (position) => held.has(position))
      }
    )
  const writeShared = yield* share(
    (writes: ReadonlyArray<Write>) => write(app, writes, null),
    ({ value }) => value.length
  )

  const startAlone = (query: Query, start: Start, maxIdle: string | null) =>
    Effect.map(
      query<[string | null]>(`select ${s}.start_run($1, $2)::text`, [JSON.stringify(start), maxIdle]),
      ([[id]]) => id
    )
  const startShared = yield* share(
    (starts: ReadonlyArray<Start>) =>
      Effect.map(
        app<[string]>(`select ${s}.start_runs($1)`, [JSON.stringify(starts)]),
        ([[json]]): Array<string | null> => JSON.parse(json)
      ),
    ({ job }) => job.payload?.length ?? 0
  )

  /** `undefined` for the journals that did not fit in the result. */
  const readShared = yield* share(
    (ids: ReadonlyArray<string>) =>
      Effect.map(
        app<[position: number, seq: number, at: number, name: string | null, value: string]>(
          `select o_position, o_seq, o_at, o_name, o_value from ${s}.read_journals($1)`,
          [arrayOf(ids)]
        ),
        (rows) => {
          const journals: Array<StoredJournal | undefined> = []
          let entries: Array<readonly [seq: number, entry: Entry]> = []
          for (const [position, seq, at, name, value] of rows) {
            if (name !== null) {
              entries.push([seq, { at, name, value }])
              continue
            }
            const sorted = entries.toSorted(([a], [b]) => a - b).map(([, entry]) => entry)
            journals[position] = { now: at, key: value ?? undefined, entries: sorted }
            entries = []
          }
          return journals
        }
      ),
    () => 0
  )
  const read: JournalStore["read"] = (id) =>
    Effect.flatMap(readShared(toId(id)), (journal) => (journal ? Effect.succeed(journal) : read(id)))

  const lookShared = yield* share(
    Effect.fnUntraced(function* (asked: ReadonlyArray<{ readonly id: string; readonly names: ReadonlyArray<string> }>) {
      const answers = asked.map((): Array<Entry> => [])
      let pairs = asked.flatMap(({ id, names }, index) => names.map((name) => ({ id, name, found: answers[index] })))
      while (pairs.length > 0) {
        const rows = yield* app<[position: number, at: number, value: string, stopped: boolean]>(
          `select o_position, o_at, o_value, o_stopped from ${s}.look_in_journals($1, $2)`,
          [arrayOf(pairs.map(({ id }) => id)), columnOf(pairs, ({ name }) => name)]
        )
        for (const [position, at, value] of rows) pairs[position].found.push({ at, name: pairs[position].name, value })
        const last = rows.at(-1)
        pairs = last?.[3] ? pairs.slice(last[0] + 1) : []
      }
      return answers
    }),
    ({ names }) => names.reduce((sum, name) => sum + name.length, 0)
  )

  return {
    read,
    look: (id, names) => lookShared({ id: toId(id), names }),

    checkpoint: ({ id, token }, entry, maxIdle) =>
      Effect.flatMap(transactions.current, (transaction) => {
        const one = { id, token, ...entry }
        const alone = (query: Query, bound: string | null) => Effect.map(write(query, [one], bound), ([held]) => held)
        // Resetting the attempts waits for an open transaction that has cancelled the job.
        const written = transaction
          ? alone(transaction.query, idleBound(origin, maxIdle))
          : entry.contended || entry.resetAttempts
            ? alone(app, null)
            : writeShared(one)
        return Effect.flatMap(written, (held) => (held ? Effect.void : lost(transaction, id)))
      }),

    start: Effect.fnUntraced(function* (start, maxIdle) {
      const transaction = yield* transactions.current
      const id = yield* transaction
        ? startAlone(transaction.query, start, idleBound(origin, maxIdle))
        : Effect.catchIf(
            startShared(start),
            ({ code }) => code === lockNotAvailable,
            () => startAlone(app, start, null)
          )
      if (id === null) return yield* lost(transaction, start.parent?.id ?? "")
      yield* signalAfter(transaction, { topic: "jobs", subject: start.job.queue })
      return id
    }),

    signal: Effect.fnUntraced(function* (run, { name, value }, { reserve = false, replace = false } = {}) {
      const transaction = yield* transactions.current
      const target = typeof run === "string" ? [toId(run), null, null] : [null, run.name, run.key]
      const [[status, id, queue]] = yield* (transaction?.query ?? app)<[Signalled, string, string | null]>(
        `select status, p_id::text, in_queue from ${s}.signal($1, $2, $3, $4, $5, $6, $7)`,
        [...target, name, value, String(reserve), String(replace)]
      )
      // With no queue the run had not started, but it may have by the time that this commits.
      if (status === "stored") {
        yield* signalAfter(
          transaction,
          { topic: "jobs", subject: queue ?? undefined },
          { topic: "journal", subject: id }
        )
      }
      return status
    }),

    wake: Effect.fnUntraced(function* (id, name) {
      const transaction = yield* transactions.current
      yield* (transaction?.query ?? app)(
        `insert into ${s}.wake (job_id, name) values ($1, $2) on conflict do nothing`,
        [toId(id), name]
      )
      yield* signalAfter(transaction, { topic: "jobs" })
    }),

    nameOf: Effect.fnUntraced(function* (id) {
      const query = (yield* transactions.current)?.query ?? app
      return (yield* query<[string]>(`select name from ${s}.jobs where id = $1`, [toId(id)]))[0]?.[0]
    }),

    find: ({ name, key }) =>
      Effect.map(
        app<[string, JobState, string | null, string | null, boolean]>(
          `select o_id, o_state, o_result, o_reason, o_suspended from ${s}.run_state($1, $2)`,
          [name, key]
        ),
        (rows) =>
          rows
            .map(([id, state, result, reason, suspended]) => ({
              id,
              name,
              state,
              result: result ?? undefined,
              reason: reason ?? undefined,
              suspended
            }))
            .at(0)
      )
  }
})
