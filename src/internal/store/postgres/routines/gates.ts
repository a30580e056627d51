/**
 * Shared limits and versions. A job that may have to wait for either is set aside at a gate: it is `blocked`, and in an index
 * of that gate, so a backlog there costs other jobs nothing. A gate with jobs has a row in `turn`, under its job name and a
 * line break, and a claim lets in as many as can start. Buckets are counted under the claim's lock on their limit.
 * A gate has a bookmark, by the same rule as a key (`keys.ts`).
 */
import { offerLasts } from "../../constants.ts"
import {
  addQueue,
  addTurn,
  firstPosition,
  isKeyed,
  isOnHold,
  isReady,
  millis,
  mostTurns,
  positionOfTurns,
  stageAt
} from "./fragments.ts"
import { turnsFrom } from "./horizons.ts"

export const gatesOf = (name: string): string => `(${name} || E'\\n')`

const bucketOf = (limit: string, key: string): string => `(${limit} || E'\\n' || ${key})`

/** No limit has an empty name. */
const versionGate = (version: string): string => bucketOf("''", version)

export const isVersionGate = (gate: string): string => `starts_with(${gate}, E'\\n')`

/** A job's position at its gate. Times before 1970 all count as 0, which stands for the start of the priority. */
export const gatePosition = (job: string): string =>
  `array[${job}.priority, greatest(extract(epoch from ${job}.run_at) * 1000000, 0)::bigint, ${job}.id]`

/** The jobs at gate `p_gate` in order, from position `v_from`. */
const jobsAtGate = (s: string): string => `
  ${s}.waiting where (queue, name, gate) = (p_queue, l.name, p_gate) and (priority, run_at, id) >= (
    v_from[1]::int, coalesce(timestamptz 'epoch' + nullif(v_from[2], 0) * interval '1 microsecond', '-infinity'), coalesce(v_from[3], 0))
  order by priority, run_at, id`

/** Where a ready job with these keys waits until a claim lets it in. Null if it has none. */
const firstGate = (s: string): string => `
  create or replace function ${s}.first_gate(p_buckets jsonb) returns text language sql immutable strict
  return (select ${bucketOf("key", "value")} from jsonb_each_text(p_buckets) where value <> '' limit 1)`

/** A job's key under each of the limits that a pool has for it. */
const bucketsUnder = (s: string): string => `
  create or replace function ${s}.buckets_under(p_shared jsonb, p_buckets jsonb) returns jsonb language sql immutable
  return (select jsonb_object_agg(key, case when value @> '{"by": true}' then coalesce(p_buckets ->> key, '') else '' end)
          from jsonb_each(p_shared))`

/** How many jobs are running, by bucket, from a lane's `shared_token`. */
const runningInBuckets = (s: string): string => `
  create or replace function ${s}.running_in_buckets(p_token bigint default 0) returns jsonb language plpgsql as $$
  begin
    return (
      select coalesce(jsonb_object_agg(bucket, count), '{}') from (
        select ${bucketOf("held.key", "held.value")} as bucket, count(*)
        from ${s}.running, jsonb_each_text(buckets) as held where buckets is not null and token >= p_token group by 1
      ) as counted);
  end $$`

/** `room` is null if there is no limit. `opens_at` is set if a rate allows none now. */
const bucketRoom = (s: string): string => `
  create or replace function ${s}.bucket_room(
    p_bucket text, p_shared jsonb, p_running jsonb, out room int, out opens_at timestamptz, out throttled boolean
  ) language plpgsql as $$
  declare
    v_limits jsonb := p_shared -> split_part(p_bucket, E'\\n', 1);
  begin
    v_limits := jsonb_strip_nulls(v_limits || coalesce((select limits from ${s}.bucket where bucket = p_bucket), '{}'));
    throttled := coalesce(v_limits ?| '{maxPerSecond,maxPerMinute}', false);
    if throttled then
      select rate.room, rate.opens_at into room, opens_at from ${s}.throughput_room(
        '', p_bucket, (v_limits ->> 'maxPerSecond')::int, (v_limits ->> 'maxPerMinute')::int, ${s}.clock()) as rate;
    end if;
    room := least(room, (v_limits ->> 'maxConcurrency')::int - coalesce((p_running ->> p_bucket)::int, 0));
    if room < 0 then room := 0; end if;
  end $$`

const contend = (s: string, bucket: string, name: string): string => `
  insert into ${s}.contender (since, bucket, queue, name) values (${s}.clock(), ${bucket}, p_queue, ${name}) on conflict do nothing`

/** How soon a claim tries a full limit again, since a job that ends in another process sends no signal. */
export const lookAgain = "interval '100 milliseconds'"

