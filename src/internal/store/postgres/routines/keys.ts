/**
 * The turns that keys take, oldest turn first. All of this runs under the claim's lock on the job name.
 *
 * An old snapshot keeps a key's finished jobs at the front of its index. A claim that has to step over many leaves a row in
 * `key_bookmark`, and later ones start there. That skips no job: whatever puts a job in that index also adds a turn with the
 * job's `position`, and the claim that deletes the turn moves the bookmark back. A turn's default position is the start.
 */
import { suspectAt } from "../../constants.ts"
import { firstPosition, isKeyed, isOnHold, mostTurns, positionOfTurns } from "./fragments.ts"
import { turnsFrom } from "./horizons.ts"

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

/** The keys with the oldest turns. If a few keys have so many turns that they hide the others, it goes round by key. */
const upcomingKeys = (s: string): string => `
  create or replace function ${s}.upcoming_keys(p_queue text, l ${s}.lane, p_most int) returns text[] language plpgsql as $$
  declare
    v_window bigint := p_most;
    v_turns  text[] collate "C";
    v_keys   text[];
  begin
    while v_window <= 4 * (p_most::bigint + ${mostTurns}) loop
      v_turns := array(select key from ${turnsFrom(s, "l.name", "l.turns")} limit v_window);
      v_keys := array(select key from unnest(v_turns) with ordinality as turn (key, n) group by key order by min(n) limit p_most);
      if cardinality(v_keys) = p_most or cardinality(v_turns) < v_window then return v_keys; end if;
      v_window := v_window * 4;
    end loop;
    return ${s}.next_keys(p_queue, l.name, l.last_key, p_most);
  end $$`

/**
 * Joins a key to its `turns`, its `bookmark`, and the position that it must `search.from`. The key's jobs have to be read in
 * the same statement, or one could commit in between, behind that position.
 */
export const joinKeyState = (s: string, key: string, firstXid: string): string => `
  cross join lateral (
    select array_agg(ctid) as rows, ${positionOfTurns} as position
    from (select ctid, position from ${s}.turn
          where queue = p_queue and name = l.name and key = ${key} and xid >= ${firstXid} limit ${mostTurns}) as turn
  ) as turns
  left join lateral (
    select ctid, position from ${s}.key_bookmark where queue = p_queue and name = l.name and key = ${key} order by id desc limit 1
  ) as bookmark on true
  cross join lateral (select least(turns.position, coalesce(bookmark.position, ${firstPosition})) as from) as search`

/** A key's jobs in order, from a position. */
export const jobsOfKey = (s: string, key: string, from: string, where = "true"): string => `
  ${s}.waiting where queue = p_queue and name = l.name and key = ${key} and ${isKeyed}
    and (priority, place) >= ((${from})[1]::int, (${from})[2]) and ${where}
  order by priority, place`

