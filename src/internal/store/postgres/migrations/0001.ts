/**
 * Format 1, released in 0.1.0. A job is one row, which moves from table to table: `waiting`, `running`, then `history`
 * or `dead`. So a claim never reads finished jobs. Payloads are `json`, since `jsonb` cannot hold NUL or a lone surrogate.
 */
export const oldestRelease = "0.1.0"

export const apply = String.raw`
    create sequence job_id;
    create sequence claim_token;
    create type stage as enum ('ready', 'delayed', 'blocked');

    -- Rows in most tables live for moments: vacuum by count rather than by share, and never lock a table to shorten it.
    create table waiting (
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
      queue       text collate "C" not null,
      name        text collate "C" not null,
      key         text collate "C",
      dedupe_key  text collate "C",
      trace       text,
      payload     json,
      errors      jsonb,
      stage       stage not null
    ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
    create index waiting_ready on waiting (queue, name, priority, run_at, id)
      where stage = 'ready' and key is null and crashes < 2;
    -- An ordered job is here even when it is not ready, since it then holds up the rest of its key.
    create index waiting_keyed on waiting (queue, name, key, priority, place)
      where key is not null and (stage = 'ready' or ordered);
    create index waiting_delayed on waiting (queue, run_at) where stage = 'delayed';
    create index waiting_suspect on waiting (queue, name, id) where stage = 'ready' and crashes >= 2;

    create table running (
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
      queue       text collate "C" not null,
      name        text collate "C" not null,
      key         text collate "C",
      dedupe_key  text collate "C",
      trace       text,
      payload     json,
      errors      jsonb,
      started_at  timestamptz not null,
      lease_until timestamptz not null,
      cancelled   boolean not null default false,
      cancel_xid  xid8                              -- the transaction that cancelled it
    ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
    -- Every row meets this predicate. It keeps queries that do not state it from choosing the index.
    create index running_name on running (name, token) where token > 0;
    create index running_key on running (name, key) where key is not null;

    -- A lease is extended here and not in the job's row, so a renewal never conflicts with an open transaction's ack.
    create table renewal (
      token bigint primary key,
      until timestamptz not null
    ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);

    create table history (
      id          bigint primary key,
      enqueued_at timestamptz not null,
      started_at  timestamptz,
      finished_at timestamptz not null,
      token       bigint,                           -- the claim that ended it
      priority    int not null default 0,
      attempts    int not null default 0,
      queue       text collate "C" not null,
      name        text collate "C" not null,
      key         text collate "C",
      payload     json,
      errors      jsonb,
      cancelled   boolean not null default false,
      result      json,
      unstored    text                              -- why a completed job has no result
    );
    create index history_finished on history (finished_at);

    create table dead (
      id          bigint primary key,
      enqueued_at timestamptz not null,
      started_at  timestamptz,
      finished_at timestamptz not null,
      token       bigint,                           -- the claim that ended it
      priority    int not null default 0,
      attempts    int not null default 0,
      queue       text collate "C" not null,
      name        text collate "C" not null,
      key         text collate "C",
      payload     json,
      errors      jsonb,
      crashes     int not null default 0,
      pending     int,
      ordered     boolean not null default false,
      dedupe_key  text collate "C",
      trace       text,
      reason      text not null,
      -- The start of the reason's first line, with each word that holds a digit masked, but for HTTP error statuses.
      reason_group text collate "C" generated always as (
        regexp_replace(
          substring(
            case when length('é') > 1 and octet_length(reason) > 200
                 then regexp_replace(left(reason, 201), E'[^\\x80-\\xbf][\\x80-\\xbf]*$', '')
                 else left(reason, 200) end
            from E'^[^\r\n]*'),
          '(?<![A-Za-z0-9_-])(?![45][0-9]{2}(?![A-Za-z0-9_-]))[A-Za-z_-]*[0-9][A-Za-z0-9_-]*', '#', 'g')
      ) stored
    );
    create index dead_finished on dead (finished_at, id);

    -- "This key may have work." Whatever could make a key runnable adds a row, so nobody ever waits on a key.
    create table turn (
      queue text collate "C" not null,
      name  text collate "C" not null,
      key   text collate "C" not null
    ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
    create index turn_key on turn (queue, name, key);

    -- Keeps a key from starting until a time; with no key, the whole name.
    create table hold (
      until  timestamptz not null,
      queue  text collate "C" not null,
      name   text collate "C" not null,
      key    text collate "C",
      reason text not null                          -- 'nack' or 'throughput'
    ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
    create index hold_key on hold (name, key, until);
    create index hold_until on hold (queue, until);

    -- The running total gives a window's count from its two ends.
    create table starts (
      at      timestamptz not null,
      total   bigint not null,
      count   int not null,
      name    text collate "C" not null,
      subject text collate "C" not null,            -- '' for the whole name, or ':' and a key
      primary key (name, subject, at)
    ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);

    create table pause (queue text collate "C" primary key, since timestamptz not null);
    create table override (name text collate "C" primary key, limits jsonb not null);

    -- An entry counts only while a job that it names is live, so a worker never has to wait for a producer's lock on it.
    create table dedupe (
      job_id      bigint not null,
      previous_id bigint,                           -- the running job that job_id succeeds
      name        text collate "C" not null,
      key         text collate "C" not null,
      primary key (name, key)
    ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);

    -- The outcome is copied in when the needed job ends, so that it outlasts pruning.
    create table dependency (
      job_id   bigint not null,
      needs_id bigint not null,
      listed   boolean not null,                    -- false where the job only queues behind the other
      state    text,
      name     text collate "C",
      payload  json,
      result   json,
      reason   text,
      primary key (job_id, needs_id)
    );
    create index dependency_open on dependency (needs_id) where state is null;

    -- Jobs that have ended and whose dependants or dedupe entry are still to be dealt with.
    create table ended (
      id         bigint not null,
      token      bigint,
      had_needs  boolean not null,
      state      text not null,
      name       text collate "C" not null,
      dedupe_key text collate "C",
      payload    json,
      result     json,
      reason     text
    ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
    create index ended_id on ended (id);

    create table worker (
      id          text primary key,
      queue       text collate "C" not null,
      host        text not null,
      pid         int not null,
      concurrency int not null,
      jobs        jsonb not null,
      schedules   jsonb not null,
      started_at  timestamptz not null,
      seen_at     timestamptz not null
    );
    create table activity (
      at        timestamptz not null,
      queue     text collate "C" not null,
      name      text collate "C" not null,
      started   int not null,
      waited    float8 not null,
      completed int not null,
      retried   int not null,
      dead      int not null,
      primary key (at, queue, name)
    );
    create table schedule (
      name          text collate "C" primary key,
      queue         text collate "C" not null,
      job           text collate "C" not null,
      expression    text not null,
      zone          text not null,
      version       text not null,
      cursor        timestamptz not null,
      next_at       timestamptz,
      last_job_id   bigint,
      run_requested boolean not null default false,
      skipped       bigint not null default 0,
      skips         jsonb not null default '[]'
    );
    create table loop (
      name   text collate "C" not null,
      slot   int not null,
      queue  text collate "C" not null,
      holder text not null,
      until  timestamptz not null,
      primary key (name, slot)
    );
    create table cache (key text collate "C" primary key, value json, expires_at timestamptz);
    create index cache_expiry on cache (expires_at) where expires_at is not null;

    -- For each job name in a run of consecutive rows of history: how many rows it has there, and where.
    create table segment (
      until     timestamptz not null,               -- the segment's last time; it begins after that of the one before
      first_at  timestamptz not null,
      last_at   timestamptz not null,
      count     int not null,
      cancelled boolean not null,
      queue     text collate "C" not null,
      name      text collate "C" not null,
      primary key (until, queue, name, cancelled)
    );
    create table segment_cursor (
      only_row boolean primary key default true check (only_row),
      until    timestamptz not null default '-infinity',  -- the end of the last segment
      settled  timestamptz not null default '-infinity',  -- no transaction can still commit a row from before this
      proposed timestamptz not null default '-infinity',  -- the next value of settled, once these writers have ended
      writers  text[] not null default '{}'
    );
    insert into segment_cursor default values;

    -- One job name within one claim.
    create type lane as (
      -- What the pool asks for.
      name text collate "C", limits jsonb, lease float8, batch int, slots int, prompt_slots int, rotation int,
      -- Where its last claim left off. Starting there skips the rows that an old snapshot keeps from being vacuumed.
      head_priority int, head_run_at timestamptz, head_id bigint, last_key text collate "C", low_token bigint,
      -- What this claim finds and takes.
      ready boolean, keyed boolean, suspects boolean, limited boolean, throttled boolean, searched float8,
      room int, opens_at timestamptz, token bigint
    );

    alter table turn replica identity full;
    alter table hold replica identity full;
    alter table ended replica identity full;`
