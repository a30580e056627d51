/** Pieces that several statements share. Throughout `routines/`, `s` is the quoted name of the store's schema. */
import { cancelledAfter, endingWords, suspectAt } from "../../constants.ts"
import { hidden, marked } from "../../secrets.ts"

/**
 * Settings for a function that a client calls. Queue tables swing between empty and huge, and a plan chosen while one
 * was empty is ruinous later, so the planner is left nothing but index scans and nested loops. Where two indexes could
 * serve a query, an `order by` or an index predicate rules one of them out.
 */
export const pinnedPlans = `
  set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off set enable_bitmapscan = off
  set enable_sort = off set enable_hashjoin = off set enable_mergejoin = off`

/** The columns that a job keeps in `dead`, so that it can be retried. */
export const retriable = `id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep`

/** The columns that a job carries as it moves between `waiting` and `running`. */
export const carried = `${retriable}, run_at, place, attempts, crashes`

/** The conditions of the partial indexes of `waiting`. */
export const isReady = `stage = 'ready' and key is null and crashes < ${suspectAt}`
export const isSuspect = `stage = 'ready' and crashes >= ${suspectAt}`
export const isKeyed = "key is not null and (stage = 'ready' or ordered)"

/** A list of columns as the fields of a record. */
export const fieldsOf = (record: string, columns: string): string => columns.replace(/\w+/g, `${record}.$&`)

/** Looks at both tables in one snapshot, so a job that is moving between them is seen. */
export const isLive = (s: string, id: string): string =>
  `(exists (select from ${s}.waiting where id = ${id}) or exists (select from ${s}.running where id = ${id}))`

/** Whether a key or gate is on hold. The order keeps the planner from reading all holds by their time. */
export const isOnHold = (s: string, name: string, key: string, now: string): string =>
  `exists (select from ${s}.hold where name = ${name} and key = ${key} and until > ${now} order by until offset 0)`

/** True, or else false or null. */
export const hasDependant = (s: string, id: string): string =>
  `(select needs_id from ${s}.dependency where needs_id between ${id} and ${id} and state is null order by needs_id limit 1) = ${id}`

/** Gives the key of a job that has just been written to `waiting` a turn, if it has a key. `job` is a record. */
export const addTurn = (s: string, job: string): string => `
  insert into ${s}.turn (queue, name, key, position)
  select ${job}.queue, ${job}.name, ${job}.key, array[${job}.priority, ${job}.place] where ${job}.key is not null`

/** Positions within a key are `{priority, place}`. This is before all of them, and before all at a gate. */
export const firstPosition = "'{-2147483648,0}'::bigint[]"

/** The most turns of one key or gate that a claim deletes. */
export const mostTurns = 1_000

/** The first position that some turns name. Those that were not read could name any. */
export const positionOfTurns = `case when count(*) < ${mostTurns} then min(position) else ${firstPosition} end`

/** The stage of a job that waits for no other. */
export const stageAt = (s: string, runAt: string, now: string): string =>
  `case when ${runAt} > ${now} then 'delayed' else 'ready' end::${s}.stage`

/** A string whose backslashes stand for themselves, whatever `standard_conforming_strings` says. */
export const literal = (text: string): string => `E'${text.replace(/['\\]/g, "$&$&")}'`

/** True where the encoding is SQL_ASCII. There, each byte of our UTF-8 counts as a character. */
export const countsBytes = "length('é') > 1"

/** `left`, which never cuts a character in two. */
export const startOf = (text: string, length: number): string => `
  case when ${countsBytes} and octet_length(${text}) > ${length}
       then regexp_replace(left(${text}, ${length + 1}), ${literal(String.raw`[^\x80-\xbf][\x80-\xbf]*$`)}, '')
       else left(${text}, ${length}) end`

export const millis = (amount: string | number): string => `(${amount}) * interval '1 millisecond'`

export const fromEpochMillis = (amount: string): string => `to_timestamp((${amount})::float8 / 1000)`

export const toEpochMillis = (time: string): string => `(date_part('epoch', ${time}) * 1000)`

/** The SQLSTATEs that the store's own functions raise. */
export const raised = { staleAck: "MR001", unknownDependency: "MR002", turnLost: "MR100" } as const

/** The bytes that JSON columns take on disk, found without reading them. */
export const storedSize = (...columns: ReadonlyArray<string>): string =>
  `(${columns.map((column) => `coalesce(pg_column_size(${column}), 0)`).join(" + ")})`

/** The milliseconds after which a background duty leaves the rest for its next call. */
export const dutyBudget = 250

/** Whether the statement has run for longer than a step that can go on later should. */
export const tookOver = (limit: number): string => `clock_timestamp() > statement_timestamp() + ${millis(limit)}`

/** Adds a queue to an array of them, unless it is null or there already. */
export const addQueue = (queues: string, queue: string): string =>
  `${queues} := array_remove(array_append(array_remove(${queues}, ${queue}), ${queue}), null)`

/** The reason for cancelling a job that was to run after job `id`, which ended in `state`. */
export const cancelledAfterJob = (id: string, state: string): string =>
  `format('${cancelledAfter}', ${id}, '${JSON.stringify(endingWords)}'::jsonb ->> ${state})`

const idleTimeout = "idle_in_transaction_session_timeout"

/**
 * Always true. Unless `maxIdle` is null, it has the server end this transaction if it idles that many milliseconds. The
 * transaction has locked a running job's row, and a frozen process must not keep that from being recovered for ever.
 */
export const boundIdleTime = (maxIdle: string): string => `
  case when ${maxIdle} is null
         or (current_setting('${idleTimeout}') <> '0' and current_setting('${idleTimeout}')::interval <= ${millis(maxIdle)})
       then true else set_config('${idleTimeout}', ${maxIdle}::text, true) <> '' end`

/** The state of a row of `history`. */
export const historyState = "case when failed then 'failed' when cancelled then 'cancelled' else 'completed' end"

/** `offset 0` keeps this a lookup for each id. As a join it could not use history's index through the view, and would read it all. */
export const isGone = (s: string, id: string): string => `not exists (select from ${s}.jobs where id = ${id} offset 0)`

/** JSON text with its secrets masked. */
export const masked = (text: string): string => `regexp_replace(${text}, ${literal(marked)}, '${hidden}', 'g')`
