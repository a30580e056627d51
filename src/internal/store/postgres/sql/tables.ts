/**
 * A job is one row, which moves from table to table: `waiting`, `running`, then `history` or `dead`. So a claim never
 * reads finished jobs. Payloads are `json`, since `jsonb` cannot hold NUL or a lone surrogate.
 */
import { suspectAt } from "../../constants.ts"

const word = `text collate "C"`

/** Rows here live for moments: vacuum by count rather than by share, and never lock the table to shorten its file. */
const shortLived = `autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off`

const liveColumns = `
  id          bigint primary key,
  run_at      timestamptz not null,
  enqueued_at timestamptz not null,
  place       bigint not null,                  -- its order within its key; 0 once it has started
  token       bigint,                           -- the claim that holds it, or that last put it back
  priority    int not null default 0,
  attempts    int not null default 0,           -- those that used a retry
  crashes     int not null default 0,
  pending     int,                              -- dependencies yet to end; null if it never had any
  ordered     boolean not null default false,
  queue       ${word} not null,
  name        ${word} not null,
  key         ${word},
  dedupe_key  ${word},
  trace       text,
  payload     json,
  errors      jsonb`

const endedColumns = `
  id          bigint primary key,
  enqueued_at timestamptz not null,
  started_at  timestamptz,
  finished_at timestamptz not null,
  token       bigint,                           -- the claim that ended it
  priority    int not null default 0,
  attempts    int not null default 0,
  queue       ${word} not null,
  name        ${word} not null,
  key         ${word},
  payload     json,
  errors      jsonb`

const jobs = (s: string): Array<string> => [
  `create sequence ${s}.job_id`,
  `create sequence ${s}.claim_token`,
  `create type ${s}.stage as enum ('ready', 'delayed', 'blocked')`,

  `create table ${s}.waiting (${liveColumns},
     stage ${s}.stage not null
   ) with (${shortLived})`,
  `create index waiting_ready on ${s}.waiting (queue, name, priority, run_at, id)
     where stage = 'ready' and key is null and crashes < ${suspectAt}`,
  // An ordered job is here even when it is not ready, since it then holds up the rest of its key.
  `create index waiting_keyed on ${s}.waiting (queue, name, key, priority, place)
     where key is not null and (stage = 'ready' or ordered)`,
  `create index waiting_delayed on ${s}.waiting (queue, run_at) where stage = 'delayed'`,
  `create index waiting_suspect on ${s}.waiting (queue, name, id) where stage = 'ready' and crashes >= ${suspectAt}`,

  `create table ${s}.running (${liveColumns},
     started_at  timestamptz not null,
     lease_until timestamptz not null,
     cancelled   boolean not null default false,
     cancel_xid  xid8                           -- the transaction that cancelled it
   ) with (${shortLived})`,
  // Every row meets this predicate. It keeps queries that do not state it from choosing the index.
  `create index running_name on ${s}.running (name, token) where token > 0`,
  `create index running_key on ${s}.running (name, key) where key is not null`,

  // A lease is extended here and not in the job's row, so a renewal never conflicts with an open transaction's ack.
  `create table ${s}.renewal (token bigint primary key, until timestamptz not null) with (${shortLived})`,

  `create table ${s}.history (${endedColumns},
     cancelled boolean not null default false,
     result    json,
     unstored  text                             -- why a completed job has no result
   )`,
  `create index history_finished on ${s}.history (finished_at)`,

  `create table ${s}.dead (${endedColumns},
     crashes    int not null default 0,
     pending    int,
     ordered    boolean not null default false,
     dedupe_key ${word},
     trace      text,
     reason     text not null
   )`,

  // Each branch has a constant state, so a query for some states reads only their tables.
  `create view ${s}.jobs as
     select id, queue, name, 'waiting'::text as state, payload, null::json as result, key, priority, attempts, errors,
            null::text as reason, enqueued_at, run_at, null::timestamptz as started_at, null::timestamptz as finished_at
     from ${s}.waiting
     union all
     select id, queue, name, 'running', payload, null, key, priority, attempts, errors,
            null, enqueued_at, run_at, started_at, null
     from ${s}.running
     union all
     select id, queue, name, 'completed', payload, result, key, priority, attempts, errors,
            unstored, enqueued_at, null, started_at, finished_at
     from ${s}.history where not cancelled
     union all
     select id, queue, name, 'cancelled', payload, null, key, priority, attempts, errors,
            null, enqueued_at, null, started_at, finished_at
     from ${s}.history where cancelled
     union all
     select id, queue, name, 'dead', payload, null, key, priority, attempts, errors,
            reason, enqueued_at, null, started_at, finished_at
     from ${s}.dead`
]