/**
 * The room that a job name may take. It has none while another name has waited longer, whose queue is then `woken`. With no
 * room, `due` is when to ask again, and `opens_at` is set if nothing can change before then.
 */
const roomInTurn = (s: string): string => `
  create or replace function ${s}.room_in_turn(
    p_queue text, l ${s}.lane, p_bucket text, p_running jsonb,
    out room int, out opens_at timestamptz, out due timestamptz, out woken text
  ) language plpgsql as $$
  declare
    v_now   timestamptz := ${s}.clock();
    v_first ${s}.contender;
  begin
    select free.room, free.opens_at into room, opens_at from ${s}.bucket_room(p_bucket, l.limits -> 'shared', p_running) as free;
    while room > 0 loop
      select * into v_first from ${s}.contender where bucket = p_bucket order by id limit 1;
      exit when not found;
      if (v_first.queue, v_first.name) = (p_queue, l.name) or v_first.offered_until <= v_now then
        delete from ${s}.contender where (bucket, queue, name) = (p_bucket, v_first.queue, v_first.name);
        exit when (v_first.queue, v_first.name) = (p_queue, l.name);
      else
        update ${s}.contender set offered_until = v_now + ${millis(offerLasts)}
        where (bucket, queue, name) = (p_bucket, v_first.queue, v_first.name) and offered_until is null
        returning queue into woken;
        room := 0;
      end if;
    end loop;
    if room = 0 then
      ${contend(s, "p_bucket", "l.name")};
      due := coalesce(opens_at, v_now + ${lookAgain});
    end if;
  end $$`

/** Its key keeps it from starting, so it takes none of a bucket's room. From then on the key's turns bring it up. */
const waitsForKey = (s: string): string => `
  ${isOnHold(s, "l.name", "v_job.key", `(select ${s}.clock())`)}
  or (select count(*) from ${s}.running where name = l.name and key = v_job.key and token >= l.key_token) >=
     case when l.limits ? 'ordered' then 1 else (l.limits ->> 'keyMaxConcurrency')::int end
  or l.limits ? 'ordered' and exists (
    select from ${s}.waiting where (queue, name, key) = (p_queue, l.name, v_job.key) and ${isKeyed}
      and (priority, place) < (v_job.priority, v_job.place))`

/** Returns a gate's bookmark, after moving it to `p_position` if that is earlier, or with `p_onward`. */
const markGate = (s: string): string => `
  create or replace function ${s}.mark_gate(p_queue text, p_name text, p_gate text, p_position bigint[], p_onward boolean)
  returns bigint[] language plpgsql as $$
  declare
    v_old record;
  begin
    select ctid, position into v_old from ${s}.key_bookmark
    where queue = p_queue and name = ${gatesOf("p_name")} and key = p_gate order by id desc limit 1;
    if p_position < v_old.position or p_onward and p_position is not null then
      delete from ${s}.key_bookmark where ctid = v_old.ctid;
      insert into ${s}.key_bookmark (at, position, queue, name, key)
      values (${s}.clock(), p_position, p_queue, ${gatesOf("p_name")}, p_gate);
      return p_position;
    end if;
    return coalesce(v_old.position, ${firstPosition});
  end $$`

/**
 * Makes the first jobs at a gate ready, up to `p_most` that can start. Returns how many can, and where those without a key
 * are. If any are left, the gate gets its turn back.
 */
const letIn = (s: string): string => `
  create or replace function ${s}.let_in(
    p_queue text, l ${s}.lane, p_gate text, p_most int, out count int, out spans ${s}.span[]
  ) language plpgsql as $$
  declare
    v_from bigint[] := ${s}.mark_gate(p_queue, l.name, p_gate, null, false);
    v_last bigint[];
    v_next bigint[];
    v_job  record;
  begin
    count := 0;
    for v_job in
      select ctid, queue, name, key, priority, place, run_at, id from ${jobsAtGate(s)} limit 1000 for no key update skip locked
    loop
      update ${s}.waiting set gate = null, stage = ${stageAt(s, "run_at", `${s}.clock()`)} where ctid = v_job.ctid;
      v_last := ${gatePosition("v_job")};
      if v_job.key is null then
        spans := spans || row(v_job.priority, v_job.run_at, v_job.id, v_job.priority)::${s}.span;
      else
        ${addTurn(s, "v_job")};
        continue when ${waitsForKey(s)};
      end if;
      count := count + 1;
      exit when count = p_most;
    end loop;
    select ${gatePosition("waiting")} into v_next from ${jobsAtGate(s)} limit 1;
    insert into ${s}.turn (queue, name, key, position) select p_queue, ${gatesOf("l.name")}, p_gate, null where v_next is not null;
    perform ${s}.mark_gate(p_queue, l.name, p_gate, coalesce(v_next, v_last), true);
  end $$`

