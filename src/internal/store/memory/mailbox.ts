/** Mailboxes in memory. Every turn has a transaction of its own, since here that costs nothing. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import {
  addressOf,
  type Batch,
  type Handled,
  listedMessages,
  listedPayload,
  type LiveHost,
  type MailboxStore,
  messageJob,
  type Page,
  type ReadRequest,
  type Removal,
  shardOf,
  stateAfter,
  type StoredState,
  timerKey,
  TurnLost
} from "../mailbox.ts"
import { onCommit } from "../transactions.ts"
import { cancel } from "./settle.ts"
import { getOrAdd, type MessageRow as Row, type State } from "./state.ts"

export const makeMailbox = (jobs: State): MailboxStore => {
  const { transactions, mailboxes } = jobs
  const states = new Map<string, { readonly state: StoredState; readonly stamp: string }>()
  const replies = new Map<string, { readonly reply: string; readonly at: number }>()
  const hosts = new Map<string, LiveHost>()
  /** The actors that are in a turn. Unused on a shared store, where a host could die holding the lock: the stamp fences it. */
  const locked = new Set<string>()
  let lastId = 0
  let lastStamp = 0

  const rowsOf = (key: string): Array<Row> => mailboxes.get(key) ?? []
  const find = (key: string, id: number): Row | undefined => rowsOf(key).find((row) => row.id === id)

  const end = (row: Row, reply: string): void => {
    const rows = rowsOf(row.key)
    rows.splice(rows.indexOf(row), 1)
    if (rows.length === 0) mailboxes.delete(row.key)
    if (row.ask !== undefined) replies.set(row.ask, { reply, at: jobs.now() })
  }

  const canCommit = ({ key, stamp, turns }: Batch): boolean =>
    states.get(key)?.stamp === stamp && turns.every(({ id }) => find(key, id))

  const write = (batch: Batch): string | undefined => {
    const state = stateAfter(batch)
    if (state)
      states.set(batch.key, { state: { text: state.text, version: state.version }, stamp: String(++lastStamp) })
    else if (state === null) states.delete(batch.key)
    for (const { id, reply } of batch.turns) end(find(batch.key, id)!, reply)
    return states.get(batch.key)?.stamp
  }

  const pagesFor = ({ since, actors, shards, wanted, whole, sweepAfter, each }: ReadRequest): Array<Page> => {
    const lows = new Map(wanted.map(({ key, low }) => [key, low]))
    for (const [key, rows] of mailboxes) {
      const news = rows.at(-1)!.id > Number(since) ? rows.find(({ id }) => id > Number(since)) : undefined
      const low = sweepAfter !== undefined || (news && whole && !lows.has(key)) ? 0 : news?.id
      if (low !== undefined) lows.set(key, Math.min(low, lows.get(key) ?? Infinity))
    }
    return [...lows]
      .filter(([key]) => actors.includes(addressOf(key).actor) && (shards?.includes(shardOf(key)) ?? true))
      .map(([key, low]) => {
        const start = rowsOf(key).findIndex(({ id }) => id >= low)
        const messages =
          start < 0
            ? []
            : rowsOf(key)
                .slice(start, start + each)
                .map((row) => ({ ...row }))
        return {
          key,
          low,
          messages,
          next: messages.length < each ? undefined : messages[each - 1].id + 1,
          ...states.get(key)
        }
      })
  }

  const removable = ({ key, timer, during }: Removal): Array<Row> =>
    rowsOf(key).filter((row) => row.id !== during && (timer === undefined || row.timer === timer))

  const remove = (removal: Removal): void => {
    const { key, timer, during, reply } = removal
    const prefix = timerKey(key, timer)
    for (const job of [...jobs.dedupe.values()].flat()) {
      const matches = timer === undefined ? job.dedupeKey?.startsWith(prefix) : job.dedupeKey === prefix
      if (matches && job.name === messageJob.name) cancel(jobs, job)
    }
    for (const row of removable(removal)) end(row, reply)
    if (timer === undefined && during === undefined) states.delete(key)
  }

  return {
    send: (message) =>
      onCommit(transactions, () => {
        const row = { ...message, id: ++lastId, sentAt: jobs.now(), attempts: 0, crashes: 0, error: null }
        getOrAdd(mailboxes, message.key, () => []).push(row)
      }),

    remove: (removal) =>
      Effect.map(
        onCommit(transactions, () => remove(removal)),
        () => removable(removal).length > 0
      ),

    state: (key) => Effect.sync(() => states.get(key)?.state),

    replies: (asks, received) =>
      Effect.sync(() => {
        for (const ask of received) replies.delete(ask)
        return asks.flatMap((ask) => (replies.has(ask) ? [[ask, replies.get(ask)!.reply] as const] : []))
      }),

    read: (request) =>
      Effect.sync(() => ({
        position: String(lastId),
        overflowed: false,
        sweepAfter: undefined,
        pages: pagesFor(request)
      })),

    turn: Effect.fnUntraced(function* ({ key, id, begin, committed }, handler) {
      const turns: Array<Handled> = []
      let stamp = yield* begin
      const batch = { key, stamp, turns }
      if (locked.has(key) || !find(key, id)) return yield* new TurnLost()
      if (!jobs.shared) locked.add(key)
      const body = Effect.flatMap(handler, (handled) => {
        turns.push(handled)
        return canCommit(batch) ? Effect.void : new TurnLost()
      })
      // First, so that the handler's own `afterCommit` callbacks find the state written.
      const finish = Effect.orDie(onCommit(transactions, () => canCommit(batch) && (stamp = write(batch))))
      yield* Effect.ensuring(
        transactions.run(Effect.andThen(finish, body)),
        Effect.sync(() => locked.delete(key))
      )
      committed(turns[0], stamp)
    }, Effect.scoped),

    commit: (batch) => Effect.suspend(() => (canCommit(batch) ? Effect.succeed(write(batch)) : new TurnLost())),

    noteFailure: (key, id, attempts, error) =>
      Effect.sync(() => {
        const row = find(key, id)
        return row !== undefined && Boolean(Object.assign(row, { attempts, error }))
      }),

    // The store dies with the process, so no message outlives a crash.
    countCrash: () => Effect.void,

    announce: (host) => Effect.sync(() => void hosts.set(host.id, host)),

    leave: (id) => Effect.sync(() => void hosts.delete(id)),

    prune: (age) => Effect.sync(() => replies.forEach(({ at }, ask) => at < jobs.now() - age && replies.delete(ask))),

    backlog: Effect.sync(() =>
      Object.entries(Arr.groupBy([...mailboxes.values()].flat(), ({ key }) => addressOf(key).actor)).map(
        ([name, rows]) => ({
          name,
          waiting: rows.length,
          oldestWaitingMs: jobs.now() - rows.reduce((oldest, { sentAt }) => Math.min(oldest, sentAt), Infinity)
        })
      )
    ),

    slowest: (name, limit) =>
      Effect.sync(() =>
        [...mailboxes]
          .filter(([key, rows]) => rows.length > 0 && addressOf(key).actor === name)
          .toSorted(([, [a]], [, [b]]) => a.id - b.id)
          .slice(0, limit)
          .map(([key, rows]) => ({
            key,
            waiting: rows.length,
            oldestWaitingMs: Math.floor(jobs.now() - rows[0].sentAt),
            error: rows.find(({ error }) => error !== null)?.error ?? null
          }))
      ),

    hosts: Effect.sync(() => [...hosts.values()]),

    inspect: (key) =>
      Effect.sync(() => ({
        state: states.get(key)?.state,
        waiting: rowsOf(key).length,
        messages: rowsOf(key)
          .slice(0, listedMessages)
          .map((row) => ({ ...row, payload: row.payload.slice(0, listedPayload) }))
      }))
  }
}