const limits = (s: string): Array<string> => [
  // "This key may have work." Whatever could make a key runnable adds a row, so nobody ever waits on a key.
  `create table ${s}.turn (queue ${word} not null, name ${word} not null, key ${word} not null) with (${shortLived})`,
  `create index turn_key on ${s}.turn (queue, name, key)`,

  // Keeps a key from starting until a time; with no key, the whole name.
  `create table ${s}.hold (
     until  timestamptz not null,
     queue  ${word} not null,
     name   ${word} not null,
     key    ${word},
     reason text not null                       -- 'nack' or 'throughput'
   ) with (${shortLived})`,
  `create index hold_key on ${s}.hold (name, key, until)`,
  `create index hold_until on ${s}.hold (queue, until)`,

  // The running total gives a window's count from its two ends.
  `create table ${s}.starts (
     at      timestamptz not null,
     total   bigint not null,
     count   int not null,
     name    ${word} not null,
     subject ${word} not null,                  -- '' for the whole name, or ':' and a key
     primary key (name, subject, at)
   ) with (${shortLived})`,

  `create table ${s}.pause (queue ${word} primary key, since timestamptz not null)`,
  `create table ${s}.override (name ${word} primary key, limits jsonb not null)`
]

const relations = (s: string): Array<string> => [
  // An entry counts only while a job that it names is live, so a worker never has to wait for a producer's lock on it.
  `create table ${s}.dedupe (
     job_id      bigint not null,
     previous_id bigint,                        -- the running job that job_id succeeds
     name        ${word} not null,
     key         ${word} not null,
     primary key (name, key)
   ) with (${shortLived})`,

  // The outcome is copied in when the needed job ends, so that it outlasts pruning.
  `create table ${s}.dependency (
     job_id   bigint not null,
     needs_id bigint not null,
     listed   boolean not null,                 -- false where the job only queues behind the other
     state    text,
     name     ${word},
     payload  json,
     result   json,
     reason   text,
     primary key (job_id, needs_id)
   )`,
  `create index dependency_open on ${s}.dependency (needs_id) where state is null`,

  // Jobs that have ended and whose dependants or dedupe entry are still to be dealt with.
  `create table ${s}.ended (
     id         bigint not null,
     token      bigint,
     had_needs  boolean not null,
     state      text not null,
     name       ${word} not null,
     dedupe_key ${word},
     payload    json,
     result     json,
     reason     text
   ) with (${shortLived})`,
  `create index ended_id on ${s}.ended (id)`
]

const fleet = (s: string): Array<string> => [
  `create table ${s}.worker (
     id          text primary key,
     queue       ${word} not null,
     host        text not null,
     pid         int not null,
     concurrency int not null,
     jobs        jsonb not null,
     schedules   jsonb not null,
     started_at  timestamptz not null,
     seen_at     timestamptz not null
   )`,
  `create table ${s}.activity (
     at        timestamptz not null,
     queue     ${word} not null,
     name      ${word} not null,
     started   int not null,
     waited    float8 not null,
     completed int not null,
     retried   int not null,
     dead      int not null,
     primary key (at, queue, name)
   )`,
  `create table ${s}.schedule (
     name          ${word} primary key,
     queue         ${word} not null,
     job           ${word} not null,
     expression    text not null,
     zone          text not null,
     version       text not null,
     cursor        timestamptz not null,
     next_at       timestamptz,
     last_job_id   bigint,
     run_requested boolean not null default false,
     skipped       bigint not null default 0,
     skips         jsonb not null default '[]'
   )`,
  `create table ${s}.loop (
     name   ${word} not null,
     slot   int not null,
     queue  ${word} not null,
     holder text not null,
     until  timestamptz not null,
     primary key (name, slot)
   )`,
  `create table ${s}.cache (key ${word} primary key, value json, expires_at timestamptz)`,
  `create index cache_expiry on ${s}.cache (expires_at) where expires_at is not null`
]

export const tables = (s: string): Array<string> => [
  // The one clock of every delay, lease, limit and tick.
  `create function ${s}.clock() returns timestamptz language sql volatile return clock_timestamp()`,
  ...jobs(s),
  ...limits(s),
  ...relations(s),
  ...fleet(s),
  // Without a key or this, a table refuses deletes once the database has a publication for all tables.
  ...["turn", "hold", "ended"].map((table) => `alter table ${s}.${table} replica identity full`)
]
