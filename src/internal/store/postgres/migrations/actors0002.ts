/** Format 2 of the actors' tables. Messages move from the tables of `effect/cluster` to a mailbox of our own. */
export const oldestRelease = "0.2.0"

/** Format 1 alters a table that `effect/cluster` made. In a new schema this stands in for it, until format 2 drops it. */
export const beforeFormat1 = `
  create table if not exists actor_messages (
    rowid bigint, entity_id text, tag text, payload text, processed boolean, last_read timestamp);
  create index if not exists actor_messages_rowid_idx on actor_messages (rowid);`

export const apply = String.raw`
  -- Waits for the turns of the previous release, which can start no more once this commits.
  lock table actor_messages;

  alter table actor_state add version int not null default 1;

  create table actor_mailbox (
    id       bigint generated always as identity,  -- must not cache: a later message needs a higher id
    xid      xid8 not null default pg_current_xact_id(),
    sent_at  timestamptz not null default now(),
    attempts int not null default 0,
    crashes  smallint not null default 0,
    key      text collate "C" not null,            -- the actor's name, a slash and its id
    tag      text not null,
    payload  text not null,
    ask      text,
    timer    text,
    trace    text,
    error    text,                                 -- of the last attempt
    primary key (key, id)
  ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);
  create index actor_mailbox_xid on actor_mailbox (xid);

  create table actor_reply (
    at    timestamptz not null default now(),
    ask   text collate "C" primary key,
    reply text not null
  ) with (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = off);

  create table actor_host (
    id      text collate "C" primary key,
    seen_at timestamptz not null,
    host    text not null,
    pid     int not null,
    address text,
    actors  text[] not null,
    shards  int[] not null
  );

  insert into actor_mailbox (key, tag, payload, crashes)
  select entity_id, payload::json ->> 'tag', payload::json ->> 'payload', crashes
  from actor_messages where not processed and tag = 'Deliver' order by rowid;

  if to_regclass('actor_replies') is null then
    drop table actor_messages;
  else
    -- A process of the previous release may still be running. The empty table stays, to tell it why it cannot go on.
    drop table actor_replies;
    truncate actor_messages;
    create function actor_upgraded() returns trigger language plpgsql as $$ begin
      raise exception 'Millrace has been upgraded, and its actors have moved to other tables. Stop or upgrade this process.';
    end $$;
    create trigger upgraded before insert or update on actor_messages execute function actor_upgraded();
  end if;

  -- An actor's timers are found by their dedupe keys. Only the address is parsed, since a payload may hold a NUL.
  with timer as (
    select id, (address ->> 'actor') || '/' || (address ->> 'id') as key
    from waiting, cast(substring(payload::text from $$^\{"actor":"[^"]*","id":"(?:[^"\\]|\\.)*"$$) || '}' as json) as address
    where queue = 'millrace-actors' and name = 'actor-message' and dedupe_key is null and address is not null
  ), keyed as (
    update waiting set dedupe_key = octet_length(timer.key) || ':' || timer.key || '#' || timer.id
    from timer where waiting.id = timer.id
    returning waiting.id, name, dedupe_key
  )
  insert into dedupe (job_id, name, key) select id, name, dedupe_key from keyed;`
