import { batchBytes } from "../../constants.ts"
import { addQueue, carried, isSuspect, millis, pinnedPlans, toEpochMillis } from "./fragments.ts"
import { readyJobs, surveyRoutines } from "./survey.ts"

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
      insert into ${s}.turn (queue, name, key, position)
      select distinct queue, name, key, null::bigint[] from ${s}.waiting where ctid = any (p_rows[n + 1:]) and key is not null;
      return;
    end loop;
  end $$`

// The steps of `exchange`, which share its variables. They are not functions, since each call would cost every claim.

/** Writes the outcomes, and frees what was waiting for jobs to end. */
const settleStep = (s: string): string => `
    if p_ids is not null then
      v_mismatches := ${s}.settle(p_ids, p_tokens, p_results, p_others, p_keep);
    end if;
    v_followed := ${s}.follow_up(p_keep, case when v_trusted then (p_resume ->> 'notes')::${s}.horizon end);
    v_woken := v_followed.woken;
    v_now := ${s}.clock();
    v_due := v_now + ${millis("v_followed.again_in")};`

/** Fills `v_lanes`, and counts in `v_busy` the names that have work and room for it. */
const surveyStep = (s: string): string => `
    if p_lanes is not null then
      select not exists (select from ${s}.pause where queue = p_queue),
             p_shared or exists (select from ${s}.declared where root is not null)
      into v_claiming, p_shared;
    end if;
    if v_claiming then
      v_promoted := ${s}.promote(p_queue, v_now, coalesce((p_resume ->> 'dueFrom')::timestamptz, '-infinity'),
                                 coalesce(v_now + ${millis("(p_resume ->> 'dueWithin')::float8")}, 'infinity'));
      v_due := least(v_due, v_promoted.due);
      v_resume := jsonb_build_object('dueFrom', v_promoted.p_from, 'dueSearched', v_promoted.searched);
      if p_resume @> '{"skipIdle": true}' then
        v_skimmed := ${s}.busy_lanes(p_queue, p_lanes);
        p_lanes := v_skimmed.lanes;
        v_resume := v_resume || jsonb_build_object('busySearched', v_skimmed.searched);
      end if;
      if p_shared and p_lanes <> '[]' then p_lanes := ${s}.join_lanes(p_lanes); end if;
      for i in 0 .. jsonb_array_length(p_lanes) - 1 loop
        l := ${s}.survey(p_queue, jsonb_populate_record(null::${s}.lane, case when v_trusted then p_lanes -> i
          else (p_lanes -> i) - '{turns,gates,key_token,shared_token,low_token}'::text[] end));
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
            v_rows := array(select ctid from ${readyJobs(s, "v_most - v_taken", "for update skip locked")});
          else
            exit when not l.keyed;
            v_keyed := ${s}.pick_keyed(p_queue, l, v_most - v_taken, v_now, p_suspects);
            v_woken := v_woken || v_keyed.woken;
            v_rows := coalesce(v_keyed.picked, '{}');
            v_due := least(v_due, v_keyed.opens_at);
            l := v_keyed.l;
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
      'lanes', v_lanes,
      'server', v_server, 'session', pg_backend_pid(), 'notes', v_followed.notes::text, 'queue', v_resume);
    return next;`

/**
 * Settles one batch and claims the next. Returns a row for each claimed job, then one whose payload is a report.
 * `p_resume` has the client's bookmarks: see `../bookmarks.ts`.
 */
const exchange = (s: string): string => `
  create or replace function ${s}.exchange(
    p_queue text, p_ids bigint[], p_tokens bigint[], p_results jsonb, p_others jsonb, p_keep boolean,
    p_lanes jsonb, p_slots int, p_suspects int, p_shared boolean default false, p_resume jsonb default '{}'
  ) returns table (
    o_lane int, o_id text, o_key text, o_priority int, o_enqueued_at float8, o_waited float8,
    o_attempts int, o_crashes int, o_trace text, o_payload text, o_version int
  ) language plpgsql ${pinnedPlans} as $$
  declare
    -- A crash or a failover can issue transaction ids and tokens again, but it also ends every session.
    v_server   text := extract(epoch from pg_postmaster_start_time());
    v_trusted  boolean := p_resume @> jsonb_build_object('server', v_server, 'sessions', array[pg_backend_pid()]);
    v_resume   jsonb;
    v_promoted record;
    v_skimmed  record;
    v_mismatches jsonb;
    v_claiming boolean;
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

export const claimRoutines = [...surveyRoutines, fitRows, exchange]
