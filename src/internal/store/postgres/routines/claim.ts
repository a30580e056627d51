import { batchBytes, suspectAt } from "../../constants.ts"
import { addQueue, carried, millis, pinnedPlans, toEpochMillis } from "./fragments.ts"
import { gatesOf } from "./gates.ts"

const isReady = `stage = 'ready' and key is null and crashes < ${suspectAt}`
const isSuspect = `stage = 'ready' and crashes >= ${suspectAt}`

const readyFrom = (s: string, lane: string): string => `
  ${s}.waiting where queue = p_queue and name = ${lane}.name and ${isReady}
    and (priority, run_at, id) >= (${lane}.head_priority, ${lane}.head_run_at, ${lane}.head_id)
  order by priority, run_at, id`

const lock = (s: string, name: string): string => `pg_advisory_xact_lock(hashtextextended('${s}' || ${name}, 0))`

/** Makes delayed jobs ready and ends holds. Returns when there will be more of either. */
const promote = (s: string): string => `
  create or replace function ${s}.promote(p_queue text, p_now timestamptz) returns timestamptz language plpgsql as $$
  declare
    c_most constant int := 5000;
    v_next timestamptz;
    v_done int;
  begin
    for round in 1 .. 2 loop
      v_next := least(
        (select run_at from ${s}.waiting where queue = p_queue and stage = 'delayed' order by run_at limit 1),
        (select until from ${s}.hold where queue = p_queue order by until limit 1));
      if v_next is null or v_next > p_now then return v_next; end if;
      exit when round = 2;

      with due as (
        update ${s}.waiting set gate = ${s}.first_gate(buckets),
          stage = case when ${s}.first_gate(buckets) is null then 'ready' else 'blocked' end::${s}.stage
        where ctid = any (array(
          select ctid from ${s}.waiting where queue = p_queue and stage = 'delayed' and run_at <= p_now
          order by run_at limit c_most for no key update skip locked))
        returning name, key, gate
      ), freed as (
        delete from ${s}.hold where ctid = any (array(
          select ctid from ${s}.hold where queue = p_queue and until <= p_now
          order by until limit c_most for update skip locked))
        returning name, key
      ), turns as (
        insert into ${s}.turn (queue, name, key)
        select p_queue, name, key from (
          select name, key from due union select ${gatesOf("name")}, gate from due union table freed
        ) as keys where key is not null
      )
      select (select count(*) from due) + (select count(*) from freed) into v_done;
    end loop;
    -- What is still due is past the batch, or locked by someone else.
    return p_now + case when v_done >= c_most then interval '0' else interval '50 milliseconds' end;
  end $$`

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
    v_began timestamptz := clock_timestamp();
    v_found record;
    v_rate  record;
    v_count int;
  begin
    select head.*,
           -- One probe for both: no name sorts between a job's and that of its gates.
           (select name from ${s}.turn where queue = p_queue and name between l.name and ${gatesOf("l.name")}
            order by name desc limit 1) as turn,
           exists (select from ${s}.waiting where queue = p_queue and name = l.name and ${isSuspect}) as suspects,
           (select limits from ${s}.override where name = coalesce(l.root, l.name)) as override,
           (select until from ${s}.hold where name = l.name and key is null order by key desc, until desc limit 1) as held
    into v_found
    from (select) as one left join (
      (select priority, run_at, id from ${s}.waiting
       where queue = p_queue and name = l.name and ${isReady} and priority < l.head_priority
       order by priority, run_at, id limit 1)
      union all
      (select priority, run_at, id from ${readyFrom(s, "l")} limit 1)
      limit 1
    ) as head on true;
    l.searched := ${toEpochMillis("clock_timestamp() - v_began")};
    l.ready := v_found.id is not null;
    l.keyed := v_found.turn is not null;
    l.gated := coalesce(v_found.turn <> l.name, false);
    l.suspects := v_found.suspects;
    l.room := 0;
    if l.ready then
      l.head_priority := v_found.priority;
      l.head_run_at := v_found.run_at;
      l.head_id := v_found.id;
    end if;
    if not (l.ready or l.keyed or l.suspects) or v_found.held > ${s}.clock() then return; end if;

    l.limits := jsonb_strip_nulls(l.limits || coalesce(v_found.override, '{}'));
    l.limited := l.limits <> '{}';
    l.throttled := l.limits ?| '{maxPerSecond,maxPerMinute,keyMaxPerSecond,keyMaxPerMinute}';
    -- Room under a shared limit is never taken ahead, since another name may be able to use it now.
    l.room := l.batch * case when l.throttled or l.limits ? 'shared' then l.prompt_slots else l.slots end;
    if l.root is not null and exists (
      select from ${s}.hold where name = any (l.names) and key is null and until > ${s}.clock()
    ) then
      l.room := 0;
      l.opens_at := ${s}.clock() + interval '1 second';
    end if;
    if not (l.limited or l.keyed) or l.room = 0 and l.root is not null then return; end if;

    -- Everything is counted in later statements. In this one it would be counted as it stood before the lock.
    perform ${lock(s, "l.name")};
    l.names := coalesce(l.names, array[l.name]);
    if l.limits ? 'maxConcurrency' then
      select count(*), coalesce(min(token), nextval('${s}.claim_token')) into v_count, l.low_token
      from (select token from ${s}.running where name = any (l.names) and token > 0 and token >= l.low_token) as live;
      l.room := least(l.room, greatest((l.limits ->> 'maxConcurrency')::int - v_count, 0));
    end if;
    if l.throttled then
      v_rate := ${s}.throughput_room(
        coalesce(l.root, l.name), '', (l.limits ->> 'maxPerSecond')::int, (l.limits ->> 'maxPerMinute')::int, ${s}.clock());
      -- If this claim can use up the window, the next one should come at once, to learn when it opens.
      l.opens_at := coalesce(v_rate.opens_at, case when v_rate.room <= l.room then '-infinity'::timestamptz end);
      l.room := least(l.room, v_rate.room);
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
              from (select priority, run_at, id from ${readyFrom(s, "l")} limit least(l.room, p_slots * l.batch)) as job
              where l.ready
            ) as numbered where (nth - 1) % l.batch = 0
            union all
            select coalesce((
              select min((
                select priority from ${s}.waiting
                where queue = p_queue and name = l.name and key = upcoming.key and key is not null
                  and (stage = 'ready' or ordered)
                order by priority, place limit 1))
              from unnest(${s}.next_keys(p_queue, l.name, l.last_key, 16)) as upcoming (key)), -2147483648),
              null, null, l.rotation
            from generate_series(1, least(ceil(l.room::float8 / l.batch)::int, p_slots)) where l.keyed
          ) as candidate
          order by priority, row_number() over (partition by priority, line order by run_at, id),
                   min(l.rotation) over (partition by line)
          limit p_slots
        ) as chosen group by n
      ) as shares);
  end $$`

/**
 * The first of these waiting rows, up to the one that takes their payloads past `p_room` bytes. The keys of the others
 * get their turns back. `version` is the newest among them all.
 */
const fitRows = (s: string): string => `
  create or replace function ${s}.fit_rows(p_rows tid[], p_room bigint, out rows tid[], out bytes bigint, out version int)
  language plpgsql as $$
  begin
    -- Usually this shows that all fit, without reading a payload. No compression does better than 1 in 256.
    select coalesce(sum(pg_column_size(payload) * case when pg_column_compression(payload) is null then 1 else 256 end), 0),
           max(waiting.version)
    into bytes, version from ${s}.waiting where ctid = any (p_rows);
    rows := p_rows;
    if bytes <= p_room / 4 then return; end if;

    bytes := 0;
    for n in 1 .. cardinality(p_rows) loop
      bytes := bytes + coalesce((select octet_length(payload::text) from ${s}.waiting where ctid = p_rows[n]), 0);
      continue when bytes <= p_room;
      rows := p_rows[:n];
      insert into ${s}.turn (queue, name, key)
      select distinct queue, name, key from ${s}.waiting where ctid = any (p_rows[n + 1:]) and key is not null;
      return;
    end loop;
  end $$`

// The steps of `exchange`, which share its variables. They are not functions, since each call would cost every claim.

/** Writes the outcomes, and frees what was waiting for jobs to end. */
const settleStep = (s: string): string => `
    if p_ids is not null then
      v_mismatches := ${s}.settle(p_ids, p_tokens, p_results, p_others, p_keep);
    end if;
    v_followed := ${s}.follow_up(p_keep);
    v_woken := v_followed.woken;
    v_now := ${s}.clock();
    v_due := v_now + ${millis("v_followed.again_in")};`

/** Fills `v_lanes`, and counts in `v_busy` the names that have work and room for it. */
const surveyStep = (s: string): string => `
    if p_lanes is not null and not exists (select from ${s}.pause where queue = p_queue) then
      v_due := least(v_due, ${s}.promote(p_queue, v_now));
      if p_shared or exists (select from ${s}.declared where root is not null) then p_lanes := ${s}.join_lanes(p_lanes); end if;
      for i in 0 .. jsonb_array_length(p_lanes) - 1 loop
        l := ${s}.survey(p_queue, jsonb_populate_record(null::${s}.lane, p_lanes -> i));
        if l.room > 0 and (l.gated or l.limits ? 'shared') then
          v_gates := ${s}.open_gates(p_queue, l);
          l := v_gates.l;
          v_due := least(v_due, v_gates.due);
          v_woken := v_woken || v_gates.woken;
        end if;
        v_lanes := array_append(v_lanes, l);
        v_due := least(v_due, nullif(l.opens_at, '-infinity'));
        v_busy := v_busy + (l.room > 0)::int;
      end loop;
    end if;`

/** Sets `v_shares` if more than one name has work. */
const shareStep = (s: string): string => `
      v_shares := null;
      if v_busy > 1 then
        -- A slot is set aside for a suspect only if one could start.
        p_suspects := least(p_suspects, (select count(*) from unnest(v_lanes) where suspects and room > 0));
        v_shares := coalesce(${s}.share_slots(p_queue, v_lanes, p_slots - p_suspects), '{}');
      end if;`

/** Locks jobs of lane `l` into `v_rows`. Round 1 takes a suspect, round 2 jobs without a key, and the rest go round the keys. */
const pickStep = (s: string): string => `
          if round = 1 then
            continue when not l.suspects or p_suspects = 0;
            v_rows := array(select ctid from ${s}.waiting where queue = p_queue and name = l.name and ${isSuspect}
                            and key is null order by id limit 1 for update skip locked);
            p_suspects := p_suspects - cardinality(v_rows);
          elsif round = 2 then
            continue when not l.ready;
            v_rows := array(select ctid from ${readyFrom(s, "l")} limit v_most - v_taken for update skip locked);
          else
            exit when not l.keyed;
            v_keyed := ${s}.pick_keyed(p_queue, l.name, l.limits, v_most - v_taken, v_now, l.last_key, p_suspects,
                                      l.root, l.names);
            v_woken := v_woken || v_keyed.woken;
            v_rows := coalesce(v_keyed.picked, '{}');
            v_due := least(v_due, v_keyed.opens_at);
            l.last_key := v_keyed.last_key;
            p_suspects := v_keyed.suspects;
            if not v_keyed.moved then
              -- Any turn that is left belongs to a job that is locked, or to a suspect.
              if v_keyed.picked is not null then v_due := least(v_due, v_now + interval '100 milliseconds'); end if;
              exit;
            end if;
            if round = 100 then v_due := v_now; end if;
          end if;`

/** Cuts `v_rows` down to the bytes that the claim has room for. */
const fitStep = (s: string): string => `
          v_fitted := ${s}.fit_rows(v_rows, ${batchBytes} - v_bytes);
          v_rows := v_fitted.rows;
          v_bytes := v_bytes + v_fitted.bytes;
          if v_bytes > ${batchBytes} then v_due := v_now; end if;`

/** Cuts `v_rows` down to those that pass their gates, and counts them against the rates of their keys. */
const gateStep = (s: string): string => `
          if l.limits ? 'shared' or v_fitted.version > coalesce(l.version, 1) then
            v_passed := ${s}.pass_gates(p_queue, l, v_rows);
            if cardinality(v_passed.rows) < cardinality(v_rows) then v_due := v_now; end if;
            v_rows := v_passed.rows;
            l.throttled := l.throttled or v_passed.throttled;
            -- A newer worker may have passed over the job while this claim had it locked.
            if v_passed.newer then ${addQueue("v_woken", "p_queue")}; end if;
            exit when v_rows = '{}' and round > 2;
          end if;
          if l.limits ?| '{keyMaxPerSecond,keyMaxPerMinute}' then
            perform ${s}.log_starts(coalesce(l.root, l.name), ':' || key, count(*)::int)
            from ${s}.waiting where ctid = any (v_rows) and key is not null group by key;
          end if;`

/** Moves `v_rows` to `running`, and returns them to the client. */
const startStep = (s: string): string => `
          l.token := coalesce(l.token, nextval('${s}.claim_token'));
          v_taken := v_taken + cardinality(v_rows);
          return query
            with job as (
              delete from ${s}.waiting where ctid = any (v_rows) returning ${carried}
            )
            insert into ${s}.running (${carried}, ordered, token, started_at, lease_until)
            select ${carried.replace("buckets", `case when l.limits ? 'shared' then ${s}.buckets_under(l.limits -> 'shared', buckets) else buckets end`)},
                   (select l.limits @> '{"ordered": true}'), (select l.token), v_now,
                   (select v_now + ${millis("l.lease")})
            from job
            returning n - 1, id::text, key::text, priority, ${toEpochMillis("enqueued_at")},
                      ${toEpochMillis("v_now - run_at")}, attempts, crashes, trace, payload::text, version;`

/** Counts the jobs that lane `l` took against its limits and the pool's slots. */
const countStep = (s: string): string => `
        if v_taken > 0 and l.limits ?| '{maxPerSecond,maxPerMinute}' then
          perform ${s}.log_starts(coalesce(l.root, l.name), '', v_taken);
          if v_taken = l.room and l.opens_at is not null then v_due := v_now; end if;
        end if;
        p_slots := p_slots - (v_taken + l.batch - 1) / l.batch;
        l.room := case when v_taken < v_most then 0 else l.room - v_taken end;
        v_busy := v_busy - (l.room = 0)::int;
        v_lanes[n] := l;`

/** The last row, which has no id. A running worker of an earlier release reads these keys too. */
const reportStep = (s: string): string => `
    o_payload := json_build_object(
      'discrepancies', v_mismatches,
      'woken', v_woken,
      'told', v_followed.told,
      'dueIn', ${toEpochMillis(`v_due - ${s}.clock()`)},
      'took', ${toEpochMillis("clock_timestamp() - statement_timestamp()")},
      'lanes', v_lanes);
    return next;`

/** Settles one batch and claims the next. Returns a row for each claimed job, then one whose payload is a report. */
const exchange = (s: string): string => `
  create or replace function ${s}.exchange(
    p_queue text, p_ids bigint[], p_tokens bigint[], p_results jsonb, p_others jsonb, p_keep boolean,
    p_lanes jsonb, p_slots int, p_suspects int, p_shared boolean default false
  ) returns table (
    o_lane int, o_id text, o_key text, o_priority int, o_enqueued_at float8, o_waited float8,
    o_attempts int, o_crashes int, o_trace text, o_payload text, o_version int
  ) language plpgsql ${pinnedPlans} as $$
  declare
    v_mismatches jsonb;
    v_followed record;
    v_keyed    record;
    v_gates    record;
    v_passed   record;
    v_woken    text[];
    v_lanes    ${s}.lane[] := '{}';
    v_busy     int := 0;
    v_were_busy int;
    v_shares   jsonb;
    v_now      timestamptz;
    v_due      timestamptz;
    v_rows     tid[];
    v_most     int;
    v_taken    int;
    v_bytes    bigint := 0;
    v_fitted   record;
    l          ${s}.lane;
  begin
    ${settleStep(s)}
    ${surveyStep(s)}

    -- A name may be dealt slots for jobs that it cannot take, such as locked ones. The others then get those slots.
    while v_busy > 0 and p_slots > 0 loop
      ${shareStep(s)}
      v_were_busy := v_busy;

      for n in 1 .. cardinality(v_lanes) loop
        l := v_lanes[n];
        continue when l.room = 0;
        v_taken := 0;
        v_now := ${s}.clock();
        v_most := least(l.room, l.batch * least(p_slots, case when v_shares is not null then
          coalesce((v_shares ->> n::text)::int, 0) + (l.suspects and p_suspects > 0)::int end));

        for round in 1 .. 100 loop
          exit when v_taken >= v_most or v_bytes > ${batchBytes};
          ${pickStep(s)}
          continue when v_rows = '{}';
          ${fitStep(s)}
          ${gateStep(s)}
          ${startStep(s)}
        end loop;
        ${countStep(s)}
      end loop;
      exit when v_busy = v_were_busy;
    end loop;

    ${reportStep(s)}
  end $$`

export const claimRoutines = [promote, joinLanes, survey, shareSlots, fitRows, exchange]
