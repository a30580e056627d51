import { presenceLasts, skipsKept } from "../../constants.ts"
import { fromEpochMillis, millis, pinnedPlans, toEpochMillis } from "./fragments.ts"

const declareSchedules = (s: string): string => `
  create or replace function ${s}.declare_schedules(p_schedules jsonb) returns text
  language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
  declare
    v_now timestamptz := date_trunc('milliseconds', ${s}.clock());
    v_woken text[];
  begin
    insert into ${s}.schedule as stored (name, queue, job, expression, zone, version, cursor)
    select name, queue, job, expression, zone, version, v_now
    from jsonb_populate_recordset(null::${s}.schedule, p_schedules) order by name
    on conflict (name) do update set
      queue = excluded.queue, job = excluded.job, expression = excluded.expression, zone = excluded.zone,
      version = excluded.version, next_at = case when stored.version = excluded.version then stored.next_at end,
      handover = coalesce(stored.handover, case when stored.version <> excluded.version then jsonb_build_object(
        'from', round(${toEpochMillis("stored.cursor")}), 'expression', stored.expression, 'zone', stored.zone) end),
      cursor = greatest(stored.cursor, case when stored.version <> excluded.version then v_now end)
    where case
      when stored.version = excluded.version then (stored.queue, stored.job) <> (excluded.queue, excluded.job)
      else not exists (
        select from ${s}.worker
        where schedules ->> stored.name = stored.version and seen_at > v_now - ${millis(presenceLasts)})
    end;

    -- A tick left in a queue that nobody serves any more would stay live, and every later one would overlap it.
    with moved as (
      update ${s}.waiting set queue = tick.queue
      from (
        select found.id, stored.queue from ${s}.schedule as stored, lateral (
          select id from ${s}.waiting
          where (schedule = stored.name or id = stored.last_job_id) and name = stored.job and queue <> stored.queue
          for no key update skip locked
        ) as found
        where stored.name in (select jsonb_array_elements(p_schedules) ->> 'name')
      ) as tick
      where waiting.id = tick.id
      returning waiting.queue, name, key
    ), turns as (
      insert into ${s}.turn (queue, name, key) select queue, name, key from moved where key is not null
    )
    select array_agg(distinct queue) into v_woken from moved;

    return json_build_object('woken', v_woken, 'now', round(${toEpochMillis("v_now")}), 'states', array(
      select json_build_object(
        'active', stored.version = given.schedule ->> 'version',
        'cursor', round(${toEpochMillis("stored.cursor")}),
        'nextAt', round(${toEpochMillis("stored.next_at")}),
        'runRequested', stored.run_requested, 'handover', stored.handover)
      from jsonb_array_elements(p_schedules) with ordinality as given (schedule, n)
      join ${s}.schedule as stored on stored.name = given.schedule ->> 'name'
      order by n));
  end $$`

/** One statement, so a process that freezes never holds the schedule's row. */
const advanceSchedule = (s: string): string => `
  create or replace function ${s}.advance_schedule(p jsonb) returns boolean language plpgsql ${pinnedPlans} as $$
  declare
    v_requested boolean := p -> 'requested';
    v_handover  boolean := p @> '{"handover": true}';
    v_alone     boolean := p ->> 'overlap' = 'skip';
    v_skips     jsonb := p -> 'skips';
    v_last      bigint;
    v_behind    bigint;
    v_tick      jsonb;
  begin
    select last_job_id into v_last from ${s}.schedule
    where name = p ->> 'name' and version = p ->> 'version' and cursor = ${fromEpochMillis("p ->> 'from'")}
      and (run_requested or not v_requested) and (handover is not null or not v_handover)
    for update;
    if not found then return false; end if;

    if v_alone and p -> 'ticks' <> '[]' and exists (
      select from ${s}.jobs where id = v_last and state in ('waiting', 'running') and name = p #>> '{ticks,0,job,name}'
    ) then
      v_skips := v_skips || jsonb_build_object(
        'from', p #> '{ticks,0,at}', 'to', p #> '{ticks,-1,at}',
        'count', jsonb_array_length(p -> 'ticks'), 'reason', 'overlap');
    else
      for v_tick in select jsonb_array_elements(p -> 'ticks') loop
        v_last := (${s}.enqueue_job(
          nextval('${s}.job_id'), (v_tick -> 'job') || jsonb_build_object('schedule', p ->> 'name'), v_behind)).job_id;
        if v_alone then v_behind := v_last; end if;
      end loop;
    end if;

    update ${s}.schedule set
      cursor = ${fromEpochMillis("p ->> 'to'")},
      next_at = ${fromEpochMillis("p ->> 'nextAt'")},
      last_job_id = v_last,
      handover = case when not v_handover then handover end,
      run_requested = run_requested and not v_requested,
      skipped = skipped + (select coalesce(sum((skip -> 'count')::int), 0) from jsonb_array_elements(v_skips) as skip),
      skips = jsonb_path_query_array(skips || v_skips, '$[last - ${skipsKept - 1} to last]')
    where name = p ->> 'name';
    return true;
  end $$`

export const scheduleRoutines = [declareSchedules, advanceSchedule]
