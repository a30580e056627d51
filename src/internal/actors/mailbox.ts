import type * as MessageStorage from "effect/cluster/MessageStorage"
import { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { inRealTime } from "../util/time.ts"
import type { Database } from "./cluster/storage.ts"
import { Timings } from "./cluster/timings.ts"
import { type Address, keyOf, Message, Reply } from "./message.ts"
import type { Mailbox, Turn } from "./turn.ts"

/** An actor's state as this process last saw it. The version is the row's `xmin`, which any writer changes. */
interface Snapshot {
  readonly version: string
  readonly state: string | undefined
}

interface NextRow {
  readonly id: string
  readonly message: string
  readonly crashes: number
  readonly version: string
  readonly state: string | null
}

const decodeMessage = Schema.decodeEffect(Schema.fromJsonString(Message))
const decodeReply = Schema.decodeUnknownEffect(Reply)
const taken = Symbol("taken")
const lockRetryDelay = 50

/**
 * Mailboxes over the cluster's table of messages. The cluster says when an actor has work; the table says what comes
 * next. Around a failover the cluster can deliver a message twice, out of order or on two runners at once, so a turn
 * locks the actor and takes its oldest unprocessed message, whichever one was delivered.
 */
export const makeMailboxes = Effect.fnUntraced(function* (database: Database, messages: MessageStorage.Encoded) {
  const { store, sql, own, prefix, slots, suspects } = database
  const sharding = yield* Sharding
  const { transactionExpiry, strandedAfter } = yield* Timings
  const messageTable = sql(`${prefix}_messages`)
  const stateTable = sql(`${prefix}_state`)
  // Its one session cannot be ended for idling.
  const isEmbedded = store.capabilities.singleSession
  const idleLimit = isEmbedded ? "0" : String(transactionExpiry)

  const lock = (key: string) => sql<{ locked: boolean }>`
    select pg_try_advisory_xact_lock(hashtextextended(${`${prefix}/${key}`}, 0)) as locked,
           set_config('idle_in_transaction_session_timeout', ${idleLimit}, true)`

  const selectNext = (address: Address, through: string, known: Snapshot) => sql<NextRow>`
    select m.id::text, m.payload as message, m.crashes, coalesce(s.xmin::text, '') as version,
           case when s.xmin::text <> ${known.version} then s.state::text end as state
    from ${messageTable} m
    left join ${stateTable} s on s.actor = ${address.actor} and s.id = ${address.id}
    where m.entity_id = ${keyOf(address)} and not m.processed
      and m.rowid <= (select rowid from ${messageTable} where id = ${through}::bigint and not processed)
    order by m.rowid
    limit 1`

  const saveState = (address: Address, state: string) => sql<{ version: string }>`
    insert into ${stateTable} (actor, id, state)
    values (${address.actor}, ${address.id}, ${state}::text::json)
    on conflict (actor, id) do update set state = excluded.state
    returning xmin::text as version`

  const saveReply = (requestId: string, reply: Reply) =>
    Effect.flatMap(sharding.getSnowflake, (id) =>
      messages.saveReply({ _tag: "WithExit", id: String(id), requestId, exit: { _tag: "Success", value: reply } })
    )

  // The idle limit is for a frozen process, not for a slow handler. A cancelled statement would abort the transaction.
  const keepAlive = sql`select 1`.pipe(
    Effect.ignore,
    Effect.uninterruptible,
    Effect.delay(transactionExpiry / 4),
    Effect.forever,
    inRealTime
  )
  const keptAlive = <A, E>(turn: Effect.Effect<A, E>) => (isEmbedded ? turn : Effect.raceFirst(turn, keepAlive))

  /** An active actor's mailbox, up to and including the message `through`. */
  const open = (address: Address): ((through: string) => Mailbox) => {
    let known: Snapshot = { version: "", state: undefined }

    const toTurn = Effect.fnUntraced(function* (row: NextRow) {
      if (row.version !== known.version) known = { version: row.version, state: row.state ?? undefined }
      const settle = Effect.fnUntraced(function* (reply: Reply, state?: string) {
        yield* saveReply(row.id, reply)
        if (state === undefined) return
        const [{ version }] = yield* saveState(address, state)
        // If this rolls back, no row will ever have that version, and the next turn reads the state again.
        known = { version, state }
      })
      return {
        id: row.id,
        message: yield* decodeMessage(row.message),
        state: known.state,
        crashes: row.crashes,
        settle
      } satisfies Turn
    })

    const upTo =
      (through: string): Mailbox =>
      (take) =>
        Effect.gen(function* () {
          // Two statements, so that the second sees all that the lock's last holder committed.
          const [[{ locked }], [row]] = yield* sql.batch([lock(keyOf(address)), selectNext(address, through, known)])
          if (row === undefined) return undefined
          return locked ? yield* keptAlive(Effect.flatMap(toTurn(row), take)) : taken
        }).pipe(store.transactions.run, (transaction) => untilFree(slots.withPermit(transaction)))

    return (through) => suspects.watch(upTo(through))
  }

  /** The reply to a message that an earlier turn has ended, unless it has been pruned. */
  const storedReply = Effect.fnUntraced(function* (id: string) {
    const [stored] = yield* messages.repliesForUnfiltered([id])
    if (stored?._tag !== "WithExit" || stored.exit._tag !== "Success") return undefined
    return yield* decodeReply(stored.exit.value)
  })

  /** For each actor, the last of its unprocessed messages that some runner marked as read a while ago. */
  const longRead = own<{ key: string; shard: string; id: string }>`
    select distinct on (entity_id) entity_id as key, shard_id as shard, id::text
    from ${messageTable}
    where not processed and last_read < now() - ${`${strandedAfter} milliseconds`}::text::interval
    order by entity_id, rowid desc`

  return { open, storedReply, longRead }
})

export type Mailboxes = Effect.Success<ReturnType<typeof makeMailboxes>>

/** Waits for another process's turn to end, without holding a connection. */
const untilFree = <A, E>(attempt: Effect.Effect<A | typeof taken, E>): Effect.Effect<A, E> =>
  Effect.filterOrElse(
    attempt,
    (result): result is A => result !== taken,
    () => Effect.andThen(inRealTime(Effect.sleep(lockRetryDelay)), untilFree(attempt))
  )
