/** What a claim does before it takes jobs: it finds which names have work and room, and shares the slots among them. */
import { isReady, isSuspect, toEpochMillis } from "./fragments.ts"
import { gatePosition, gatesOf, lookAgain } from "./gates.ts"
import { jobsOfKey, joinKeyState } from "./keys.ts"

/** The `spans` of a lane that has no bookmarks. */
const wholeIndex = `'{"(-2147483648,-infinity,0,2147483647)"}'`

/** A lane's first `limit` ready jobs, in order. `locking` is a locking clause. */
export const readyJobs = (s: string, limit: string, locking = ""): string => `
  unnest(l.spans) with ordinality as span (first_priority, first_run_at, first_id, last_priority, n), lateral (
    select ctid, priority, run_at, id from ${s}.waiting
    where queue = p_queue and name = l.name and ${isReady}
      and (priority, run_at, id) >= (first_priority, first_run_at, first_id) and priority <= last_priority
    order by priority, run_at, id limit ${limit} ${locking}
  ) as job limit ${limit}`

const lock = (s: string, name: string): string => `pg_advisory_xact_lock(hashtextextended('${s}' || ${name}, 0))`

/**
 * Makes delayed jobs ready and ends holds, and says in `due` when there will be more of either. It looks only between the
 * bookmark `p_from`, which it moves on, and `p_until`. `searched` is how long the first look took.
 */
const promote = (s: string): string => `
  create or replace function ${s}.promote(
    p_queue text, p_now timestamptz, inout p_from timestamptz, p_until timestamptz, out due timestamptz, out searched float8
  ) language plpgsql as $$
  declare
    c_most  constant int := 5000;
    v_began timestamptz := clock_timestamp();
    v_done  int;
  begin
    for round in 1 .. 2 loop
      due := least(
        (select run_at from ${s}.waiting where queue = p_queue and stage = 'delayed' and run_at between p_from and p_until
         order by run_at limit 1),
        (select until from ${s}.hold where queue = p_queue and until between p_from and p_until order by until limit 1));
      searched := coalesce(searched, ${toEpochMillis("clock_timestamp() - v_began")});
      p_from := least(due, p_now);
      if due is null or due > p_now then return; end if;
      exit when round = 2;

      with promoted as (
        update ${s}.waiting set gate = ${s}.first_gate(buckets),
          stage = case when ${s}.first_gate(buckets) is null then 'ready' else 'blocked' end::${s}.stage
        where ctid = any (array(
          select ctid from ${s}.waiting where queue = p_queue and stage = 'delayed' and run_at between p_from and p_now
          order by run_at limit c_most for no key update skip locked))
        returning name, key, gate, priority, place, run_at, id
      ), freed as (
        delete from ${s}.hold where ctid = any (array(
          select ctid from ${s}.hold where queue = p_queue and until between p_from and p_now
          order by until limit c_most for update skip locked))
        returning name, key
      ), turns as (
        insert into ${s}.turn (queue, name, key, position)
        select p_queue, name, key, min(position) from (
          select name, key, array[priority, place] as position from promoted where gate is null
          union all select ${gatesOf("name")}, gate, ${gatePosition("promoted")} from promoted
          union all select name, key, null from freed
        ) as keys where key is not null group by name, key
      )
      select (select count(*) from promoted) + (select count(*) from freed) into v_done;
    end loop;
    -- What is still due is past the batch, or locked by someone else.
    due := p_now + case when v_done >= c_most then interval '0' else interval '50 milliseconds' end;
  end $$`

/** Leaves out the lanes that have no work. It probes once for each name that has some, so the others cost nothing. */
const busyLanes = (s: string): string => {
  const namesIn = (rows: string): string => `(
    with recursive step (name) as (
      select '' collate "C"
      union all
      select (select name from ${rows} and queue = p_queue and name > step.name order by name limit 1)
      from step where name is not null
    ) select rtrim(name, E'\\n') from step where name <> '')`
  return `
  create or replace function ${s}.busy_lanes(p_queue text, inout lanes jsonb, out searched float8) language plpgsql as $$
  declare
    v_began timestamptz := clock_timestamp();
    v_names text[] := array(
      ${[`${s}.waiting where ${isReady}`, `${s}.waiting where ${isSuspect}`, `${s}.turn where true`].map(namesIn).join(" union ")});
  begin
    searched := ${toEpochMillis("clock_timestamp() - v_began")};
    select coalesce(jsonb_agg(lane), '[]') into lanes from jsonb_array_elements(lanes) as lane
    where lane ->> 'name' in (select unnest(v_names));
  end $$`
}

