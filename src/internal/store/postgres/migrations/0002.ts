/** Format 2. */
import * as schedules from "./0002schedules.ts"

export const oldestRelease = "0.2.0"

export const prepare = [
  // Every table gets a primary key, by which a logical subscriber finds the row to change. The rows of `turn` and `hold`
  // are written anew, so that their ids reach a subscriber. `turn` then has one row for each key with work.
  `declare kept jsonb[]; begin
   if not exists (select from pg_index where indrelid = 'turn'::regclass and indisprimary) then
     lock table turn;
     kept := array(select to_jsonb(one) from (select distinct queue, name, key from turn) as one);
     truncate turn;
     drop index turn_key;
     alter table turn add id bigint generated always as identity, replica identity default;
     alter table turn add primary key (queue, name, key, id);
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
       add tries int;
     drop index ended_id;
     create index ended_retry on ended (retry_at) where retry_at is not null;
   end if;`,

  // New columns are nullable and have no default: the table is not rewritten, and the previous release can still write it.
  `alter table waiting
     add if not exists schedule text collate "C", -- the schedule that it is a tick of
     add if not exists waits text[] collate "C";  -- the entries of its journal that a suspended run waits for
   create index if not exists waiting_tick on waiting (schedule) where schedule is not null;`,

  `alter table running add if not exists schedule text collate "C";`,

  `alter table dead
     add if not exists schedule text collate "C",
     add if not exists holds text;              -- 'dependants', or 'key' for its ordered key too; null if it holds nothing
   create index if not exists dead_holding on dead (name, key) where holds = 'key';`,

  `alter table dependency
     add if not exists must_complete boolean,   -- any other ending holds the dependant up, or cancels it
     add if not exists entry text,              -- the outcome goes to the dependant's journal, under this name
     add if not exists outcome_id bigint;       -- set in place of payload and result, if they are large
   create index if not exists dependency_outcome on dependency (outcome_id) where outcome_id is not null;`,

  // A failed run is marked cancelled too, so that whatever does not know this column never takes it for a success.
  `alter table history add if not exists failed boolean;`,

  `alter table segment add if not exists failed int; -- how many of count`,

  ...schedules.prepare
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

  create table journal (
    job_id bigint not null,
    seq    bigint generated always as identity,
    at     timestamptz not null,
    failed boolean,                             -- null unless the run wrote it itself
    name   text collate "C" not null,
    value  json not null,
    primary key (job_id, name)
  );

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
    name   text collate "C" not null,
    primary key (job_id, name)
  ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);`