const headOf = (s: string, queue: string, name: string, key: string): string => `(
  select array[priority, place] from ${s}.waiting
  where queue = ${queue} and name = ${name} and key = ${key} and ${isKeyed}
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

/** A count of the index entries that this session has read, whether or not their rows were visible. */
const entriesRead = (s: string): string => `pg_stat_get_xact_tuples_returned('${s}.waiting_keyed'::regclass)`

/** How many finished jobs a claim may step over for each key, on average, before it leaves bookmarks. */
const tolerated = 6

/**
 * Deals `p_most` places among the next keys in turn, and locks the jobs that their limits let start. `moved` is false
 * if nothing changed, so that another round would be of no use.
 */
const pickKeyed = (s: string): string => `
  create or replace function ${s}.pick_keyed(
    p_queue text, inout l ${s}.lane, p_most int, p_now timestamptz, inout suspects int,
    out picked tid[], out moved boolean, out opens_at timestamptz, out woken text[]
  ) language plpgsql as $$
  declare
    v_ordered     boolean := coalesce((l.limits ->> 'ordered')::boolean, false);
    v_concurrency int := case when v_ordered then 1 else (l.limits ->> 'keyMaxConcurrency')::int end;
    v_per_second  int := l.limits ->> 'keyMaxPerSecond';
    v_per_minute  int := l.limits ->> 'keyMaxPerMinute';
    v_throttled   boolean := coalesce(v_per_second, v_per_minute) is not null;
    v_read        bigint := ${entriesRead(s)};
    v_keys        text[];
    v_count       int;
  begin
    moved := false;
    l.turns := ${s}.first_turn(p_queue, l.name, l.turns);
    if not (l.turns).found then return; end if;
    v_keys := ${s}.upcoming_keys(p_queue, l, p_most);
    v_count := cardinality(v_keys);
    if v_count = 0 then return; end if;
    l.last_key := v_keys[(p_most - 1) % v_count + 1];

    -- One snapshot for turns and jobs: whatever added a deleted turn is then sure to be seen.
    with visited as materialized (
      select k.key collate "C" as key, k.n, p_most / v_count + (k.n <= p_most % v_count)::int as share,
             turns.rows as turns, bookmark.ctid as bookmark, bookmark.position as marked,
             -- A job that is enqueued at a gate holds up its ordered key, but adds no turn.
             case when bookmark.ctid is not null and v_ordered and (l.limits ? 'shared' or exists (
               select from ${s}.waiting where queue = p_queue and name = l.name and gate is not null
             )) then ${firstPosition} else search.from end as position,
             case when v_concurrency is not null then v_concurrency - (
               select count(*) from unnest(l.names) as own, lateral (
                 select from ${s}.running where name = own and key = k.key and token >= l.key_token offset 0) as job) end as free,
             exists (select from unnest(l.names) as own where ${isOnHold(s, "own", "k.key", "p_now")})
               or v_ordered and l.root is not null and ${s}.is_behind(p_queue, l.name, l.names, k.key)
               or (v_ordered and exists (select from ${s}.dead where name = any (l.names) and holds = 'key') and exists (
                 select from ${s}.dead where name = any (l.names) and key = k.key and holds = 'key' offset 0)) as held,
             case when v_throttled then
               to_jsonb(${s}.throughput_room(coalesce(l.root, l.name), ':' || k.key, v_per_second, v_per_minute, p_now)) end as rate
      from unnest(v_keys) with ordinality as k (key, n)
      ${joinKeyState(s, "k.key", `(select (${s}.first_turn(p_queue, l.name, l.turns)).xid)`)}
    ), turns_used as (
      delete from ${s}.turn where ctid = any (array(select unnest(turns) from visited))
    ), dealt as materialized (
      select v.key, n, share, free, held, rate, bookmark, marked, coalesce(found.first, v.position) as position,
             found.rows, found.wanted, found.suspect
      from visited as v, lateral (
        select array_agg(locked.ctid) filter (where head.crashes < ${suspectAt} and locked.ctid is not null) as rows,
               min(locked.ctid) filter (where head.crashes >= ${suspectAt}) as suspect,
               count(*) filter (where head.stage = 'ready') as wanted, min(array[priority, place]) as first
        from (
          -- Chosen before they are locked: skipping a locked head would let the next job of an ordered key overtake it.
          select ctid, stage, crashes, priority, place from ${jobsOfKey(s, "v.key", "v.position", "(v_ordered or stage = 'ready')")}
          limit case when v.held then 0 else greatest(least(v.share, v.free, (v.rate ->> 'room')::int), 0) end
        ) as head
        left join lateral (
          select ctid from ${s}.waiting where ctid = head.ctid and head.stage = 'ready' for update skip locked
        ) as locked on true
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
      insert into ${s}.turn (queue, name, key, position)
      select p_queue, l.name, key, null from taken
      where count < wanted or (count > 0 and count = least(share, (rate ->> 'room')::int) and coalesce(free > count, true))
      order by share, n
      returning key
    ), holds as (
      -- The hold's end gives the key its turn back.
      insert into ${s}.hold (until, queue, name, key, reason)
      select (rate ->> 'opens_at')::timestamptz, p_queue, l.name, key, 'throughput' from taken
      where not held and rate ->> 'opens_at' is not null
      returning until
    ), to_mark as materialized (
      select key, bookmark, position from dealt
      where position < marked or position > coalesce(marked, ${firstPosition})
        and (select sum(wanted) + ${tolerated} * v_count < ${entriesRead(s)} - v_read from dealt)
    ), unmarked as (
      delete from ${s}.key_bookmark where ctid = any (array(select bookmark from to_mark))
    ), marked as (
      insert into ${s}.key_bookmark (at, position, queue, name, key) select p_now, position, p_queue, l.name, key from to_mark
    )
    select array(select unnest(chosen) from taken),
           (select count(*) from turns_kept) < v_count,
           (select min(until) from holds),
           suspects - (select count(*) from taken where count > coalesce(cardinality(rows), 0))
    into picked, moved, opens_at, suspects;
    moved := moved or picked <> '{}';
    if l.root is not null then woken := ${s}.pass_turns(p_queue, l.name, l.names, v_keys); end if;
  end $$`

export const keyRoutines = [nextKeys, upcomingKeys, passTurns, isBehind, pickKeyed]