/**
 * Gives each lane whose job has other names or queues its `root` and `names`. Then it takes the locks that lanes have in
 * common, on those roots and on shared limits: before the lock of any one name, and in the same order in every claim.
 */
const joinLanes = (s: string): string => `
  create or replace function ${s}.join_lanes(inout lanes jsonb) language plpgsql as $$
  declare
    v_name text;
  begin
    select jsonb_agg(lane || coalesce((
      select jsonb_build_object('root', root, 'names', array_agg(distinct name) || root) from ${s}.declared
      where root = coalesce((select root from ${s}.declared where name = lane ->> 'name' and root is not null limit 1), lane ->> 'name')
      group by root), '{}') order by n)
    into lanes from jsonb_array_elements(lanes) with ordinality as given (lane, n);
    for v_name in
      select E'\\n' || (lane ->> 'root') collate "C" from jsonb_array_elements(lanes) as lane where lane ? 'root'
      union select jsonb_object_keys(lane #> '{limits,shared}') || E'\\n\\n' from jsonb_array_elements(lanes) as lane
      order by 1
    loop
      perform ${lock(s, "v_name")};
    end loop;
  end $$`

/** Finds whether a name has work, and how many jobs its limits let start. */
const survey = (s: string): string => `
  create or replace function ${s}.survey(p_queue text, inout l ${s}.lane) language plpgsql as $$
  declare
    v_began    timestamptz := clock_timestamp();
    v_afresh   boolean := (l.turns).xid is null;
    -- Horizons cost a little, so a name has none until it has had a turn or a slow search.
    v_follow   boolean := not v_afresh or l.spans is not null;
    v_held     boolean;
    v_override jsonb;
    v_rate     record;
    v_count    int;
  begin
    l.spans := coalesce(l.spans, ${wholeIndex});
    -- PL/pgSQL prepares each expression anew in every transaction, so this sets all that it can.
    select id is not null, priority, run_at, id, row(priority, run_at, id, last_priority)::${s}.span || l.spans[n + 1:], 0,
           -- One probe for both: no name sorts between a job's and that of its gates.
           v_follow or exists (select from ${s}.turn where queue = p_queue and name between l.name and ${gatesOf("l.name")}),
           exists (select from ${s}.waiting where queue = p_queue and name = l.name and ${isSuspect}),
           (select limits from ${s}.override where name = coalesce(l.root, l.name)),
           (select true from ${s}.hold where name = l.name and key is null and until > (select ${s}.clock())
            order by key desc, until desc limit 1),
           false, false
    into l.ready, l.head_priority, l.head_run_at, l.head_id, l.spans, l.room, v_follow, l.suspects, v_override, v_held,
         l.gated, l.keyed
    from (select) as one left join (select priority, run_at, id, last_priority, n from ${readyJobs(s, "1")}) as head on true;
    l.searched := ${toEpochMillis("clock_timestamp() - v_began")};
    if v_follow then
      l.turns := ${s}.first_turn(p_queue, l.name, l.turns);
      l.gates := ${s}.first_turn(p_queue, ${gatesOf("l.name")}, l.gates);
      l.gated := (l.gates).found;
      l.keyed := l.gated or (l.turns).found;
    end if;
    if not (l.ready or l.keyed or l.suspects) or v_held then return; end if;

    if l.root is not null then
      v_override := coalesce(v_override, (select limits from ${s}.override where name = any (l.names) order by name limit 1));
      if exists (select from ${s}.hold where name = any (l.names) and key is null and until > ${s}.clock()) then
        l.opens_at := ${s}.clock() + interval '1 second';
        return;
      end if;
    end if;
    l.limits := jsonb_strip_nulls(l.limits || coalesce(v_override, '{}'));
    l.limited := l.limits <> '{}';
    l.throttled := l.limits ?| '{maxPerSecond,maxPerMinute,keyMaxPerSecond,keyMaxPerMinute}';
    -- Room under a shared limit is never taken ahead, since another name may be able to use it now.
    l.room := l.batch * case when l.throttled or l.limits ? 'shared' then l.prompt_slots else l.slots end;
    if not (l.limited or l.keyed) then return; end if;

    -- Everything is counted in later statements. In this one it would be counted as it stood before the lock.
    perform ${lock(s, "l.name")};
    l.names := coalesce(l.names, array[l.name]);
    if l.root is not null or l.key_token is null then l.key_token := 0; end if;
    if l.keyed and l.root is null then
      -- Jobs with keys get their tokens under the lock, so none can turn up later with a lower one.
      l.key_token := coalesce(
        (select token from ${s}.running where name = l.name and token > 0 and token >= l.key_token order by token limit 1),
        nextval('${s}.claim_token'));
    end if;
    -- After a restore, turns have another server's transaction ids, and could be last in line for ever.
    if l.keyed and v_afresh then
      update ${s}.turn set xid = default, id = default where ctid = any (array(
        select ctid from ${s}.turn where queue = p_queue and name = l.name and id > 0
          and xid >= pg_snapshot_xmax(pg_current_snapshot()) and xid is distinct from pg_current_xact_id_if_assigned()
        order by xid, id limit 50000));
    end if;
    if l.limits ? 'maxConcurrency' then
      select count(*), coalesce(min(token), nextval('${s}.claim_token')) into v_count, l.low_token
      from (select token from ${s}.running where name = any (l.names) and token > 0 and token >= coalesce(l.low_token, 0)) as live;
      l.room := least(l.room, greatest((l.limits ->> 'maxConcurrency')::int - v_count, 0));
    end if;
    if l.throttled then
      v_rate := ${s}.throughput_room(
        coalesce(l.root, l.name), '', (l.limits ->> 'maxPerSecond')::int, (l.limits ->> 'maxPerMinute')::int, ${s}.clock());
      -- If this claim can use up the window, the next one should come at once, to learn when it opens.
      l.opens_at := coalesce(v_rate.opens_at, case when v_rate.room <= l.room then '-infinity'::timestamptz end);
      l.room := least(l.room, v_rate.room);
    end if;
    -- A job that ends in another of its queues says nothing to this one.
    if l.room = 0 and l.root is not null and not isfinite(coalesce(l.opens_at, 'infinity')) then
      l.opens_at := ${s}.clock() + ${lookAgain};
    end if;
  end $$`

