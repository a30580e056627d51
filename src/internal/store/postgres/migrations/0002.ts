/** Format 2, released in 0.2.0. */
export const oldestRelease = "0.2.0"

export const prepare = [
  // Format 1's function builds a row of `waiting` and then inserts it, which would fail if a column were added in between.
  `if exists (select from pg_proc where proname = 'enqueue_job' and pronamespace = current_schema()::regnamespace
                                    and prosrc not like '%lock table%') then
     execute replace(pg_get_functiondef('enqueue_job'::regproc), 'v_new.id := p_id;',
                     format('lock table %I.waiting in row exclusive mode; v_new.id := p_id;', current_schema()));
   end if;`,

  // Every table gets a primary key, by which a logical subscriber finds the row to change. The rows of `turn` and `hold`
  // are written anew, so that their ids reach a subscriber. `turn` then has one row for each key with work.
  `declare kept jsonb[]; begin
   if not exists (select from pg_index where indrelid = 'turn'::regclass and indisprimary) then
     lock table turn;
     kept := array(select to_jsonb(one) from (select distinct queue, name, key from turn) as one);
     truncate turn;
     drop index turn_key;
     alter table turn add id bigint generated always as identity, replica identity default,
       add xid xid8 not null default pg_current_xact_id(),
       add position bigint[] default '{-2147483648,0}'; -- the first in its key or gate that may have a new job; null if none
     alter table turn add primary key (queue, name, key, xid, id);
     -- Every row meets this predicate. It keeps queries that do not state it from choosing the index.
     create index turn_line on turn (queue, name, xid, id) where id > 0;
     insert into turn (queue, name, key)
     select queue, name, key from unnest(kept) as one, jsonb_populate_record(null::turn, one);
   end if;
   end;`,

  `declare kept jsonb[]; begin
   if not exists (select from pg_index where indrelid = 'hold'::regclass and indisprimary) then
     lock table hold;
     kept := array(select to_jsonb(hold) from hold);
     truncate hold;
     alter table hold add id bigint generated always as identity primary key, replica identity default;
     insert into hold (until, queue, name, key, reason)
     select until, queue, name, key, reason from unnest(kept) as one, jsonb_populate_record(null::hold, one);
   end if;
   end;`,

  `if not exists (select from pg_index where indrelid = 'ended'::regclass and indisprimary) then
     alter table ended add primary key (id), replica identity default,
       add retry_at timestamptz,                -- set when a dependant was locked: it is left alone until then
       add tries int, add version int, add xid xid8 not null default pg_current_xact_id();
     drop index ended_id;
     create index ended_xid on ended (xid);
     create index ended_retry on ended (retry_at) where retry_at is not null;
   end if;`,

  // New columns are nullable and have no default: the table is not rewritten, and the previous release can still write it.
  `alter table waiting
     add if not exists schedule text collate "C", -- the schedule that it is a tick of
     add if not exists version int,             -- of its payload; null for 1
     add if not exists buckets jsonb,           -- its key under each shared limit, by the limit's name
     add if not exists keep jsonb,              -- its own retention, and the keepFor of its dedupe key
     add if not exists gate text collate "C",     -- the limit's bucket or the version that it is set aside for
     add if not exists waits text[] collate "C";  -- the entries of its journal that a suspended run waits for
   create index if not exists waiting_tick on waiting (schedule) where schedule is not null;
   create index if not exists waiting_gated on waiting (queue, name, gate, priority, run_at, id) where gate is not null;`,

  `alter table running add if not exists schedule text collate "C",
     add if not exists version int, add if not exists buckets jsonb, add if not exists keep jsonb;
   create index if not exists running_shared on running (token) where buckets is not null;
   create index if not exists running_keyed on running (name, key, token) where key is not null;
   drop index if exists running_key;`,

  `alter table dead
     add if not exists schedule text collate "C",
     add if not exists version int, add if not exists buckets jsonb, add if not exists keep jsonb,
     add if not exists holds text;              -- 'dependants', or 'key' for its ordered key too; null if it holds nothing
   create index if not exists dead_holding on dead (name, key) where holds = 'key';`,

  `alter table dependency
     add if not exists must_complete boolean,   -- any other ending holds the dependant up, or cancels it
     add if not exists version int,
     add if not exists entry text,              -- the outcome goes to the dependant's journal, under this name
     add if not exists outcome_id bigint;       -- set in place of payload and result, if they are large
   create index if not exists dependency_outcome on dependency (outcome_id) where outcome_id is not null;
   create index if not exists dependency_closed on dependency (needs_id) where state is not null;`,

  // A failed run is marked cancelled too, so that whatever does not know this column never takes it for a success.
  `alter table history add if not exists failed boolean,
     add if not exists version int,
     add if not exists expires boolean;         -- it has a retention of its own, and so a row in expiry`,

  `alter table worker add if not exists claims bigint[]; -- the tokens that it held when it was last seen`,

  `alter table loop add if not exists failure jsonb; -- null unless its last iteration failed`,

  `alter table activity add if not exists waits json, add if not exists runs json; -- histograms: counts by bin`,

  `alter table segment add if not exists failed int; -- how many of count`,

  `alter table schedule
     add if not exists handover jsonb,          -- the version before, until the ticks that both have are made up
     add if not exists template jsonb,          -- what a tick enqueues; this and the rest are null if code declares it
     add if not exists bytes int,               -- of the template's payload
     add if not exists tags text[] collate "C",
     add if not exists catch_up text,
     add if not exists overlap text;
   create index if not exists schedule_due on schedule
     (job, (case when run_requested or handover is not null then cursor else coalesce(next_at, cursor) end))
     where template is not null;
   create index if not exists schedule_declared on schedule (name) where template is null;
   create index if not exists schedule_tags on schedule using gin (tags) where tags is not null;`
]

