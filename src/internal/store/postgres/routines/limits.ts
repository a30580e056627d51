/** Limits, and the turns that keys take. All of this runs under the claim's lock on the job name. */
import { suspectAt } from "../../constants.ts"
import { minuteWindow, secondWindow } from "../../limits.ts"
import { millis } from "./fragments.ts"

/** How many more may start under both windows and, if none may, when that changes. */
const throughputRoom = (s: string): string => `
  create or replace function ${s}.throughput_room(
    p_name text, p_subject text, p_per_second int, p_per_minute int, p_now timestamptz,
    out room int, out opens_at timestamptz
  ) language plpgsql as $$
  begin
    if p_per_second is null and p_per_minute is null then return; end if;
    select greatest(min(allowed - used), 0), max(oldest.at + span) filter (where used >= allowed)
    into room, opens_at
    from (values (p_per_second, ${millis(secondWindow)}), (p_per_minute, ${millis(minuteWindow)})) as w (allowed, span)
    left join lateral (
      select at, total - count as before from ${s}.starts
      where name = p_name and subject = p_subject and at > p_now - span order by at limit 1
    ) as oldest on true,
    lateral (
      select coalesce((
        select total from ${s}.starts where name = p_name and subject = p_subject order by at desc limit 1
      ) - oldest.before, 0) as used
    ) as counted
    where allowed is not null;
  end $$`

const logStarts = (s: string): string => `
  create or replace function ${s}.log_starts(p_name text, p_subject text, p_count int) returns void language plpgsql as $$
  begin
    insert into ${s}.starts (name, subject, at, count, total)
    -- Times must rise even if the clock is set back.
    select p_name, p_subject, greatest(${s}.clock(), latest.at + interval '1 microsecond'),
           p_count, coalesce(latest.total, 0) + p_count
    from (select) as one left join lateral (
      select at, total from ${s}.starts where name = p_name and subject = p_subject order by at desc limit 1
    ) as latest on true;
  end $$`

const keyAfter = (s: string, key: string): string => `coalesce(
  (select key from ${s}.turn where queue = p_queue and name = p_name and key > ${key} order by key limit 1),
  (select key from ${s}.turn where queue = p_queue and name = p_name order by key limit 1))`

/** The next keys that have a turn, going once round from `p_after`, with one index probe for each. */
const nextKeys = (s: string): string => `
  create or replace function ${s}.next_keys(p_queue text, p_name text, p_after text, p_most int)
  returns text[] language plpgsql as $$
  begin
    return array(
      with recursive ring (key, first, n) as (
        select key, key, 1 from (select ${keyAfter(s, "p_after")} offset 0) as following (key) where key is not null
        union all
        select following.key, first, n + 1
        from ring, lateral (select ${keyAfter(s, "ring.key")} offset 0) as following (key)
        where n < p_most and following.key <> first
      )
      select key from ring);
  end $$`

const headOf = (s: string, queue: string, name: string, key: string): string => `(
  select array[priority, place] from ${s}.waiting
  where queue = ${queue} and name = ${name} and key = ${key} and key is not null and (stage = 'ready' or ordered)
  order by priority, place limit 1)`

/** The job's other names and queues that have an earlier job of this key. */
const aheadOf = (s: string, key: string): string => `
  select other.queue, other.name from ${s}.declared as other
  where other.name = any (p_names)
    and ${headOf(s, "other.queue", "other.name", key)} < coalesce(${headOf(s, "p_queue", "p_name", key)}, '{2147483648}')`

/** Gives a turn to each key whose first job is under another of its job's names or queues. Returns those queues. */
const passTurns = (s: string): string => `
  create or replace function ${s}.pass_turns(p_queue text, p_name text, p_names text[], p_keys text[], out queues text[])
  language plpgsql as $$
  begin
    with passed as (
      insert into ${s}.turn (queue, name, key)
      select queue, name, visited from unnest(p_keys) as visited, lateral (${aheadOf(s, "visited")}) as ahead
      returning queue
    )
    select array_agg(distinct queue) into queues from passed;
  end $$`

/** It is stable so that it has its caller's snapshot. A job that goes from running to waiting between two would be missed. */
const isBehind = (s: string): string => `
  create or replace function ${s}.is_behind(p_queue text, p_name text, p_names text[], p_key text)
  returns boolean language plpgsql stable as $$
  begin
    return exists (${aheadOf(s, "p_key")});
  end $$`

/**
 * Deals `p_most` places among the next keys in turn, and locks the jobs that their limits let start. `moved` is false
 * if nothing changed, so that another round would be of no use.
 */