/**
 * Shares a pool's slots among several names that have work. Priority comes first. Within one priority the names without
 * keys form one line, oldest first, and that line takes turns with each keyed name, so that no key's backlog delays
 * another's. Returns the slots for each lane, by position.
 */
const shareSlots = (s: string): string => `
  create or replace function ${s}.share_slots(p_queue text, p_lanes ${s}.lane[], p_slots int) returns jsonb language plpgsql as $$
  begin
    return (
      select jsonb_object_agg(n, slots) from (
        select n, count(*) as slots from (
          select l.ordinality as n
          from unnest(p_lanes) with ordinality as l, lateral (
            select priority, run_at, id, null::int as line from (
              select priority, run_at, id, row_number() over (rows unbounded preceding) as nth
              from (select priority, run_at, id from ${readyJobs(s, "least(l.room, p_slots * l.batch)")}) as job
              where l.ready
            ) as numbered where (nth - 1) % l.batch = 0
            union all
            select coalesce((
              select min((select priority from ${jobsOfKey(s, "upcoming.key", "search.from")} limit 1))
              from unnest(${s}.upcoming_keys(p_queue, p_lanes[l.ordinality], 16)) as upcoming (key)
              ${joinKeyState(s, "upcoming.key", "(l.turns).xid")}), -2147483648),
              null, null, l.rotation
            from generate_series(1, least(ceil(l.room::float8 / l.batch)::int, p_slots)) where l.keyed
          ) as candidate
          order by priority, row_number() over (partition by priority, line order by run_at, id),
                   min(l.rotation) over (partition by line)
          limit p_slots
        ) as chosen group by n
      ) as shares);
  end $$`

export const surveyRoutines = [promote, busyLanes, joinLanes, survey, shareSlots]