export const apply = `
  create table setting (name text collate "C" primary key, value jsonb not null);

  -- The large payload and result of an ended job, kept once for all its dependants.
  create table outcome (
    id      bigint generated always as identity primary key,
    job_id  bigint not null,
    token   bigint,
    payload json,
    result  json
  );
  create index outcome_job on outcome (job_id);

  -- Where the rows of turn, ended or wake begin, and whether there were any.
  create type horizon as (xid xid8, id bigint, open xid8[], found boolean);

  -- No job of the key or gate is before this position, unless a turn says so. Deleting a row is always safe.
  create table key_bookmark (
    id       bigint generated always as identity,
    at       timestamptz not null,
    position bigint[] not null,
    queue    text collate "C" not null,
    name     text collate "C" not null,
    key      text collate "C" not null,
    primary key (queue, name, key, id)
  ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);

  -- A part of the index of ready jobs: from a position to the end of a priority.
  create type span as (priority int, run_at timestamptz, id bigint, last_priority int);

  alter type lane
    add attribute spans span[],                 -- where to look for ready jobs, in order
    add attribute turns horizon,
    add attribute gates horizon,
    add attribute key_token bigint,             -- no running job with a key has a lower token
    add attribute shared_token bigint,          -- nor has one under any of its shared limits
    add attribute version int,                  -- the newest that the pool can run
    add attribute last_gate text collate "C",
    add attribute gated boolean,
    add attribute root text collate "C",        -- the name whose limits it is under, if it has other names or queues
    add attribute names text[] collate "C";

  -- Each job name and queue that a worker has declared. A former one has the present name in root.
  create table declared (
    version int not null,
    keyed   boolean,
    ordered boolean,
    name    text collate "C" not null,
    queue   text collate "C" not null,
    root    text collate "C",
    primary key (name, queue)
  );
  create index declared_root on declared (root) where root is not null;

  -- A bucket is a shared limit's name, a line break and a key. This has the limits that were set for one.
  create table bucket (bucket text collate "C" primary key, limits jsonb not null);

  -- The job names that have found a bucket full. The oldest gets the next room, if it comes for it in time.
  create table contender (
    id            bigint generated always as identity,
    since         timestamptz not null,
    offered_until timestamptz,
    bucket        text collate "C" not null,
    queue         text collate "C" not null,
    name          text collate "C" not null,
    primary key (bucket, queue, name)
  ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);

  -- These are apart from the job's row, so that history needs no further index.
  create table tag (job_id bigint not null, tag text collate "C" not null, primary key (tag, job_id));
  create index tag_job on tag (job_id);
  create table expiry (at timestamptz not null, job_id bigint not null, primary key (at, job_id));
  create table progress (job_id bigint primary key, token bigint not null, value json, logs jsonb);

  -- The dedupe keys of completed jobs that still count as duplicates.
  create table kept_key (
    job_id bigint primary key,
    until  timestamptz not null,
    name   text collate "C" not null,
    key    text collate "C" not null
  );
  create index kept_key_name on kept_key (name, key);
  create index kept_key_until on kept_key (until);

  create table journal (
    job_id bigint not null,
    seq    bigint generated always as identity,
    at     timestamptz not null,
    child  bigint,                              -- the job whose ending it holds
    failed boolean,                             -- null unless the run wrote it itself
    name   text collate "C" not null,
    value  json not null,
    primary key (job_id, name)
  );
  create index journal_child on journal (child) where child is not null;

  -- Names a run's job for as long as that exists. A signal that comes before the start reserves the job's id here.
  create table run (
    job_id  bigint not null unique,
    at      timestamptz not null,
    started boolean not null,
    name    text collate "C" not null,
    key     text collate "C" not null,
    primary key (name, key)
  );
  create index run_reserved on run (at) where not started;

  -- Entries that their job may be suspended on, and that are still to be dealt with.
  create table wake (
    job_id bigint not null,
    xid    xid8 not null default pg_current_xact_id(),
    name   text collate "C" not null,
    primary key (job_id, name)
  ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
  create index wake_xid on wake (xid);`