/** As `next_keys`, which steps over deleted turns. While there are few others, it is cheaper to read those. */
const nextGates = (s: string): string => `
  create or replace function ${s}.next_gates(p_queue text, l ${s}.lane, p_most int) returns text[] language plpgsql as $$
  declare
    c_few   constant int := 200;
    v_turns text[] collate "C" := array(select key from ${turnsFrom(s, gatesOf("l.name"), "l.gates")} limit c_few);
  begin
    if cardinality(v_turns) = c_few then return ${s}.next_keys(p_queue, ${gatesOf("l.name")}, l.last_gate, p_most); end if;
    return array(select gate from unnest(v_turns) as gate group by gate order by gate <= l.last_gate, gate limit p_most);
  end $$`

/** Limits a lane's room by the buckets that all its jobs share, then goes round its gates and lets jobs in. */
const openGates = (s: string): string => `
  create or replace function ${s}.open_gates(p_queue text, inout l ${s}.lane, out due timestamptz, out woken text[])
  language plpgsql as $$
  declare
    v_running jsonb;
    v_from    bigint[];
    v_spans   ${s}.span[];
    v_left    int;
    v_gates   text[] := '{}';
    v_rooms   int[];
    v_gate    text;
    v_free    record;
    v_in      record;
  begin
    if l.limits ? 'shared' then
      -- Jobs get their tokens under their limits' locks, so none of this lane's limits can turn up later with a lower one.
      l.shared_token := coalesce(
        (select token from ${s}.running where buckets is not null and token >= coalesce(l.shared_token, 0) order by token limit 1),
        nextval('${s}.claim_token'));
    end if;
    v_running := ${s}.running_in_buckets(l.shared_token);
    for v_gate in select ${bucketOf("key", "''")} from jsonb_each(l.limits -> 'shared') where not value @> '{"by": true}' loop
      exit when l.room = 0;
      v_free := ${s}.room_in_turn(p_queue, l, v_gate, v_running);
      l.room := least(l.room, v_free.room);
      due := least(due, v_free.due);
      ${addQueue("woken", "v_free.woken")};
    end loop;
    if not l.gated or l.room = 0 then return; end if;

    -- A gate that waits for a running job to end keeps its turn, so there are at most that many to pass over.
    foreach v_gate in array ${s}.next_gates(p_queue, l, l.room + 8 + (select count(*)::int from jsonb_object_keys(v_running))) loop
      exit when cardinality(v_gates) = l.room;
      l.last_gate := v_gate;
      continue when case when ${isVersionGate("v_gate")} then substr(v_gate, 2)::int > coalesce(l.version, 1) end;
      v_free := ${s}.room_in_turn(p_queue, l, v_gate, v_running);
      due := least(due, v_free.due);
      ${addQueue("woken", "v_free.woken")};
      continue when v_free.room = 0 and v_free.opens_at is null;

      -- Turns go first, and jobs are read in a later statement: whatever added a deleted turn is then sure to be seen.
      with used as (
        delete from ${s}.turn where ctid = any (array(
          select ctid from ${s}.turn
          where queue = p_queue and name = ${gatesOf("l.name")} and key = v_gate and xid >= (l.gates).xid limit ${mostTurns}))
        returning position
      )
      select ${positionOfTurns} into v_from from used;
      perform ${s}.mark_gate(p_queue, l.name, v_gate, v_from, false);
      if v_free.room = 0 then
        -- The hold's end gives the gate its turn back.
        insert into ${s}.hold (until, queue, name, key, reason)
        select v_free.opens_at, p_queue, ${gatesOf("l.name")}, v_gate, 'throughput'
        where not ${isOnHold(s, gatesOf("l.name"), "v_gate", `(select ${s}.clock())`)};
      else
        v_gates := v_gates || v_gate;
        v_rooms := array_append(v_rooms, v_free.room);
      end if;
      due := ${s}.clock();
    end loop;

    -- Only the gates that are open share the room, so those that are full take nothing from them.
    v_left := l.room;
    for n in 1 .. cardinality(v_gates) loop
      v_in := ${s}.let_in(p_queue, l, v_gates[n], least(v_rooms[n], ceil(v_left::float8 / (cardinality(v_gates) - n + 1))::int));
      v_left := v_left - v_in.count;
      v_spans := v_spans || v_in.spans;
    end loop;
    l.turns := ${s}.first_turn(p_queue, l.name, l.turns);
    l.keyed := (l.turns).found;
    if v_spans is null then return; end if;

    -- The jobs that were let in may be behind the lane's bookmarks.
    v_spans := array(select distinct on (priority) span from unnest(v_spans) as span order by priority, run_at, id);
    select priority, run_at, id into l.head_priority, l.head_run_at, l.head_id
    from unnest(array[least(v_spans[1], case when l.ready then l.spans[1] end)]);
    l.spans := case when l.ready then array[row(l.head_priority, l.head_run_at, l.head_id, 2147483647)::${s}.span] else v_spans end;
    l.ready := true;
  end $$`

