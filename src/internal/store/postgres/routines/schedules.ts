/** Stores schedules, finds those that are due, and enqueues their ticks. */
import { presenceLasts, skipsKept } from "../../constants.ts"
import { fromEpochMillis, millis, pinnedPlans, toEpochMillis } from "./fragments.ts"

/** When a stored schedule next needs a worker. The index `schedule_due` has the same expression. */
const dueAt = "(case when run_requested or handover is not null then cursor else coalesce(next_at, cursor) end)"

/** The name and version of each schedule that a live pool declares. */
export const declaredNow = (s: string): string => `
  select key, value from ${s}.worker, jsonb_each_text(schedules)
  where seen_at > (select ${s}.clock()) - ${millis(presenceLasts)}`

/** Gives the row `stored` the timetable of the row `excluded`. If their versions differ, it starts from the new cursor. */
const takeOver = (nextAt: string): string => `
  queue = excluded.queue, job = excluded.job, expression = excluded.expression, zone = excluded.zone,
  version = excluded.version, next_at = case when stored.version = excluded.version then stored.next_at else ${nextAt} end,
  handover = coalesce(stored.handover, case when stored.version <> excluded.version then jsonb_build_object(
    'from', round(${toEpochMillis("stored.cursor")}), 'expression', stored.expression, 'zone', stored.zone) end),
  cursor = greatest(stored.cursor, case when stored.version <> excluded.version then excluded.cursor end)`

/**
 * Moves the waiting jobs that `ticks` selects, by `id`, to its `queue`. A tick left in a queue that nobody serves any
 * more would stay live, and every later one would overlap it.
 */
const moveTicks = (s: string, ticks: string): string => `
  with moved as (
    update ${s}.waiting set queue = tick.queue, gate = null, stage = case when gate is null then stage else 'ready' end
    from (${ticks}) as tick where waiting.id = tick.id
    returning waiting.queue, name, key
  ), turns as (
    insert into ${s}.turn (queue, name, key) select queue, name, key from moved where key is not null
  )
  select array_agg(distinct queue) into v_woken from moved`

const stateFields = `
  'cursor', round(${toEpochMillis("stored.cursor")}), 'nextAt', round(${toEpochMillis("stored.next_at")}),
  'runRequested', stored.run_requested, 'handover', stored.handover`

const declareSchedules = (s: string): string => `
  create or replace function ${s}.declare_schedules(p_schedules jsonb) returns text
  language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off
  set enable_hashjoin = off set enable_mergejoin = off as $$
  declare
    v_now timestamptz := date_trunc('milliseconds', ${s}.clock());
    v_woken text[];
  begin
    insert into ${s}.schedule as stored (name, queue, job, expression, zone, version, cursor)
    select name, queue, job, expression, zone, version, v_now
    from jsonb_populate_recordset(null::${s}.schedule, p_schedules) as given
    -- A conflict locks the row even if it changes nothing, and the process that advances it would then pass it over.
    where (select (known.version, known.queue, known.job) = (given.version, given.queue, given.job)
           from ${s}.schedule as known where known.name = given.name) is not true
    order by name
    on conflict (name) do update set ${takeOver("null")}
    where stored.version = excluded.version or (stored.name, stored.version) not in (${declaredNow(s)});

    ${moveTicks(
      s,
      `select found.id, stored.queue
       from jsonb_array_elements(p_schedules) as given (schedule)
       join ${s}.schedule as stored on stored.name = given.schedule ->> 'name', lateral (
         select id from ${s}.waiting
         where id = any (array(select id from ${s}.waiting where schedule = stored.name) || stored.last_job_id)
           and (name = stored.job and queue <> stored.queue) is true
         for no key update skip locked
       ) as found`
    )};

    return json_build_object('woken', v_woken, 'now', round(${toEpochMillis("v_now")}), 'states', array(
      select json_build_object('active', stored.version = given.schedule ->> 'version', ${stateFields})
      from jsonb_array_elements(p_schedules) with ordinality as given (schedule, n)
      join ${s}.schedule as stored on stored.name = given.schedule ->> 'name'
      order by n));
  end $$`

/** Returns whether it changed anything. */
const putSchedule = (s: string): string => `
  create or replace function ${s}.put_schedule(p jsonb) returns boolean language plpgsql as $$
  declare
    v_now timestamptz := date_trunc('milliseconds', ${s}.clock());
    v_at  timestamptz := ${fromEpochMillis("p #>> '{first,at}'")};
  begin
    insert into ${s}.schedule as stored
      (name, queue, job, expression, zone, version, cursor, next_at, template, bytes, tags, catch_up, overlap)
    values (
      p ->> 'name', p #>> '{template,queue}', p #>> '{template,name}', p ->> 'expression', p ->> 'zone', p ->> 'version',
      v_now, case when ${fromEpochMillis("p #>> '{first,after}'")} <= v_now and v_now < v_at then v_at end,
      p -> 'template', coalesce(octet_length(p #>> '{template,payload}'), 0),
      nullif(array(select jsonb_array_elements_text(p #> '{template,tags}')), '{}'), p ->> 'catchUp', p ->> 'overlap')
    on conflict (name) do update set ${takeOver("excluded.next_at")},
      template = excluded.template, bytes = excluded.bytes, tags = excluded.tags,
      catch_up = excluded.catch_up, overlap = excluded.overlap
    where (stored.expression, stored.version, stored.template, stored.catch_up, stored.overlap)
       <> (excluded.expression, excluded.version, excluded.template, excluded.catch_up, excluded.overlap);
    return found;
  end $$`