const pickKeyed = (s: string): string => `
  create or replace function ${s}.pick_keyed(
    p_queue text, p_name text, p_limits jsonb, p_most int, p_now timestamptz,
    inout last_key text, inout suspects int, p_root text, p_names text[],
    out picked tid[], out moved boolean, out opens_at timestamptz, out woken text[]
  ) language plpgsql as $$
  declare
    v_keys        text[] := ${s}.next_keys(p_queue, p_name, last_key, p_most);
    v_count       int := cardinality(v_keys);
    v_ordered     boolean := coalesce((p_limits ->> 'ordered')::boolean, false);
    v_concurrency int := case when v_ordered then 1 else (p_limits ->> 'keyMaxConcurrency')::int end;
    v_per_second  int := p_limits ->> 'keyMaxPerSecond';
    v_per_minute  int := p_limits ->> 'keyMaxPerMinute';
    v_throttled   boolean := coalesce(v_per_second, v_per_minute) is not null;
  begin
    moved := false;
    if v_count = 0 then return; end if;
    last_key := v_keys[(p_most - 1) % v_count + 1];

    -- Turns go first, and jobs are read in a later statement: whatever added a deleted turn is then sure to be seen.
    delete from ${s}.turn where ctid = any (array(
      select seen.ctid from unnest(v_keys) as visited (key), lateral (
        select ctid from ${s}.turn where queue = p_queue and name = p_name and key = visited.key limit 1000
      ) as seen));

    if p_root is not null then woken := ${s}.pass_turns(p_queue, p_name, p_names, v_keys); end if;

    with visited as materialized (
      select k.key collate "C" as key, k.n, p_most / v_count + (k.n <= p_most % v_count)::int as share,
             case when v_concurrency is not null then v_concurrency -
               (select count(*) from ${s}.running where name = any (p_names) and key = k.key) end as free,
             exists (select from ${s}.hold where name = any (p_names) and key = k.key and until > p_now)
               or v_ordered and p_root is not null and ${s}.is_behind(p_queue, p_name, p_names, k.key)
               or (v_ordered and exists (select from ${s}.dead where name = any (p_names) and holds = 'key') and exists (
                 select from ${s}.dead where name = any (p_names) and key = k.key and holds = 'key' offset 0)) as held,
             case when v_throttled then
               to_jsonb(${s}.throughput_room(coalesce(p_root, p_name), ':' || k.key, v_per_second, v_per_minute, p_now)) end as rate
      from unnest(v_keys) with ordinality as k (key, n)
    ), dealt as materialized (
      select v.*, found.rows, found.wanted, found.suspect
      from visited as v, lateral (
        select array_agg(locked.ctid) filter (where head.crashes < ${suspectAt} and locked.ctid is not null) as rows,
               (array_agg(locked.ctid) filter (where head.crashes >= ${suspectAt} and locked.ctid is not null))[1] as suspect,
               count(*) as wanted
        from (
          -- Chosen before they are locked: skipping a locked head would let the next job of an ordered key overtake it.
          select ctid, stage, crashes from ${s}.waiting
          where queue = p_queue and name = p_name and key = v.key and key is not null and (stage = 'ready' or ordered)
            and (v_ordered or stage = 'ready')
          order by priority, place
          limit case when v.held then 0 else greatest(least(v.share, v.free, (v.rate ->> 'room')::int), 0) end
        ) as head
        left join lateral (select ctid from ${s}.waiting where ctid = head.ctid for update skip locked) as locked on true
        where head.stage = 'ready'
      ) as found
    ), taken as materialized (
      select *, coalesce(cardinality(chosen), 0) as count
      from (
        select *, case when suspect is not null and count(suspect) over (rows unbounded preceding) <= suspects
                       then rows || suspect else rows end as chosen
        from dealt
      ) as choice
    ), turns_kept as (
      -- Kept if a job was passed over, or if the key used all that it was allowed and could run more at once.
      insert into ${s}.turn (queue, name, key)
      select p_queue, p_name, key from taken
      where count < wanted or (count > 0 and count = least(share, (rate ->> 'room')::int) and coalesce(free > count, true))
      returning key
    ), holds as (
      -- The hold's end gives the key its turn back.
      insert into ${s}.hold (until, queue, name, key, reason)
      select (rate ->> 'opens_at')::timestamptz, p_queue, p_name, key, 'throughput' from taken
      where not held and rate ->> 'opens_at' is not null
      returning until
    )
    select array(select unnest(chosen) from taken),
           (select count(*) from turns_kept) < v_count,
           (select min(until) from holds),
           suspects - (select count(*) from taken where count > coalesce(cardinality(rows), 0))
    into picked, moved, opens_at, suspects;
    moved := moved or picked <> '{}';
  end $$`

/** Stores or removes the limits of one bucket. A gate that waits for the old rate gets its turn back. */
const setBucket = (s: string): string => `
  create or replace function ${s}.set_bucket(p_bucket text, p_limits jsonb) returns void language plpgsql as $$
  begin
    with stored as (
      insert into ${s}.bucket (bucket, limits) select p_bucket, p_limits where p_limits is not null
      on conflict (bucket) do update set limits = excluded.limits
    ), removed as (
      delete from ${s}.bucket where bucket = p_bucket and p_limits is null
    ), freed as (
      delete from ${s}.hold where ctid = any (array(
        select ctid from ${s}.hold where key = p_bucket and name like E'%\\n' for update skip locked))
      returning queue, name, key
    )
    insert into ${s}.turn (queue, name, key) table freed;
  end $$`

export const limitRoutines = [setBucket, throughputRoom, logStarts, nextKeys, passTurns, isBehind, pickKeyed]