/** Sets locked jobs aside, each at its gate. An ordered one goes on holding up its key, and any other key gets its turn back. */
const setAside = (s: string): string => `
  create or replace function ${s}.set_aside(p_rows tid[], p_gates text[], p_ordered boolean) returns void language plpgsql as $$
  begin
    with gated as (
      update ${s}.waiting set stage = 'blocked', gate = p_gates[array_position(p_rows, ctid)], ordered = ordered or p_ordered
      where ctid = any (p_rows) returning queue, name, key, gate, priority, place, run_at, id
    )
    insert into ${s}.turn (queue, name, key, position)
    select queue, ${gatesOf("name")}, gate, min(${gatePosition("gated")}) from gated group by queue, name, gate
    union all
    select queue, name, key, min(array[priority, place]) from gated where key is not null group by queue, name, key;
  end $$`

/**
 * Returns those of the locked rows that the pool can run and all their buckets have room for, and counts them there. The
 * rest take from no limit. `newer` says that one was set aside for its version.
 */
const passGates = (s: string): string => `
  create or replace function ${s}.pass_gates(
    p_queue text, l ${s}.lane, inout rows tid[], out throttled boolean, out newer boolean
  ) language plpgsql as $$
  declare
    v_shared  jsonb := l.limits -> 'shared';
    v_running jsonb := ${s}.running_in_buckets(l.shared_token);
    v_rooms   jsonb := '{}';
    v_taken   text[] := '{}';
    v_picked  tid[] := rows;
    v_aside   tid[];
    v_gates   text[];
    v_gate    text;
    v_bucket  text;
    v_job     record;
  begin
    rows := '{}';
    for v_job in
      select ctid, key, version, array(
        select ${bucketOf("own.key", "own.value")} from jsonb_each_text(${s}.buckets_under(v_shared, buckets)) as own) as buckets
      from ${s}.waiting where ctid = any (v_picked) order by priority, run_at, id
    loop
      v_gate := case when v_job.version > coalesce(l.version, 1) then ${versionGate("v_job.version")} end;
      newer := newer or v_gate is not null;
      foreach v_bucket in array v_job.buckets loop
        exit when v_gate is not null;
        if not v_rooms ? v_bucket then
          v_rooms := v_rooms || jsonb_build_object(v_bucket, ${s}.bucket_room(v_bucket, v_shared, v_running));
        end if;
        continue when (cardinality(array_positions(v_taken, v_bucket)) >= (v_rooms #>> array[v_bucket, 'room'])::int) is not true;
        v_gate := v_bucket;
        ${contend(s, "v_gate", "l.name")};
      end loop;

      if v_gate is null then
        rows := rows || v_job.ctid;
        v_taken := v_taken || v_job.buckets;
      elsif v_shared -> split_part(v_gate, E'\\n', 1) @> '{"by": false}' then
        -- The whole name waits for this bucket, so the job stays in line.
        insert into ${s}.turn (queue, name, key, position) select p_queue, l.name, v_job.key, null where v_job.key is not null;
      else
        v_aside := v_aside || v_job.ctid;
        v_gates := v_gates || v_gate;
      end if;
    end loop;

    select count(${s}.log_starts('', bucket, count)) > 0 into throttled
    from (select bucket, count(*)::int from unnest(v_taken) as bucket group by bucket) as taken
    where v_rooms -> bucket @> '{"throttled": true}';
    if v_aside is null then return; end if;

    perform ${s}.set_aside(v_aside, v_gates, l.limits ? 'ordered');
    -- Those behind them are likely to be alike, and would otherwise be set aside a few to a claim.
    perform ${s}.set_aside(array_agg(ctid), array_agg(gate), false) from (
      select ctid, case when version > coalesce(l.version, 1) then ${versionGate("version")} else (
        select ${bucketOf("own.key", "own.value")} from jsonb_each_text(${s}.buckets_under(v_shared, buckets)) as own
        where ${bucketOf("own.key", "own.value")} = any (v_gates) limit 1) end as gate
      from ${s}.waiting
      where queue = p_queue and name = l.name and ${isReady}
      order by priority, run_at, id limit 500 for no key update skip locked
    ) as next where gate is not null and ctid <> all (rows);
  end $$`

export const gateRoutines = [
  firstGate,
  bucketsUnder,
  runningInBuckets,
  bucketRoom,
  roomInTurn,
  markGate,
  letIn,
  nextGates,
  openGates,
  setAside,
  passGates
]