/** Its locks last only for this statement. They make it pass over what another process is advancing. */
const dueSchedules = (s: string): string => `
  create or replace function ${s}.due_schedules(p jsonb) returns text language plpgsql ${pinnedPlans} as $$
  declare
    v_now   timestamptz := date_trunc('milliseconds', ${s}.clock());
    v_jobs  text[] := array(select jsonb_array_elements_text(p -> 'jobs'));
    v_woken text[];
  begin
    if p -> 'moveTicks' then
      ${moveTicks(
        s,
        `select found.id, p ->> 'queue' as queue from unnest(v_jobs) as given (job), lateral (
           select id from ${s}.waiting
           where schedule > given.job || chr(10) and schedule < given.job || chr(11) and queue <> p ->> 'queue'
           order by schedule for no key update skip locked
         ) as found`
      )};
    end if;

    return json_build_object('woken', v_woken, 'now', round(${toEpochMillis("v_now")}),
      'schedules', array(
        select json_build_object(
          'name', name, 'expression', expression, 'zone', zone, 'version', version,
          'catchUp', catch_up, 'overlap', overlap, 'bytes', bytes, ${stateFields})
        from unnest(v_jobs) as given (wanted), lateral (
          select * from ${s}.schedule where template is not null and job = wanted and ${dueAt} <= v_now
          order by ${dueAt} limit (p ->> 'limit')::int for no key update skip locked
        ) as stored),
      'nextAt', (
        select round(${toEpochMillis("min(at)")}) from unnest(v_jobs) as given (wanted), lateral (
          select ${dueAt} as at from ${s}.schedule where template is not null and job = wanted order by 1 limit 1
        ) as earliest));
  end $$`

/**
 * One statement, so a process that freezes never holds a schedule's row. It waits for no lock, so a transaction that has
 * changed one schedule delays no other.
 */
const advanceSchedules = (s: string): string => `
  create or replace function ${s}.advance_schedules(p_advances jsonb) returns text language plpgsql ${pinnedPlans} as $$
  declare
    p           jsonb;
    v_requested boolean;
    v_handover  boolean;
    v_alone     boolean;
    v_skips     jsonb;
    v_template  jsonb;
    v_last      bigint;
    v_behind    bigint;
    v_tick      jsonb;
    v_results   text[] := '{}';
  begin
    for p in select jsonb_array_elements(p_advances) loop
      v_requested := p -> 'requested';
      v_handover := p @> '{"handover": true}';
      v_alone := p ->> 'overlap' = 'skip';
      v_skips := p -> 'skips';
      v_behind := null;

      select last_job_id, template || jsonb_build_object('queue', p -> 'queue') into v_last, v_template
      from ${s}.schedule
      where name = p ->> 'name' and version = p ->> 'version' and cursor = ${fromEpochMillis("p ->> 'from'")}
        and (run_requested or not v_requested) and (handover is not null or not v_handover)
      for no key update skip locked;
      if not found then
        v_results := array_append(v_results, 'stale');
        continue;
      end if;

      if v_alone and p -> 'ticks' <> '[]' and exists (
        select from ${s}.jobs where id = v_last and state in ('waiting', 'running')
          and (name = coalesce(v_template, p #> '{ticks,0,job}') ->> 'name') is true
      ) then
        v_results := array_append(v_results, 'overlapped');
        v_skips := v_skips || jsonb_build_object(
          'from', p #> '{ticks,0,at}', 'to', p #> '{ticks,-1,at}',
          'count', jsonb_array_length(p -> 'ticks'), 'reason', 'overlap');
      else
        v_results := array_append(v_results, 'advanced');
        for v_tick in select jsonb_array_elements(p -> 'ticks') loop
          v_last := (${s}.enqueue_job(
            nextval('${s}.job_id'), coalesce(v_template, v_tick -> 'job') || jsonb_build_object('schedule', p ->> 'name'),
            v_behind)).job_id;
          if v_alone then v_behind := v_last; end if;
        end loop;
      end if;

      update ${s}.schedule set
        queue = coalesce(v_template ->> 'queue', queue),
        cursor = ${fromEpochMillis("p ->> 'to'")},
        next_at = ${fromEpochMillis("p ->> 'nextAt'")},
        last_job_id = v_last,
        handover = case when not v_handover then handover end,
        run_requested = run_requested and not v_requested,
        skipped = skipped + (select coalesce(sum((skip -> 'count')::int), 0) from jsonb_array_elements(v_skips) as skip),
        skips = jsonb_path_query_array(skips || v_skips, '$[last - ${skipsKept - 1} to last]')
      where name = p ->> 'name';
    end loop;
    return to_json(v_results);
  end $$`

/** What workers of 0.1.0 call. */
const advanceSchedule = (s: string): string => `
  create or replace function ${s}.advance_schedule(p jsonb) returns boolean language plpgsql as $$
  begin
    return ${s}.advance_schedules(jsonb_build_array(p))::json ->> 0 <> 'stale';
  end $$`

export const scheduleRoutines = [declareSchedules, putSchedule, dueSchedules, advanceSchedules, advanceSchedule]
