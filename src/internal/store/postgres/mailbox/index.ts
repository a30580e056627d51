/** The client's half of the actors' routines: sending, hosting and inspecting. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { StoreError } from "../../../../Errors.ts"
import { batchBytes, presenceLasts } from "../../constants.ts"
import {
  type Batch,
  listedMessages,
  listedPayload,
  type MailboxStore,
  type NewMessage,
  type StoredState,
  timerKey,
  TurnLost
} from "../../mailbox.ts"
import type { Query } from "../../transactions.ts"
import { coalesce } from "../coalesce.ts"
import type { Database } from "../database.ts"
import { actorOf, isStateOf } from "../routines/actors.ts"
import { millis, startOf, toEpochMillis } from "../routines/fragments.ts"
import { arrayOf, columnOf, fitting } from "../values.ts"
import { commitParams, sizeOf, stampsOf } from "./commit.ts"
import { TurnConnection } from "./turn.ts"

const textArray = (texts: ReadonlyArray<string>): string | null => columnOf(texts, (text) => text)

const stateOn =
  (query: Query, s: string): MailboxStore["state"] =>
  (key) =>
    Effect.map(
      query<[string, number]>(`select state::text, version from ${s}.actor_state where ${isStateOf("$1::text")}`, [
        key
      ]),
      (rows) => rows.map(([text, version]): StoredState => ({ text, version })).at(0)
    )

const makeSending = Effect.fnUntraced(function* ({ s, app, engine, origin, transactions }: Database) {
  const insert = (query: Query, messages: ReadonlyArray<NewMessage>) =>
    query(
      `insert into ${s}.actor_mailbox (key, tag, payload, ask, timer, trace)
       select * from json_to_recordset($1) as message (key text, tag text, payload text, ask text, timer text, trace text)`,
      [JSON.stringify(messages)]
    )
  const insertShared = yield* coalesce(
    (messages: ReadonlyArray<NewMessage>) => insert(app, messages),
    fitting(({ payload }) => payload.length)
  )
  return {
    send: (message) =>
      Effect.flatMap(transactions.current, (transaction) => {
        const turn = transaction?.root
        if (turn instanceof TurnConnection && turn.takes([message])) return Effect.succeed(turn.buffer([message], []))
        // The embedded database must know each caller, to refuse one that would wait for its own transaction.
        const isShared = transaction === undefined && !origin.singleSession
        return Effect.asVoid(isShared ? insertShared(message) : insert(transaction?.query ?? app, [message]))
      }),

    remove: Effect.fnUntraced(function* ({ key, timer, during, reply }) {
      const [[removed]] = yield* ((yield* transactions.current)?.query ?? app)<[boolean]>(
        `select ${s}.actor_remove($1, $2, $3, $4, $5, $6)`,
        [key, timer ?? null, timerKey(key, timer), during?.toString() ?? null, reply, String(origin.retention !== 0)]
      )
      return removed
    }),

    state: stateOn(app, s),

    replies: (asks, received) =>
      engine<[string, string]>(`select o_ask, o_reply from ${s}.actor_replies($1, $2, ${batchBytes})`, [
        textArray(asks),
        textArray(received)
      ])
  } satisfies Partial<MailboxStore>
})

const makeHosting = Effect.fnUntraced(function* (database: Database) {
  const { s, engine } = database
  const commitShared = yield* coalesce(
    (batches: ReadonlyArray<Batch>) =>
      Effect.map(engine<[string]>(`select ${s}.actor_commit($1, $2, $3, $4)`, commitParams(batches)), ([[result]]) =>
        stampsOf(batches, result)
      ),
    fitting(sizeOf, ({ turns }) => turns.length)
  )
  return {
    read: ({ since, actors, shards, wanted, whole, sweepAfter, each, bytes }) =>
      Effect.map(
        engine<[string]>(`select ${s}.actor_read($1, $2, $3, $4, $5, $6, $7, $8)`, [
          since ?? null,
          textArray(actors),
          shards ? arrayOf(shards) : null,
          JSON.stringify(wanted),
          String(whole),
          sweepAfter ?? null,
          String(each),
          String(bytes)
        ]),
        (rows) => {
          const [[position, overflowed, after], ...pages] = rows.map(([json]) => JSON.parse(json))
          return { position, overflowed, sweepAfter: after ?? undefined, pages }
        }
      ),

    turn: (turn, handler) => Effect.suspend(() => new TurnConnection(database, turn).run(handler)),

    commit: (batch) =>
      Effect.flatMap(commitShared(batch), (won) => (won ? Effect.succeed(won.stamp) : Effect.fail(new TurnLost()))),

    noteFailure: (key, id, attempts, error) =>
      Effect.map(
        engine(`update ${s}.actor_mailbox set attempts = $3, error = $4 where key = $1 and id = $2 returning 1`, [
          key,
          String(id),
          String(attempts),
          error
        ]),
        (rows) => rows.length > 0
      ),

    countCrash: (key, id, change) =>
      Effect.asVoid(
        engine(`update ${s}.actor_mailbox set crashes = crashes + $3 where key = $1 and id = $2`, [
          key,
          String(id),
          String(change)
        ])
      ),

    announce: (host, gained) =>
      Effect.asVoid(engine(`select ${s}.actor_announce($1, $2)::text`, [JSON.stringify(host), arrayOf(gained)])),

    leave: (id) => Effect.asVoid(engine(`delete from ${s}.actor_host where id = $1`, [id])),

    prune: (age) =>
      Effect.asVoid(
        engine(
          `with dead as (delete from ${s}.actor_host where seen_at < now() - interval '1 day')
           delete from ${s}.actor_reply where at < now() - ${millis("$1::float8")}`,
          [String(age)]
        )
      )
  } satisfies Partial<MailboxStore>
})

const makeInspecting = ({ s, app }: Database): Pick<MailboxStore, "backlog" | "slowest" | "hosts" | "inspect"> => {
  /** The actors' tables are made by the first `Actor.layer`. */
  const ifInstalled = <A>(effect: Effect.Effect<A, StoreError>, otherwise: A) =>
    Effect.flatMap(app<[boolean]>("select to_regclass($1) is not null", [`${s}.actor_mailbox`]), ([[exists]]) =>
      exists ? effect : Effect.succeed(otherwise)
    )
  const objects = (select: string, params?: ReadonlyArray<string>) =>
    Effect.map(app<[string]>(`select to_json(one)::text from (${select}) as one`, params), (rows) =>
      rows.map(([json]) => JSON.parse(json))
    )
  return {
    backlog: ifInstalled(
      objects(`select ${actorOf("key")} as name, count(*) as waiting,
                      greatest(floor(${toEpochMillis("now() - min(sent_at)")}), 0) as "oldestWaitingMs"
               from ${s}.actor_mailbox group by 1 order by 1`),
      []
    ),

    slowest: (name, limit) =>
      ifInstalled(
        objects(
          `select key, waiting, greatest(floor(${toEpochMillis("now() - sent_at")}), 0) as "oldestWaitingMs",
                  (select error from ${s}.actor_mailbox where key = box.key and error is not null order by id limit 1)
           from (select key, count(*) as waiting, min(sent_at) as sent_at, min(id) as first from ${s}.actor_mailbox
                 where starts_with(key, $1) group by key order by first limit ${limit}) as box
           order by first`,
          [`${name}/`]
        ),
        []
      ),

    hosts: ifInstalled(
      objects(`select id, host, pid, address, actors, shards from ${s}.actor_host
               where seen_at > now() - ${millis(presenceLasts)} order by host, pid`),
      []
    ),

    inspect: (key) =>
      ifInstalled(
        Effect.all({
          state: stateOn(app, s)(key),
          waiting: Effect.map(
            app<[number]>(`select count(*)::int from ${s}.actor_mailbox where key = $1`, [key]),
            ([[count]]) => count
          ),
          messages: objects(
            `select id, tag, ${startOf("payload", listedPayload)} as payload, attempts, crashes, error,
                    floor(${toEpochMillis("sent_at")}) as "sentAt"
             from ${s}.actor_mailbox where key = $1 order by id limit ${listedMessages}`,
            [key]
          )
        }),
        { state: undefined, waiting: 0, messages: [] }
      )
  }
}

export const makeMailbox = Effect.fnUntraced(function* (
  database: Database
): Effect.fn.Return<MailboxStore, never, Scope.Scope> {
  return { ...(yield* makeSending(database)), ...(yield* makeHosting(database)), ...makeInspecting(database) }
})
