--
-- PostgreSQL database dump
--


-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: millrace; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA millrace;


--
-- Name: lane; Type: TYPE; Schema: millrace; Owner: -
--

CREATE TYPE millrace.lane AS (
	name text COLLATE pg_catalog."C",
	limits jsonb,
	lease double precision,
	batch integer,
	slots integer,
	prompt_slots integer,
	rotation integer,
	head_priority integer,
	head_run_at timestamp with time zone,
	head_id bigint,
	last_key text COLLATE pg_catalog."C",
	low_token bigint,
	ready boolean,
	keyed boolean,
	suspects boolean,
	limited boolean,
	throttled boolean,
	searched double precision,
	room integer,
	opens_at timestamp with time zone,
	token bigint
);


--
-- Name: stage; Type: TYPE; Schema: millrace; Owner: -
--

CREATE TYPE millrace.stage AS ENUM (
    'ready',
    'delayed',
    'blocked'
);


--
-- Name: ack(bigint, bigint, json, text, boolean, integer, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.ack(p_id bigint, p_token bigint, p_result json, p_unstored text, p_keep boolean, p_max_idle integer, p_again boolean) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
  declare
    v_job "millrace".running;
  begin
    with job as (
      -- A handler that cancels its own job completes it: refusing would roll the cancel back, and run it again for ever.
      delete from "millrace".running
      where id = p_id and token = p_token and (not cancelled or cancel_xid = pg_current_xact_id()) returning *
    ), kept as (
      insert into "millrace".history (id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, attempts, finished_at, result, unstored)
      select id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, attempts + 1, "millrace".clock(), p_result, p_unstored from job where p_keep
    )
    select * into v_job from job
    -- The row is locked until the commit, and a frozen process must not keep it from the reaper for ever.
    where case when p_max_idle is null or (current_setting('idle_in_transaction_session_timeout') <> '0'
                                           and current_setting('idle_in_transaction_session_timeout')::interval <= (p_max_idle) * interval '1 millisecond')
               then true else set_config('idle_in_transaction_session_timeout', p_max_idle::text, true) <> '' end;
    if not found then
      if p_again and (exists (select from "millrace".history where id = p_id and token = p_token and not cancelled) or
                      exists (select from "millrace".ended where id = p_id and token = p_token and state = 'completed')) then
        return;
      end if;
      raise exception 'millrace: the lease of job % was lost', p_id using errcode = 'MR001';
    end if;
    if v_job.key is not null or not p_keep or (
  v_job.dedupe_key is not null or v_job.pending is not null or (select needs_id from "millrace".dependency where needs_id >= p_id and state is null order by needs_id limit 1) = p_id
  or (select current_setting('transaction_isolation') <> 'read committed')) then
      perform "millrace".pass_on(v_job, 'completed', p_unstored, p_result, not p_keep);
    end if;
  end $$;


--
-- Name: advance_schedule(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.advance_schedule(p jsonb) RETURNS boolean
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $_$
  declare
    v_requested boolean := p -> 'requested';
    v_alone     boolean := p ->> 'overlap' = 'skip';
    v_skips     jsonb := p -> 'skips';
    v_last      bigint;
    v_behind    bigint;
    v_tick      jsonb;
  begin
    select last_job_id into v_last from "millrace".schedule
    where name = p ->> 'name' and version = p ->> 'version' and cursor = to_timestamp((p ->> 'from')::float8 / 1000)
      and (run_requested or not v_requested)
    for update;
    if not found then return false; end if;

    if v_alone and p -> 'ticks' <> '[]' and (exists (select from "millrace".waiting where id = v_last) or exists (select from "millrace".running where id = v_last)) then
      v_skips := v_skips || jsonb_build_object(
        'from', p #> '{ticks,0,at}', 'to', p #> '{ticks,-1,at}',
        'count', jsonb_array_length(p -> 'ticks'), 'reason', 'overlap');
    else
      for v_tick in select jsonb_array_elements(p -> 'ticks') loop
        v_last := ("millrace".enqueue_job(nextval('"millrace".job_id'), v_tick -> 'job', v_behind)).job_id;
        if v_alone then v_behind := v_last; end if;
      end loop;
    end if;

    update "millrace".schedule set
      cursor = to_timestamp((p ->> 'to')::float8 / 1000),
      next_at = to_timestamp((p ->> 'nextAt')::float8 / 1000),
      last_job_id = v_last,
      run_requested = run_requested and not v_requested,
      skipped = skipped + (select coalesce(sum((skip -> 'count')::int), 0) from jsonb_array_elements(v_skips) as skip),
      skips = jsonb_path_query_array(skips || v_skips, '$[last - 19 to last]')
    where name = p ->> 'name';
    return true;
  end $_$;


--
-- Name: announce(jsonb, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.announce(p_pools jsonb, p_activity jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
  declare
    v_now timestamptz := "millrace".clock();
  begin
    insert into "millrace".worker
    select id, queue, host, pid, concurrency, jobs, schedules, v_now, v_now
    from jsonb_populate_recordset(null::"millrace".worker, p_pools)
    on conflict (id) do update set seen_at = excluded.seen_at;

    insert into "millrace".activity as a
    select to_timestamp(floor((date_part('epoch', v_now) * 1000) / 10000) * 10),
           queue, name, started, waited, completed, retried, dead
    from jsonb_populate_recordset(null::"millrace".activity, p_activity)
    order by queue, name  -- the same order in every process, or two could deadlock
    on conflict (at, queue, name) do update set
      started = a.started + excluded.started, waited = a.waited + excluded.waited,
      completed = a.completed + excluded.completed, retried = a.retried + excluded.retried, dead = a.dead + excluded.dead;
  end $$;


--
-- Name: apply_outcome(tid, bigint, jsonb, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.apply_outcome(p_row tid, p_token bigint, p_outcome jsonb, p_keep boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $_$
  declare
    v_now   timestamptz := "millrace".clock();
    v_tag   text := p_outcome ->> '_tag';
    v_until timestamptz := v_now + ((p_outcome ->> 'delay')::float8) * interval '1 millisecond';
    v_job   "millrace".running;
  begin
    delete from "millrace".running where ctid = p_row returning * into v_job;
    v_job.token := p_token;
    if v_job.cancelled then
      perform "millrace".end_job(v_job, 'cancelled', null, null, p_keep);
      return true;
    end if;

    if p_outcome ? 'failure' then
      v_job.errors := jsonb_path_query_array(
        coalesce(v_job.errors, '[]') || (p_outcome -> 'failure' || jsonb_build_object(
          'attempt', v_job.attempts + 1, 'at', floor((date_part('epoch', v_now) * 1000)))),
        '$[last - 9 to last]');
    end if;
    if v_tag in ('Completed', 'Retry', 'Dead') then v_job.attempts := v_job.attempts + 1; end if;
    if v_tag = 'Crashed' then v_job.crashes := v_job.crashes + 1; end if;

    if v_tag = 'Completed' then
      perform "millrace".end_job(v_job, 'completed', p_outcome ->> 'unstored', null, p_keep);
    elsif v_tag = 'Dead' then
      perform "millrace".end_job(v_job, 'dead', p_outcome #>> '{failure,message}', null, p_keep);
    else
      -- Place 0 keeps it at the head of its key, even of a job with a lower id that commits late.
      insert into "millrace".waiting (id, run_at, enqueued_at, place, token, priority, attempts, crashes, pending, ordered,
                                queue, name, key, dedupe_key, trace, payload, errors, stage)
      values (v_job.id, coalesce(v_until, v_job.run_at), v_job.enqueued_at,
              case when v_job.ordered then 0 else v_job.place end, v_job.token, v_job.priority, v_job.attempts,
              v_job.crashes, v_job.pending, v_job.ordered, v_job.queue, v_job.name, v_job.key, v_job.dedupe_key,
              v_job.trace, v_job.payload, v_job.errors, case when v_until > v_now then 'delayed' else 'ready' end::"millrace".stage);
      if v_job.key is not null then
        insert into "millrace".turn values (v_job.queue, v_job.name, v_job.key);
      end if;
      if p_outcome ->> 'hold' = 'job' then
        insert into "millrace".hold values (v_until, v_job.queue, v_job.name, null, 'nack');
      elsif p_outcome ->> 'hold' = 'key' and v_job.key is not null then
        insert into "millrace".hold values (v_until, v_job.queue, v_job.name, v_job.key, 'nack');
      end if;
    end if;
    return false;
  end $_$;


--
-- Name: cancel(bigint, text, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.cancel(p_id bigint, p_name text, p_keep boolean, OUT was text, OUT in_queue text) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  declare
    v_job "millrace".running;
  begin
    loop
      delete from "millrace".waiting where id = p_id and name = coalesce(p_name, name)
      returning id, run_at, enqueued_at, place, null, priority, attempts, crashes, pending, ordered,
                queue, name, key, dedupe_key, trace, payload, errors, null, null, true, null
      into v_job;
      if found then
        perform "millrace".end_job(v_job, 'cancelled', null, null, p_keep);
        select 'waiting', v_job.queue into was, in_queue;
        return;
      end if;

      update "millrace".running set cancelled = true, cancel_xid = pg_current_xact_id()
      where id = p_id and name = coalesce(p_name, name) and not cancelled
      returning 'running', queue into was, in_queue;
      -- If it is still there to be cancelled, it moved between the two statements.
      exit when found or not (
        exists (select from "millrace".waiting where id = p_id and name = coalesce(p_name, name)) or
        exists (select from "millrace".running where id = p_id and name = coalesce(p_name, name) and not cancelled));
    end loop;
  end $$;


--
-- Name: clock(); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.clock() RETURNS timestamp with time zone
    LANGUAGE sql
    RETURN clock_timestamp();


--
-- Name: complete_jobs(tid[], bigint[], jsonb, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.complete_jobs(p_rows tid[], p_ids bigint[], p_results jsonb, p_keep boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
  declare
    v_now timestamptz := "millrace".clock();
  begin
    with job as (
      delete from "millrace".running where ctid = any (p_rows)
      -- width_bucket is a binary search, and unlike a join it leaves the planner no way to go wrong.
      returning id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, attempts, dedupe_key, pending, (p_results ->> (width_bucket(id, p_ids) - 1))::json as result
    ), kept as (
      insert into "millrace".history (id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, attempts, finished_at, result)
      select id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, attempts + 1, v_now, result from job where p_keep
    ), turns as (
      insert into "millrace".turn select queue, name, key from job where key is not null
    )
    insert into "millrace".ended (id, had_needs, state, name, dedupe_key, payload, result)
    select id, pending is not null, 'completed', name, dedupe_key, payload, result
    from job
    where (
  job.dedupe_key is not null or job.pending is not null or id = any (array(
        select needs_id from "millrace".dependency where needs_id = any (p_ids) and state is null order by needs_id))
  or (select current_setting('transaction_isolation') <> 'read committed'));
  end $$;


--
-- Name: count_ended(bigint, tid[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.count_ended(p_id bigint, p_rows tid[]) RETURNS text
    LANGUAGE plpgsql
    AS $$
  declare
    v_now timestamptz := "millrace".clock();
    v_job record;
  begin
    update "millrace".dependency set (state, name, payload, result, reason) =
      (select state, name, payload, result, reason from "millrace".ended where id = needs_id limit 1)
    where ctid = any (p_rows);

    update "millrace".waiting set pending = pending - cardinality(p_rows) where id = p_id
    returning pending, queue, name, key into v_job;
    if v_job.pending > 0 then return null; end if;
    update "millrace".waiting set stage = case when run_at > v_now then 'delayed' else 'ready' end::"millrace".stage, run_at = greatest(run_at, v_now) where id = p_id;
    insert into "millrace".turn select v_job.queue, v_job.name, v_job.key where v_job.key is not null;
    return v_job.queue;
  end $$;


--
-- Name: cut_segments(); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.cut_segments() RETURNS boolean
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  declare
    c_most    constant int := 10;
    v_cursor  "millrace".segment_cursor;
    v_writers text[];
    v_until   timestamptz;
    v_cut     int := 0;
    -- A writer reads the clock a moment before it locks the table.
    v_recent  timestamptz := "millrace".clock() - interval '2 seconds';
  begin
    if (select finished_at from "millrace".history where finished_at > (select until from "millrace".segment_cursor where only_row) order by finished_at offset 9999 limit 1) is null then return false; end if;
    select * into v_cursor from "millrace".segment_cursor where only_row for update skip locked;
    if not found then return false; end if;

    -- A transactional ack commits some time after the time in its row, and must not land in a segment already counted.
    v_writers := array(
      select virtualtransaction from pg_locks
      where relation = '"millrace".history'::regclass and mode = 'RowExclusiveLock' and pid is distinct from pg_backend_pid()
        and database = (select oid from pg_database where datname = current_database()));
    if not v_cursor.writers && v_writers then
      v_cursor.settled := case when v_writers = '{}' then v_recent else v_cursor.proposed end;
      v_cursor.proposed := v_recent;
      v_cursor.writers := v_writers;
    end if;

    while v_cut < c_most loop
      v_until := (select finished_at from "millrace".history where finished_at > v_cursor.until order by finished_at offset 9999 limit 1);
      exit when v_until is null or v_until >= v_cursor.settled;
      insert into "millrace".segment
      select v_until, min(finished_at), max(finished_at), count(*), cancelled, queue, name from "millrace".history
      where finished_at > v_cursor.until and finished_at <= v_until group by cancelled, queue, name;
      v_cursor.until := v_until;
      v_cut := v_cut + 1;
    end loop;

    update "millrace".segment_cursor
    set until = v_cursor.until, settled = v_cursor.settled, proposed = v_cursor.proposed, writers = v_cursor.writers
    where only_row;
    return v_cut = c_most;
  end $$;


--
-- Name: declare_schedules(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.declare_schedules(p_schedules jsonb) RETURNS text
    LANGUAGE plpgsql
    AS $$
  declare
    v_now timestamptz := date_trunc('milliseconds', "millrace".clock());
  begin
    insert into "millrace".schedule as stored (name, queue, job, expression, zone, version, cursor)
    select name, queue, job, expression, zone, version, v_now
    from jsonb_populate_recordset(null::"millrace".schedule, p_schedules) order by name
    on conflict (name) do update set
      queue = excluded.queue, job = excluded.job, expression = excluded.expression, zone = excluded.zone,
      version = excluded.version, next_at = case when stored.version = excluded.version then stored.next_at end,
      cursor = greatest(stored.cursor, case when stored.version <> excluded.version then v_now end)
    where case
      when stored.version = excluded.version then (stored.queue, stored.job) <> (excluded.queue, excluded.job)
      else not exists (
        select from "millrace".worker
        where schedules ->> stored.name = stored.version and seen_at > v_now - (20000) * interval '1 millisecond')
    end;

    return json_build_object('now', round((date_part('epoch', v_now) * 1000)), 'states', array(
      select json_build_object(
        'active', stored.version = given.schedule ->> 'version',
        'cursor', round((date_part('epoch', stored.cursor) * 1000)),
        'nextAt', round((date_part('epoch', stored.next_at) * 1000)),
        'runRequested', stored.run_requested)
      from jsonb_array_elements(p_schedules) with ordinality as given (schedule, n)
      join "millrace".schedule as stored on stored.name = given.schedule ->> 'name'
      order by n));
  end $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: running; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.running (
    id bigint NOT NULL,
    run_at timestamp with time zone NOT NULL,
    enqueued_at timestamp with time zone NOT NULL,
    place bigint NOT NULL,
    token bigint,
    priority integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    pending integer,
    ordered boolean DEFAULT false NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    dedupe_key text COLLATE pg_catalog."C",
    trace text,
    payload json,
    errors jsonb,
    started_at timestamp with time zone NOT NULL,
    lease_until timestamp with time zone NOT NULL,
    cancelled boolean DEFAULT false NOT NULL,
    cancel_xid xid8
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: end_job(millrace.running, text, text, json, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.end_job(p_job millrace.running, p_state text, p_reason text, p_result json, p_keep boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
  begin
    if p_state = 'dead' then
      insert into "millrace".dead (id, enqueued_at, started_at, finished_at, token, priority, attempts, queue, name, key,
                             payload, errors, crashes, pending, ordered, dedupe_key, trace, reason)
      values (p_job.id, p_job.enqueued_at, p_job.started_at, "millrace".clock(), p_job.token, p_job.priority, p_job.attempts,
              p_job.queue, p_job.name, p_job.key, p_job.payload, p_job.errors, p_job.crashes, p_job.pending,
              p_job.ordered, p_job.dedupe_key, p_job.trace, p_reason);
    elsif p_keep then
      insert into "millrace".history (id, enqueued_at, started_at, finished_at, token, priority, attempts, queue, name, key,
                                payload, errors, cancelled, result, unstored)
      values (p_job.id, p_job.enqueued_at, p_job.started_at, "millrace".clock(), p_job.token, p_job.priority, p_job.attempts,
              p_job.queue, p_job.name, p_job.key, p_job.payload, p_job.errors, p_state = 'cancelled', p_result, p_reason);
    end if;
    perform "millrace".pass_on(p_job, p_state, p_reason, p_result, false);
  end $$;


--
-- Name: enqueue(text, anycompatible, text, text, integer, timestamp with time zone, interval, text, text, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.enqueue(name text, payload anycompatible DEFAULT NULL::text, queue text DEFAULT 'default'::text, key text DEFAULT NULL::text, priority integer DEFAULT 0, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, delay interval DEFAULT NULL::interval, dedupe_key text DEFAULT NULL::text, on_conflict text DEFAULT NULL::text, wake boolean DEFAULT true) RETURNS bigint
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $_$
  declare
    v_json text;
    v_id   bigint;
  begin
    if pg_typeof(payload) in ('text'::regtype, 'varchar'::regtype) then
      v_json := payload::text::json;
    else
      v_json := to_json(payload);
    end if;
    
    if name is null or octet_length(name) not between 1 and 200 or name ~ (case when length('é') > 1 then E'[\\x01-\\x1f\\x7f]|\\xc2[\\x80-\\x9f]'
                           else E'[\\x01-\\x1f\\x7f-\\x9f]' end) then
      raise exception 'millrace: the job was not enqueued: name must be 1 to 200 bytes with no control character' using errcode = 'invalid_parameter_value';
    end if;
    
    if queue is null or octet_length(queue) not between 1 and 200 or queue ~ (case when length('é') > 1 then E'[\\x01-\\x1f\\x7f]|\\xc2[\\x80-\\x9f]'
                           else E'[\\x01-\\x1f\\x7f-\\x9f]' end) or queue ~ ',|^[[:space:]]|[[:space:]]$' then
      raise exception 'millrace: the job was not enqueued: queue must be 1 to 200 bytes with no comma or control character, and no space at either end' using errcode = 'invalid_parameter_value';
    end if;
    
    if octet_length(v_json) > 1048576 then
      raise exception 'millrace: the job was not enqueued: its payload is over the limit of 1 MiB' using errcode = 'invalid_parameter_value';
    end if;
    
    if octet_length(key) > 1024 or octet_length(dedupe_key) > 1024 then
      raise exception 'millrace: the job was not enqueued: a key is over the limit of 1,024 bytes' using errcode = 'invalid_parameter_value';
    end if;
    
    if run_at is not null and delay is not null then
      raise exception 'millrace: the job was not enqueued: give delay or run_at, not both' using errcode = 'invalid_parameter_value';
    end if;
    
    if delay not between interval '0' and interval '100 years' then
      raise exception 'millrace: the job was not enqueued: delay must be from 0 to 100 years' using errcode = 'invalid_parameter_value';
    end if;
    
    if run_at < 'epoch' or run_at >= '10000-01-01Z' then
      raise exception 'millrace: the job was not enqueued: run_at must be in the years 1970 to 9999' using errcode = 'invalid_parameter_value';
    end if;
    
    if priority < -2147483647 then
      raise exception 'millrace: the job was not enqueued: priority must be at least -2147483647' using errcode = 'invalid_parameter_value';
    end if;
    
    if (dedupe_key is null) <> (on_conflict is null) or on_conflict not in ('ignore', 'replace') then
      raise exception 'millrace: the job was not enqueued: dedupe_key goes with on_conflict, which is "ignore" or "replace"' using errcode = 'invalid_parameter_value';
    end if;

    v_id := ("millrace".enqueue_job(nextval('"millrace".job_id'), jsonb_build_object(
      'name', name, 'queue', queue, 'key', key, 'priority', priority,
      -- In JSON a raw line break can only be layout, and a stored payload has none.
      'payload', translate(v_json, E'\r\n', '  '),
      'runAt', (date_part('epoch', run_at) * 1000), 'delay', (date_part('epoch', delay) * 1000),
      'dedupe', jsonb_build_object('key', dedupe_key, 'onConflict', on_conflict)), null)).job_id;
    if wake then perform pg_notify('millrace', ':jobs:' || queue); end if;
    return v_id;
  end $_$;


--
-- Name: enqueue_job(bigint, jsonb, bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.enqueue_job(p_id bigint, p_job jsonb, p_behind bigint, OUT job_id bigint, OUT status text) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_now       timestamptz := "millrace".clock();
    v_replacing boolean := p_job #>> '{dedupe,onConflict}' = 'replace';
    v_after     bigint[] := array(select distinct value::bigint from jsonb_array_elements_text(p_job -> 'after'));
    v_holder    bigint;
    v_cancelled boolean;
    v_new       "millrace".waiting;
  begin
    v_new.id := p_id;
    v_new.place := p_id;
    v_new.queue := p_job ->> 'queue';
    v_new.name := p_job ->> 'name';
    v_new.key := p_job ->> 'key';
    v_new.dedupe_key := p_job #>> '{dedupe,key}';
    v_new.ordered := coalesce((p_job ->> 'ordered')::boolean, false);
    v_new.priority := coalesce((p_job ->> 'priority')::int, 0);
    v_new.trace := p_job ->> 'trace';
    v_new.payload := p_job ->> 'payload';
    v_new.attempts := 0;
    v_new.crashes := 0;
    v_new.enqueued_at := v_now;
    v_new.run_at := coalesce(to_timestamp((p_job ->> 'runAt')::float8 / 1000), v_now + ((p_job ->> 'delay')::float8) * interval '1 millisecond', v_now);
    v_new.stage := case when v_new.run_at > v_now then 'delayed' else 'ready' end::"millrace".stage;
    job_id := p_id;
    status := 'inserted';

    while v_new.dedupe_key is not null loop
      v_holder := "millrace".take_dedupe_key(v_new.name, v_new.dedupe_key, p_id);
      exit when v_holder is null;
      -- A job that is being cancelled will not do the work, so it is no reason to ignore this one.
      if not v_replacing and not exists (select from "millrace".running where id = v_holder and cancelled) then
        select v_holder, 'duplicate' into job_id, status;
        return;
      end if;
      if v_replacing and "millrace".replace_job(v_holder, v_new) then
        select v_holder, 'replaced' into job_id, status;
        return;
      end if;
      select cancelled into v_cancelled from "millrace".running where id = v_holder for key share;
      if found then
        update "millrace".dedupe set job_id = p_id, previous_id = v_holder where name = v_new.name and key = v_new.dedupe_key;
        p_behind := v_holder;
        status := case when v_cancelled then 'inserted' else 'replaced' end;
        exit;
      end if;
    end loop;

    if v_after <> '{}' then
      v_new.pending := "millrace".link(p_id, v_after, true);
      -- A dependency may have joined the tail of the key since this job was given its id.
      if v_new.ordered and exists (select from "millrace".waiting where id = any (v_after) and place > p_id) then
        v_new.place := nextval('"millrace".job_id');
      end if;
    end if;
    if p_behind is not null and p_behind <> all (v_after) then
      v_new.pending := coalesce(v_new.pending, 0) + "millrace".link(p_id, array[p_behind], false);
    end if;
    if v_new.pending > 0 then v_new.stage := 'blocked'; end if;

    insert into "millrace".waiting select v_new.*;
    if v_new.key is not null then
      insert into "millrace".turn values (v_new.queue, v_new.name, v_new.key);
    end if;
  end $$;


--
-- Name: enqueue_jobs(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.enqueue_jobs(p_jobs jsonb) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  declare
    v_ids     bigint[] := array(select nextval('"millrace".job_id') from generate_series(1, jsonb_array_length(p_jobs)));
    v_answers jsonb[];
    v_given   record;
    v_done    record;
  begin
    -- Ids follow the order given. Dedupe entries are locked in one order for everyone, so two calls cannot deadlock.
    for v_given in
      select job, n from jsonb_array_elements(p_jobs) with ordinality as given (job, n)
      order by job ->> 'name', job #>> '{dedupe,key}', n
    loop
      v_done := "millrace".enqueue_job(v_ids[v_given.n], v_given.job, null);
      v_answers := array_append(v_answers, jsonb_build_array(v_given.n - 1, v_done.job_id::text, v_done.status));
    end loop;
    return to_jsonb(v_answers);
  end $$;


--
-- Name: exchange(text, bigint[], bigint[], jsonb, jsonb, boolean, jsonb, integer, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.exchange(p_queue text, p_ids bigint[], p_tokens bigint[], p_results jsonb, p_others jsonb, p_keep boolean, p_lanes jsonb, p_slots integer, p_suspects integer) RETURNS TABLE(o_lane integer, o_id text, o_key text, o_priority integer, o_enqueued_at double precision, o_waited double precision, o_attempts integer, o_crashes integer, o_trace text, o_payload text)
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  declare
    v_discrepancies jsonb;
    v_followed record;
    v_keyed    record;
    v_lanes    "millrace".lane[] := '{}';
    v_busy     int := 0;
    v_were_busy int;
    v_shares   jsonb;
    v_now      timestamptz;
    v_due      timestamptz;
    v_rows     tid[];
    v_most     int;
    v_taken    int;
    l          "millrace".lane;
  begin
    if p_ids is not null then
      v_discrepancies := "millrace".settle(p_ids, p_tokens, p_results, p_others, p_keep);
    end if;
    v_followed := "millrace".follow_up();
    v_now := "millrace".clock();
    v_due := v_now + (v_followed.again_in) * interval '1 millisecond';

    if p_lanes is not null and not exists (select from "millrace".pause where queue = p_queue) then
      v_due := least(v_due, "millrace".promote(p_queue, v_now));
      for i in 0 .. jsonb_array_length(p_lanes) - 1 loop
        l := "millrace".survey(p_queue, jsonb_populate_record(null::"millrace".lane, p_lanes -> i));
        v_lanes := array_append(v_lanes, l);
        v_due := least(v_due, nullif(l.opens_at, '-infinity'));
        v_busy := v_busy + (l.room > 0)::int;
      end loop;
    end if;

    -- A name may be dealt slots for jobs that it cannot take, such as locked ones. The others then get those slots.
    while v_busy > 0 and p_slots > 0 loop
      v_shares := null;
      if v_busy > 1 then
        -- A slot is set aside for a suspect only if one could start.
        p_suspects := least(p_suspects, (select count(*) from unnest(v_lanes) where suspects and room > 0));
        v_shares := coalesce("millrace".share_slots(p_queue, v_lanes, p_slots - p_suspects), '{}');
      end if;
      v_were_busy := v_busy;

      for n in 1 .. cardinality(v_lanes) loop
        l := v_lanes[n];
        continue when l.room = 0;
        v_taken := 0;
        v_now := "millrace".clock();
        v_most := least(l.room, l.batch * least(p_slots, case when v_shares is not null then
          coalesce((v_shares ->> n::text)::int, 0) + (l.suspects and p_suspects > 0)::int end));

        -- Round 1 takes a suspect, round 2 the jobs without a key, and the others go round the keys.
        for round in 1 .. 100 loop
          exit when v_taken >= v_most;
          if round = 1 then
            continue when not l.suspects or p_suspects = 0;
            v_rows := array(select ctid from "millrace".waiting where queue = p_queue and name = l.name and stage = 'ready' and crashes >= 2
                            and key is null order by id limit 1 for update skip locked);
            p_suspects := p_suspects - cardinality(v_rows);
          elsif round = 2 then
            continue when not l.ready;
            v_rows := array(select ctid from 
  "millrace".waiting where queue = p_queue and name = l.name and stage = 'ready' and key is null and crashes < 2
    and (priority, run_at, id) >= (l.head_priority, l.head_run_at, l.head_id)
  order by priority, run_at, id limit v_most - v_taken for update skip locked);
          else
            exit when not l.keyed;
            v_keyed := "millrace".pick_keyed(p_queue, l.name, l.limits, v_most - v_taken, v_now, l.last_key, p_suspects);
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
          end if;
          continue when v_rows = '{}';

          l.token := coalesce(l.token, nextval('"millrace".claim_token'));
          v_taken := v_taken + cardinality(v_rows);
          return query
            with job as (
              delete from "millrace".waiting where ctid = any (v_rows) returning id, run_at, enqueued_at, place, priority, attempts, crashes, pending,
  queue, name, key, dedupe_key, trace, payload, errors
            )
            insert into "millrace".running (id, run_at, enqueued_at, place, priority, attempts, crashes, pending,
  queue, name, key, dedupe_key, trace, payload, errors, ordered, token, started_at, lease_until)
            select *, (select l.limits @> '{"ordered": true}'), (select l.token), v_now, (select v_now + (l.lease) * interval '1 millisecond')
            from job
            returning n - 1, id::text, key::text, priority, (date_part('epoch', enqueued_at) * 1000),
                      (date_part('epoch', v_now - run_at) * 1000), attempts, crashes, trace, payload::text;
        end loop;

        if v_taken > 0 and l.limits ?| '{maxPerSecond,maxPerMinute}' then
          perform "millrace".log_starts(l.name, '', v_taken);
          if v_taken = l.room and l.opens_at is not null then v_due := v_now; end if;
        end if;
        p_slots := p_slots - (v_taken + l.batch - 1) / l.batch;
        l.room := case when v_taken < v_most then 0 else l.room - v_taken end;
        v_busy := v_busy - (l.room = 0)::int;
        v_lanes[n] := l;
      end loop;
      exit when v_busy = v_were_busy;
    end loop;

    o_payload := json_build_object(
      'discrepancies', v_discrepancies,
      'woken', v_followed.woken,
      'dueIn', (date_part('epoch', v_due - "millrace".clock()) * 1000),
      'took', (date_part('epoch', clock_timestamp() - statement_timestamp()) * 1000),
      'lanes', v_lanes);
    return next;
  end $$;


--
-- Name: follow_up(); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.follow_up(OUT woken text[], OUT again_in double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    c_most  constant int := 2000;
    v_notes tid[];
    v_ids   bigint[];
    v_stuck bigint[] := '{}';
    v_seen  int := 0;
    v_group record;
    v_note  record;
    v_queue text;
    v_entry "millrace".dedupe;
  begin
    select array_agg(ctid), array_agg(id) into v_notes, v_ids
    from (select ctid, id from "millrace".ended order by id limit c_most for update skip locked) as note;
    if v_ids is null then return; end if;

    for v_group in
      -- By ctid from here on: given both ids, the planner reads all of the dependant's rows for each batch.
      select job_id, array_agg(needs_id) as needs, array_agg(ctid) as rows
      from (select ctid, job_id, needs_id from "millrace".dependency
            where needs_id = any (v_ids) and state is null order by needs_id limit c_most) as edge
      group by job_id
    loop
      v_seen := v_seen + cardinality(v_group.needs);
      perform from "millrace".waiting where id = v_group.job_id for no key update skip locked;
      if found then
        v_queue := "millrace".count_ended(v_group.job_id, v_group.rows);
        if v_queue is not null then woken := array_append(array_remove(woken, v_queue), v_queue); end if;
      elsif exists (select from "millrace".waiting where id = v_group.job_id) then
        v_stuck := v_stuck || v_group.needs;
      else
        delete from "millrace".dependency where ctid = any (v_group.rows);
      end if;
    end loop;

    if v_seen = c_most then
      again_in := case when cardinality(v_stuck) < v_seen then 0 else 100 end;
      return;
    end if;

    for v_note in select id, name, dedupe_key, had_needs, state from "millrace".ended where ctid = any (v_notes) loop
      -- A dead job keeps its dependencies' outcomes, since it may be retried.
      if v_note.had_needs and v_note.state <> 'dead' then
        delete from "millrace".dependency where job_id = v_note.id and state is not null;
      end if;
      continue when v_note.dedupe_key is null;
      select * into v_entry from "millrace".dedupe where name = v_note.name and key = v_note.dedupe_key for update skip locked;
      if found then
        delete from "millrace".dedupe where name = v_note.name and key = v_note.dedupe_key
          and not (exists (select from "millrace".waiting where id = v_entry.job_id) or exists (select from "millrace".running where id = v_entry.job_id)) and not (exists (select from "millrace".waiting where id = v_entry.previous_id) or exists (select from "millrace".running where id = v_entry.previous_id));
      elsif exists (select from "millrace".dedupe where name = v_note.name and key = v_note.dedupe_key) then
        v_stuck := v_stuck || v_note.id;
      end if;
    end loop;

    delete from "millrace".ended where ctid = any (v_notes) and id <> all (v_stuck);
    again_in := case when cardinality(v_ids) = c_most and cardinality(v_stuck) < c_most then 0
                     when v_stuck <> '{}' then 100 end;
  end $$;


--
-- Name: follow_up_now(bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.follow_up_now(p_id bigint, OUT woken text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
  declare
    v_edge record;
  begin
    perform from "millrace".ended where id = p_id for update;
    if not found then return; end if;
    for v_edge in select ctid, job_id from "millrace".dependency where needs_id = p_id and state is null order by needs_id loop
      perform from "millrace".waiting where id = v_edge.job_id for no key update;
      if found then
        woken := array_remove(array_append(woken, "millrace".count_ended(v_edge.job_id, array[v_edge.ctid])), null);
      else
        delete from "millrace".dependency where ctid = v_edge.ctid;
      end if;
    end loop;
    delete from "millrace".ended where id = p_id;
  end $$;


--
-- Name: history_counts(); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.history_counts() RETURNS TABLE(o_queue text, o_name text, o_cancelled boolean, o_count bigint)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  begin
    return query select queue, name, cancelled, sum(count) from "millrace".segment group by 1, 2, 3;
    return query select queue, name, cancelled, count(*) from "millrace".history
      where finished_at > (select until from "millrace".segment_cursor where only_row) group by 1, 2, 3;
  end $$;


--
-- Name: history_page(boolean, text, text, text, timestamp with time zone, bigint, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.history_page(p_cancelled boolean, p_queue text, p_name text, p_key text, p_at timestamp with time zone, p_id bigint, p_limit integer) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  declare
    v_ids   bigint[] := '{}';
    v_range record;
  begin
    for v_range in
      select until + interval '1 microsecond' as first_at, p_at as last_at from "millrace".segment_cursor where only_row
      union all
      (select min(first_at), least(max(last_at), p_at) from "millrace".segment
       where cancelled = p_cancelled and queue = coalesce(p_queue, queue) and name = coalesce(p_name, name) and first_at <= p_at group by until order by until desc)
    loop
      v_ids := v_ids || array(
        select id from "millrace".history
        where finished_at between v_range.first_at and v_range.last_at and (finished_at < p_at or id < p_id)
          and cancelled = p_cancelled and queue = coalesce(p_queue, queue) and name = coalesce(p_name, name) and (p_key is null or key = p_key)
        order by finished_at desc, id desc limit p_limit - cardinality(v_ids));
      exit when cardinality(v_ids) = p_limit;
    end loop;
    return v_ids;
  end $$;


--
-- Name: insert_jobs(text, text, boolean, text, text[], integer[], double precision[], double precision[], text[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.insert_jobs(p_queue text, p_name text, p_ordered boolean, p_payloads text, p_keys text[], p_priorities integer[], p_delays double precision[], p_run_ats double precision[], p_traces text[]) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
  declare
    v_now timestamptz := "millrace".clock();
    v_ids text;
  begin
    with job as (
      select nextval('"millrace".job_id') as id, given.*, coalesce(to_timestamp((given.at)::float8 / 1000), v_now + ((given.delay)::float8) * interval '1 millisecond', v_now) as run_at
      from rows from (
        string_to_table(p_payloads, E'\n', '-'),
        unnest(p_keys), unnest(p_priorities), unnest(p_delays), unnest(p_run_ats), unnest(p_traces)
      ) as given (payload, key, priority, delay, at, trace)
    ), inserted as (
      insert into "millrace".waiting (id, place, queue, name, ordered, key, priority, run_at, enqueued_at, trace, payload, stage)
      select id, id, p_queue, p_name, p_ordered, key, coalesce(priority, 0), run_at, v_now, trace, payload::json,
             case when run_at > v_now then 'delayed' else 'ready' end::"millrace".stage
      from job
      returning id
    )
    select string_agg(id::text, ',') into v_ids from inserted;

    if p_keys is not null then
      insert into "millrace".turn select distinct p_queue, p_name, key from unnest(p_keys) as key where key is not null;
    end if;
    return v_ids;
  end $$;


--
-- Name: link(bigint, bigint[], boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.link(p_id bigint, p_needs bigint[], p_listed boolean) RETURNS integer
    LANGUAGE plpgsql
    AS $$
  declare
    v_left    bigint[] := p_needs;
    v_live    bigint[];
    v_ended   bigint[];
    v_unknown bigint;
    v_pending int := 0;
  begin
    -- A job that moves between two looks is missed by both, hence the loop.
    loop
      -- The lock keeps a live job from ending until these rows are committed, so whoever ends it will see them.
      v_live := array(select id from "millrace".waiting where id = any (v_left) for key share)
             || array(select id from "millrace".running where id = any (v_left) for key share);
      insert into "millrace".dependency (job_id, needs_id, listed) select p_id, unnest(v_live), p_listed;
      v_pending := v_pending + cardinality(v_live);

      with copied as (
        insert into "millrace".dependency (job_id, needs_id, listed, state, name, payload, result, reason)
        select p_id, id, p_listed, state, name, payload, result, reason
        from "millrace".jobs where id = any (v_left) and state in ('completed', 'cancelled', 'dead')
        returning needs_id
      )
      select array_agg(needs_id) into v_ended from copied;

      v_left := array(select unnest(v_left) except select unnest(v_live || v_ended));
      exit when v_left = '{}';
      select unnest(v_left) except select id from "millrace".jobs where id = any (v_left) limit 1 into v_unknown;
      if found then
        raise exception '%', v_unknown using errcode = 'MR002';
      end if;
    end loop;
    return v_pending;
  end $$;


--
-- Name: log_starts(text, text, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.log_starts(p_name text, p_subject text, p_count integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
  begin
    insert into "millrace".starts (name, subject, at, count, total)
    -- Times must rise even if the clock is set back.
    select p_name, p_subject, greatest("millrace".clock(), latest.at + interval '1 microsecond'),
           p_count, coalesce(latest.total, 0) + p_count
    from (select) as one left join lateral (
      select at, total from "millrace".starts where name = p_name and subject = p_subject order by at desc limit 1
    ) as latest on true;
  end $$;


--
-- Name: maintain(double precision, timestamp with time zone); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.maintain(p_retention double precision, p_expired_by timestamp with time zone) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  declare
    c_most   constant int := 10000;
    v_now    timestamptz := "millrace".clock();
    v_cutoff timestamptz := least(p_expired_by, v_now);
    v_woken  text[];
    v_behind boolean := false;
    v_count  int;
    v_job    record;
  begin
    -- A locked row has an ack that may yet commit, so it is neither lost nor a reason to wait.
    for v_job in
      select ctid, queue from "millrace".running as r
      where token > 0 and lease_until <= v_cutoff
        and coalesce((select until from "millrace".renewal where token = r.token) <= v_cutoff, true)
      limit c_most for update skip locked
    loop
      perform "millrace".apply_outcome(
        v_job.ctid, null, '{"_tag": "Crashed", "failure": {"message": "The lease ran out: the worker died, froze or lost the database."}}', p_retention > 0);
      v_woken := array_append(array_remove(v_woken, v_job.queue), v_job.queue);
      v_behind := true;
    end loop;

    
  delete from "millrace".history where ctid = any (array(
    select ctid from "millrace".history where finished_at <= v_now - (p_retention) * interval '1 millisecond' limit c_most for update skip locked));
  get diagnostics v_count = row_count;
  v_behind := v_behind or v_count = c_most;
    
  delete from "millrace".renewal where ctid = any (array(
    select ctid from "millrace".renewal where until < v_cutoff limit c_most for update skip locked));
  get diagnostics v_count = row_count;
  v_behind := v_behind or v_count = c_most;
    
  delete from "millrace".starts where ctid = any (array(
    select ctid from "millrace".starts where at < v_now - (60500) * interval '1 millisecond' limit c_most for update skip locked));
  get diagnostics v_count = row_count;
  v_behind := v_behind or v_count = c_most;
    
  delete from "millrace".activity where ctid = any (array(
    select ctid from "millrace".activity where at < v_now - (86400000) * interval '1 millisecond' limit c_most for update skip locked));
  get diagnostics v_count = row_count;
  v_behind := v_behind or v_count = c_most;
    
  delete from "millrace".worker where ctid = any (array(
    select ctid from "millrace".worker where seen_at < v_cutoff - (20000) * interval '1 millisecond' limit c_most for update skip locked));
  get diagnostics v_count = row_count;
  v_behind := v_behind or v_count = c_most;
    
  delete from "millrace".loop where ctid = any (array(
    select ctid from "millrace".loop where until < v_cutoff - interval '1 hour' limit c_most for update skip locked));
  get diagnostics v_count = row_count;
  v_behind := v_behind or v_count = c_most;
    
  delete from "millrace".cache where ctid = any (array(
    select ctid from "millrace".cache where expires_at <= v_now limit c_most for update skip locked));
  get diagnostics v_count = row_count;
  v_behind := v_behind or v_count = c_most;
    v_behind := "millrace".cut_segments() or v_behind;

    return json_build_object('now', v_now, 'woken', v_woken, 'behind', v_behind);
  end $$;


--
-- Name: next_keys(text, text, text, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.next_keys(p_queue text, p_name text, p_after text, p_most integer) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
  begin
    return array(
      with recursive ring (key, first, n) as (
        select key, key, 1 from (select coalesce(
  (select key from "millrace".turn where queue = p_queue and name = p_name and key > p_after order by key limit 1),
  (select key from "millrace".turn where queue = p_queue and name = p_name order by key limit 1)) offset 0) as following (key) where key is not null
        union all
        select following.key, first, n + 1
        from ring, lateral (select coalesce(
  (select key from "millrace".turn where queue = p_queue and name = p_name and key > ring.key order by key limit 1),
  (select key from "millrace".turn where queue = p_queue and name = p_name order by key limit 1)) offset 0) as following (key)
        where n < p_most and following.key <> first
      )
      select key from ring);
  end $$;


--
-- Name: dependency; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.dependency (
    job_id bigint NOT NULL,
    needs_id bigint NOT NULL,
    listed boolean NOT NULL,
    state text,
    name text COLLATE pg_catalog."C",
    payload json,
    result json,
    reason text
);


--
-- Name: outcomes(bigint, text, bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.outcomes(p_id bigint, p_name text, p_after bigint) RETURNS SETOF millrace.dependency
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  begin
    return query
      select * from "millrace".dependency where job_id = p_id and needs_id > p_after and name = p_name and listed
      order by needs_id limit 200;
  end $$;


--
-- Name: pass_on(millrace.running, text, text, json, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.pass_on(p_job millrace.running, p_state text, p_reason text, p_result json, p_always boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
  begin
    if p_job.key is not null then
      insert into "millrace".turn values (p_job.queue, p_job.name, p_job.key);
    end if;
    if p_always or (
  p_job.dedupe_key is not null or p_job.pending is not null or (select needs_id from "millrace".dependency where needs_id >= p_job.id and state is null order by needs_id limit 1) = p_job.id
  or (select current_setting('transaction_isolation') <> 'read committed')) then
      insert into "millrace".ended values (p_job.id, p_job.token, p_job.pending is not null, p_state, p_job.name,
                                     p_job.dedupe_key, p_job.payload, p_result, p_reason);
    end if;
  end $$;


--
-- Name: pick_keyed(text, text, jsonb, integer, timestamp with time zone, text, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.pick_keyed(p_queue text, p_name text, p_limits jsonb, p_most integer, p_now timestamp with time zone, INOUT last_key text, INOUT suspects integer, OUT picked tid[], OUT moved boolean, OUT opens_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_keys        text[] := "millrace".next_keys(p_queue, p_name, last_key, p_most);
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
    delete from "millrace".turn where ctid = any (array(
      select seen.ctid from unnest(v_keys) as visited (key), lateral (
        select ctid from "millrace".turn where queue = p_queue and name = p_name and key = visited.key limit 1000
      ) as seen));

    with visited as materialized (
      select k.key collate "C" as key, k.n, p_most / v_count + (k.n <= p_most % v_count)::int as share,
             case when v_concurrency is not null then v_concurrency -
               (select count(*) from "millrace".running where name = p_name and key = k.key) end as free,
             coalesce((select until from "millrace".hold where name = p_name and key = k.key order by until desc limit 1)
               > p_now, false) as held,
             case when v_throttled then
               to_jsonb("millrace".throughput_room(p_name, ':' || k.key, v_per_second, v_per_minute, p_now)) end as rate
      from unnest(v_keys) with ordinality as k (key, n)
    ), dealt as materialized (
      select v.*, found.rows, found.wanted, found.suspect
      from visited as v, lateral (
        select array_agg(locked.ctid) filter (where head.crashes < 2 and locked.ctid is not null) as rows,
               (array_agg(locked.ctid) filter (where head.crashes >= 2 and locked.ctid is not null))[1] as suspect,
               count(*) as wanted
        from (
          -- Chosen before they are locked: skipping a locked head would let the next job of an ordered key overtake it.
          select ctid, stage, crashes from "millrace".waiting
          where queue = p_queue and name = p_name and key = v.key and key is not null and (stage = 'ready' or ordered)
            and (v_ordered or stage = 'ready')
          order by priority, place
          limit case when v.held then 0 else greatest(least(v.share, v.free, (v.rate ->> 'room')::int), 0) end
        ) as head
        left join lateral (select ctid from "millrace".waiting where ctid = head.ctid for update skip locked) as locked on true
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
      insert into "millrace".turn
      select p_queue, p_name, key from taken
      where count < wanted or (count > 0 and count = least(share, (rate ->> 'room')::int) and coalesce(free > count, true))
      returning key
    ), holds as (
      -- The hold's end gives the key its turn back.
      insert into "millrace".hold
      select (rate ->> 'opens_at')::timestamptz, p_queue, p_name, key, 'throughput' from taken
      where not held and rate ->> 'opens_at' is not null
      returning until
    )
    select array(select unnest(chosen) from taken),
           (select count(*) from turns_kept) < v_count,
           (select min(until) from holds),
           suspects - (select count(*) from taken where count > coalesce(cardinality(rows), 0)),
           (select count("millrace".log_starts(p_name, ':' || key, count)) from taken where v_throttled and count > 0)
    into picked, moved, opens_at, suspects, v_count;
    moved := moved or picked <> '{}';
  end $$;


--
-- Name: promote(text, timestamp with time zone); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.promote(p_queue text, p_now timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    AS $$
  declare
    c_most constant int := 5000;
    v_next timestamptz;
    v_done int;
  begin
    for round in 1 .. 2 loop
      v_next := least(
        (select run_at from "millrace".waiting where queue = p_queue and stage = 'delayed' order by run_at limit 1),
        (select until from "millrace".hold where queue = p_queue order by until limit 1));
      if v_next is null or v_next > p_now then return v_next; end if;
      exit when round = 2;

      with due as (
        update "millrace".waiting set stage = 'ready' where ctid = any (array(
          select ctid from "millrace".waiting where queue = p_queue and stage = 'delayed' and run_at <= p_now
          order by run_at limit c_most for no key update skip locked))
        returning name, key
      ), freed as (
        delete from "millrace".hold where ctid = any (array(
          select ctid from "millrace".hold where queue = p_queue and until <= p_now
          order by until limit c_most for update skip locked))
        returning name, key
      ), turns as (
        insert into "millrace".turn
        select p_queue, name, key from (table due union table freed) as keys where key is not null
      )
      select (select count(*) from due) + (select count(*) from freed) into v_done;
    end loop;
    -- What is still due is past the batch, or locked by someone else.
    return p_now + case when v_done >= c_most then interval '0' else interval '50 milliseconds' end;
  end $$;


--
-- Name: renew(bigint[], double precision[], bigint[], bigint[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.renew(p_tokens bigint[], p_leases double precision[], p_ids bigint[], p_id_tokens bigint[]) RETURNS TABLE(o_id text, o_token text, o_reason text)
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  begin
    insert into "millrace".renewal
    select token, "millrace".clock() + (lease) * interval '1 millisecond' from unnest(p_tokens, p_leases) as given (token, lease)
    on conflict (token) do update set until = greatest(renewal.until, excluded.until);

    return query
      select given.id::text, given.token::text, case when held.cancelled then 'cancelled' else 'lost' end
      from unnest(p_ids, p_id_tokens) as given (id, token)
      left join lateral (select token, cancelled from "millrace".running where id = given.id offset 0) as held
        on held.token = given.token
      where held.cancelled is not false;
  end $$;


--
-- Name: waiting; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.waiting (
    id bigint NOT NULL,
    run_at timestamp with time zone NOT NULL,
    enqueued_at timestamp with time zone NOT NULL,
    place bigint NOT NULL,
    token bigint,
    priority integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    pending integer,
    ordered boolean DEFAULT false NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    dedupe_key text COLLATE pg_catalog."C",
    trace text,
    payload json,
    errors jsonb,
    stage millrace.stage NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: replace_job(bigint, millrace.waiting); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.replace_job(p_id bigint, p_new millrace.waiting) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
  declare
    v_old   "millrace".waiting;
    v_place bigint;
  begin
    select * into v_old from "millrace".waiting where id = p_id for no key update;
    if not found then return false; end if;

    if v_old.key is distinct from p_new.key then
      -- It joins the tail of its new key, unless a job waits for it: that one could then be ahead of it for ever.
      perform from "millrace".waiting where id = p_id for update;
      v_place := case when (select needs_id from "millrace".dependency where needs_id >= p_id and state is null order by needs_id limit 1) = p_id then greatest(v_old.place, p_id) else p_new.place end;
    end if;

    update "millrace".waiting set
      payload = p_new.payload, trace = p_new.trace, priority = p_new.priority, key = p_new.key,
      attempts = 0, crashes = 0, place = coalesce(v_place, place),
      -- A ready job keeps its place, or replacing it often enough would keep it at the back for ever.
      run_at = case when stage = 'ready' then case when p_new.stage = 'ready' then run_at else p_new.run_at end
                    else p_new.run_at end,
      stage = case when stage = 'blocked' then stage else p_new.stage end
    where id = p_id;
    insert into "millrace".turn
    select distinct v_old.queue, v_old.name, key from unnest(array[v_old.key, p_new.key]) as key where key is not null;
    return true;
  end $$;


--
-- Name: retry_dead(bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.retry_dead(p_id bigint, OUT woken text[], OUT status text) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  declare
    v_job "millrace".dead;
  begin
    select * into v_job from "millrace".dead where id = p_id for update;
    if not found then
      status := 'not-found';
    elsif v_job.dedupe_key is not null and "millrace".take_dedupe_key(v_job.name, v_job.dedupe_key, p_id) is not null then
      status := 'conflict';
    else
      woken := array_append("millrace".follow_up_now(p_id), v_job.queue::text);
      delete from "millrace".dead where id = p_id;
      insert into "millrace".waiting
        (id, run_at, enqueued_at, place, priority, pending, ordered, queue, name, key, dedupe_key, trace, payload, errors, stage)
      values (p_id, "millrace".clock(), v_job.enqueued_at, nextval('"millrace".job_id'), v_job.priority, v_job.pending, v_job.ordered,
              v_job.queue, v_job.name, v_job.key, v_job.dedupe_key, v_job.trace, v_job.payload, v_job.errors, 'ready');
      insert into "millrace".turn select v_job.queue, v_job.name, v_job.key where v_job.key is not null;
      status := 'retried';
    end if;
  end $$;


--
-- Name: settle(bigint[], bigint[], jsonb, jsonb, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.settle(p_ids bigint[], p_tokens bigint[], p_results jsonb, p_others jsonb, p_keep boolean) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
  declare
    v_plain     tid[];
    v_rows      tid[];
    v_positions int[];
    v_locked    int[];
    v_answer    jsonb := '{}';
  begin
    -- A locked row is skipped: its transaction may be slow, and the other jobs must not wait for it.
    select array_agg(ctid) filter (where plain), array_agg(ctid) filter (where not plain),
           array_agg(n) filter (where not plain), coalesce(array_agg(n), '{}')
    into v_plain, v_rows, v_positions, v_locked
    from (
      select ctid, n, not cancelled and (p_others is null or not p_others ? n::text) as plain
      from (
        select ctid, cancelled, width_bucket(id, p_ids) as n from "millrace".running
        where id = any (p_ids) and token = p_tokens[width_bucket(id, p_ids)]
        for update skip locked
      ) as locked
    ) as job;

    if v_plain is not null then
      perform "millrace".complete_jobs(v_plain, p_ids, p_results, p_keep);
    end if;
    for i in 1 .. coalesce(cardinality(v_rows), 0) loop
      if "millrace".apply_outcome(v_rows[i], p_tokens[v_positions[i]], p_others -> v_positions[i]::text, p_keep) then
        v_answer := v_answer || jsonb_build_object(v_positions[i], 'cancelled');
      end if;
    end loop;

    if cardinality(v_locked) < cardinality(p_ids) then
      select v_answer || jsonb_object_agg(n, coalesce((
        select case when token = p_tokens[n] then state else 'lost' end
        from (
          select token, 'busy' as state from "millrace".running where id = p_ids[n]
          union all select token, 'waiting' from "millrace".waiting where id = p_ids[n]
          union all select token, 'dead' from "millrace".dead where id = p_ids[n]
          union all select token, case when cancelled then 'cancelled' else 'completed' end
                    from "millrace".history where id = p_ids[n]
        ) as found), 'gone'))
      into v_answer
      from (select generate_subscripts(p_ids, 1) except select unnest(v_locked)) as missed (n);
    end if;
    return v_answer;
  end $$;


--
-- Name: share_slots(text, millrace.lane[], integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.share_slots(p_queue text, p_lanes millrace.lane[], p_slots integer) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
  begin
    return (
      select jsonb_object_agg(n, slots) from (
        select n, count(*) as slots from (
          select l.ordinality as n
          from unnest(p_lanes) with ordinality as l, lateral (
            select priority, run_at, id, null::int as line from (
              select priority, run_at, id, row_number() over (rows unbounded preceding) as nth
              from (select priority, run_at, id from 
  "millrace".waiting where queue = p_queue and name = l.name and stage = 'ready' and key is null and crashes < 2
    and (priority, run_at, id) >= (l.head_priority, l.head_run_at, l.head_id)
  order by priority, run_at, id limit least(l.room, p_slots * l.batch)) as job
              where l.ready
            ) as numbered where (nth - 1) % l.batch = 0
            union all
            select coalesce((
              select min((
                select priority from "millrace".waiting
                where queue = p_queue and name = l.name and key = upcoming.key and key is not null
                  and (stage = 'ready' or ordered)
                order by priority, place limit 1))
              from unnest("millrace".next_keys(p_queue, l.name, l.last_key, 16)) as upcoming (key)), -2147483648),
              null, null, l.rotation
            from generate_series(1, least(ceil(l.room::float8 / l.batch)::int, p_slots)) where l.keyed
          ) as candidate
          order by priority, row_number() over (partition by priority, line order by run_at, id),
                   min(l.rotation) over (partition by line)
          limit p_slots
        ) as chosen group by n
      ) as shares);
  end $$;


--
-- Name: survey(text, millrace.lane); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.survey(p_queue text, INOUT l millrace.lane) RETURNS millrace.lane
    LANGUAGE plpgsql
    AS $$
  declare
    v_began timestamptz := clock_timestamp();
    v_found record;
    v_rate  record;
    v_count int;
  begin
    select head.*,
           exists (select from "millrace".turn where queue = p_queue and name = l.name) as keyed,
           exists (select from "millrace".waiting where queue = p_queue and name = l.name and stage = 'ready' and crashes >= 2) as suspects,
           (select limits from "millrace".override where name = l.name) as override,
           (select until from "millrace".hold where name = l.name and key is null order by key desc, until desc limit 1) as held
    into v_found
    from (select) as one left join (
      (select priority, run_at, id from "millrace".waiting
       where queue = p_queue and name = l.name and stage = 'ready' and key is null and crashes < 2 and priority < l.head_priority
       order by priority, run_at, id limit 1)
      union all
      (select priority, run_at, id from 
  "millrace".waiting where queue = p_queue and name = l.name and stage = 'ready' and key is null and crashes < 2
    and (priority, run_at, id) >= (l.head_priority, l.head_run_at, l.head_id)
  order by priority, run_at, id limit 1)
      limit 1
    ) as head on true;
    l.searched := (date_part('epoch', clock_timestamp() - v_began) * 1000);
    l.ready := v_found.id is not null;
    l.keyed := v_found.keyed;
    l.suspects := v_found.suspects;
    l.room := 0;
    if l.ready then
      l.head_priority := v_found.priority;
      l.head_run_at := v_found.run_at;
      l.head_id := v_found.id;
    end if;
    if not (l.ready or l.keyed or l.suspects) or v_found.held > "millrace".clock() then return; end if;

    l.limits := jsonb_strip_nulls(l.limits || coalesce(v_found.override, '{}'));
    l.limited := l.limits <> '{}';
    l.throttled := l.limits ?| '{maxPerSecond,maxPerMinute,keyMaxPerSecond,keyMaxPerMinute}';
    l.room := l.batch * case when l.throttled then l.prompt_slots else l.slots end;
    if not (l.limited or l.keyed) then return; end if;

    -- Everything is counted in later statements. In this one it would be counted as it stood before the lock.
    perform pg_advisory_xact_lock(hashtextextended('"millrace"' || l.name, 0));
    if l.limits ? 'maxConcurrency' then
      select count(*), coalesce(min(token), nextval('"millrace".claim_token')) into v_count, l.low_token
      from (select token from "millrace".running where name = l.name and token > 0 and token >= l.low_token) as live;
      l.room := least(l.room, greatest((l.limits ->> 'maxConcurrency')::int - v_count, 0));
    end if;
    if l.throttled then
      v_rate := "millrace".throughput_room(
        l.name, '', (l.limits ->> 'maxPerSecond')::int, (l.limits ->> 'maxPerMinute')::int, "millrace".clock());
      -- If this claim can use up the window, the next one should come at once, to learn when it opens.
      l.opens_at := coalesce(v_rate.opens_at, case when v_rate.room <= l.room then '-infinity'::timestamptz end);
      l.room := least(l.room, v_rate.room);
    end if;
  end $$;


--
-- Name: take_dedupe_key(text, text, bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.take_dedupe_key(p_name text, p_key text, p_id bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
  declare
    v_entry  "millrace".dedupe;
    v_holder bigint;
  begin
    loop
      insert into "millrace".dedupe (name, key, job_id) values (p_name, p_key, p_id) on conflict do nothing;
      if found then return null; end if;
      select * into v_entry from "millrace".dedupe where name = p_name and key = p_key for update;
      exit when found;
    end loop;

    v_holder := case when (exists (select from "millrace".waiting where id = v_entry.job_id) or exists (select from "millrace".running where id = v_entry.job_id)) then v_entry.job_id
                     when (exists (select from "millrace".waiting where id = v_entry.previous_id) or exists (select from "millrace".running where id = v_entry.previous_id)) then v_entry.previous_id end;
    if v_holder is null then
      update "millrace".dedupe set job_id = p_id, previous_id = null where name = p_name and key = p_key;
    end if;
    return v_holder;
  end $$;


--
-- Name: throughput_room(text, text, integer, integer, timestamp with time zone); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.throughput_room(p_name text, p_subject text, p_per_second integer, p_per_minute integer, p_now timestamp with time zone, OUT room integer, OUT opens_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    AS $$
  begin
    if p_per_second is null and p_per_minute is null then return; end if;
    select greatest(min(allowed - used), 0), max(oldest.at + span) filter (where used >= allowed)
    into room, opens_at
    from (values (p_per_second, (1060) * interval '1 millisecond'), (p_per_minute, (60500) * interval '1 millisecond')) as w (allowed, span)
    left join lateral (
      select at, total - count as before from "millrace".starts
      where name = p_name and subject = p_subject and at > p_now - span order by at limit 1
    ) as oldest on true,
    lateral (
      select coalesce((
        select total from "millrace".starts where name = p_name and subject = p_subject order by at desc limit 1
      ) - oldest.before, 0) as used
    ) as counted
    where allowed is not null;
  end $$;


--
-- Name: uncount(); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.uncount() RETURNS trigger
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
   declare
     v_until timestamptz;
     v_gone  record;
   begin
     if tg_op = 'TRUNCATE' then
       truncate "millrace".segment;
       return null;
     end if;
     if not exists (select from removed) then return null; end if;
     -- A cut that is under way still sees these rows, so wait for its segments.
     select until into v_until from "millrace".segment_cursor where only_row for update;
     for v_gone in
       select (select min(until) from "millrace".segment where until >= finished_at) as until, queue, name, cancelled, count(*)
       from removed where finished_at <= v_until group by 1, 2, 3, 4
     loop
       update "millrace".segment set count = count - v_gone.count
       where (until, queue, name, cancelled) = (v_gone.until, v_gone.queue, v_gone.name, v_gone.cancelled);
       delete from "millrace".segment
       where (until, queue, name, cancelled) = (v_gone.until, v_gone.queue, v_gone.name, v_gone.cancelled) and count <= 0;
     end loop;
     return null;
   end $$;


--
-- Name: activity; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.activity (
    at timestamp with time zone NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    started integer NOT NULL,
    waited double precision NOT NULL,
    completed integer NOT NULL,
    retried integer NOT NULL,
    dead integer NOT NULL
);


--
-- Name: actor_locks; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_locks (
    shard_id character varying(50) NOT NULL,
    address character varying(255) NOT NULL,
    acquired_at timestamp without time zone NOT NULL
);


--
-- Name: actor_messages; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_messages (
    id bigint NOT NULL,
    rowid bigint NOT NULL,
    message_id character varying(255),
    shard_id character varying(50) NOT NULL,
    entity_type character varying(150) NOT NULL,
    entity_id character varying(255) NOT NULL,
    kind integer NOT NULL,
    tag character varying(50),
    payload text,
    headers text,
    trace_id character varying(32),
    span_id character varying(16),
    sampled boolean,
    processed boolean DEFAULT false NOT NULL,
    request_id bigint NOT NULL,
    reply_id bigint,
    last_reply_id bigint,
    last_read timestamp with time zone,
    deliver_at bigint,
    crashes smallint DEFAULT 0 NOT NULL
);


--
-- Name: actor_messages_rowid_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

CREATE SEQUENCE millrace.actor_messages_rowid_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: actor_messages_rowid_seq; Type: SEQUENCE OWNED BY; Schema: millrace; Owner: -
--

ALTER SEQUENCE millrace.actor_messages_rowid_seq OWNED BY millrace.actor_messages.rowid;


--
-- Name: actor_migrations; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_migrations (
    migration_id integer NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    name text NOT NULL
);


--
-- Name: actor_replies; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_replies (
    id bigint NOT NULL,
    rowid bigint NOT NULL,
    kind integer,
    request_id bigint NOT NULL,
    payload text NOT NULL,
    sequence integer,
    acked boolean DEFAULT false NOT NULL
);


--
-- Name: actor_replies_rowid_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

CREATE SEQUENCE millrace.actor_replies_rowid_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: actor_replies_rowid_seq; Type: SEQUENCE OWNED BY; Schema: millrace; Owner: -
--

ALTER SEQUENCE millrace.actor_replies_rowid_seq OWNED BY millrace.actor_replies.rowid;


--
-- Name: actor_runner_migrations; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_runner_migrations (
    migration_id integer NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    name text NOT NULL
);


--
-- Name: actor_runners; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_runners (
    machine_id integer NOT NULL,
    address character varying(255) NOT NULL,
    runner text NOT NULL,
    healthy boolean DEFAULT true NOT NULL,
    last_heartbeat timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: actor_runners_machine_id_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

CREATE SEQUENCE millrace.actor_runners_machine_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: actor_runners_machine_id_seq; Type: SEQUENCE OWNED BY; Schema: millrace; Owner: -
--

ALTER SEQUENCE millrace.actor_runners_machine_id_seq OWNED BY millrace.actor_runners.machine_id;


--
-- Name: actor_state; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_state (
    actor text NOT NULL,
    id text NOT NULL,
    state json NOT NULL
)
WITH (fillfactor='70');


--
-- Name: actor_state_migrations; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_state_migrations (
    migration_id integer NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    name text NOT NULL
);


--
-- Name: cache; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.cache (
    key text NOT NULL COLLATE pg_catalog."C",
    value json,
    expires_at timestamp with time zone
);


--
-- Name: claim_token; Type: SEQUENCE; Schema: millrace; Owner: -
--

CREATE SEQUENCE millrace.claim_token
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: dead; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.dead (
    id bigint NOT NULL,
    enqueued_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    finished_at timestamp with time zone NOT NULL,
    token bigint,
    priority integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    payload json,
    errors jsonb,
    crashes integer DEFAULT 0 NOT NULL,
    pending integer,
    ordered boolean DEFAULT false NOT NULL,
    dedupe_key text COLLATE pg_catalog."C",
    trace text,
    reason text NOT NULL,
    reason_group text GENERATED ALWAYS AS (regexp_replace("substring"(
CASE
    WHEN ((length('é'::text) > 1) AND (octet_length(reason) > 200)) THEN regexp_replace("left"(reason, 201), '[^\x80-\xbf][\x80-\xbf]*$'::text, ''::text)
    ELSE "left"(reason, 200)
END, '^[^
]*'::text), '(?<![A-Za-z0-9_-])(?![45][0-9]{2}(?![A-Za-z0-9_-]))[A-Za-z_-]*[0-9][A-Za-z0-9_-]*'::text, '#'::text, 'g'::text)) STORED COLLATE pg_catalog."C"
);


--
-- Name: dedupe; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.dedupe (
    job_id bigint NOT NULL,
    previous_id bigint,
    name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: ended; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.ended (
    id bigint NOT NULL,
    token bigint,
    had_needs boolean NOT NULL,
    state text NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    dedupe_key text COLLATE pg_catalog."C",
    payload json,
    result json,
    reason text
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

ALTER TABLE ONLY millrace.ended REPLICA IDENTITY FULL;


--
-- Name: history; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.history (
    id bigint NOT NULL,
    enqueued_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    finished_at timestamp with time zone NOT NULL,
    token bigint,
    priority integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    payload json,
    errors jsonb,
    cancelled boolean DEFAULT false NOT NULL,
    result json,
    unstored text
);


--
-- Name: hold; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.hold (
    until timestamp with time zone NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    reason text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

ALTER TABLE ONLY millrace.hold REPLICA IDENTITY FULL;


--
-- Name: job_id; Type: SEQUENCE; Schema: millrace; Owner: -
--

CREATE SEQUENCE millrace.job_id
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: jobs; Type: VIEW; Schema: millrace; Owner: -
--

CREATE VIEW millrace.jobs AS
 SELECT waiting.id,
    waiting.queue,
    waiting.name,
    'waiting'::text AS state,
    waiting.payload,
    NULL::json AS result,
    waiting.key,
    waiting.priority,
    waiting.attempts,
    waiting.errors,
    NULL::text AS reason,
    waiting.enqueued_at,
    waiting.run_at,
    NULL::timestamp with time zone AS started_at,
    NULL::timestamp with time zone AS finished_at
   FROM millrace.waiting
UNION ALL
 SELECT running.id,
    running.queue,
    running.name,
    'running'::text AS state,
    running.payload,
    NULL::json AS result,
    running.key,
    running.priority,
    running.attempts,
    running.errors,
    NULL::text AS reason,
    running.enqueued_at,
    running.run_at,
    running.started_at,
    NULL::timestamp with time zone AS finished_at
   FROM millrace.running
UNION ALL
 SELECT history.id,
    history.queue,
    history.name,
    'completed'::text AS state,
    history.payload,
    history.result,
    history.key,
    history.priority,
    history.attempts,
    history.errors,
    history.unstored AS reason,
    history.enqueued_at,
    NULL::timestamp with time zone AS run_at,
    history.started_at,
    history.finished_at
   FROM millrace.history
  WHERE (NOT history.cancelled)
UNION ALL
 SELECT history.id,
    history.queue,
    history.name,
    'cancelled'::text AS state,
    history.payload,
    NULL::json AS result,
    history.key,
    history.priority,
    history.attempts,
    history.errors,
    NULL::text AS reason,
    history.enqueued_at,
    NULL::timestamp with time zone AS run_at,
    history.started_at,
    history.finished_at
   FROM millrace.history
  WHERE history.cancelled
UNION ALL
 SELECT dead.id,
    dead.queue,
    dead.name,
    'dead'::text AS state,
    dead.payload,
    NULL::json AS result,
    dead.key,
    dead.priority,
    dead.attempts,
    dead.errors,
    dead.reason,
    dead.enqueued_at,
    NULL::timestamp with time zone AS run_at,
    dead.started_at,
    dead.finished_at
   FROM millrace.dead;


--
-- Name: loop; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.loop (
    name text NOT NULL COLLATE pg_catalog."C",
    slot integer NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL,
    until timestamp with time zone NOT NULL
);


--
-- Name: migrations; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.migrations (
    migration_id integer NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    name text NOT NULL
);


--
-- Name: override; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.override (
    name text NOT NULL COLLATE pg_catalog."C",
    limits jsonb NOT NULL
);


--
-- Name: pause; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.pause (
    queue text NOT NULL COLLATE pg_catalog."C",
    since timestamp with time zone NOT NULL
);


--
-- Name: renewal; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.renewal (
    token bigint NOT NULL,
    until timestamp with time zone NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: schedule; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.schedule (
    name text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    job text NOT NULL COLLATE pg_catalog."C",
    expression text NOT NULL,
    zone text NOT NULL,
    version text NOT NULL,
    cursor timestamp with time zone NOT NULL,
    next_at timestamp with time zone,
    last_job_id bigint,
    run_requested boolean DEFAULT false NOT NULL,
    skipped bigint DEFAULT 0 NOT NULL,
    skips jsonb DEFAULT '[]'::jsonb NOT NULL
);


--
-- Name: segment; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.segment (
    until timestamp with time zone NOT NULL,
    first_at timestamp with time zone NOT NULL,
    last_at timestamp with time zone NOT NULL,
    count integer NOT NULL,
    cancelled boolean NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: segment_cursor; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.segment_cursor (
    only_row boolean DEFAULT true NOT NULL,
    until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    settled timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    proposed timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    writers text[] DEFAULT '{}'::text[] NOT NULL,
    CONSTRAINT segment_cursor_only_row_check CHECK (only_row)
);


--
-- Name: starts; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.starts (
    at timestamp with time zone NOT NULL,
    total bigint NOT NULL,
    count integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: turn; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.turn (
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);

ALTER TABLE ONLY millrace.turn REPLICA IDENTITY FULL;


--
-- Name: worker; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.worker (
    id text NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    host text NOT NULL,
    pid integer NOT NULL,
    concurrency integer NOT NULL,
    jobs jsonb NOT NULL,
    schedules jsonb NOT NULL,
    started_at timestamp with time zone NOT NULL,
    seen_at timestamp with time zone NOT NULL
);


--
-- Name: actor_messages rowid; Type: DEFAULT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_messages ALTER COLUMN rowid SET DEFAULT nextval('millrace.actor_messages_rowid_seq'::regclass);


--
-- Name: actor_replies rowid; Type: DEFAULT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_replies ALTER COLUMN rowid SET DEFAULT nextval('millrace.actor_replies_rowid_seq'::regclass);


--
-- Name: actor_runners machine_id; Type: DEFAULT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_runners ALTER COLUMN machine_id SET DEFAULT nextval('millrace.actor_runners_machine_id_seq'::regclass);


--
-- Data for Name: activity; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.activity VALUES ('2026-12-31 08:05:00+00', 'default', 'echo', 1, 9.844999999999999, 1, 0, 0);
INSERT INTO millrace.activity VALUES ('2026-12-31 08:05:00+00', 'default', 'flaky', 2, 7.894, 0, 1, 1);


--
-- Data for Name: actor_locks; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: actor_messages; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_messages VALUES (13713389207643052, 1, NULL, 'default:95', 'millrace-actor', 'counter/one', 0, 'Deliver', '{"actor":"counter","id":"one","tag":"Add","payload":"{\"amount\":1}","asked":true}', '{}', NULL, NULL, NULL, true, 13713389207643052, NULL, 264302814926352384, '2026-12-31 08:05:01.577969+00', NULL, 0);
INSERT INTO millrace.actor_messages VALUES (7879213782788945481, 2, NULL, 'default:95', 'millrace-actor', 'counter/one', 0, 'Deliver', '{"actor":"counter","id":"one","tag":"Add","payload":"{\"amount\":10}","asked":false}', '{}', NULL, NULL, NULL, false, 7879213782788945481, NULL, NULL, NULL, NULL, 0);


--
-- Data for Name: actor_migrations; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_migrations VALUES (1, '2026-12-31 08:05:01.397505+00', 'create_tables');
INSERT INTO millrace.actor_migrations VALUES (2, '2026-12-31 08:05:01.397505+00', 'entity_type_size');
INSERT INTO millrace.actor_migrations VALUES (3, '2026-12-31 08:05:01.397505+00', 'pg_messages_rowid_index');
INSERT INTO millrace.actor_migrations VALUES (4, '2026-12-31 08:05:01.397505+00', 'mssql_lookup_indexes');
INSERT INTO millrace.actor_migrations VALUES (5, '2026-12-31 08:05:01.397505+00', 'retention_index');
INSERT INTO millrace.actor_migrations VALUES (6, '2026-12-31 08:05:01.397505+00', 'address_index');


--
-- Data for Name: actor_replies; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_replies VALUES (264302814926352384, 1, 0, 13713389207643052, '{"_tag":"Success","value":{"_tag":"Done","value":"1"}}', NULL, false);


--
-- Data for Name: actor_runner_migrations; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_runner_migrations VALUES (1, '2026-12-31 08:05:01.397505+00', 'create_tables');


--
-- Data for Name: actor_runners; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: actor_state; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_state VALUES ('counter', 'one', '1');


--
-- Data for Name: actor_state_migrations; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_state_migrations VALUES (1, '2026-12-31 08:05:01.397505+00', 'create_state');


--
-- Data for Name: cache; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: dead; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.dead VALUES (2, '2026-12-31 08:05:01.518362+00', '2026-12-31 08:05:01.523046+00', '2026-12-31 08:05:01.541428+00', 2, 0, 1, 'default', 'flaky', NULL, '"dead"', '[{"at": 1798704301540, "attempt": 1, "message": "not yet"}]', 0, NULL, false, NULL, NULL, 'not yet', DEFAULT);


--
-- Data for Name: dedupe; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.dedupe VALUES (8, 4, 'echo', 'latest');


--
-- Data for Name: dependency; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.dependency VALUES (8, 4, false, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.dependency VALUES (14, 10, true, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.dependency VALUES (14, 4, true, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.dependency VALUES (14, 1, true, 'completed', 'echo', '{"text":"NUL \u0000, a lone \ud800, 🌊","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', '{"text":"NUL \u0000, a lone \ud800, 🌊","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL);


--
-- Data for Name: ended; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: history; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.history VALUES (1, '2026-12-31 08:05:01.503692+00', '2026-12-31 08:05:01.513537+00', '2026-12-31 08:05:01.531526+00', 1, 0, 1, 'default', 'echo', NULL, '{"text":"NUL \u0000, a lone \ud800, 🌊","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, false, '{"text":"NUL \u0000, a lone \ud800, 🌊","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL);
INSERT INTO millrace.history VALUES (11, '2026-12-31 08:05:01.679801+00', NULL, '2026-12-31 08:05:01.681631+00', NULL, 0, 0, 'default', 'echo', NULL, '{"text":"cancelled","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, true, NULL, NULL);


--
-- Data for Name: hold; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: loop; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: migrations; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.migrations VALUES (1, '2026-12-31 08:05:01.292332+00', 'millrace');


--
-- Data for Name: override; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.override VALUES ('echo', '{"maxConcurrency": 2}');


--
-- Data for Name: pause; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.pause VALUES ('paused', '2026-12-31 08:05:01.682768+00');


--
-- Data for Name: renewal; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.renewal VALUES (1, '2026-12-31 08:06:01.553199+00');


--
-- Data for Name: running; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.running VALUES (4, '2026-12-31 08:05:01.638523+00', '2026-12-31 08:05:01.638523+00', 4, 4, 0, 0, 0, NULL, false, 'default', 'echo', NULL, 'latest', NULL, '{"text":"running","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, '2026-12-31 08:05:01.649459+00', '2026-12-31 08:05:01.650459+00', false, NULL);
INSERT INTO millrace.running VALUES (5, '2026-12-31 08:05:01.667054+00', '2026-12-31 08:05:01.667054+00', 5, 5, 0, 0, 0, NULL, true, 'default', 'step', 'one key', NULL, NULL, '1', NULL, '2026-12-31 08:05:01.669558+00', '2026-12-31 08:05:01.670558+00', false, NULL);


--
-- Data for Name: schedule; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.schedule VALUES ('yearly', 'default', 'yearly', '0 0 1 1 *', 'Europe/Oslo', '0 0 1 1 * false earlier Europe/Oslo', '2026-12-31 08:05:01.516+00', '2026-12-31 23:00:00+00', NULL, false, 0, '[]');


--
-- Data for Name: segment; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: segment_cursor; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.segment_cursor VALUES (true, '-infinity', '-infinity', '-infinity', '{}');


--
-- Data for Name: starts; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: turn; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: waiting; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.waiting VALUES (3, '2125-07-25 08:05:01.557581+00', '2026-12-31 08:05:01.550903+00', 3, 3, 0, 1, 0, NULL, false, 'default', 'flaky', NULL, NULL, NULL, '"retry"', '[{"at": 1798704301557, "attempt": 1, "message": "not yet"}]', 'delayed');
INSERT INTO millrace.waiting VALUES (6, '2026-12-31 08:05:01.667054+00', '2026-12-31 08:05:01.667054+00', 6, NULL, 0, 0, 0, NULL, true, 'default', 'step', 'one key', NULL, NULL, '2', NULL, 'ready');
INSERT INTO millrace.waiting VALUES (7, '2026-12-31 08:05:01.667054+00', '2026-12-31 08:05:01.667054+00', 7, NULL, 0, 0, 0, NULL, true, 'default', 'step', 'one key', NULL, NULL, '3', NULL, 'ready');
INSERT INTO millrace.waiting VALUES (8, '2026-12-31 08:05:01.673899+00', '2026-12-31 08:05:01.673899+00', 8, NULL, 0, 0, 0, 1, false, 'default', 'echo', NULL, 'latest', NULL, '{"text":"successor","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, 'blocked');
INSERT INTO millrace.waiting VALUES (9, '2026-12-31 08:05:01.677498+00', '2026-12-31 08:05:01.677498+00', 9, NULL, -1, 0, 0, NULL, false, 'default', 'echo', NULL, NULL, NULL, '{"text":"ready","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, 'ready');
INSERT INTO millrace.waiting VALUES (10, '2999-01-01 00:00:00+00', '2026-12-31 08:05:01.678742+00', 10, NULL, 0, 0, 0, NULL, false, 'default', 'echo', NULL, NULL, NULL, '{"text":"delayed","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, 'delayed');
INSERT INTO millrace.waiting VALUES (12, '2026-12-31 08:05:01.680571+00', '2026-12-31 08:05:01.680571+00', 12, NULL, 0, 0, 0, NULL, false, 'paused', 'held', NULL, NULL, NULL, NULL, NULL, 'ready');
INSERT INTO millrace.waiting VALUES (13, '2026-12-31 08:05:06.704725+00', '2026-12-31 08:05:01.704725+00', 13, NULL, 0, 0, 0, NULL, false, 'millrace-actors', 'actor-message', NULL, NULL, NULL, '{"actor":"counter","id":"one","message":"Add","payload":{"amount":100}}', NULL, 'delayed');
INSERT INTO millrace.waiting VALUES (14, '2026-12-31 08:05:01.711255+00', '2026-12-31 08:05:01.711255+00', 14, NULL, 0, 0, 0, 2, false, 'default', 'gather', NULL, NULL, NULL, NULL, NULL, 'blocked');


--
-- Data for Name: worker; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Name: actor_messages_rowid_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.actor_messages_rowid_seq', 2, true);


--
-- Name: actor_replies_rowid_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.actor_replies_rowid_seq', 1, true);


--
-- Name: actor_runners_machine_id_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.actor_runners_machine_id_seq', 1, false);


--
-- Name: claim_token; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.claim_token', 5, true);


--
-- Name: job_id; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.job_id', 14, true);


--
-- Name: activity activity_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (at, queue, name);


--
-- Name: actor_locks actor_locks_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_locks
    ADD CONSTRAINT actor_locks_pkey PRIMARY KEY (shard_id);


--
-- Name: actor_messages actor_messages_message_id_key; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_messages
    ADD CONSTRAINT actor_messages_message_id_key UNIQUE (message_id);


--
-- Name: actor_messages actor_messages_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_messages
    ADD CONSTRAINT actor_messages_pkey PRIMARY KEY (id);


--
-- Name: actor_migrations actor_migrations_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_migrations
    ADD CONSTRAINT actor_migrations_pkey PRIMARY KEY (migration_id);


--
-- Name: actor_replies actor_replies_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_replies
    ADD CONSTRAINT actor_replies_pkey PRIMARY KEY (id);


--
-- Name: actor_replies actor_replies_request_id_kind_key; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_replies
    ADD CONSTRAINT actor_replies_request_id_kind_key UNIQUE (request_id, kind);


--
-- Name: actor_replies actor_replies_request_id_sequence_key; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_replies
    ADD CONSTRAINT actor_replies_request_id_sequence_key UNIQUE (request_id, sequence);


--
-- Name: actor_runner_migrations actor_runner_migrations_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_runner_migrations
    ADD CONSTRAINT actor_runner_migrations_pkey PRIMARY KEY (migration_id);


--
-- Name: actor_runners actor_runners_address_key; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_runners
    ADD CONSTRAINT actor_runners_address_key UNIQUE (address);


--
-- Name: actor_runners actor_runners_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_runners
    ADD CONSTRAINT actor_runners_pkey PRIMARY KEY (machine_id);


--
-- Name: actor_state_migrations actor_state_migrations_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_state_migrations
    ADD CONSTRAINT actor_state_migrations_pkey PRIMARY KEY (migration_id);


--
-- Name: actor_state actor_state_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_state
    ADD CONSTRAINT actor_state_pkey PRIMARY KEY (actor, id);


--
-- Name: cache cache_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.cache
    ADD CONSTRAINT cache_pkey PRIMARY KEY (key);


--
-- Name: dead dead_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.dead
    ADD CONSTRAINT dead_pkey PRIMARY KEY (id);


--
-- Name: dedupe dedupe_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.dedupe
    ADD CONSTRAINT dedupe_pkey PRIMARY KEY (name, key);


--
-- Name: dependency dependency_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.dependency
    ADD CONSTRAINT dependency_pkey PRIMARY KEY (job_id, needs_id);


--
-- Name: history history_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);


--
-- Name: loop loop_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.loop
    ADD CONSTRAINT loop_pkey PRIMARY KEY (name, slot);


--
-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (migration_id);


--
-- Name: override override_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.override
    ADD CONSTRAINT override_pkey PRIMARY KEY (name);


--
-- Name: pause pause_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.pause
    ADD CONSTRAINT pause_pkey PRIMARY KEY (queue);


--
-- Name: renewal renewal_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.renewal
    ADD CONSTRAINT renewal_pkey PRIMARY KEY (token);


--
-- Name: running running_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.running
    ADD CONSTRAINT running_pkey PRIMARY KEY (id);


--
-- Name: schedule schedule_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.schedule
    ADD CONSTRAINT schedule_pkey PRIMARY KEY (name);


--
-- Name: segment_cursor segment_cursor_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.segment_cursor
    ADD CONSTRAINT segment_cursor_pkey PRIMARY KEY (only_row);


--
-- Name: segment segment_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.segment
    ADD CONSTRAINT segment_pkey PRIMARY KEY (until, queue, name, cancelled);


--
-- Name: starts starts_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.starts
    ADD CONSTRAINT starts_pkey PRIMARY KEY (name, subject, at);


--
-- Name: waiting waiting_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.waiting
    ADD CONSTRAINT waiting_pkey PRIMARY KEY (id);


--
-- Name: worker worker_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.worker
    ADD CONSTRAINT worker_pkey PRIMARY KEY (id);


--
-- Name: actor_messages_address_idx; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX actor_messages_address_idx ON millrace.actor_messages USING btree (entity_type, entity_id, tag);


--
-- Name: actor_messages_mailbox_idx; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX actor_messages_mailbox_idx ON millrace.actor_messages USING btree (entity_id, rowid) WHERE (NOT processed);


--
-- Name: actor_messages_request_id_idx; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX actor_messages_request_id_idx ON millrace.actor_messages USING btree (request_id);


--
-- Name: actor_messages_retention_idx; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX actor_messages_retention_idx ON millrace.actor_messages USING btree (entity_type, processed, last_reply_id);


--
-- Name: actor_messages_rowid_idx; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX actor_messages_rowid_idx ON millrace.actor_messages USING btree (rowid) WHERE (NOT processed);


--
-- Name: actor_messages_shard_idx; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX actor_messages_shard_idx ON millrace.actor_messages USING btree (shard_id, processed, last_read, deliver_at);


--
-- Name: actor_replies_request_lookup_idx; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX actor_replies_request_lookup_idx ON millrace.actor_replies USING btree (request_id, kind, acked);


--
-- Name: cache_expiry; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX cache_expiry ON millrace.cache USING btree (expires_at) WHERE (expires_at IS NOT NULL);


--
-- Name: dead_finished; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX dead_finished ON millrace.dead USING btree (finished_at, id);


--
-- Name: dependency_open; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX dependency_open ON millrace.dependency USING btree (needs_id) WHERE (state IS NULL);


--
-- Name: ended_id; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX ended_id ON millrace.ended USING btree (id);


--
-- Name: history_finished; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX history_finished ON millrace.history USING btree (finished_at);


--
-- Name: hold_key; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX hold_key ON millrace.hold USING btree (name, key, until);


--
-- Name: hold_until; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX hold_until ON millrace.hold USING btree (queue, until);


--
-- Name: running_key; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX running_key ON millrace.running USING btree (name, key) WHERE (key IS NOT NULL);


--
-- Name: running_name; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX running_name ON millrace.running USING btree (name, token) WHERE (token > 0);


--
-- Name: turn_key; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX turn_key ON millrace.turn USING btree (queue, name, key);


--
-- Name: waiting_delayed; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX waiting_delayed ON millrace.waiting USING btree (queue, run_at) WHERE (stage = 'delayed'::millrace.stage);


--
-- Name: waiting_keyed; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX waiting_keyed ON millrace.waiting USING btree (queue, name, key, priority, place) WHERE ((key IS NOT NULL) AND ((stage = 'ready'::millrace.stage) OR ordered));


--
-- Name: waiting_ready; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX waiting_ready ON millrace.waiting USING btree (queue, name, priority, run_at, id) WHERE ((stage = 'ready'::millrace.stage) AND (key IS NULL) AND (crashes < 2));


--
-- Name: waiting_suspect; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX waiting_suspect ON millrace.waiting USING btree (queue, name, id) WHERE ((stage = 'ready'::millrace.stage) AND (crashes >= 2));


--
-- Name: history uncount; Type: TRIGGER; Schema: millrace; Owner: -
--

CREATE TRIGGER uncount AFTER DELETE ON millrace.history REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION millrace.uncount();


--
-- Name: history uncount_all; Type: TRIGGER; Schema: millrace; Owner: -
--

CREATE TRIGGER uncount_all AFTER TRUNCATE ON millrace.history FOR EACH STATEMENT EXECUTE FUNCTION millrace.uncount();


--
-- PostgreSQL database dump complete
--


