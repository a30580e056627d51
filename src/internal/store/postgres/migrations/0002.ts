/** Format 2. */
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
  `alter table waiting add if not exists schedule text collate "C"; -- the schedule that it is a tick of
   create index if not exists waiting_tick on waiting (schedule) where schedule is not null;`,

  `alter table running add if not exists schedule text collate "C";`,

  `alter table dead
     add if not exists schedule text collate "C",
     add if not exists holds text;              -- 'dependants', or 'key' for its ordered key too; null if it holds nothing
   create index if not exists dead_holding on dead (name, key) where holds = 'key';`,

  `alter table dependency
     add if not exists must_complete boolean,   -- any other ending holds the dependant up, or cancels it
     add if not exists outcome_id bigint;       -- set in place of payload and result, if they are large
   create index if not exists dependency_outcome on dependency (outcome_id) where outcome_id is not null;`,

  `alter table schedule add if not exists handover jsonb; -- the version before, until the ticks that both have are made up`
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
  create index outcome_job on outcome (job_id);`
