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
-- Name: horizon; Type: TYPE; Schema: millrace; Owner: -
--

CREATE TYPE millrace.horizon AS (
	xid xid8,
	id bigint,
	open xid8[],
	found boolean
);


--
-- Name: span; Type: TYPE; Schema: millrace; Owner: -
--

CREATE TYPE millrace.span AS (
	priority integer,
	run_at timestamp with time zone,
	id bigint,
	last_priority integer
);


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
	token bigint,
	spans millrace.span[],
	turns millrace.horizon,
	gates millrace.horizon,
	key_token bigint,
	shared_token bigint,
	version integer,
	last_gate text COLLATE pg_catalog."C",
	gated boolean,
	root text COLLATE pg_catalog."C",
	names text[] COLLATE pg_catalog."C"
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
    v_job   "millrace".running;
    v_plain boolean;
  begin
    -- A handler that cancels its own job completes it: refusing would roll the cancel back, and run it again for ever.
    delete from "millrace".running
    where id = p_id and token = p_token and (not cancelled or cancel_xid = pg_current_xact_id()) and 
  case when p_max_idle is null
         or (current_setting('idle_in_transaction_session_timeout') <> '0' and current_setting('idle_in_transaction_session_timeout')::interval <= (p_max_idle) * interval '1 millisecond')
       then true else set_config('idle_in_transaction_session_timeout', p_max_idle::text, true) <> '' end
    returning * into v_job;
    if not found then
      if p_again and (exists (select from "millrace".history where id = p_id and token = p_token and not cancelled) or
                      exists (select from "millrace".ended where id = p_id and token = p_token and state = 'completed')) then
        return;
      end if;
      raise exception 'millrace: the lease of job % was lost', p_id using errcode = 'MR001';
    end if;
    insert into "millrace".history (id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, version, attempts, finished_at, result, unstored, expires)
    select v_job.id, v_job.enqueued_at, v_job.started_at, v_job.token, v_job.priority, v_job.queue, v_job.name, v_job.key, v_job.payload, v_job.errors, v_job.version, v_job.attempts + 1, "millrace".clock(), p_result, p_unstored, nullif(v_job.keep ? 'retention', false)
    where coalesce((v_job.keep ->> 'retention')::float8 > 0, p_keep)
    returning key is null and v_job.keep is null and (
  v_job.dedupe_key is not null or v_job.pending is not null or (select needs_id from "millrace".dependency where needs_id between p_id and p_id and state is null order by needs_id limit 1) = p_id
  or (select current_setting('transaction_isolation') <> 'read committed')) is not true into v_plain;
    if v_plain is not true then
      if v_job.keep is not null then perform "millrace".keep_until(v_job, true); end if;
      perform "millrace".pass_on(v_job, 'completed', p_unstored, p_result, not coalesce((v_job.keep ->> 'retention')::float8 > 0, p_keep));
      if not p_keep then perform "millrace".forget_jobs(array[p_id]); end if;
    end if;
  end $$;


--
-- Name: actor_announce(jsonb, integer[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.actor_announce(p_host jsonb, p_gained integer[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
  declare
    v_left int[] := array(
      select distinct shard from "millrace".actor_host, unnest(shards) as shard where id <> p_host ->> 'id' and shard = any (p_gained));
  begin
    if v_left <> '{}' then
      update "millrace".actor_mailbox set crashes = crashes + 1 where ctid = any (array(
        select ctid from "millrace".actor_mailbox where crashes < 2 and (key, id) in (
          select key, min(id) from "millrace".actor_mailbox group by key having get_byte(sha256(convert_to(key, 'UTF8')), 0) = any (v_left)
          order by key limit 10000)
        for update skip locked));
      update "millrace".actor_host set shards = array(select unnest(shards) except select unnest(v_left))
      where id in (select id from "millrace".actor_host where id <> p_host ->> 'id' and shards && v_left for update skip locked);
    end if;
    insert into "millrace".actor_host (id, seen_at, host, pid, address, actors, shards)
    select id, now(), host, pid, address, actors, shards from jsonb_populate_record(null::"millrace".actor_host, p_host)
    on conflict (id) do update set seen_at = excluded.seen_at, actors = excluded.actors, shards = excluded.shards;
  end $$;


--
-- Name: actor_commit(jsonb, jsonb, jsonb, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.actor_commit(p_actors jsonb, p_turns jsonb, p_tells jsonb, p_jobs jsonb) RETURNS text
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
    v_lost     int[];
    v_states   tid[];
    v_messages tid[];
    v_owners   int[];
    v_first    boolean;
  begin
    select coalesce(array_agg(n) filter (where locked.ctid is null and (
             stamp is not null or exists (select from "millrace".actor_state where actor = split_part(key, '/', 1) collate "default" and id = substr(key, strpos(key, '/') + 1) collate "default" offset 0))), '{}'),
           array_agg(locked.ctid), bool_or(stamp is null and version is not null)
    into v_lost, v_states, v_first
    from jsonb_to_recordset(p_actors) as given (n int, key text, stamp text, version int)
    left join lateral (
      select ctid from "millrace".actor_state where actor = split_part(key, '/', 1) collate "default" and id = substr(key, strpos(key, '/') + 1) collate "default" and xmin::text = stamp for update skip locked
    ) as locked on true;

    select v_lost || array_agg(n) filter (where locked.ctid is null), array_agg(locked.ctid), array_agg(n)
    into v_lost, v_messages, v_owners
    from jsonb_to_recordset(p_turns) as turn (n int, key text, id bigint)
    left join lateral (
      select ctid from "millrace".actor_mailbox where key = turn.key and id = turn.id and n <> all (v_lost) for update skip locked
    ) as locked on true;

    if v_first then
      with first as (
        select * from jsonb_to_recordset(p_actors) as given (n int, key text, stamp text, text text, version int)
        where stamp is null and version is not null and n <> all (v_lost)
      ), inserted as (
        insert into "millrace".actor_state (actor, id, state, version)
        select split_part(key, '/', 1), substr(key, strpos(key, '/') + 1), text::json, version from first order by key
        on conflict do nothing
        returning actor || '/' || id
      )
      select v_lost || array_agg(n) into v_lost from first where key not in (select * from inserted);
    end if;

    with states as (
      update "millrace".actor_state as saved set state = given.text::json, version = given.version
      from jsonb_to_recordset(p_actors) as given (n int, text text, version int)
      where saved.ctid = v_states[n] and given.version is not null and n <> all (v_lost)
    ), handled as (
      delete from "millrace".actor_mailbox
      where ctid = any (array(select at from unnest(v_messages, v_owners) as turn (at, n) where n <> all (v_lost)))
    )
    insert into "millrace".actor_reply (ask, reply)
    select ask, reply from jsonb_to_recordset(p_turns) as turn (n int, ask text, reply text)
    where ask is not null and n <> all (v_lost);

    if p_tells <> '[]' or p_jobs <> '[]' then perform "millrace".actor_output(p_tells, p_jobs, v_lost); end if;
    return json_build_array(pg_current_xact_id()::xid::text, v_lost)::text;
  end $$;


--
-- Name: actor_commit_one(text, bigint, text, text, text, integer, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.actor_commit_one(p_key text, p_id bigint, p_reply text, p_stamp text, p_text text, p_version integer, p_delete boolean) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
  declare
    v_stamp text;
    v_ask   text;
    v_won   boolean;
  begin
    -- The message before the state, as actor_remove locks them.
    delete from "millrace".actor_mailbox where key = p_key and id = p_id returning ask into v_ask;
    v_won := found;
    if p_text is null then
      select xmin::text into v_stamp from "millrace".actor_state where actor = split_part(p_key, '/', 1) collate "default" and id = substr(p_key, strpos(p_key, '/') + 1) collate "default" for update;
      v_won := v_won and v_stamp is not distinct from p_stamp;
      if p_delete then delete from "millrace".actor_state where actor = split_part(p_key, '/', 1) collate "default" and id = substr(p_key, strpos(p_key, '/') + 1) collate "default" returning null into v_stamp; end if;
    elsif p_stamp is null then
      insert into "millrace".actor_state (actor, id, state, version)
      values (split_part(p_key, '/', 1), substr(p_key, strpos(p_key, '/') + 1), p_text::json, p_version)
      on conflict do nothing returning xmin::text into v_stamp;
    else
      update "millrace".actor_state set state = p_text::json, version = p_version
      where actor = split_part(p_key, '/', 1) collate "default" and id = substr(p_key, strpos(p_key, '/') + 1) collate "default" and xmin::text = p_stamp returning xmin::text into v_stamp;
    end if;
    if not v_won or p_text is not null and v_stamp is null then
      raise exception 'millrace: another writer came first' using errcode = 'MR100';
    end if;
    if v_ask is not null then insert into "millrace".actor_reply (ask, reply) values (v_ask, p_reply); end if;
    return v_stamp;
  end $$;


--
-- Name: actor_open(text, bigint, integer, jsonb, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.actor_open(p_key text, p_id bigint, p_max_idle integer, p_tells jsonb, p_jobs jsonb) RETURNS void
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
  begin
    perform 
  case when p_max_idle is null
         or (current_setting('idle_in_transaction_session_timeout') <> '0' and current_setting('idle_in_transaction_session_timeout')::interval <= (p_max_idle) * interval '1 millisecond')
       then true else set_config('idle_in_transaction_session_timeout', p_max_idle::text, true) <> '' end, pg_advisory_xact_lock(hashtextextended('"millrace".actor/' || p_key, 0));
    if not exists (select from "millrace".actor_mailbox where key = p_key and id = p_id) then
      raise exception 'millrace: the message has gone' using errcode = 'MR100';
    end if;
    if p_tells <> '[]' or p_jobs <> '[]' then perform "millrace".actor_output(p_tells, p_jobs, '{}'); end if;
  end $$;


--
-- Name: actor_output(jsonb, jsonb, integer[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.actor_output(p_tells jsonb, p_jobs jsonb, p_lost integer[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
  begin
    if p_tells <> '[]' then
      insert into "millrace".actor_mailbox (key, tag, payload, timer, trace)
      select key, tag, payload, timer, trace
      from jsonb_to_recordset(p_tells) as tell (n int, key text, tag text, payload text, timer text, trace text)
      where n <> all (p_lost);
    end if;
    if p_jobs <> '[]' then
      insert into "millrace".waiting (id, place, run_at, enqueued_at, queue, name, payload, trace, stage)
      select id, nextval('"millrace".job_id'), now, now, queue, name, payload::json, trace, 'ready'
      from "millrace".clock() as now,
           jsonb_to_recordset(p_jobs) as job (n int, id bigint, queue text, name text, payload text, trace text)
      where n <> all (p_lost);
    end if;
  end $$;


--
-- Name: actor_read(pg_snapshot, text[], integer[], jsonb, boolean, text, integer, bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.actor_read(p_since pg_snapshot, p_actors text[], p_shards integer[], p_wanted jsonb, p_whole boolean, p_after text, p_each integer, p_bytes bigint) RETURNS SETOF text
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
    v_now   pg_snapshot := pg_current_snapshot();
    v_rows  int := 500;
    v_keys  text[];
    v_ids   bigint[];
    v_swept text[];
    v_over  boolean;
    v_box   record;
    v_page  record;
  begin
    select array_agg(key), array_agg(id), count(*) = 20000 into v_keys, v_ids, v_over from (
      select key, id from "millrace".actor_mailbox where xid >= pg_snapshot_xmax(p_since) and xid < pg_snapshot_xmax(v_now)
      union all
      select key, id from "millrace".actor_mailbox
      where xid = any (array(select open from pg_snapshot_xip(p_since) as open where pg_visible_in_snapshot(open, v_now)))
      limit 20000
    ) as news;

    if p_after is not null then
      v_swept := array(
        with recursive step (key) as (
          select p_after collate "C"
          union all
          select (select key from "millrace".actor_mailbox where key > step.key order by key limit 1) from step where key is not null
        ) select key from step where key is not null offset 1 limit 500);
    end if;
    return next json_build_array(v_now::text, v_over, v_swept[500])::text;

    for v_box in
      select key, case when v_over or p_whole and min(n) is null then 0 else min(low) end as low
      from (
        select key, low, n from rows from (jsonb_to_recordset(p_wanted) as (key text, low bigint)) with ordinality as wanted (key, low, n)
        union all select key, id, null from unnest(v_keys, v_ids) as news (key, id)
        union all select unnest(v_swept), 0, null
      ) as found
      group by key
      having split_part(key, '/', 1) = any (p_actors) and (p_shards is null or get_byte(sha256(convert_to(key, 'UTF8')), 0) = any (p_shards))
      order by min(n)
    loop
      if v_rows <= 0 or p_bytes <= 0 then
        return next to_json(v_box)::text;
        continue;
      end if;
      select page.*, saved.* into v_page
      from (
        select coalesce(json_agg(json_build_object(
                 'id', id, 'tag', tag, 'payload', payload, 'ask', ask, 'trace', trace, 'attempts', attempts, 'crashes', crashes
               )), '[]') as messages,
               count(*) as count, max(bytes) as bytes, max(id) as last
        from (
          select *, sum(octet_length(payload)) over (order by key, id rows unbounded preceding) as bytes
          from "millrace".actor_mailbox where key = v_box.key and id >= v_box.low order by key, id limit p_each
        ) as message
        where bytes - octet_length(payload) < 1000000
      ) as page left join (
        select xmin::text as stamp, state::text as text, version from "millrace".actor_state where actor = split_part(v_box.key, '/', 1) collate "default" and id = substr(v_box.key, strpos(v_box.key, '/') + 1) collate "default" limit 1
      ) as saved on true;
      v_rows := v_rows - v_page.count;
      p_bytes := p_bytes - coalesce(v_page.bytes, 0) - coalesce(octet_length(v_page.text), 0);
      return next json_strip_nulls(json_build_object(
        'key', v_box.key, 'low', v_box.low, 'messages', v_page.messages, 'stamp', v_page.stamp,
        'next', case when v_page.count = p_each or v_page.bytes >= 1000000 then v_page.last + 1 end,
        'state', case when v_page.stamp is not null then json_build_object('text', v_page.text, 'version', v_page.version) end
      ))::text;
    end loop;
  end $$;


--
-- Name: actor_remove(text, text, text, bigint, text, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.actor_remove(p_key text, p_timer text, p_timer_key text, p_during bigint, p_reply text, p_keep boolean) RETURNS boolean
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
    v_removed boolean := false;
    v_count   int;
  begin
    for v_pass in 1 .. case when p_timer is null then 2 else 1 end loop
      perform "millrace".cancel(job_id, name, p_keep) from "millrace".dedupe
      where name = 'actor-message' and key between p_timer_key and p_timer_key || case when p_timer is null then '~' else '' end;

      with removed as (
        delete from "millrace".actor_mailbox
        where key = p_key and id is distinct from p_during and (p_timer is null or timer = p_timer)
        returning ask
      ), replied as (
        insert into "millrace".actor_reply (ask, reply) select ask, p_reply from removed where ask is not null
      )
      select count(*) into v_count from removed;
      v_removed := v_removed or v_count > 0;
    end loop;
    if p_timer is null and p_during is null then delete from "millrace".actor_state where actor = split_part(p_key, '/', 1) collate "default" and id = substr(p_key, strpos(p_key, '/') + 1) collate "default"; end if;
    return v_removed;
  end $$;


--
-- Name: actor_replies(text[], text[], bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.actor_replies(p_asks text[], p_received text[], p_bytes bigint) RETURNS TABLE(o_ask text, o_reply text)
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
    if p_received is not null then delete from "millrace".actor_reply where ask = any (p_received); end if;
    for o_ask, o_reply in select ask, reply from "millrace".actor_reply where ask = any (p_asks) loop
      return next;
      p_bytes := p_bytes - octet_length(o_reply);
      exit when p_bytes <= 0;
    end loop;
  end $$;


--
-- Name: advance_schedule(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.advance_schedule(p jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
  begin
    return "millrace".advance_schedules(jsonb_build_array(p))::json ->> 0 <> 'stale';
  end $$;


--
-- Name: advance_schedules(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.advance_schedules(p_advances jsonb) RETURNS text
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
      from "millrace".schedule
      where name = p ->> 'name' and version = p ->> 'version' and cursor = to_timestamp((p ->> 'from')::float8 / 1000)
        and (run_requested or not v_requested) and (handover is not null or not v_handover)
      for no key update skip locked;
      if not found then
        v_results := array_append(v_results, 'stale');
        continue;
      end if;

      if v_alone and p -> 'ticks' <> '[]' and exists (
        select from "millrace".jobs where id = v_last and state in ('waiting', 'running')
          and (name = coalesce(v_template, p #> '{ticks,0,job}') ->> 'name') is true
      ) then
        v_results := array_append(v_results, 'overlapped');
        v_skips := v_skips || jsonb_build_object(
          'from', p #> '{ticks,0,at}', 'to', p #> '{ticks,-1,at}',
          'count', jsonb_array_length(p -> 'ticks'), 'reason', 'overlap');
      else
        v_results := array_append(v_results, 'advanced');
        for v_tick in select jsonb_array_elements(p -> 'ticks') loop
          v_last := ("millrace".enqueue_job(
            nextval('"millrace".job_id'), coalesce(v_template, v_tick -> 'job') || jsonb_build_object('schedule', p ->> 'name'),
            v_behind)).job_id;
          if v_alone then v_behind := v_last; end if;
        end loop;
      end if;

      update "millrace".schedule set
        queue = coalesce(v_template ->> 'queue', queue),
        cursor = to_timestamp((p ->> 'to')::float8 / 1000),
        next_at = to_timestamp((p ->> 'nextAt')::float8 / 1000),
        last_job_id = v_last,
        handover = case when not v_handover then handover end,
        run_requested = run_requested and not v_requested,
        skipped = skipped + (select coalesce(sum((skip -> 'count')::int), 0) from jsonb_array_elements(v_skips) as skip),
        skips = jsonb_path_query_array(skips || v_skips, '$[last - 19 to last]')
      where name = p ->> 'name';
    end loop;
    return to_json(v_results);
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
    perform "millrace".declare_jobs(jsonb_agg(job.value || jsonb_build_object(
      'name', job.key, 'queue', pool -> 'queue', 'keyed', pool -> 'jobs' -> job.key -> 'keyed')))
    from jsonb_array_elements(p_pools) as pool, jsonb_each(pool -> 'declared') as job
    where not exists (select from "millrace".worker where id = pool ->> 'id') having count(*) > 0;

    insert into "millrace".worker (id, queue, host, pid, concurrency, jobs, schedules, claims, started_at, seen_at)
    select id, queue, host, pid, concurrency, jobs, schedules, claims, v_now, v_now
    from jsonb_populate_recordset(null::"millrace".worker, p_pools)
    on conflict (id) do update set seen_at = excluded.seen_at, claims = excluded.claims;

    insert into "millrace".activity as a (at, queue, name, started, waited, completed, retried, dead, waits, runs)
    select to_timestamp(floor((date_part('epoch', v_now) * 1000) / 10000) * 10),
           queue, name, started, waited, completed, retried, dead, waits, runs
    from jsonb_populate_recordset(null::"millrace".activity, p_activity)
    order by queue, name  -- the same order in every process, or two could deadlock
    on conflict (at, queue, name) do update set
      started = a.started + excluded.started, waited = a.waited + excluded.waited,
      completed = a.completed + excluded.completed, retried = a.retried + excluded.retried, dead = a.dead + excluded.dead,
      waits = (
  select json_object_agg(key, count) from (
    select key, sum(value::int) as count
    from (select * from json_each_text(a.waits) union all select * from json_each_text(excluded.waits)) as bins group by key
  ) as added), runs = (
  select json_object_agg(key, count) from (
    select key, sum(value::int) as count
    from (select * from json_each_text(a.runs) union all select * from json_each_text(excluded.runs)) as bins group by key
  ) as added);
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
      v_job.attempts := v_job.attempts + 1;
      perform "millrace".end_job(v_job, 'cancelled', null, null, p_keep);
      return true;
    end if;

    if p_outcome ? 'failure' then
      -- A crash is not counted in attempts, and a retry by hand resets them. The errors' numbers go on rising.
      v_job.errors := jsonb_path_query_array(
        coalesce(v_job.errors, '[]') || (p_outcome -> 'failure' || jsonb_build_object(
          'attempt', greatest(v_job.attempts, (v_job.errors -> -1 ->> 'attempt')::int) + 1,
          'at', floor((date_part('epoch', v_now) * 1000)))),
        '$[last - 9 to last]');
    end if;
    if v_tag in ('Completed', 'Ended', 'Retry', 'Dead') then v_job.attempts := v_job.attempts + 1; end if;
    if v_tag = 'Crashed' then v_job.crashes := v_job.crashes + 1; end if;

    if v_tag = 'Completed' then
      perform "millrace".end_job(v_job, 'completed', p_outcome ->> 'unstored', (p_outcome ->> 'result')::json, p_keep);
    elsif v_tag = 'Ended' then
      perform "millrace".end_job(v_job, p_outcome ->> 'state', p_outcome ->> 'reason', (p_outcome ->> 'result')::json, p_keep);
    elsif v_tag = 'Dead' then
      perform "millrace".end_job(v_job, 'dead', p_outcome #>> '{failure,message}', null, p_keep, p_outcome @> '{"holdsKey": true}');
      perform "millrace".enqueue_job(nextval('"millrace".job_id'), alert, null) from jsonb_array_elements(p_outcome -> 'alerts') as alert;
    else
      -- Place 0 keeps it at the head of its key, even of a job with a lower id that commits late.
      if v_job.ordered then v_job.place := 0; end if;
      v_job.run_at := coalesce(v_until, v_job.run_at);
      insert into "millrace".waiting (id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep, run_at, place, attempts, crashes, token, ordered, stage)
      values (v_job.id, v_job.enqueued_at, v_job.priority, v_job.pending, v_job.queue, v_job.name, v_job.key, v_job.dedupe_key, v_job.trace, v_job.payload, v_job.errors, v_job.schedule, v_job.version, v_job.buckets, v_job.keep, v_job.run_at, v_job.place, v_job.attempts, v_job.crashes, v_job.token, v_job.ordered, case when v_until > v_now then 'delayed' else 'ready' end::"millrace".stage);
      if v_job.key is not null then 
  insert into "millrace".turn (queue, name, key, position)
  select v_job.queue, v_job.name, v_job.key, array[v_job.priority, v_job.place] where v_job.key is not null; end if;
      if v_tag = 'Suspended' then
        perform "millrace".suspend(v_job.id, p_outcome);
      elsif p_outcome ->> 'hold' = 'job' then
        insert into "millrace".hold (until, queue, name, key, reason)
        values (v_until, v_job.queue, v_job.name, null, 'nack');
      elsif p_outcome ->> 'hold' = 'key' and v_job.key is not null then
        insert into "millrace".hold (until, queue, name, key, reason)
        values (v_until, v_job.queue, v_job.name, v_job.key, 'nack');
      end if;
    end if;
    return false;
  end $_$;


--
-- Name: backlog(); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.backlog() RETURNS SETOF text
    LANGUAGE sql
    SET jit TO 'off'
    AS $$
  with renamed as (
    select name, max(root) as root from (select name, root from "millrace".declared union select root, root from "millrace".declared) as job
    where root is not null group by name
  )
  select json_build_object(
    'queue', queue, 'name', name,
    'paused', exists (select from "millrace".pause where pause.queue = job.queue),
    'ready', count(*) filter (where state = 'ready'),
    'running', count(*) filter (where state = 'running'),
    'backoff', count(*) filter (where state = 'backoff'),
    'delayed', count(*) filter (where state = 'delayed'),
    'blocked', count(*) filter (where state = 'blocked'))::text
  from (
    select queue, name, 'running' as state from "millrace".running
    union all
    select queue, name, case
      -- A run that a signal or a child's ending is about to wake counts as ready.
      when waits is not null and (exists (select from "millrace".wake where job_id = waiting.id) or exists (
        select from "millrace".dependency join "millrace".ended on ended.id = needs_id where job_id = waiting.id)) then 'ready'
      when gate is not null then case when (starts_with(gate, E'\n') and not exists (
  select from "millrace".worker where worker.queue = waiting.queue and seen_at > (select "millrace".clock()) - (20000) * interval '1 millisecond'
    and (jobs -> waiting.name ->> 'version')::int >= coalesce(waiting.version, 1))) or waiting.place > stuck.place then 'blocked' else 'ready' end
      when waits is not null and stage = 'blocked' then 'blocked'
      when stage = 'blocked' then case when exists (select from "millrace".ended) and not exists (
        select from "millrace".dependency
        where job_id = waiting.id and state is null and not exists (select from "millrace".ended where id = needs_id)
      ) then 'ready' else 'blocked' end
      when waiting.place > stuck.place then 'blocked'
      when stage = 'ready' or run_at <= (select "millrace".clock()) then 'ready'
      when token is not null and waits is null then 'backoff'
      else 'delayed' end
    from "millrace".waiting left join renamed using (name) left join (
      -- A key has one order under all the names of its job, so a job that is not being taken holds up those of the others.
      select coalesce(root, name) as root, key, min(place) as place from (
        select name, key, place from "millrace".waiting
        where ordered and (stage = 'blocked' and (gate is null or (starts_with(gate, E'\n') and not exists (
  select from "millrace".worker where worker.queue = waiting.queue and seen_at > (select "millrace".clock()) - (20000) * interval '1 millisecond'
    and (jobs -> waiting.name ->> 'version')::int >= coalesce(waiting.version, 1)))) or waits is not null and run_at > (select "millrace".clock())
          or name in (select name from renamed) and (queue in (select queue from "millrace".pause) or not exists (
  select from "millrace".worker where worker.queue = waiting.queue and seen_at > (select "millrace".clock()) - (20000) * interval '1 millisecond'
    and (jobs -> waiting.name ->> 'version')::int >= coalesce(waiting.version, 1))))
        union all select name, key, -1 from "millrace".dead where holds = 'key'
      ) as first left join renamed using (name) group by 1, 2
    ) as stuck on stuck.root = coalesce(renamed.root, name) and stuck.key = waiting.key
  ) as job
  group by queue, name order by queue, name $$;


--
-- Name: bucket_room(text, jsonb, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.bucket_room(p_bucket text, p_shared jsonb, p_running jsonb, OUT room integer, OUT opens_at timestamp with time zone, OUT throttled boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_limits jsonb := p_shared -> split_part(p_bucket, E'\n', 1);
  begin
    v_limits := jsonb_strip_nulls(v_limits || coalesce((select limits from "millrace".bucket where bucket = p_bucket), '{}'));
    throttled := coalesce(v_limits ?| '{maxPerSecond,maxPerMinute}', false);
    if throttled then
      select rate.room, rate.opens_at into room, opens_at from "millrace".throughput_room(
        '', p_bucket, (v_limits ->> 'maxPerSecond')::int, (v_limits ->> 'maxPerMinute')::int, "millrace".clock()) as rate;
    end if;
    room := least(room, (v_limits ->> 'maxConcurrency')::int - coalesce((p_running ->> p_bucket)::int, 0));
    if room < 0 then room := 0; end if;
  end $$;


--
-- Name: buckets_under(jsonb, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.buckets_under(p_shared jsonb, p_buckets jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    RETURN (SELECT jsonb_object_agg(jsonb_each.key, CASE WHEN (jsonb_each.value @> '{"by": true}'::jsonb) THEN COALESCE((buckets_under.p_buckets ->> jsonb_each.key), ''::text) ELSE ''::text END) AS jsonb_object_agg FROM jsonb_each(buckets_under.p_shared) jsonb_each(key, value));


--
-- Name: busy_lanes(text, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.busy_lanes(p_queue text, INOUT lanes jsonb, OUT searched double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_began timestamptz := clock_timestamp();
    v_names text[] := array(
      (
    with recursive step (name) as (
      select '' collate "C"
      union all
      select (select name from "millrace".waiting where stage = 'ready' and key is null and crashes < 2 and queue = p_queue and name > step.name order by name limit 1)
      from step where name is not null
    ) select rtrim(name, E'\n') from step where name <> '') union (
    with recursive step (name) as (
      select '' collate "C"
      union all
      select (select name from "millrace".waiting where stage = 'ready' and crashes >= 2 and queue = p_queue and name > step.name order by name limit 1)
      from step where name is not null
    ) select rtrim(name, E'\n') from step where name <> '') union (
    with recursive step (name) as (
      select '' collate "C"
      union all
      select (select name from "millrace".turn where true and queue = p_queue and name > step.name order by name limit 1)
      from step where name is not null
    ) select rtrim(name, E'\n') from step where name <> ''));
  begin
    searched := (date_part('epoch', clock_timestamp() - v_began) * 1000);
    select coalesce(jsonb_agg(lane), '[]') into lanes from jsonb_array_elements(lanes) as lane
    where lane ->> 'name' in (select unnest(v_names));
  end $$;


--
-- Name: cancel(bigint, text, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.cancel(p_id bigint, p_name text, p_keep boolean, OUT was text, OUT in_queue text, OUT others text[]) RETURNS record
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
    loop
      in_queue := "millrace".cancel_waiting(p_id, p_name, null, p_keep);
      if in_queue is not null then
        was := 'waiting';
        -- A later statement, so that it shows a dependant whose enqueue the cancel had to wait for.
        others := array(
          select distinct queue
          from (select job_id from "millrace".dependency where needs_id = p_id and state is null order by needs_id limit 100) as edge,
               lateral (select queue from "millrace".jobs where id = job_id offset 0) as job);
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
-- Name: cancel_waiting(bigint, text, text, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.cancel_waiting(p_id bigint, p_name text, p_reason text, p_keep boolean) RETURNS text
    LANGUAGE plpgsql
    AS $$
  declare
    v_job "millrace".running;
  begin
    delete from "millrace".waiting where id = p_id and name = coalesce(p_name, name)
    returning id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep, run_at, place, attempts, crashes, ordered into v_job.id, v_job.enqueued_at, v_job.priority, v_job.pending, v_job.queue, v_job.name, v_job.key, v_job.dedupe_key, v_job.trace, v_job.payload, v_job.errors, v_job.schedule, v_job.version, v_job.buckets, v_job.keep, v_job.run_at, v_job.place, v_job.attempts, v_job.crashes, v_job.ordered;
    if found then perform "millrace".end_job(v_job, 'cancelled', p_reason, null, p_keep); end if;
    return v_job.queue;
  end $$;


--
-- Name: checkpoint(bigint[], bigint[], text[], boolean[], text, boolean, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.checkpoint(p_ids bigint[], p_tokens bigint[], p_names text[], p_failed boolean[], p_values text, p_reset boolean, p_max_idle integer) RETURNS text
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
    v_now  timestamptz := "millrace".clock();
    v_held text;
  begin
    with held as materialized (
      select given.*
      from rows from (unnest(p_ids), unnest(p_tokens), unnest(p_names), unnest(p_failed), string_to_table(p_values, E'\n'))
        with ordinality as given (id, token, name, failed, value, n),
        lateral (select from "millrace".running where id = given.id and token = given.token and not cancelled for key share) as job
    ), written as (
      insert into "millrace".journal (job_id, at, failed, name, value)
      select id, v_now, failed, name, value::json from held on conflict do nothing
    )
    select coalesce(json_agg(n - 1), '[]') into v_held from held where 
  case when p_max_idle is null
         or (current_setting('idle_in_transaction_session_timeout') <> '0' and current_setting('idle_in_transaction_session_timeout')::interval <= (p_max_idle) * interval '1 millisecond')
       then true else set_config('idle_in_transaction_session_timeout', p_max_idle::text, true) <> '' end;
    if p_reset and v_held <> '[]' then
      update "millrace".running set attempts = 0, crashes = 0 where id = p_ids[1] and token = p_tokens[1];
    end if;
    return v_held;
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
      returning id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, version, attempts, dedupe_key, pending, (p_results ->> (width_bucket(id, p_ids) - 1))::json as result
    ), kept as (
      insert into "millrace".history (id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, version, attempts, finished_at, result)
      select id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, version, attempts + 1, v_now, result from job where p_keep
    ), turns as (
      insert into "millrace".turn (queue, name, key, position) select queue, name, key, null from job where key is not null
    )
    insert into "millrace".ended (id, token, had_needs, state, name, dedupe_key, version, payload, result)
    select id, token, pending is not null, 'completed', name, dedupe_key, version, payload, result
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
    update "millrace".dependency set (state, name, version, reason, payload, result, outcome_id) = (
      select replace(state, 'purged', 'dead'), name, version, reason, case when (coalesce(pg_column_size(ended.payload), 0) + coalesce(pg_column_size(ended.result), 0)) <= 1500 then ended.payload end, case when (coalesce(pg_column_size(ended.payload), 0) + coalesce(pg_column_size(ended.result), 0)) <= 1500 then ended.result end,
          case when not (coalesce(pg_column_size(ended.payload), 0) + coalesce(pg_column_size(ended.result), 0)) <= 1500 then "millrace".share_outcome(ended.id, ended.token, ended.payload, ended.result) end
      from "millrace".ended where id = needs_id)
    where ctid = any (p_rows);

    update "millrace".waiting set pending = pending - cardinality(p_rows) where id = p_id
    returning pending, queue, name, key, priority, place into v_job;
    if v_job.pending > 0 then return null; end if;
    update "millrace".waiting set stage = case when run_at > v_now then 'delayed' else 'ready' end::"millrace".stage, run_at = greatest(run_at, v_now) where id = p_id;
    
  insert into "millrace".turn (queue, name, key, position)
  select v_job.queue, v_job.name, v_job.key, array[v_job.priority, v_job.place] where v_job.key is not null;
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
      insert into "millrace".segment (until, first_at, last_at, count, failed, cancelled, queue, name)
      select v_until, min(finished_at), max(finished_at), count(*), count(failed), cancelled, queue, name
      from "millrace".history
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
-- Name: declare_jobs(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.declare_jobs(p_jobs jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
  declare
    v_job  record;
    v_root text;
  begin
    -- One process at a time, so that two cannot deadlock on these rows.
    perform pg_advisory_xact_lock(hashtextextended('"millrace" declared', 0));
    for v_job in
      select * from jsonb_to_recordset(p_jobs)
        as job (name text, queue text, version int, keyed boolean, ordered boolean, root text, "hasFormer" boolean)
      order by root nulls last
    loop
      insert into "millrace".declared as old (name, queue, version, keyed, ordered)
      values (v_job.name, v_job.queue, v_job.version, v_job.keyed, v_job.ordered)
      on conflict (name, queue) do update
      set version = greatest(old.version, excluded.version), keyed = excluded.keyed, ordered = excluded.ordered;

      if v_job.root is not null then
        -- A later release may have renamed the job again. Its root stands, unless this release has gone back from that name.
        v_root := coalesce((
          select root from "millrace".declared where name = v_job.root and root is not null
            and not p_jobs @> jsonb_build_array(jsonb_build_object('name', root, 'root', name)) limit 1), v_job.root);
        update "millrace".declared set root = v_root where root = v_job.name or (name, queue) = (v_job.name, v_job.queue);
        -- What has just started under the former name still counts against the job's rates.
        update "millrace".starts set name = v_root where name = v_job.name and not exists (select from "millrace".starts where name = v_root);
      elsif v_job."hasFormer" then
        update "millrace".declared set root = null where (name, queue) = (v_job.name, v_job.queue) and root = name;
      else
        -- A name or queue that the job has left is forgotten once no key has a job there and no worker takes it.
        delete from "millrace".declared as old
        where coalesce(old.root, old.name) = v_job.name and (old.name, old.queue) <> (v_job.name, v_job.queue)
          and not exists (select from "millrace".worker where queue = old.queue and jobs ? old.name and seen_at > "millrace".clock() - (20000) * interval '1 millisecond')
          and not exists (select from "millrace".running where queue = old.queue and name = old.name and key is not null)
          and not exists (select from "millrace".waiting where queue = old.queue and name = old.name and key is not null and (stage = 'ready' or ordered));
      end if;
    end loop;
  end $$;


--
-- Name: declare_schedules(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.declare_schedules(p_schedules jsonb) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
  declare
    v_now timestamptz := date_trunc('milliseconds', "millrace".clock());
    v_woken text[];
  begin
    insert into "millrace".schedule as stored (name, queue, job, expression, zone, version, cursor)
    select name, queue, job, expression, zone, version, v_now
    from jsonb_populate_recordset(null::"millrace".schedule, p_schedules) as given
    -- A conflict locks the row even if it changes nothing, and the process that advances it would then pass it over.
    where (select (known.version, known.queue, known.job) = (given.version, given.queue, given.job)
           from "millrace".schedule as known where known.name = given.name) is not true
    order by name
    on conflict (name) do update set 
  queue = excluded.queue, job = excluded.job, expression = excluded.expression, zone = excluded.zone,
  version = excluded.version, next_at = case when stored.version = excluded.version then stored.next_at else null end,
  handover = coalesce(stored.handover, case when stored.version <> excluded.version then jsonb_build_object(
    'from', round((date_part('epoch', stored.cursor) * 1000)), 'expression', stored.expression, 'zone', stored.zone) end),
  cursor = greatest(stored.cursor, case when stored.version <> excluded.version then excluded.cursor end)
    where stored.version = excluded.version or (stored.name, stored.version) not in (
  select key, value from "millrace".worker, jsonb_each_text(schedules)
  where seen_at > (select "millrace".clock()) - (20000) * interval '1 millisecond');

    
  with moved as (
    update "millrace".waiting set queue = tick.queue, gate = null, stage = case when gate is null then stage else 'ready' end
    from (select found.id, stored.queue
       from jsonb_array_elements(p_schedules) as given (schedule)
       join "millrace".schedule as stored on stored.name = given.schedule ->> 'name', lateral (
         select id from "millrace".waiting
         where id = any (array(select id from "millrace".waiting where schedule = stored.name) || stored.last_job_id)
           and (name = stored.job and queue <> stored.queue) is true
         for no key update skip locked
       ) as found) as tick where waiting.id = tick.id
    returning waiting.queue, name, key
  ), turns as (
    insert into "millrace".turn (queue, name, key) select queue, name, key from moved where key is not null
  )
  select array_agg(distinct queue) into v_woken from moved;

    return json_build_object('woken', v_woken, 'now', round((date_part('epoch', v_now) * 1000)), 'states', array(
      select json_build_object('active', stored.version = given.schedule ->> 'version', 
  'cursor', round((date_part('epoch', stored.cursor) * 1000)), 'nextAt', round((date_part('epoch', stored.next_at) * 1000)),
  'runRequested', stored.run_requested, 'handover', stored.handover)
      from jsonb_array_elements(p_schedules) with ordinality as given (schedule, n)
      join "millrace".schedule as stored on stored.name = given.schedule ->> 'name'
      order by n));
  end $$;


--
-- Name: due_schedules(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.due_schedules(p jsonb) RETURNS text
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
    v_now   timestamptz := date_trunc('milliseconds', "millrace".clock());
    v_jobs  text[] := array(select jsonb_array_elements_text(p -> 'jobs'));
    v_woken text[];
  begin
    if p -> 'moveTicks' then
      
  with moved as (
    update "millrace".waiting set queue = tick.queue, gate = null, stage = case when gate is null then stage else 'ready' end
    from (select found.id, p ->> 'queue' as queue from unnest(v_jobs) as given (job), lateral (
           select id from "millrace".waiting
           where schedule > given.job || chr(10) and schedule < given.job || chr(11) and queue <> p ->> 'queue'
           order by schedule for no key update skip locked
         ) as found) as tick where waiting.id = tick.id
    returning waiting.queue, name, key
  ), turns as (
    insert into "millrace".turn (queue, name, key) select queue, name, key from moved where key is not null
  )
  select array_agg(distinct queue) into v_woken from moved;
    end if;

    return json_build_object('woken', v_woken, 'now', round((date_part('epoch', v_now) * 1000)),
      'schedules', array(
        select json_build_object(
          'name', name, 'expression', expression, 'zone', zone, 'version', version,
          'catchUp', catch_up, 'overlap', overlap, 'bytes', bytes, 
  'cursor', round((date_part('epoch', stored.cursor) * 1000)), 'nextAt', round((date_part('epoch', stored.next_at) * 1000)),
  'runRequested', stored.run_requested, 'handover', stored.handover)
        from unnest(v_jobs) as given (wanted), lateral (
          select * from "millrace".schedule where template is not null and job = wanted and (case when run_requested or handover is not null then cursor else coalesce(next_at, cursor) end) <= v_now
          order by (case when run_requested or handover is not null then cursor else coalesce(next_at, cursor) end) limit (p ->> 'limit')::int for no key update skip locked
        ) as stored),
      'nextAt', (
        select round((date_part('epoch', min(at)) * 1000)) from unnest(v_jobs) as given (wanted), lateral (
          select (case when run_requested or handover is not null then cursor else coalesce(next_at, cursor) end) as at from "millrace".schedule where template is not null and job = wanted order by 1 limit 1
        ) as earliest));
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
    cancel_xid xid8,
    schedule text COLLATE pg_catalog."C",
    version integer,
    buckets jsonb,
    keep jsonb
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: end_job(millrace.running, text, text, json, boolean, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.end_job(p_job millrace.running, p_state text, p_reason text, p_result json, p_keep boolean, p_holds_key boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql
    AS $$
  begin
    if p_state = 'dead' then
      insert into "millrace".dead (id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep, started_at, token, attempts, crashes, ordered, finished_at, reason, holds)
      values (p_job.id, p_job.enqueued_at, p_job.priority, p_job.pending, p_job.queue, p_job.name, p_job.key, p_job.dedupe_key, p_job.trace, p_job.payload, p_job.errors, p_job.schedule, p_job.version, p_job.buckets, p_job.keep, p_job.started_at, p_job.token, p_job.attempts, p_job.crashes, p_job.ordered, "millrace".clock(), p_reason,
              case when p_holds_key and p_job.ordered and p_job.schedule is null then 'key' else 'dependants' end);
    elsif coalesce((p_job.keep ->> 'retention')::float8 > 0, p_keep) then
      insert into "millrace".history (id, enqueued_at, started_at, finished_at, token, priority, attempts, queue, name, key,
                                payload, version, errors, cancelled, failed, expires, result, unstored)
      values (p_job.id, p_job.enqueued_at, p_job.started_at, "millrace".clock(), p_job.token, p_job.priority, p_job.attempts,
              p_job.queue, p_job.name, p_job.key, p_job.payload, p_job.version, p_job.errors, p_state <> 'completed',
              nullif(p_state = 'failed', false), nullif(p_job.keep ? 'retention', false), p_result, p_reason);
    else
      perform "millrace".forget_jobs(array[p_job.id]);
    end if;
    if p_job.keep is not null and p_state <> 'dead' then perform "millrace".keep_until(p_job, p_state = 'completed'); end if;
    perform "millrace".pass_on(p_job, p_state, p_reason, p_result, false);
  end $$;


--
-- Name: enqueue(text, anycompatible, text, text, integer, timestamp with time zone, interval, text, text, boolean, integer, text[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.enqueue(name text, payload anycompatible DEFAULT NULL::text, queue text DEFAULT NULL::text, key text DEFAULT NULL::text, priority integer DEFAULT 0, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, delay interval DEFAULT NULL::interval, dedupe_key text DEFAULT NULL::text, on_conflict text DEFAULT NULL::text, wake boolean DEFAULT true, version integer DEFAULT NULL::integer, tags text[] DEFAULT NULL::text[]) RETURNS bigint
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
    v_known record;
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
    select array_agg(job.queue) filter (where root is null) as queues, max(job.version) as version,
           coalesce(bool_or(ordered), false) as ordered
    into v_known from "millrace".declared as job where job.name = enqueue.name;
    if queue is null and v_known.queues is null and v_known.version is not null then
      -- A former name is taken in each of the job's queues, but by the release before only in one.
      select job.queue into queue from "millrace".declared as job where job.name = enqueue.name
      order by (select count(*) from "millrace".worker where worker.queue = job.queue and jobs ? job.name
                and seen_at > "millrace".clock() - (20000) * interval '1 millisecond') desc, job.queue limit 1;
    end if;
    queue := coalesce(queue, case when cardinality(v_known.queues) = 1 then v_known.queues[1] end, 'default');
    
    if version is null and v_known.version > 1 then
      raise exception 'millrace: the job was not enqueued: give the version of its payload, since a worker has declared one above 1' using errcode = 'invalid_parameter_value';
    end if;
    
    if v_known.ordered and (priority <> 0 or run_at is not null or delay is not null) then
      raise exception 'millrace: the job was not enqueued: an ordered job runs in the order enqueued, so it cannot take priority, run_at or delay' using errcode = 'invalid_parameter_value';
    end if;
    
    if cardinality(tags) > 16 or exists (select from unnest(tags) as tag where tag is null or octet_length(tag) not between 1 and 200 or tag ~ (case when length('é') > 1 then E'[\\x01-\\x1f\\x7f]|\\xc2[\\x80-\\x9f]'
                           else E'[\\x01-\\x1f\\x7f-\\x9f]' end)) then
      raise exception 'millrace: the job was not enqueued: tags must be at most 16, each of 1 to 200 bytes with no control character' using errcode = 'invalid_parameter_value';
    end if;
    
    if version < 1 then
      raise exception 'millrace: the job was not enqueued: version must be at least 1' using errcode = 'invalid_parameter_value';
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
      'name', name, 'queue', queue, 'key', key, 'priority', priority, 'version', nullif(version, 1),
      'ordered', v_known.ordered and key is not null, 'tags', array(select distinct unnest(tags)),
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
    v_max_wait  float8 := p_job #>> '{dedupe,maxWait}';
    v_after     bigint[] := array(select distinct value::bigint from jsonb_array_elements_text(p_job -> 'after'));
    v_holder    bigint;
    v_cancelled boolean;
    v_new       "millrace".waiting;
  begin
    v_new.id := p_id;
    v_new.place := coalesce((p_job ->> 'place')::bigint, p_id);
    v_new.queue := p_job ->> 'queue';
    v_new.name := p_job ->> 'name';
    v_new.key := p_job ->> 'key';
    v_new.dedupe_key := p_job #>> '{dedupe,key}';
    v_new.ordered := coalesce((p_job ->> 'ordered')::boolean, false);
    v_new.priority := coalesce((p_job ->> 'priority')::int, 0);
    v_new.trace := p_job ->> 'trace';
    v_new.payload := p_job ->> 'payload';
    v_new.schedule := p_job ->> 'schedule';
    v_new.version := p_job ->> 'version';
    v_new.buckets := p_job -> 'buckets';
    v_new.attempts := 0;
    v_new.crashes := 0;
    v_new.enqueued_at := v_now;
    v_new.keep := nullif(jsonb_strip_nulls(
      jsonb_build_object('retention', p_job -> 'retention', 'keepFor', p_job #> '{dedupe,keepFor}')), '{}');
    v_new.run_at := least(coalesce(to_timestamp((p_job ->> 'runAt')::float8 / 1000), v_now + ((p_job ->> 'delay')::float8) * interval '1 millisecond', v_now), v_now + (v_max_wait) * interval '1 millisecond');
    v_new.stage := case when v_new.run_at > v_now then 'delayed' else 'ready' end::"millrace".stage;
    job_id := p_id;
    status := 'inserted';

    while v_new.dedupe_key is not null loop
      v_holder := "millrace".take_dedupe_key(v_new.name, v_new.dedupe_key, p_id);
      if v_holder is null and not v_replacing then
        -- The entry now names an id that no job will have, so it counts for nothing.
        select kept.job_id into v_holder from "millrace".kept_key as kept
        where name = v_new.name and key = v_new.dedupe_key and until > v_now order by name, key limit 1;
      end if;
      exit when v_holder is null;
      -- A job that is being cancelled will not do the work, so it is no reason to ignore this one.
      if not v_replacing and not exists (select from "millrace".running where id = v_holder and cancelled) then
        select v_holder, 'duplicate' into job_id, status;
        return;
      end if;
      if v_replacing and "millrace".replace_job(v_holder, v_new, v_max_wait) then
        delete from "millrace".tag where tag.job_id = v_holder;
        insert into "millrace".tag (job_id, tag) select v_holder, jsonb_array_elements_text(p_job -> 'tags');
        select v_holder, 'replaced' into job_id, status;
        return;
      end if;
      select cancelled into v_cancelled from "millrace".running where id = v_holder for key share;
      if not found and v_replacing then
        select false into v_cancelled from "millrace".waiting
        where id = v_holder and (waiting.waits is not null and waiting.stage <> 'ready'
  or exists (select from "millrace".journal as entry where entry.job_id = waiting.id)) for key share;
      end if;
      if found then
        update "millrace".dedupe set job_id = p_id, previous_id = v_holder where name = v_new.name and key = v_new.dedupe_key;
        p_behind := v_holder;
        status := case when v_cancelled then 'inserted' else 'replaced' end;
        exit;
      end if;
    end loop;

    if v_after <> '{}' then
      v_new.pending := "millrace".link(p_id, v_after, true, p_job @> '{"mustComplete": true}');
      -- A dependency may have joined the tail of the key since this job was given its id.
      if v_new.ordered and exists (select from "millrace".waiting where id = any (v_after) and place > p_id) then
        v_new.place := nextval('"millrace".job_id');
      end if;
    end if;
    if p_behind is not null and p_behind <> all (v_after) then
      v_new.pending := coalesce(v_new.pending, 0) + "millrace".link(p_id, array[p_behind], false);
    end if;
    if v_new.pending > 0 then v_new.stage := 'blocked'; end if;
    if v_new.stage = 'ready' and v_new.buckets is not null then v_new.gate := "millrace".first_gate(v_new.buckets); end if;
    if v_new.gate is not null then
      v_new.stage := 'blocked';
      insert into "millrace".turn (queue, name, key, position)
      values (v_new.queue, (v_new.name || E'\n'), v_new.gate, array[v_new.priority, greatest(extract(epoch from v_new.run_at) * 1000000, 0)::bigint, v_new.id]);
    end if;

    insert into "millrace".waiting (id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep, run_at, place, attempts, crashes, ordered, stage, gate)
    select id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep, run_at, place, attempts, crashes, ordered, stage, gate from (select v_new.*) as job;
    if v_new.key is not null and v_new.gate is null then 
  insert into "millrace".turn (queue, name, key, position)
  select v_new.queue, v_new.name, v_new.key, array[v_new.priority, v_new.place] where v_new.key is not null; end if;
    if p_job ? 'tags' then insert into "millrace".tag (job_id, tag) select p_id, jsonb_array_elements_text(p_job -> 'tags'); end if;
    if v_after <> '{}' then
      perform "millrace".cancel_waiting(p_id, null, format('It was to run after job %s, which %s.', needs_id, '{"cancelled":"was cancelled","purged":"was purged","failed":"failed"}'::jsonb ->> state), true)
      from (select needs_id, state from "millrace".dependency as edge
            where edge.job_id = p_id and must_complete and state not in ('completed', 'dead')
            order by needs_id limit 1) as failed;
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
-- Name: erase(bigint[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.erase(p_ids bigint[]) RETURNS integer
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
    v_count int := (select count(*) from "millrace".jobs where id = any (p_ids));
    v_id    bigint;
    v_job   "millrace".running;
  begin
    foreach v_id in array array(select id from "millrace".jobs where id = any (p_ids) and state in ('waiting', 'running', 'dead')) loop
      -- A job that moves between two looks is missed by both, hence the loop.
      loop
        delete from "millrace".waiting where id = v_id returning id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep, run_at, place, attempts, crashes into v_job.id, v_job.enqueued_at, v_job.priority, v_job.pending, v_job.queue, v_job.name, v_job.key, v_job.dedupe_key, v_job.trace, v_job.payload, v_job.errors, v_job.schedule, v_job.version, v_job.buckets, v_job.keep, v_job.run_at, v_job.place, v_job.attempts, v_job.crashes;
        if not found then delete from "millrace".running where id = v_id returning * into v_job; end if;
        if found then
          perform "millrace".pass_on(v_job, 'cancelled', null, null, false);
          exit;
        end if;
        exit when "millrace".purge_dead(v_id) or not (exists (select from "millrace".waiting where id = v_id) or exists (select from "millrace".running where id = v_id));
      end loop;
    end loop;
    delete from "millrace".history where id = any (p_ids);

    -- The notes first: this waits for a follow-up that is copying from them, whose copies the next statements then see.
    with note as (
      update "millrace".ended set payload = null, result = null, reason = 'The job was erased.' where id = any (p_ids)
      returning id, name, dedupe_key
    )
    delete from "millrace".dedupe using note
    where (dedupe.name, key) = (note.name, note.dedupe_key) and job_id = note.id and not (exists (select from "millrace".waiting where id = previous_id) or exists (select from "millrace".running where id = previous_id));
    update "millrace".dependency set payload = null, result = null, outcome_id = null, reason = 'The job was erased.'
    where ctid = any (array(select ctid from "millrace".dependency where needs_id = any (p_ids) and state is not null order by needs_id));
    update "millrace".journal set value = json_build_object('state', value -> 'state', 'reason', 'The job was erased.')
    where child = any (p_ids);
    delete from "millrace".outcome where job_id = any (p_ids);
    delete from "millrace".kept_key where job_id = any (p_ids);
    perform "millrace".forget_jobs(p_ids);
    return v_count;
  end $$;


--
-- Name: exchange(text, bigint[], bigint[], jsonb, jsonb, boolean, jsonb, integer, integer, boolean, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.exchange(p_queue text, p_ids bigint[], p_tokens bigint[], p_results jsonb, p_others jsonb, p_keep boolean, p_lanes jsonb, p_slots integer, p_suspects integer, p_shared boolean DEFAULT false, p_resume jsonb DEFAULT '{}'::jsonb) RETURNS TABLE(o_lane integer, o_id text, o_key text, o_priority integer, o_enqueued_at double precision, o_waited double precision, o_attempts integer, o_crashes integer, o_trace text, o_payload text, o_version integer)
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
    v_lanes    "millrace".lane[] := '{}';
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
    l          "millrace".lane;
  begin
    
    if p_ids is not null then
      v_mismatches := "millrace".settle(p_ids, p_tokens, p_results, p_others, p_keep);
    end if;
    v_followed := "millrace".follow_up(p_keep, case when v_trusted then (p_resume ->> 'notes')::"millrace".horizon end);
    v_woken := v_followed.woken;
    v_now := "millrace".clock();
    v_due := v_now + (v_followed.again_in) * interval '1 millisecond';
    
    if p_lanes is not null then
      select not exists (select from "millrace".pause where queue = p_queue),
             p_shared or exists (select from "millrace".declared where root is not null)
      into v_claiming, p_shared;
    end if;
    if v_claiming then
      v_promoted := "millrace".promote(p_queue, v_now, coalesce((p_resume ->> 'dueFrom')::timestamptz, '-infinity'),
                                 coalesce(v_now + ((p_resume ->> 'dueWithin')::float8) * interval '1 millisecond', 'infinity'));
      v_due := least(v_due, v_promoted.due);
      v_resume := jsonb_build_object('dueFrom', v_promoted.p_from, 'dueSearched', v_promoted.searched);
      if p_resume @> '{"skipIdle": true}' then
        v_skimmed := "millrace".busy_lanes(p_queue, p_lanes);
        p_lanes := v_skimmed.lanes;
        v_resume := v_resume || jsonb_build_object('busySearched', v_skimmed.searched);
      end if;
      if p_shared and p_lanes <> '[]' then p_lanes := "millrace".join_lanes(p_lanes); end if;
      for i in 0 .. jsonb_array_length(p_lanes) - 1 loop
        l := "millrace".survey(p_queue, jsonb_populate_record(null::"millrace".lane, case when v_trusted then p_lanes -> i
          else (p_lanes -> i) - '{turns,gates,key_token,shared_token,low_token}'::text[] end));
        if l.room > 0 and (l.gated or l.limits ? 'shared') then
          v_gates := "millrace".open_gates(p_queue, l);
          l := v_gates.l;
          v_due := least(v_due, v_gates.due);
          v_woken := v_woken || v_gates.woken;
        end if;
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

        for round in 1 .. 100 loop
          exit when v_taken >= v_most or v_bytes > 16000000;
          
          if round = 1 then
            continue when not l.suspects or p_suspects = 0;
            v_rows := array(select ctid from "millrace".waiting where queue = p_queue and name = l.name and stage = 'ready' and crashes >= 2
                            and key is null order by id limit 1 for update skip locked);
            p_suspects := p_suspects - cardinality(v_rows);
          elsif round = 2 then
            continue when not l.ready;
            v_rows := array(select ctid from 
  unnest(l.spans) with ordinality as span (first_priority, first_run_at, first_id, last_priority, n), lateral (
    select ctid, priority, run_at, id from "millrace".waiting
    where queue = p_queue and name = l.name and stage = 'ready' and key is null and crashes < 2
      and (priority, run_at, id) >= (first_priority, first_run_at, first_id) and priority <= last_priority
    order by priority, run_at, id limit v_most - v_taken for update skip locked
  ) as job limit v_most - v_taken);
          else
            exit when not l.keyed;
            v_keyed := "millrace".pick_keyed(p_queue, l, v_most - v_taken, v_now, p_suspects);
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
          end if;
          continue when v_rows = '{}';
          
          v_fitted := "millrace".fit_rows(v_rows, 16000000 - v_bytes);
          v_rows := v_fitted.rows;
          v_bytes := v_bytes + v_fitted.bytes;
          if v_bytes > 16000000 then v_due := v_now; end if;
          
          if l.limits ? 'shared' or v_fitted.version > coalesce(l.version, 1) then
            v_passed := "millrace".pass_gates(p_queue, l, v_rows);
            if cardinality(v_passed.rows) < cardinality(v_rows) then v_due := v_now; end if;
            v_rows := v_passed.rows;
            l.throttled := l.throttled or v_passed.throttled;
            -- A newer worker may have passed over the job while this claim had it locked.
            if v_passed.newer then v_woken := array_remove(array_append(array_remove(v_woken, p_queue), p_queue), null); end if;
            exit when v_rows = '{}' and round > 2;
          end if;
          if l.limits ?| '{keyMaxPerSecond,keyMaxPerMinute}' then
            perform "millrace".log_starts(coalesce(l.root, l.name), ':' || key, count(*)::int)
            from "millrace".waiting where ctid = any (v_rows) and key is not null group by key;
          end if;
          
          l.token := coalesce(l.token, nextval('"millrace".claim_token'));
          v_taken := v_taken + cardinality(v_rows);
          return query
            with job as (
              delete from "millrace".waiting where ctid = any (v_rows) returning id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep, run_at, place, attempts, crashes
            )
            insert into "millrace".running (id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep, run_at, place, attempts, crashes, ordered, token, started_at, lease_until)
            select id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, case when l.limits ? 'shared' then "millrace".buckets_under(l.limits -> 'shared', buckets) else buckets end, keep, run_at, place, attempts, crashes,
                   (select l.limits @> '{"ordered": true}'), (select l.token), v_now,
                   (select v_now + (l.lease) * interval '1 millisecond')
            from job
            returning n - 1, id::text, key::text, priority, (date_part('epoch', enqueued_at) * 1000),
                      (date_part('epoch', v_now - run_at) * 1000), attempts, crashes, trace, payload::text, version;
        end loop;
        
        if v_taken > 0 and l.limits ?| '{maxPerSecond,maxPerMinute}' then
          perform "millrace".log_starts(coalesce(l.root, l.name), '', v_taken);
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
      'discrepancies', v_mismatches,
      'woken', v_woken,
      'told', v_followed.told,
      'dueIn', (date_part('epoch', v_due - "millrace".clock()) * 1000),
      'took', (date_part('epoch', clock_timestamp() - statement_timestamp()) * 1000),
      'lanes', v_lanes,
      'server', v_server, 'session', pg_backend_pid(), 'notes', v_followed.notes::text, 'queue', v_resume);
    return next;
  end $$;


--
-- Name: find_run(text, text, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.find_run(p_name text, p_key text, p_start boolean, OUT o_id bigint, OUT o_new boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_run "millrace".run;
  begin
    loop
      insert into "millrace".run (job_id, at, started, name, key)
      values (nextval('"millrace".job_id'), "millrace".clock(), p_start, p_name, p_key) on conflict do nothing
      returning job_id, true into o_id, o_new;
      exit when found;
      -- The lock keeps a reservation from being pruned under a start or a signal.
      select * into v_run from "millrace".run where name = p_name and key = p_key for key share;
      continue when not found;
      o_id := v_run.job_id;
      o_new := not v_run.started;
      if not v_run.started then
        exit when not p_start;
        update "millrace".run set started = true where job_id = v_run.job_id and not started;
        exit when found;
      else
        exit when not (not exists (select from "millrace".jobs where id = v_run.job_id offset 0));
        -- Its job was deleted by hand.
        delete from "millrace".run where job_id = v_run.job_id;
      end if;
    end loop;
  end $$;


--
-- Name: first_gate(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.first_gate(p_buckets jsonb) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT
    RETURN (SELECT ((jsonb_each_text.key || '
'::text) || jsonb_each_text.value) FROM jsonb_each_text(first_gate.p_buckets) jsonb_each_text(key, value) WHERE (jsonb_each_text.value <> ''::text) LIMIT 1);


--
-- Name: first_note(millrace.horizon); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.first_note(p_from millrace.horizon) RETURNS millrace.horizon
    LANGUAGE plpgsql STABLE
    AS $$
  declare
    v_xid xid8;
  begin
    
    if p_from.xid is null then
      p_from.xid := '0';
      p_from.id := 0;
    elsif p_from.xid > any (p_from.open) then
      select min(late) into v_xid from unnest(p_from.open) as late where late < p_from.xid and (least((select xid from "millrace".ended where xid = late order by xid limit 1), (select xid from "millrace".wake where xid = late order by xid limit 1)) is not null);
      if v_xid is not null then
        p_from.xid := v_xid;
        p_from.id := 0;
      end if;
    end if;
    select least((select xid from "millrace".ended where xid >= p_from.xid order by xid limit 1), (select xid from "millrace".wake where xid >= p_from.xid order by xid limit 1)) into v_xid;
    return "millrace".horizon_at(v_xid, 0);
  end $$;


--
-- Name: first_turn(text, text, millrace.horizon); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.first_turn(p_queue text, p_name text, p_from millrace.horizon) RETURNS millrace.horizon
    LANGUAGE plpgsql STABLE
    AS $$
  declare
    v_xid xid8;
    v_id  bigint;
  begin
    
    if p_from.xid is null then
      p_from.xid := '0';
      p_from.id := 0;
    elsif p_from.xid > any (p_from.open) then
      select min(late) into v_xid from unnest(p_from.open) as late where late < p_from.xid and ((select true from "millrace".turn where queue = p_queue and name = p_name and id > 0 and xid = late order by id limit 1));
      if v_xid is not null then
        p_from.xid := v_xid;
        p_from.id := 0;
      end if;
    end if;
    select xid, id into v_xid, v_id from 
  "millrace".turn where queue = p_queue and name = p_name and id > 0 and (xid, id) >= ((p_from).xid, (p_from).id)
  order by xid, id limit 1;
    return "millrace".horizon_at(v_xid, v_id);
  end $$;


--
-- Name: fit_rows(tid[], bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.fit_rows(p_rows tid[], p_room bigint, OUT rows tid[], OUT bytes bigint, OUT version integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
  begin
    -- Usually this shows that all fit, without reading a payload. No compression does better than 1 in 256.
    select coalesce(sum(pg_column_size(payload) * case when pg_column_compression(payload) is null then 1 else 256 end), 0),
           max(waiting.version)
    into bytes, version from "millrace".waiting where ctid = any (p_rows);
    rows := p_rows;
    if bytes <= p_room / 4 then return; end if;

    bytes := 0;
    for n in 1 .. cardinality(p_rows) loop
      bytes := bytes + coalesce((select octet_length(payload::text) from "millrace".waiting where ctid = p_rows[n]), 0);
      continue when bytes <= p_room;
      rows := p_rows[:n];
      insert into "millrace".turn (queue, name, key, position)
      select distinct queue, name, key, null::bigint[] from "millrace".waiting where ctid = any (p_rows[n + 1:]) and key is not null;
      return;
    end loop;
  end $$;


--
-- Name: follow_endings(boolean, xid8); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.follow_endings(p_keep boolean, p_from xid8, OUT woken text[], OUT again_in double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_notes    record;
    v_released record;
  begin
    select array_agg(ctid) as rows, array_agg(id) as ids,
           coalesce(array_agg(id) filter (where state = 'dead'), '{}') as dead,
           array_agg(id) filter (where state not in ('dead', 'completed')) as failed,
           (select retry_at from "millrace".ended where retry_at is not null order by retry_at limit 1) as retry_at
    into v_notes
    from (select ctid, id, state from "millrace".ended where xid >= p_from and coalesce(retry_at <= clock_timestamp(), true)
          order by xid limit 2000 for update skip locked) as note;
    if v_notes.ids is null then
      again_in := (date_part('epoch', v_notes.retry_at - clock_timestamp()) * 1000);
      -- One that is due is in another call's hands.
      if again_in <= 0 then again_in := 100; end if;
      return;
    end if;

    v_released := "millrace".release_dependants(v_notes.ids, v_notes.dead, v_notes.failed, p_keep);
    woken := v_released.woken;
    -- Put off, so that however many wait for a producer's lock, they neither keep the others out nor the server busy.
    -- The update gives them new row ids, so they are not among those that are deleted below.
    update "millrace".ended set tries = coalesce(tries, 0) + 1, xid = default,
      retry_at = clock_timestamp() + (least(25 * 2 ^ least(coalesce(tries, 0), 10), 2000)) * interval '1 millisecond'
    where v_released.stuck <> '{}' and id = any (v_released.stuck);
    if not v_released.more then
      v_notes.rows := "millrace".forget_ended(v_notes.rows);
      delete from "millrace".ended where ctid = any (v_notes.rows);
    end if;
    again_in := case
      when v_released.more or cardinality(v_notes.ids) = 2000 or v_notes.retry_at is not null then 0
      -- Some are left, or a dependant that was cancelled has a note of its own.
      when cardinality(v_notes.rows) < cardinality(v_notes.ids) or (v_notes.failed is not null and woken is not null) then 0
    end;
  end $$;


--
-- Name: follow_up(boolean, millrace.horizon); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.follow_up(p_keep boolean DEFAULT true, INOUT notes millrace.horizon DEFAULT NULL::millrace.horizon, OUT woken text[], OUT told text[], OUT again_in double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
  begin
    notes := "millrace".first_note(notes);
    if not notes.found then return; end if;
    select endings.woken, endings.again_in into woken, again_in from "millrace".follow_endings(p_keep, notes.xid) as endings;
    -- Second, since a child's ending leaves a note for its parent.
    select follow_up.woken || runs.woken, runs.told, least(follow_up.again_in, runs.again_in) into woken, told, again_in
    from "millrace".wake_runs(least(notes.xid, pg_current_xact_id_if_assigned())) as runs;
  end $$;


--
-- Name: follow_up_now(bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.follow_up_now(p_id bigint, OUT woken text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
  declare
    v_edge  record;
    v_queue text;
  begin
    perform from "millrace".ended where id = p_id for update;
    if not found then return; end if;
    for v_edge in
      select ctid, job_id from "millrace".dependency
      where needs_id = p_id and state is null and must_complete is not true order by needs_id
    loop
      perform from "millrace".waiting where id = v_edge.job_id for no key update;
      if found then
        v_queue := "millrace".count_ended(v_edge.job_id, array[v_edge.ctid]);
        woken := array_remove(array_append(array_remove(woken, v_queue), v_queue), null);
      else
        delete from "millrace".dependency where ctid = v_edge.ctid;
      end if;
    end loop;
    delete from "millrace".ended where id = p_id;
  end $$;


--
-- Name: forget_ended(tid[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.forget_ended(p_notes tid[]) RETURNS tid[]
    LANGUAGE plpgsql
    AS $$
  declare
    v_done  tid[] := '{}';
    v_room  int := 10000;
    v_count int;
    v_note  record;
    v_entry "millrace".dedupe;
  begin
    for v_note in select ctid, id, name, dedupe_key, had_needs, state from "millrace".ended where ctid = any (p_notes) loop
      -- A dead job keeps its dependencies' outcomes, since it may be retried.
      if v_note.had_needs and v_note.state <> 'dead' then
        delete from "millrace".dependency where ctid = any (array(
          select ctid from "millrace".dependency where job_id = v_note.id limit v_room for update skip locked));
        get diagnostics v_count = row_count;
        v_room := v_room - v_count;
        exit when v_room = 0;
      end if;
      v_done := array_append(v_done, v_note.ctid);
      continue when v_note.dedupe_key is null;
      -- An entry that a producer has locked is left for pruning. Meanwhile it counts for nothing.
      select * into v_entry from "millrace".dedupe where name = v_note.name and key = v_note.dedupe_key for update skip locked;
      continue when not found;
      delete from "millrace".dedupe where name = v_note.name and key = v_note.dedupe_key and not (exists (select from "millrace".waiting where id = v_entry.job_id) or exists (select from "millrace".running where id = v_entry.job_id)) and not (exists (select from "millrace".waiting where id = v_entry.previous_id) or exists (select from "millrace".running where id = v_entry.previous_id));
    end loop;
    -- Where no history is kept, a transactional ack leaves this to its note.
    perform "millrace".forget_jobs(array(select id from "millrace".ended where ctid = any (v_done)));
    return v_done;
  end $$;


--
-- Name: forget_jobs(bigint[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.forget_jobs(p_ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
  declare
    v_low  bigint;
    v_high bigint;
  begin
    -- Jobs that are kept are the usual case, and they must not wait for a lock on a table that they do not use.
    perform from unnest(p_ids) as given
    where coalesce((select false from "millrace".history where id = given), not exists (select from "millrace".jobs where id = given offset 0)) limit 1;
    if not found then return; end if;
    select min(given), max(given) into v_low, v_high from unnest(p_ids) as given;
    
          if (select true from "millrace".journal where job_id between v_low and v_high order by job_id limit 1) then
            delete from "millrace".journal where ctid = any (array(
              select ctid from "millrace".journal where job_id = any (p_ids) and not exists (select from "millrace".jobs where id = job_id offset 0)
              order by job_id for update skip locked));
          end if;
          if (select true from "millrace".run where job_id between v_low and v_high order by job_id limit 1) then
            delete from "millrace".run where ctid = any (array(
              select ctid from "millrace".run where job_id = any (p_ids) and not exists (select from "millrace".jobs where id = job_id offset 0)
              order by job_id for update skip locked));
          end if;
          if (select true from "millrace".tag where job_id between v_low and v_high order by job_id limit 1) then
            delete from "millrace".tag where ctid = any (array(
              select ctid from "millrace".tag where job_id = any (p_ids) and not exists (select from "millrace".jobs where id = job_id offset 0)
              order by job_id for update skip locked));
          end if;
          if (select true from "millrace".progress where job_id between v_low and v_high order by job_id limit 1) then
            delete from "millrace".progress where ctid = any (array(
              select ctid from "millrace".progress where job_id = any (p_ids) and not exists (select from "millrace".jobs where id = job_id offset 0)
              order by job_id for update skip locked));
          end if;
  end $$;


--
-- Name: history_counts(); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.history_counts() RETURNS TABLE(o_queue text, o_name text, o_cancelled boolean, o_count bigint, o_failed bigint)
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
    return query select queue, name, cancelled, sum(count), coalesce(sum(failed), 0) from "millrace".segment group by 1, 2, 3;
    return query select queue, name, cancelled, count(*), count(failed) from "millrace".history
      where finished_at > (select until from "millrace".segment_cursor where only_row) group by 1, 2, 3;
  end $$;


--
-- Name: history_page(boolean, text, text, text, timestamp with time zone, bigint, integer, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.history_page(p_cancelled boolean, p_queue text, p_name text, p_key text, p_at timestamp with time zone, p_id bigint, p_limit integer, p_failed boolean DEFAULT false) RETURNS bigint[]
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
       where cancelled = p_cancelled and queue = coalesce(p_queue, queue) and name = coalesce(p_name, name) and (failed > 0 or not p_failed) and first_at <= p_at group by until order by until desc)
    loop
      v_ids := v_ids || array(
        select id from "millrace".history
        where finished_at between v_range.first_at and v_range.last_at and (finished_at < p_at or id < p_id)
          and cancelled = p_cancelled and queue = coalesce(p_queue, queue) and name = coalesce(p_name, name) and (failed is true) = p_failed and (p_key is null or key = p_key)
        order by finished_at desc, id desc limit p_limit - cardinality(v_ids));
      exit when cardinality(v_ids) = p_limit;
    end loop;
    return v_ids;
  end $$;


--
-- Name: horizon_at(xid8, bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.horizon_at(p_xid xid8, p_id bigint) RETURNS millrace.horizon
    LANGUAGE sql STABLE
    RETURN ROW(LEAST(p_xid, pg_snapshot_xmax(pg_current_snapshot())), CASE WHEN (p_xid < pg_snapshot_xmax(pg_current_snapshot())) THEN p_id ELSE (0)::bigint END, array_remove(((string_to_array(split_part((pg_current_snapshot())::text, ':'::text, 3), ','::text))::xid8[] || pg_current_xact_id_if_assigned()), NULL::xid8), (p_xid IS NOT NULL))::millrace.horizon;


--
-- Name: in_transaction(xid8); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.in_transaction(p_id xid8) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
  begin
    if pg_current_xact_id() = p_id then return true; end if;
    raise exception 'millrace: trx is in no transaction, or its transaction has already ended, so nothing was changed'
      using errcode = 'no_active_sql_transaction';
  end $$;


--
-- Name: insert_jobs(text, text, boolean, text, text[], integer[], double precision[], double precision[], text[], text[], jsonb, integer, jsonb[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.insert_jobs(p_queue text, p_name text, p_ordered boolean, p_payloads text, p_keys text[], p_priorities integer[], p_delays double precision[], p_run_ats double precision[], p_traces text[], p_tags text[] DEFAULT NULL::text[], p_keep jsonb DEFAULT NULL::jsonb, p_version integer DEFAULT NULL::integer, p_buckets jsonb[] DEFAULT NULL::jsonb[]) RETURNS text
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
        unnest(p_keys), unnest(p_priorities), unnest(p_delays), unnest(p_run_ats), unnest(p_traces), unnest(p_buckets)
      ) as given (payload, key, priority, delay, at, trace, buckets)
    ), inserted as (
      insert into "millrace".waiting (id, place, queue, name, ordered, key, priority, run_at, enqueued_at, trace, payload,
                                keep, version, buckets, gate, stage)
      select id, id, p_queue, p_name, p_ordered, key, coalesce(priority, 0), run_at, v_now, trace, payload::json, p_keep,
             p_version, buckets, gate, case when gate is null then case when run_at > v_now then 'delayed' else 'ready' end::"millrace".stage else 'blocked' end
      from job, lateral (select case when run_at <= v_now then "millrace".first_gate(buckets) end as gate) as first
      returning id
    )
    select string_agg(id::text, ',') into v_ids from inserted;

    if p_keys is not null or p_buckets is not null then
      -- A job at a gate gives its key a turn when it is let in, so a claim never visits the keys of a backlog there.
      insert into "millrace".turn (queue, name, key, position)
      select p_queue, case when gate is null then p_name else (p_name || E'\n') end, coalesce(gate, key),
             min(case when gate is null then array[priority, id] else array[job.priority, greatest(extract(epoch from job.run_at) * 1000000, 0)::bigint, job.id] end)
      from (
        select id, key, buckets, coalesce(priority, 0) as priority, coalesce(to_timestamp((at)::float8 / 1000), v_now + ((delay)::float8) * interval '1 millisecond', v_now) as run_at
        from unnest(string_to_array(v_ids, ',')::bigint[], p_keys, p_priorities, p_delays, p_run_ats, p_buckets)
          as given (id, key, priority, delay, at, buckets)
      ) as job, lateral (select case when run_at <= v_now then "millrace".first_gate(buckets) end as gate) as first
      where coalesce(gate, key) is not null group by 2, 3 order by min(id);
    end if;
    if p_tags is not null then
      insert into "millrace".tag (job_id, tag)
      select id::bigint, string_to_table(tags, E'\n') from unnest(string_to_array(v_ids, ','), p_tags) as job (id, tags);
    end if;
    return v_ids;
  end $$;


--
-- Name: is_behind(text, text, text[], text); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.is_behind(p_queue text, p_name text, p_names text[], p_key text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
  begin
    return exists (
  select other.queue, other.name from "millrace".declared as other
  where other.name = any (p_names)
    and (
  select array[priority, place] from "millrace".waiting
  where queue = other.queue and name = other.name and key = p_key and key is not null and (stage = 'ready' or ordered)
  order by priority, place limit 1) < coalesce((
  select array[priority, place] from "millrace".waiting
  where queue = p_queue and name = p_name and key = p_key and key is not null and (stage = 'ready' or ordered)
  order by priority, place limit 1), '{2147483648}'));
  end $$;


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
]*'::text), '(?<![A-Za-z0-9_-])(?![45][0-9]{2}(?![A-Za-z0-9_-]))[A-Za-z_-]*[0-9][A-Za-z0-9_-]*'::text, '#'::text, 'g'::text)) STORED COLLATE pg_catalog."C",
    schedule text COLLATE pg_catalog."C",
    version integer,
    buckets jsonb,
    keep jsonb,
    holds text
);


--
-- Name: is_held_up(bigint, millrace.dead); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.is_held_up(p_id bigint, p_dead millrace.dead) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
  begin
    return exists (
      with recursive needed (id) as (
        select p_id
        union
        select needs_id from needed join "millrace".dependency on job_id = needed.id and state is null
      )
      select from needed where id = p_dead.id or (p_dead.holds = 'key' and exists (
        select from "millrace".waiting where id = needed.id and (name, key) = (p_dead.name, p_dead.key))));
  end $$;


--
-- Name: join_lanes(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.join_lanes(INOUT lanes jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
  declare
    v_name text;
  begin
    select jsonb_agg(lane || coalesce((
      select jsonb_build_object('root', root, 'names', array_agg(distinct name) || root) from "millrace".declared
      where root = coalesce((select root from "millrace".declared where name = lane ->> 'name' and root is not null limit 1), lane ->> 'name')
      group by root), '{}') order by n)
    into lanes from jsonb_array_elements(lanes) with ordinality as given (lane, n);
    for v_name in
      select E'\n' || (lane ->> 'root') collate "C" from jsonb_array_elements(lanes) as lane where lane ? 'root'
      union select jsonb_object_keys(lane #> '{limits,shared}') || E'\n\n' from jsonb_array_elements(lanes) as lane
      order by 1
    loop
      perform pg_advisory_xact_lock(hashtextextended('"millrace"' || v_name, 0));
    end loop;
  end $$;


--
-- Name: keep_until(millrace.running, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.keep_until(p_job millrace.running, p_completed boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
  declare
    v_retention float8 := p_job.keep ->> 'retention';
    v_keep_for  float8 := p_job.keep ->> 'keepFor';
  begin
    insert into "millrace".expiry (at, job_id) select "millrace".clock() + (v_retention) * interval '1 millisecond', p_job.id where v_retention > 0;
    insert into "millrace".kept_key (job_id, until, name, key)
    select p_job.id, "millrace".clock() + (v_keep_for) * interval '1 millisecond', p_job.name, p_job.dedupe_key
    where p_completed and v_keep_for > 0;
  end $$;


--
-- Name: let_in(text, millrace.lane, text, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.let_in(p_queue text, l millrace.lane, p_gate text, p_most integer, OUT count integer, OUT spans millrace.span[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_from bigint[] := "millrace".mark_gate(p_queue, l.name, p_gate, null, false);
    v_last bigint[];
    v_next bigint[];
    v_job  record;
  begin
    count := 0;
    for v_job in
      select ctid, queue, name, key, priority, place, run_at, id from 
  "millrace".waiting where (queue, name, gate) = (p_queue, l.name, p_gate) and (priority, run_at, id) >= (
    v_from[1]::int, coalesce(timestamptz 'epoch' + nullif(v_from[2], 0) * interval '1 microsecond', '-infinity'), coalesce(v_from[3], 0))
  order by priority, run_at, id limit 1000 for no key update skip locked
    loop
      update "millrace".waiting set gate = null, stage = case when run_at > "millrace".clock() then 'delayed' else 'ready' end::"millrace".stage where ctid = v_job.ctid;
      v_last := array[v_job.priority, greatest(extract(epoch from v_job.run_at) * 1000000, 0)::bigint, v_job.id];
      if v_job.key is null then
        spans := spans || row(v_job.priority, v_job.run_at, v_job.id, v_job.priority)::"millrace".span;
      else
        
  insert into "millrace".turn (queue, name, key, position)
  select v_job.queue, v_job.name, v_job.key, array[v_job.priority, v_job.place] where v_job.key is not null;
        continue when 
  exists (select from "millrace".hold where name = l.name and key = v_job.key and until > (select "millrace".clock()) order by until offset 0)
  or (select count(*) from "millrace".running where name = l.name and key = v_job.key and token >= l.key_token) >=
     case when l.limits ? 'ordered' then 1 else (l.limits ->> 'keyMaxConcurrency')::int end
  or l.limits ? 'ordered' and exists (
    select from "millrace".waiting where (queue, name, key) = (p_queue, l.name, v_job.key) and key is not null and (stage = 'ready' or ordered)
      and (priority, place) < (v_job.priority, v_job.place));
      end if;
      count := count + 1;
      exit when count = p_most;
    end loop;
    select array[waiting.priority, greatest(extract(epoch from waiting.run_at) * 1000000, 0)::bigint, waiting.id] into v_next from 
  "millrace".waiting where (queue, name, gate) = (p_queue, l.name, p_gate) and (priority, run_at, id) >= (
    v_from[1]::int, coalesce(timestamptz 'epoch' + nullif(v_from[2], 0) * interval '1 microsecond', '-infinity'), coalesce(v_from[3], 0))
  order by priority, run_at, id limit 1;
    insert into "millrace".turn (queue, name, key, position) select p_queue, (l.name || E'\n'), p_gate, null where v_next is not null;
    perform "millrace".mark_gate(p_queue, l.name, p_gate, coalesce(v_next, v_last), true);
  end $$;


--
-- Name: link(bigint, bigint[], boolean, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.link(p_id bigint, p_needs bigint[], p_listed boolean, p_must boolean DEFAULT false) RETURNS integer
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
             || array(select id from "millrace".running where id = any (v_left) for key share)
             || array(select id from "millrace".dead where p_must and id = any (v_left) and holds is not null for key share);
      insert into "millrace".dependency (job_id, needs_id, listed, must_complete) select p_id, unnest(v_live), p_listed, p_must;
      v_pending := v_pending + cardinality(v_live);

      with copied as (
        insert into "millrace".dependency
          (job_id, needs_id, listed, must_complete, state, name, version, reason, payload, result, outcome_id)
        select p_id, id, p_listed, p_must, state, name, version, reason, case when (coalesce(pg_column_size(job.payload), 0) + coalesce(pg_column_size(job.result), 0)) <= 1500 then job.payload end, case when (coalesce(pg_column_size(job.payload), 0) + coalesce(pg_column_size(job.result), 0)) <= 1500 then job.result end,
          case when not (coalesce(pg_column_size(job.payload), 0) + coalesce(pg_column_size(job.result), 0)) <= 1500 then "millrace".share_outcome(job.id, job.token, job.payload, job.result) end
        from (
          select id, token, case when failed then 'failed' when cancelled then 'cancelled' else 'completed' end as state, name, version, unstored as reason, payload, result
          from "millrace".history where id = any (v_left)
          union all
          select id, token, 'dead', name, version, reason, payload, null
          from "millrace".dead where id = any (v_left) and (not p_must or holds is null)
        ) as job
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
-- Name: look_in_journals(bigint[], text[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.look_in_journals(p_ids bigint[], p_names text[]) RETURNS TABLE(o_position integer, o_at double precision, o_value text, o_stopped boolean)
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
    v_bytes bigint := 0;
  begin
    for o_position, o_at, o_value in
      select n - 1, (date_part('epoch', at) * 1000), value
      from unnest(p_ids, p_names) with ordinality as asked (id, name, n),
           lateral (select at, value from "millrace".journal where job_id = asked.id and name = asked.name offset 0) as entry
    loop
      v_bytes := v_bytes + octet_length(o_value);
      o_stopped := v_bytes > 16000000;
      return next;
      exit when o_stopped;
    end loop;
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
    v_now    timestamptz := "millrace".clock();
    v_cutoff timestamptz := least(p_expired_by, v_now);
    v_woken  text[];
    v_job    record;
  begin
    -- A locked row has an ack that may yet commit, so it is neither lost nor a reason to wait.
    for v_job in
      select ctid, queue from "millrace".running as r
      where token > 0 and lease_until <= v_cutoff
        and coalesce((select until from "millrace".renewal where token = r.token) <= v_cutoff, true)
      limit 10000 for update skip locked
    loop
      perform "millrace".apply_outcome(
        v_job.ctid, null, '{"_tag": "Crashed", "failure": {"message": "The lease ran out: the worker died, froze or lost the database."}}', p_retention is distinct from 0);
      v_woken := array_remove(array_append(array_remove(v_woken, v_job.queue), v_job.queue), null);
      exit when clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
    end loop;
    return json_build_object('now', v_now, 'woken', v_woken, 'behind', v_woken is not null);
  end $$;


--
-- Name: mark_gate(text, text, text, bigint[], boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.mark_gate(p_queue text, p_name text, p_gate text, p_position bigint[], p_onward boolean) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
  declare
    v_old record;
  begin
    select ctid, position into v_old from "millrace".key_bookmark
    where queue = p_queue and name = (p_name || E'\n') and key = p_gate order by id desc limit 1;
    if p_position < v_old.position or p_onward and p_position is not null then
      delete from "millrace".key_bookmark where ctid = v_old.ctid;
      insert into "millrace".key_bookmark (at, position, queue, name, key)
      values ("millrace".clock(), p_position, p_queue, (p_name || E'\n'), p_gate);
      return p_position;
    end if;
    return coalesce(v_old.position, '{-2147483648,0}'::bigint[]);
  end $$;


--
-- Name: next_gates(text, millrace.lane, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.next_gates(p_queue text, l millrace.lane, p_most integer) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
  declare
    c_few   constant int := 200;
    v_turns text[] collate "C" := array(select key from 
  "millrace".turn where queue = p_queue and name = (l.name || E'\n') and id > 0 and (xid, id) >= ((l.gates).xid, (l.gates).id)
  order by xid, id limit c_few);
  begin
    if cardinality(v_turns) = c_few then return "millrace".next_keys(p_queue, (l.name || E'\n'), l.last_gate, p_most); end if;
    return array(select gate from unnest(v_turns) as gate group by gate order by gate <= l.last_gate, gate limit p_most);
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
-- Name: open_gates(text, millrace.lane); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.open_gates(p_queue text, INOUT l millrace.lane, OUT due timestamp with time zone, OUT woken text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_running jsonb;
    v_from    bigint[];
    v_spans   "millrace".span[];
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
        (select token from "millrace".running where buckets is not null and token >= coalesce(l.shared_token, 0) order by token limit 1),
        nextval('"millrace".claim_token'));
    end if;
    v_running := "millrace".running_in_buckets(l.shared_token);
    for v_gate in select (key || E'\n' || '') from jsonb_each(l.limits -> 'shared') where not value @> '{"by": true}' loop
      exit when l.room = 0;
      v_free := "millrace".room_in_turn(p_queue, l, v_gate, v_running);
      l.room := least(l.room, v_free.room);
      due := least(due, v_free.due);
      woken := array_remove(array_append(array_remove(woken, v_free.woken), v_free.woken), null);
    end loop;
    if not l.gated or l.room = 0 then return; end if;

    -- A gate that waits for a running job to end keeps its turn, so there are at most that many to pass over.
    foreach v_gate in array "millrace".next_gates(p_queue, l, l.room + 8 + (select count(*)::int from jsonb_object_keys(v_running))) loop
      exit when cardinality(v_gates) = l.room;
      l.last_gate := v_gate;
      continue when case when starts_with(v_gate, E'\n') then substr(v_gate, 2)::int > coalesce(l.version, 1) end;
      v_free := "millrace".room_in_turn(p_queue, l, v_gate, v_running);
      due := least(due, v_free.due);
      woken := array_remove(array_append(array_remove(woken, v_free.woken), v_free.woken), null);
      continue when v_free.room = 0 and v_free.opens_at is null;

      -- Turns go first, and jobs are read in a later statement: whatever added a deleted turn is then sure to be seen.
      with used as (
        delete from "millrace".turn where ctid = any (array(
          select ctid from "millrace".turn
          where queue = p_queue and name = (l.name || E'\n') and key = v_gate and xid >= (l.gates).xid limit 1000))
        returning position
      )
      select case when count(*) < 1000 then min(position) else '{-2147483648,0}'::bigint[] end into v_from from used;
      perform "millrace".mark_gate(p_queue, l.name, v_gate, v_from, false);
      if v_free.room = 0 then
        -- The hold's end gives the gate its turn back.
        insert into "millrace".hold (until, queue, name, key, reason)
        select v_free.opens_at, p_queue, (l.name || E'\n'), v_gate, 'throughput'
        where not exists (select from "millrace".hold where name = (l.name || E'\n') and key = v_gate and until > (select "millrace".clock()) order by until offset 0);
      else
        v_gates := v_gates || v_gate;
        v_rooms := array_append(v_rooms, v_free.room);
      end if;
      due := "millrace".clock();
    end loop;

    -- Only the gates that are open share the room, so those that are full take nothing from them.
    v_left := l.room;
    for n in 1 .. cardinality(v_gates) loop
      v_in := "millrace".let_in(p_queue, l, v_gates[n], least(v_rooms[n], ceil(v_left::float8 / (cardinality(v_gates) - n + 1))::int));
      v_left := v_left - v_in.count;
      v_spans := v_spans || v_in.spans;
    end loop;
    l.turns := "millrace".first_turn(p_queue, l.name, l.turns);
    l.keyed := (l.turns).found;
    if v_spans is null then return; end if;

    -- The jobs that were let in may be behind the lane's bookmarks.
    v_spans := array(select distinct on (priority) span from unnest(v_spans) as span order by priority, run_at, id);
    select priority, run_at, id into l.head_priority, l.head_run_at, l.head_id
    from unnest(array[least(v_spans[1], case when l.ready then l.spans[1] end)]);
    l.spans := case when l.ready then array[row(l.head_priority, l.head_run_at, l.head_id, 2147483647)::"millrace".span] else v_spans end;
    l.ready := true;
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
    reason text,
    must_complete boolean,
    version integer,
    entry text,
    outcome_id bigint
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
  declare
    v_edge  "millrace".dependency;
    v_bytes bigint := 0;
  begin
    for v_edge in
      select * from "millrace".dependency where job_id = p_id and needs_id > p_after and name = coalesce(p_name, name) and listed
      order by needs_id limit 200
    loop
      if v_edge.outcome_id is not null then
        select payload, result into v_edge.payload, v_edge.result from "millrace".outcome where id = v_edge.outcome_id;
      end if;
      return next v_edge;
      v_bytes := v_bytes + octet_length(concat(v_edge.payload, v_edge.result));
      exit when v_bytes > 16000000;
    end loop;
  end $$;


--
-- Name: pass_gates(text, millrace.lane, tid[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.pass_gates(p_queue text, l millrace.lane, INOUT rows tid[], OUT throttled boolean, OUT newer boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_shared  jsonb := l.limits -> 'shared';
    v_running jsonb := "millrace".running_in_buckets(l.shared_token);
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
        select (own.key || E'\n' || own.value) from jsonb_each_text("millrace".buckets_under(v_shared, buckets)) as own) as buckets
      from "millrace".waiting where ctid = any (v_picked) order by priority, run_at, id
    loop
      v_gate := case when v_job.version > coalesce(l.version, 1) then ('' || E'\n' || v_job.version) end;
      newer := newer or v_gate is not null;
      foreach v_bucket in array v_job.buckets loop
        exit when v_gate is not null;
        if not v_rooms ? v_bucket then
          v_rooms := v_rooms || jsonb_build_object(v_bucket, "millrace".bucket_room(v_bucket, v_shared, v_running));
        end if;
        continue when (cardinality(array_positions(v_taken, v_bucket)) >= (v_rooms #>> array[v_bucket, 'room'])::int) is not true;
        v_gate := v_bucket;
        
  insert into "millrace".contender (since, bucket, queue, name) values ("millrace".clock(), v_gate, p_queue, l.name) on conflict do nothing;
      end loop;

      if v_gate is null then
        rows := rows || v_job.ctid;
        v_taken := v_taken || v_job.buckets;
      elsif v_shared -> split_part(v_gate, E'\n', 1) @> '{"by": false}' then
        -- The whole name waits for this bucket, so the job stays in line.
        insert into "millrace".turn (queue, name, key, position) select p_queue, l.name, v_job.key, null where v_job.key is not null;
      else
        v_aside := v_aside || v_job.ctid;
        v_gates := v_gates || v_gate;
      end if;
    end loop;

    select count("millrace".log_starts('', bucket, count)) > 0 into throttled
    from (select bucket, count(*)::int from unnest(v_taken) as bucket group by bucket) as taken
    where v_rooms -> bucket @> '{"throttled": true}';
    if v_aside is null then return; end if;

    perform "millrace".set_aside(v_aside, v_gates, l.limits ? 'ordered');
    -- Those behind them are likely to be alike, and would otherwise be set aside a few to a claim.
    perform "millrace".set_aside(array_agg(ctid), array_agg(gate), false) from (
      select ctid, case when version > coalesce(l.version, 1) then ('' || E'\n' || version) else (
        select (own.key || E'\n' || own.value) from jsonb_each_text("millrace".buckets_under(v_shared, buckets)) as own
        where (own.key || E'\n' || own.value) = any (v_gates) limit 1) end as gate
      from "millrace".waiting
      where queue = p_queue and name = l.name and stage = 'ready' and key is null and crashes < 2
      order by priority, run_at, id limit 500 for no key update skip locked
    ) as next where gate is not null and ctid <> all (rows);
  end $$;


--
-- Name: pass_on(millrace.running, text, text, json, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.pass_on(p_job millrace.running, p_state text, p_reason text, p_result json, p_always boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
  begin
    if p_job.key is not null then
      insert into "millrace".turn (queue, name, key, position) values (p_job.queue, p_job.name, p_job.key, null);
    end if;
    if p_always or (
  p_job.dedupe_key is not null or p_job.pending is not null or (select needs_id from "millrace".dependency where needs_id between p_job.id and p_job.id and state is null order by needs_id limit 1) = p_job.id
  or (select current_setting('transaction_isolation') <> 'read committed')) then
      insert into "millrace".ended (id, token, had_needs, state, name, dedupe_key, payload, version, result, reason)
      values (p_job.id, p_job.token, p_job.pending is not null, p_state, p_job.name, p_job.dedupe_key, p_job.payload,
              p_job.version, p_result, p_reason);
    end if;
  end $$;


--
-- Name: pass_turns(text, text, text[], text[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.pass_turns(p_queue text, p_name text, p_names text[], p_keys text[], OUT queues text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
  begin
    with passed as (
      insert into "millrace".turn (queue, name, key)
      select queue, name, visited from unnest(p_keys) as visited, lateral (
  select other.queue, other.name from "millrace".declared as other
  where other.name = any (p_names)
    and (
  select array[priority, place] from "millrace".waiting
  where queue = other.queue and name = other.name and key = visited and key is not null and (stage = 'ready' or ordered)
  order by priority, place limit 1) < coalesce((
  select array[priority, place] from "millrace".waiting
  where queue = p_queue and name = p_name and key = visited and key is not null and (stage = 'ready' or ordered)
  order by priority, place limit 1), '{2147483648}')) as ahead
      returning queue
    )
    select array_agg(distinct queue) into queues from passed;
  end $$;


--
-- Name: pick_keyed(text, millrace.lane, integer, timestamp with time zone, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.pick_keyed(p_queue text, INOUT l millrace.lane, p_most integer, p_now timestamp with time zone, INOUT suspects integer, OUT picked tid[], OUT moved boolean, OUT opens_at timestamp with time zone, OUT woken text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_ordered     boolean := coalesce((l.limits ->> 'ordered')::boolean, false);
    v_concurrency int := case when v_ordered then 1 else (l.limits ->> 'keyMaxConcurrency')::int end;
    v_per_second  int := l.limits ->> 'keyMaxPerSecond';
    v_per_minute  int := l.limits ->> 'keyMaxPerMinute';
    v_throttled   boolean := coalesce(v_per_second, v_per_minute) is not null;
    v_read        bigint := pg_stat_get_xact_tuples_returned('"millrace".waiting_keyed'::regclass);
    v_keys        text[];
    v_count       int;
  begin
    moved := false;
    l.turns := "millrace".first_turn(p_queue, l.name, l.turns);
    if not (l.turns).found then return; end if;
    v_keys := "millrace".upcoming_keys(p_queue, l, p_most);
    v_count := cardinality(v_keys);
    if v_count = 0 then return; end if;
    l.last_key := v_keys[(p_most - 1) % v_count + 1];

    -- One snapshot for turns and jobs: whatever added a deleted turn is then sure to be seen.
    with visited as materialized (
      select k.key collate "C" as key, k.n, p_most / v_count + (k.n <= p_most % v_count)::int as share,
             turns.rows as turns, bookmark.ctid as bookmark, bookmark.position as marked,
             -- A job that is enqueued at a gate holds up its ordered key, but adds no turn.
             case when bookmark.ctid is not null and v_ordered and (l.limits ? 'shared' or exists (
               select from "millrace".waiting where queue = p_queue and name = l.name and gate is not null
             )) then '{-2147483648,0}'::bigint[] else search.from end as position,
             case when v_concurrency is not null then v_concurrency - (
               select count(*) from unnest(l.names) as own, lateral (
                 select from "millrace".running where name = own and key = k.key and token >= l.key_token offset 0) as job) end as free,
             exists (select from unnest(l.names) as own where exists (select from "millrace".hold where name = own and key = k.key and until > p_now order by until offset 0))
               or v_ordered and l.root is not null and "millrace".is_behind(p_queue, l.name, l.names, k.key)
               or (v_ordered and exists (select from "millrace".dead where name = any (l.names) and holds = 'key') and exists (
                 select from "millrace".dead where name = any (l.names) and key = k.key and holds = 'key' offset 0)) as held,
             case when v_throttled then
               to_jsonb("millrace".throughput_room(coalesce(l.root, l.name), ':' || k.key, v_per_second, v_per_minute, p_now)) end as rate
      from unnest(v_keys) with ordinality as k (key, n)
      
  cross join lateral (
    select array_agg(ctid) as rows, case when count(*) < 1000 then min(position) else '{-2147483648,0}'::bigint[] end as position
    from (select ctid, position from "millrace".turn
          where queue = p_queue and name = l.name and key = k.key and xid >= (select ("millrace".first_turn(p_queue, l.name, l.turns)).xid) limit 1000) as turn
  ) as turns
  left join lateral (
    select ctid, position from "millrace".key_bookmark where queue = p_queue and name = l.name and key = k.key order by id desc limit 1
  ) as bookmark on true
  cross join lateral (select least(turns.position, coalesce(bookmark.position, '{-2147483648,0}'::bigint[])) as from) as search
    ), turns_used as (
      delete from "millrace".turn where ctid = any (array(select unnest(turns) from visited))
    ), dealt as materialized (
      select v.key, n, share, free, held, rate, bookmark, marked, coalesce(found.first, v.position) as position,
             found.rows, found.wanted, found.suspect
      from visited as v, lateral (
        select array_agg(locked.ctid) filter (where head.crashes < 2 and locked.ctid is not null) as rows,
               min(locked.ctid) filter (where head.crashes >= 2) as suspect,
               count(*) filter (where head.stage = 'ready') as wanted, min(array[priority, place]) as first
        from (
          -- Chosen before they are locked: skipping a locked head would let the next job of an ordered key overtake it.
          select ctid, stage, crashes, priority, place from 
  "millrace".waiting where queue = p_queue and name = l.name and key = v.key and key is not null and (stage = 'ready' or ordered)
    and (priority, place) >= ((v.position)[1]::int, (v.position)[2]) and (v_ordered or stage = 'ready')
  order by priority, place
          limit case when v.held then 0 else greatest(least(v.share, v.free, (v.rate ->> 'room')::int), 0) end
        ) as head
        left join lateral (
          select ctid from "millrace".waiting where ctid = head.ctid and head.stage = 'ready' for update skip locked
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
      insert into "millrace".turn (queue, name, key, position)
      select p_queue, l.name, key, null from taken
      where count < wanted or (count > 0 and count = least(share, (rate ->> 'room')::int) and coalesce(free > count, true))
      order by share, n
      returning key
    ), holds as (
      -- The hold's end gives the key its turn back.
      insert into "millrace".hold (until, queue, name, key, reason)
      select (rate ->> 'opens_at')::timestamptz, p_queue, l.name, key, 'throughput' from taken
      where not held and rate ->> 'opens_at' is not null
      returning until
    ), to_mark as materialized (
      select key, bookmark, position from dealt
      where position < marked or position > coalesce(marked, '{-2147483648,0}'::bigint[])
        and (select sum(wanted) + 6 * v_count < pg_stat_get_xact_tuples_returned('"millrace".waiting_keyed'::regclass) - v_read from dealt)
    ), unmarked as (
      delete from "millrace".key_bookmark where ctid = any (array(select bookmark from to_mark))
    ), marked as (
      insert into "millrace".key_bookmark (at, position, queue, name, key) select p_now, position, p_queue, l.name, key from to_mark
    )
    select array(select unnest(chosen) from taken),
           (select count(*) from turns_kept) < v_count,
           (select min(until) from holds),
           suspects - (select count(*) from taken where count > coalesce(cardinality(rows), 0))
    into picked, moved, opens_at, suspects;
    moved := moved or picked <> '{}';
    if l.root is not null then woken := "millrace".pass_turns(p_queue, l.name, l.names, v_keys); end if;
  end $$;


--
-- Name: promote(text, timestamp with time zone, timestamp with time zone, timestamp with time zone); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.promote(p_queue text, p_now timestamp with time zone, INOUT p_from timestamp with time zone, p_until timestamp with time zone, OUT due timestamp with time zone, OUT searched double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    c_most  constant int := 5000;
    v_began timestamptz := clock_timestamp();
    v_done  int;
  begin
    for round in 1 .. 2 loop
      due := least(
        (select run_at from "millrace".waiting where queue = p_queue and stage = 'delayed' and run_at between p_from and p_until
         order by run_at limit 1),
        (select until from "millrace".hold where queue = p_queue and until between p_from and p_until order by until limit 1));
      searched := coalesce(searched, (date_part('epoch', clock_timestamp() - v_began) * 1000));
      p_from := least(due, p_now);
      if due is null or due > p_now then return; end if;
      exit when round = 2;

      with promoted as (
        update "millrace".waiting set gate = "millrace".first_gate(buckets),
          stage = case when "millrace".first_gate(buckets) is null then 'ready' else 'blocked' end::"millrace".stage
        where ctid = any (array(
          select ctid from "millrace".waiting where queue = p_queue and stage = 'delayed' and run_at between p_from and p_now
          order by run_at limit c_most for no key update skip locked))
        returning name, key, gate, priority, place, run_at, id
      ), freed as (
        delete from "millrace".hold where ctid = any (array(
          select ctid from "millrace".hold where queue = p_queue and until between p_from and p_now
          order by until limit c_most for update skip locked))
        returning name, key
      ), turns as (
        insert into "millrace".turn (queue, name, key, position)
        select p_queue, name, key, min(position) from (
          select name, key, array[priority, place] as position from promoted where gate is null
          union all select (name || E'\n'), gate, array[promoted.priority, greatest(extract(epoch from promoted.run_at) * 1000000, 0)::bigint, promoted.id] from promoted
          union all select name, key, null from freed
        ) as keys where key is not null group by name, key
      )
      select (select count(*) from promoted) + (select count(*) from freed) into v_done;
    end loop;
    -- What is still due is past the batch, or locked by someone else.
    due := p_now + case when v_done >= c_most then interval '0' else interval '50 milliseconds' end;
  end $$;


--
-- Name: prune(double precision, timestamp with time zone, text, text, bigint, bigint, text, bigint, bigint, timestamp with time zone); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.prune(p_retention double precision, p_expired_by timestamp with time zone, INOUT p_name text, INOUT p_key text, INOUT p_outcome bigint, INOUT p_job bigint, INOUT p_entry text, INOUT p_run bigint, INOUT p_progress bigint, INOUT p_after timestamp with time zone, OUT behind boolean) RETURNS record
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
    v_now    timestamptz := "millrace".clock();
    v_cutoff timestamptz := least(p_expired_by, v_now);
    v_oldest timestamptz := v_now - (coalesce((select value::float8 from "millrace".setting where name = 'retention'), p_retention)) * interval '1 millisecond';
    v_rows   tid[];
    v_ids    bigint[];
  begin
    p_name := coalesce(p_name, '');
    p_key := coalesce(p_key, '');
    p_outcome := coalesce(p_outcome, 0);
    p_job := coalesce(p_job, 0);
    p_entry := coalesce(p_entry, '');
    p_run := coalesce(p_run, 0);
    p_progress := coalesce(p_progress, 0);
    select * into p_after, behind from "millrace".prune_history(v_oldest, p_after);
    
    loop
      with deleted as (
        delete from "millrace".kept_key where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, 0 as size from "millrace".kept_key where until <= v_now limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning 0 as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    loop
      with deleted as (
        delete from "millrace".run where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, 0 as size from "millrace".run where not started and at <= v_oldest
  and not exists (select from "millrace".journal where job_id = run.job_id and journal.at > v_oldest offset 0) limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning job_id as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      perform "millrace".forget_jobs(v_ids);
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    loop
      with deleted as (
        delete from "millrace".renewal where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, 0 as size from "millrace".renewal where until < v_cutoff limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning 0 as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    loop
      with deleted as (
        delete from "millrace".starts where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, 0 as size from "millrace".starts where at < v_now - (60500) * interval '1 millisecond' limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning 0 as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    loop
      with deleted as (
        delete from "millrace".contender where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, 0 as size from "millrace".contender where since < v_now - interval '1 hour' limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning 0 as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    loop
      with deleted as (
        delete from "millrace".key_bookmark where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, 0 as size from "millrace".key_bookmark where at < v_now - interval '1 hour' limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning 0 as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    loop
      with deleted as (
        delete from "millrace".activity where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, 0 as size from "millrace".activity where at < v_now - (86400000) * interval '1 millisecond' limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning 0 as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    loop
      with deleted as (
        delete from "millrace".worker where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, 0 as size from "millrace".worker where seen_at < v_cutoff - (3600000) * interval '1 millisecond' limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning 0 as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    loop
      with deleted as (
        delete from "millrace".loop where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, 0 as size from "millrace".loop where until < v_cutoff - (604800000) * interval '1 millisecond' limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning 0 as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    loop
      with deleted as (
        delete from "millrace".cache where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, (coalesce(pg_column_size(value), 0)) as size from "millrace".cache where expires_at <= v_now limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning 0 as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
    
    select array_agg(ctid) into v_rows from (
      select ctid from "millrace".dedupe where (name, key) > (p_name, p_key) order by name, key limit 250) as next;
    select name, key into p_name, p_key from "millrace".dedupe where ctid = v_rows[250];
    v_rows := array(select ctid from "millrace".dedupe where ctid = any (v_rows) and not (exists (select from "millrace".waiting where id = dedupe.job_id) or exists (select from "millrace".running where id = dedupe.job_id)) and not (exists (select from "millrace".waiting where id = dedupe.previous_id) or exists (select from "millrace".running where id = dedupe.previous_id)) for update skip locked);
    delete from "millrace".dedupe where ctid = any (v_rows) and not (exists (select from "millrace".waiting where id = dedupe.job_id) or exists (select from "millrace".running where id = dedupe.job_id)) and not (exists (select from "millrace".waiting where id = dedupe.previous_id) or exists (select from "millrace".running where id = dedupe.previous_id));
    behind := behind or cardinality(v_rows) > 125;
    
    select array_agg(ctid) into v_rows from (
      select ctid from "millrace".outcome where (id) > (p_outcome) order by id limit 250) as next;
    select id into p_outcome from "millrace".outcome where ctid = v_rows[250];
    v_rows := array(select ctid from "millrace".outcome where ctid = any (v_rows) and not exists (select from "millrace".dependency where outcome_id = outcome.id offset 0) for update skip locked);
    delete from "millrace".outcome where ctid = any (v_rows) and not exists (select from "millrace".dependency where outcome_id = outcome.id offset 0);
    behind := behind or cardinality(v_rows) > 125;
    -- What is left of runs whose job was deleted by hand, or was pruned as a signal came.
    
    select array_agg(ctid) into v_rows from (
      select ctid from "millrace".run where (job_id) > (p_run) order by job_id limit 250) as next;
    select job_id into p_run from "millrace".run where ctid = v_rows[250];
    v_rows := array(select ctid from "millrace".run where ctid = any (v_rows) and started and not exists (select from "millrace".jobs where id = run.job_id offset 0) for update skip locked);
    delete from "millrace".run where ctid = any (v_rows) and started and not exists (select from "millrace".jobs where id = run.job_id offset 0);
    behind := behind or cardinality(v_rows) > 125;
    
    select array_agg(ctid) into v_rows from (
      select ctid from "millrace".journal where (job_id, name) > (p_job, p_entry) order by job_id, name limit 250) as next;
    select job_id, name into p_job, p_entry from "millrace".journal where ctid = v_rows[250];
    v_rows := array(select ctid from "millrace".journal where ctid = any (v_rows) and not exists (select from "millrace".jobs where id = journal.job_id offset 0) and not exists (select from "millrace".run where job_id = journal.job_id offset 0) for update skip locked);
    delete from "millrace".journal where ctid = any (v_rows) and not exists (select from "millrace".jobs where id = journal.job_id offset 0) and not exists (select from "millrace".run where job_id = journal.job_id offset 0);
    behind := behind or cardinality(v_rows) > 125;
    
    select array_agg(ctid) into v_rows from (
      select ctid from "millrace".progress where (job_id) > (p_progress) order by job_id limit 250) as next;
    select job_id into p_progress from "millrace".progress where ctid = v_rows[250];
    v_rows := array(select ctid from "millrace".progress where ctid = any (v_rows) and not exists (select from "millrace".jobs where id = progress.job_id offset 0) for update skip locked);
    delete from "millrace".progress where ctid = any (v_rows) and not exists (select from "millrace".jobs where id = progress.job_id offset 0);
    behind := behind or cardinality(v_rows) > 125;
    behind := "millrace".cut_segments() or behind;
  end $$;


--
-- Name: prune_history(timestamp with time zone, timestamp with time zone); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.prune_history(p_oldest timestamp with time zone, INOUT p_after timestamp with time zone, OUT behind boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_now   timestamptz := "millrace".clock();
    v_until timestamptz;
    v_due   bigint[];
    v_ids   bigint[];
  begin
    behind := false;
    if p_after is null or not exists (select from "millrace".expiry) then p_after := '-infinity'; end if;
    while not behind loop
      v_due := array(select job_id from "millrace".expiry where at <= v_now order by at limit 1000);
      exit when v_due = '{}';
      
    loop
      with deleted as (
        delete from "millrace".history where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, (coalesce(pg_column_size(payload), 0) + coalesce(pg_column_size(result), 0) + coalesce(pg_column_size(errors), 0)) + case when not exists (select from "millrace".journal) then 0 else
  (select coalesce(sum(pg_column_size(value) + 200), 0) from "millrace".journal where job_id = history.id) end as size from "millrace".history where id = any (v_due) limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning id as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      perform "millrace".forget_jobs(v_ids);
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
      delete from "millrace".expiry where ctid = any (array(
        select ctid from (select ctid, job_id from "millrace".expiry where at <= v_now order by at limit 1000) as due
        where not exists (select from "millrace".history where id = job_id offset 0)));
      exit when not found;
    end loop;

    while p_after < p_oldest and not behind loop
      v_until := coalesce((select finished_at from "millrace".history where finished_at > p_after and finished_at <= p_oldest
                           order by finished_at offset 10000 limit 1), p_oldest);
      
    loop
      with deleted as (
        delete from "millrace".history where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, (coalesce(pg_column_size(payload), 0) + coalesce(pg_column_size(result), 0) + coalesce(pg_column_size(errors), 0)) + case when not exists (select from "millrace".journal) then 0 else
  (select coalesce(sum(pg_column_size(value) + 200), 0) from "millrace".journal where job_id = history.id) end as size from "millrace".history where finished_at > p_after and finished_at <= v_until and expires is null limit 1000 for update skip locked) as due
          ) as counted where before < 16000000))
        returning id as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      perform "millrace".forget_jobs(v_ids);
      behind := behind or clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
      exit when behind;
    end loop;
      exit when behind;
      p_after := v_until;
      behind := p_after < p_oldest and clock_timestamp() > statement_timestamp() + (250) * interval '1 millisecond';
    end loop;
  end $$;


--
-- Name: purge_dead(bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.purge_dead(p_id bigint) RETURNS boolean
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
    delete from "millrace".dead where id = p_id returning * into v_job;
    if not found then return false; end if;
    delete from "millrace".dependency where job_id = p_id;
    perform "millrace".forget_jobs(array[p_id]);
    insert into "millrace".turn (queue, name, key)
    select v_job.queue, v_job.name, v_job.key where v_job.holds = 'key' and v_job.key is not null;
    if (
  v_job.dedupe_key is not null or v_job.pending is not null or (select needs_id from "millrace".dependency where needs_id between p_id and p_id and state is null order by needs_id limit 1) = p_id
  or (select current_setting('transaction_isolation') <> 'read committed')) then
      -- The note of its death may still be there, with the outcome for the dependants that go on after a failure.
      insert into "millrace".ended (id, had_needs, state, name, reason) values (p_id, false, 'purged', v_job.name, v_job.reason)
      on conflict (id) do update set state = 'purged';
    end if;
    return true;
  end $$;


--
-- Name: put_entry(bigint, text, json, bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.put_entry(p_id bigint, p_name text, p_value json, p_child bigint DEFAULT NULL::bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
  begin
    insert into "millrace".journal (job_id, child, at, name, value) values (p_id, p_child, "millrace".clock(), p_name, p_value)
    on conflict do nothing;
    if not found then return false; end if;
    insert into "millrace".wake (job_id, name) values (p_id, p_name) on conflict do nothing;
    return true;
  end $$;


--
-- Name: put_schedule(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.put_schedule(p jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
  declare
    v_now timestamptz := date_trunc('milliseconds', "millrace".clock());
    v_at  timestamptz := to_timestamp((p #>> '{first,at}')::float8 / 1000);
  begin
    insert into "millrace".schedule as stored
      (name, queue, job, expression, zone, version, cursor, next_at, template, bytes, tags, catch_up, overlap)
    values (
      p ->> 'name', p #>> '{template,queue}', p #>> '{template,name}', p ->> 'expression', p ->> 'zone', p ->> 'version',
      v_now, case when to_timestamp((p #>> '{first,after}')::float8 / 1000) <= v_now and v_now < v_at then v_at end,
      p -> 'template', coalesce(octet_length(p #>> '{template,payload}'), 0),
      nullif(array(select jsonb_array_elements_text(p #> '{template,tags}')), '{}'), p ->> 'catchUp', p ->> 'overlap')
    on conflict (name) do update set 
  queue = excluded.queue, job = excluded.job, expression = excluded.expression, zone = excluded.zone,
  version = excluded.version, next_at = case when stored.version = excluded.version then stored.next_at else excluded.next_at end,
  handover = coalesce(stored.handover, case when stored.version <> excluded.version then jsonb_build_object(
    'from', round((date_part('epoch', stored.cursor) * 1000)), 'expression', stored.expression, 'zone', stored.zone) end),
  cursor = greatest(stored.cursor, case when stored.version <> excluded.version then excluded.cursor end),
      template = excluded.template, bytes = excluded.bytes, tags = excluded.tags,
      catch_up = excluded.catch_up, overlap = excluded.overlap
    where (stored.expression, stored.version, stored.template, stored.catch_up, stored.overlap)
       <> (excluded.expression, excluded.version, excluded.template, excluded.catch_up, excluded.overlap);
    return found;
  end $$;


--
-- Name: read_journals(bigint[]); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.read_journals(p_ids bigint[]) RETURNS TABLE(o_position integer, o_seq double precision, o_at double precision, o_name text, o_value text)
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
    v_total bigint := 0;
    v_bytes bigint;
  begin
    for n in 1 .. cardinality(p_ids) loop
      o_position := n - 1;
      v_bytes := 0;
      for o_seq, o_at, o_name, o_value in
        select seq, (date_part('epoch', at) * 1000), name, value from "millrace".journal where job_id = p_ids[n] limit 10001
      loop
        return next;
        v_bytes := v_bytes + octet_length(o_value);
        exit when v_bytes > 33554432;
      end loop;
      select null, (date_part('epoch', "millrace".clock()) * 1000), null, (select key from "millrace".run where job_id = p_ids[n])
      into o_seq, o_at, o_name, o_value;
      return next;
      v_total := v_total + v_bytes;
      exit when v_total > 16000000;
    end loop;
  end $$;


--
-- Name: release_dependants(bigint[], bigint[], bigint[], boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.release_dependants(p_ids bigint[], p_dead bigint[], p_failed bigint[], p_keep boolean, OUT woken text[], OUT stuck bigint[], OUT more boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_seen  int := 0;
    v_group record;
    v_edge  record;
    v_queue text;
  begin
    stuck := '{}';
    for v_group in
      -- By ctid from here on: given both ids, the planner reads all of the dependant's rows for each batch.
      select job_id, array_agg(needs_id) as needs, array_agg(ctid) filter (where entry is null) as rows,
             array_agg(ctid) filter (where entry is not null) as entries,
             min(needs_id) filter (where must_complete and entry is null and needs_id = any (p_failed)) as failed
      from (select ctid, job_id, needs_id, must_complete, entry from "millrace".dependency
            where needs_id = any (p_ids) and state is null and not (must_complete is true and needs_id = any (p_dead))
            order by needs_id limit 2000) as edge
      group by job_id
    loop
      more := v_seen > 0 and clock_timestamp() > statement_timestamp() + (100) * interval '1 millisecond';
      if more then return; end if;
      v_seen := v_seen + cardinality(v_group.needs);
      -- A run's children need no lock on it. It may be running, and it may have ended without waiting for them.
      for v_edge in select ctid, needs_id, entry from "millrace".dependency where ctid = any (v_group.entries) loop
        perform "millrace".put_entry(v_group.job_id, v_edge.entry, case when result is null then json_build_object('state', state, 'reason', reason)
   else json_build_object('state', state, 'result', result, 'reason', reason) end, id)
        from "millrace".ended where id = v_edge.needs_id
          and exists (select from "millrace".jobs where id = v_group.job_id and state in ('waiting', 'running', 'dead'));
        delete from "millrace".dependency where ctid = v_edge.ctid;
        more := clock_timestamp() > statement_timestamp() + (100) * interval '1 millisecond';
        if more then return; end if;
      end loop;
      continue when v_group.rows is null;

      if v_group.failed is null then
        perform from "millrace".waiting where id = v_group.job_id for no key update skip locked;
      else
        perform from "millrace".waiting where id = v_group.job_id for update skip locked;
      end if;

      if found and v_group.failed is null then
        v_queue := "millrace".count_ended(v_group.job_id, v_group.rows);
      elsif found then
        v_queue := "millrace".cancel_waiting(v_group.job_id, null,
          format('It was to run after job %s, which %s.', v_group.failed, '{"cancelled":"was cancelled","purged":"was purged","failed":"failed"}'::jsonb ->> (select state from "millrace".ended where id = v_group.failed)), p_keep);
        delete from "millrace".dependency where ctid = any (v_group.rows);
      elsif exists (select from "millrace".waiting where id = v_group.job_id) then
        stuck := stuck || v_group.needs;
      else
        delete from "millrace".dependency where ctid = any (v_group.rows);
      end if;
      woken := array_remove(array_append(array_remove(woken, v_queue), v_queue), null);
    end loop;
    more := v_seen = 2000;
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
    insert into "millrace".renewal (token, until)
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
    stage millrace.stage NOT NULL,
    schedule text COLLATE pg_catalog."C",
    version integer,
    buckets jsonb,
    keep jsonb,
    gate text COLLATE pg_catalog."C",
    waits text[] COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: replace_job(bigint, millrace.waiting, double precision); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.replace_job(p_id bigint, p_new millrace.waiting, p_max_wait double precision) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
  declare
    v_old   "millrace".waiting;
    v_place bigint;
  begin
    select * into v_old from "millrace".waiting where id = p_id for no key update;
    if not found or (v_old.waits is not null and v_old.stage <> 'ready'
  or exists (select from "millrace".journal as entry where entry.job_id = v_old.id)) then return false; end if;

    -- After an attempt this is new work, which must not have the old work's idempotency key.
    if v_old.token is null then p_new.enqueued_at := v_old.enqueued_at; end if;
    p_new.run_at := least(p_new.run_at, p_new.enqueued_at + (p_max_wait) * interval '1 millisecond');
    p_new.stage := case when p_new.run_at > "millrace".clock() then 'delayed' else 'ready' end::"millrace".stage;

    if v_old.key is distinct from p_new.key then
      -- It joins the tail of its new key, unless a job waits for it: that one could then be ahead of it for ever.
      perform from "millrace".waiting where id = p_id for update;
      v_place := case when (select needs_id from "millrace".dependency where needs_id between p_id and p_id and state is null order by needs_id limit 1) = p_id then greatest(v_old.place, p_id) else p_new.place end;
    end if;

    update "millrace".waiting set
      payload = p_new.payload, trace = p_new.trace, priority = p_new.priority, key = p_new.key,
      version = p_new.version, buckets = p_new.buckets, gate = null, keep = p_new.keep, enqueued_at = p_new.enqueued_at,
      attempts = 0, crashes = 0, place = coalesce(v_place, place),
      -- A ready job keeps its place, or replacing it often enough would keep it at the back for ever.
      run_at = case when (stage = 'ready' or gate is not null) and p_new.stage = 'ready' then run_at else p_new.run_at end,
      stage = case when stage = 'blocked' and gate is null then stage else p_new.stage end
    where id = p_id;
    insert into "millrace".turn (queue, name, key, position)
    select distinct v_old.queue, v_old.name, key, array[p_new.priority, coalesce(v_place, v_old.place)]
    from unnest(array[v_old.key, p_new.key]) as key where key is not null;
    return true;
  end $$;


--
-- Name: report(bigint, bigint, json, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.report(p_id bigint, p_token bigint, p_value json, p_logs jsonb) RETURNS boolean
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $_$
  begin
    perform from "millrace".running where id = p_id and token = p_token for key share skip locked;
    if not found then perform from "millrace".waiting where id = p_id and token = p_token for key share skip locked;
    if not found then perform from "millrace".dead where id = p_id and token = p_token for key share skip locked;
    if not found then perform from "millrace".history where id = p_id and token = p_token for key share skip locked; end if; end if; end if; 
    if not found then return false; end if;
    insert into "millrace".progress as old (job_id, token, value, logs) values (p_id, p_token, p_value, p_logs)
    on conflict (job_id) do update set token = p_token, value = coalesce(p_value, old.value),
      logs = jsonb_path_query_array(old.logs || p_logs, '$[last - 199 to last]');
    return true;
  end $_$;


--
-- Name: resume(bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.resume(p_id bigint) RETURNS text
    LANGUAGE plpgsql
    AS $$
  declare
    v_job record;
  begin
    update "millrace".waiting set stage = 'ready', run_at = "millrace".clock(), waits = null where id = p_id
    returning queue, name, key, priority, place into v_job;
    
  insert into "millrace".turn (queue, name, key, position)
  select v_job.queue, v_job.name, v_job.key, array[v_job.priority, v_job.place] where v_job.key is not null;
    return v_job.queue;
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
    v_job    "millrace".dead;
    v_holder bigint;
  begin
    select * into v_job from "millrace".dead where id = p_id for update;
    status := case when found then 'retried' else 'not-found' end;
    if not found then return; end if;

    if v_job.dedupe_key is not null then
      v_holder := "millrace".take_dedupe_key(v_job.name, v_job.dedupe_key, p_id);
    end if;
    if v_holder is not null then
      -- A duplicate that waits for this job would keep it dead for ever, so it becomes this job's successor.
      if not "millrace".is_held_up(v_holder, v_job) then
        status := 'conflict';
        return;
      end if;
      update "millrace".dedupe set job_id = v_holder, previous_id = p_id where name = v_job.name and key = v_job.dedupe_key;
    end if;

    woken := array_append("millrace".follow_up_now(p_id), v_job.queue::text);
    delete from "millrace".dead where id = p_id;
    delete from "millrace".journal where job_id = p_id and failed
      and seq = (select max(seq) from "millrace".journal where job_id = p_id and failed is not null);
    insert into "millrace".waiting (id, enqueued_at, priority, pending, queue, name, key, dedupe_key, trace, payload, errors, schedule, version, buckets, keep, ordered, run_at, stage, place)
    values (v_job.id, v_job.enqueued_at, v_job.priority, v_job.pending, v_job.queue, v_job.name, v_job.key, v_job.dedupe_key, v_job.trace, v_job.payload, v_job.errors, v_job.schedule, v_job.version, v_job.buckets, v_job.keep, v_job.ordered, "millrace".clock(), 'ready',
            case when v_job.holds = 'key' then 0 else nextval('"millrace".job_id') end);
    insert into "millrace".turn (queue, name, key) select v_job.queue, v_job.name, v_job.key where v_job.key is not null;
  end $$;


--
-- Name: room_in_turn(text, millrace.lane, text, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.room_in_turn(p_queue text, l millrace.lane, p_bucket text, p_running jsonb, OUT room integer, OUT opens_at timestamp with time zone, OUT due timestamp with time zone, OUT woken text) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_now   timestamptz := "millrace".clock();
    v_first "millrace".contender;
  begin
    select free.room, free.opens_at into room, opens_at from "millrace".bucket_room(p_bucket, l.limits -> 'shared', p_running) as free;
    while room > 0 loop
      select * into v_first from "millrace".contender where bucket = p_bucket order by id limit 1;
      exit when not found;
      if (v_first.queue, v_first.name) = (p_queue, l.name) or v_first.offered_until <= v_now then
        delete from "millrace".contender where (bucket, queue, name) = (p_bucket, v_first.queue, v_first.name);
        exit when (v_first.queue, v_first.name) = (p_queue, l.name);
      else
        update "millrace".contender set offered_until = v_now + (250) * interval '1 millisecond'
        where (bucket, queue, name) = (p_bucket, v_first.queue, v_first.name) and offered_until is null
        returning queue into woken;
        room := 0;
      end if;
    end loop;
    if room = 0 then
      
  insert into "millrace".contender (since, bucket, queue, name) values ("millrace".clock(), p_bucket, p_queue, l.name) on conflict do nothing;
      due := coalesce(opens_at, v_now + interval '100 milliseconds');
    end if;
  end $$;


--
-- Name: run_state(text, text); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.run_state(p_name text, p_key text) RETURNS TABLE(o_id text, o_state text, o_result text, o_reason text, o_suspended boolean)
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
    return query
      select id::text, state, result::text, reason,
             exists (select from "millrace".waiting where id = job.id and waits is not null and stage <> 'ready' offset 0)
      from "millrace".run, lateral (select id, state, result, reason from "millrace".jobs where id = job_id offset 0) as job
      where name = p_name and key = p_key;
  end $$;


--
-- Name: running_in_buckets(bigint); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.running_in_buckets(p_token bigint DEFAULT 0) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
  begin
    return (
      select coalesce(jsonb_object_agg(bucket, count), '{}') from (
        select (held.key || E'\n' || held.value) as bucket, count(*)
        from "millrace".running, jsonb_each_text(buckets) as held where buckets is not null and token >= p_token group by 1
      ) as counted);
  end $$;


--
-- Name: search(text, text, jsonb, bigint, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.search(p_text text, p_json text, p_filter jsonb, p_before bigint, p_limit integer, OUT ids bigint[], OUT last bigint, OUT last_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $_$
  declare
    v_hit boolean;
  begin
    ids := '{}';
    if p_filter ? 'tag' then
      
  for last, last_at, v_hit in
    select id, enqueued_at, case when jsonb_build_object('state', state, 'queue', queue, 'name', name, 'key', key) @> (p_filter - 'tag')
      then p_text = ''
        or strpos(lower(concat_ws(' ', regexp_replace(concat_ws(' ', payload, result), E'\\t \\t([^\\t]*)\\t?', '"<redacted>"', 'g'), jsonb_path_query_array(errors, '$[*].message'))), lower(p_json)) > 0
        or strpos(lower(concat_ws(' ', key, reason) collate "default"), lower(p_text)) > 0 end
    from "millrace".tag, lateral (select * from (select id, enqueued_at, queue, name, key, payload, errors, 'waiting'::text as state, null::json as result, null::text as reason from "millrace".waiting union all select id, enqueued_at, queue, name, key, payload, errors, 'running', null::json, null::text from "millrace".running union all select id, enqueued_at, queue, name, key, payload, errors, 'dead', null::json, reason from "millrace".dead union all select id, enqueued_at, queue, name, key, payload, errors, case when failed then 'failed' when cancelled then 'cancelled' else 'completed' end, result, unstored from "millrace".history) as job where id = job_id offset 0) as job
                  where tag = p_filter ->> 'tag' and job_id < p_before order by job_id desc
  loop
    if v_hit then ids := ids || last; end if;
    if cardinality(ids) = p_limit or clock_timestamp() > statement_timestamp() + (100) * interval '1 millisecond' then return; end if;
  end loop;
    else
      
  for last, last_at, v_hit in
    select id, enqueued_at, case when jsonb_build_object('state', state, 'queue', queue, 'name', name, 'key', key) @> (p_filter - 'tag')
      then p_text = ''
        or strpos(lower(concat_ws(' ', regexp_replace(concat_ws(' ', payload, result), E'\\t \\t([^\\t]*)\\t?', '"<redacted>"', 'g'), jsonb_path_query_array(errors, '$[*].message'))), lower(p_json)) > 0
        or strpos(lower(concat_ws(' ', key, reason) collate "default"), lower(p_text)) > 0 end
    from (select id, enqueued_at, queue, name, key, payload, errors, 'waiting'::text as state, null::json as result, null::text as reason from "millrace".waiting union all select id, enqueued_at, queue, name, key, payload, errors, 'running', null::json, null::text from "millrace".running union all select id, enqueued_at, queue, name, key, payload, errors, 'dead', null::json, reason from "millrace".dead union all select id, enqueued_at, queue, name, key, payload, errors, case when failed then 'failed' when cancelled then 'cancelled' else 'completed' end, result, unstored from "millrace".history) as job where id < p_before order by id desc
  loop
    if v_hit then ids := ids || last; end if;
    if cardinality(ids) = p_limit or clock_timestamp() > statement_timestamp() + (100) * interval '1 millisecond' then return; end if;
  end loop;
    end if;
    last := null;
  end $_$;


--
-- Name: set_aside(tid[], text[], boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.set_aside(p_rows tid[], p_gates text[], p_ordered boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
  begin
    with gated as (
      update "millrace".waiting set stage = 'blocked', gate = p_gates[array_position(p_rows, ctid)], ordered = ordered or p_ordered
      where ctid = any (p_rows) returning queue, name, key, gate, priority, place, run_at, id
    )
    insert into "millrace".turn (queue, name, key, position)
    select queue, (name || E'\n'), gate, min(array[gated.priority, greatest(extract(epoch from gated.run_at) * 1000000, 0)::bigint, gated.id]) from gated group by queue, name, gate
    union all
    select queue, name, key, min(array[priority, place]) from gated where key is not null group by queue, name, key;
  end $$;


--
-- Name: set_bucket(text, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.set_bucket(p_bucket text, p_limits jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
  begin
    with stored as (
      insert into "millrace".bucket (bucket, limits) select p_bucket, p_limits where p_limits is not null
      on conflict (bucket) do update set limits = excluded.limits
    ), removed as (
      delete from "millrace".bucket where bucket = p_bucket and p_limits is null
    ), freed as (
      delete from "millrace".hold where ctid = any (array(
        select ctid from "millrace".hold where key = p_bucket and name like E'%\n' for update skip locked))
      returning queue, name, key
    )
    insert into "millrace".turn (queue, name, key) table freed;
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
      select ctid, n, not cancelled and keep is null and (p_others is null or not p_others ? n::text) as plain
      from (
        select ctid, cancelled, keep, width_bucket(id, p_ids) as n from "millrace".running
        where id = any (p_ids) and token = p_tokens[width_bucket(id, p_ids)]
        for update skip locked
      ) as locked
    ) as job;

    if v_plain is not null then
      perform "millrace".complete_jobs(v_plain, p_ids, p_results, p_keep);
      if not p_keep then perform "millrace".forget_jobs(p_ids); end if;
    end if;
    for i in 1 .. coalesce(cardinality(v_rows), 0) loop
      if "millrace".apply_outcome(v_rows[i], p_tokens[v_positions[i]], coalesce(p_others -> v_positions[i]::text,
        jsonb_build_object('_tag', 'Completed', 'result', p_results -> (v_positions[i] - 1))), p_keep
      ) then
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
          union all select token, case when failed then 'failed' when cancelled then 'cancelled' else 'completed' end
                    from "millrace".history where id = p_ids[n]
        ) as found), 'gone'))
      into v_answer
      from (select generate_subscripts(p_ids, 1) except select unnest(v_locked)) as missed (n);
    end if;
    return v_answer;
  end $$;


--
-- Name: share_outcome(bigint, bigint, json, json); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.share_outcome(p_id bigint, p_token bigint, p_payload json, p_result json) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
  declare
    v_id bigint;
  begin
    -- Two callers may each insert one. A unique index would make a worker wait for a producer's open transaction.
    select id into v_id from "millrace".outcome where job_id = p_id and token is not distinct from p_token
    limit 1 for key share skip locked;
    if found then return v_id; end if;
    insert into "millrace".outcome (job_id, token, payload, result) values (p_id, p_token, p_payload, p_result)
    returning id into v_id;
    return v_id;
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
  unnest(l.spans) with ordinality as span (first_priority, first_run_at, first_id, last_priority, n), lateral (
    select ctid, priority, run_at, id from "millrace".waiting
    where queue = p_queue and name = l.name and stage = 'ready' and key is null and crashes < 2
      and (priority, run_at, id) >= (first_priority, first_run_at, first_id) and priority <= last_priority
    order by priority, run_at, id limit least(l.room, p_slots * l.batch) 
  ) as job limit least(l.room, p_slots * l.batch)) as job
              where l.ready
            ) as numbered where (nth - 1) % l.batch = 0
            union all
            select coalesce((
              select min((select priority from 
  "millrace".waiting where queue = p_queue and name = l.name and key = upcoming.key and key is not null and (stage = 'ready' or ordered)
    and (priority, place) >= ((search.from)[1]::int, (search.from)[2]) and true
  order by priority, place limit 1))
              from unnest("millrace".upcoming_keys(p_queue, p_lanes[l.ordinality], 16)) as upcoming (key)
              
  cross join lateral (
    select array_agg(ctid) as rows, case when count(*) < 1000 then min(position) else '{-2147483648,0}'::bigint[] end as position
    from (select ctid, position from "millrace".turn
          where queue = p_queue and name = l.name and key = upcoming.key and xid >= (l.turns).xid limit 1000) as turn
  ) as turns
  left join lateral (
    select ctid, position from "millrace".key_bookmark where queue = p_queue and name = l.name and key = upcoming.key order by id desc limit 1
  ) as bookmark on true
  cross join lateral (select least(turns.position, coalesce(bookmark.position, '{-2147483648,0}'::bigint[])) as from) as search), -2147483648),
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
-- Name: signal(bigint, text, text, text, json, boolean, boolean); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.signal(INOUT p_id bigint, p_name text, p_key text, p_entry text, p_value json, p_reserve boolean, p_replace boolean, OUT status text, OUT in_queue text) RETURNS record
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
    v_state text;
  begin
    if p_reserve then
      p_id := ("millrace".find_run(p_name, p_key, false)).o_id;
    elsif p_key is not null then
      select job_id into p_id from "millrace".run where name = p_name and key = p_key;
    end if;
    select state, queue into v_state, in_queue from "millrace".jobs where id = p_id;
    if v_state in ('completed', 'failed', 'cancelled') then
      status := 'ended';
    elsif v_state is null and not p_reserve then
      status := 'not-found';
    else
      if p_replace then
        perform from "millrace".dead where id = p_id for key share;
        if found then delete from "millrace".journal where job_id = p_id and name = p_entry; end if;
      end if;
      status := case when "millrace".put_entry(p_id, p_entry, p_value) then 'stored' else 'duplicate' end;
    end if;
  end $$;


--
-- Name: start_run(jsonb, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.start_run(p jsonb, p_max_idle integer) RETURNS bigint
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
    v_parent bigint := p #>> '{parent,id}';
    v_id     bigint;
    v_new    boolean := true;
    v_edge   "millrace".dependency;
  begin
    if v_parent is not null then
      perform from "millrace".running
      where id = v_parent and token = (p #>> '{parent,token}')::bigint and not cancelled and 
  case when p_max_idle is null
         or (current_setting('idle_in_transaction_session_timeout') <> '0' and current_setting('idle_in_transaction_session_timeout')::interval <= (p_max_idle) * interval '1 millisecond')
       then true else set_config('idle_in_transaction_session_timeout', p_max_idle::text, true) <> '' end
      for key share;
      if not found then return null; end if;
      select value ->> 'id' into v_id from "millrace".journal where job_id = v_parent and name = p #>> '{parent,started}';
      if found then return v_id; end if;
    end if;

    if p ? 'key' then
      select o_id, o_new into v_id, v_new from "millrace".find_run(p #>> '{job,name}', p ->> 'key', true);
    end if;
    if v_new then
      -- A reserved id is no place in its key's line.
      v_id := ("millrace".enqueue_job(coalesce(v_id, nextval('"millrace".job_id')), (p -> 'job') || case
        when p -> 'job' ? 'key' then jsonb_build_object('place', nextval('"millrace".job_id')) else '{}' end, null)).job_id;
    end if;
    if v_parent is null then return v_id; end if;

    insert into "millrace".journal (job_id, at, failed, name, value)
    values (v_parent, "millrace".clock(), false, p #>> '{parent,started}', json_build_object('id', v_id::text));
    if "millrace".link(v_parent, array[v_id], false, true) > 0 then
      update "millrace".dependency set entry = p #>> '{parent,ended}' where job_id = v_parent and needs_id = v_id;
    else
      delete from "millrace".dependency where job_id = v_parent and needs_id = v_id returning * into v_edge;
      perform "millrace".put_entry(v_parent, p #>> '{parent,ended}', case when coalesce(v_edge.result, (select result from "millrace".outcome where id = v_edge.outcome_id)) is null then json_build_object('state', v_edge.state, 'reason', v_edge.reason)
   else json_build_object('state', v_edge.state, 'result', coalesce(v_edge.result, (select result from "millrace".outcome where id = v_edge.outcome_id)), 'reason', v_edge.reason) end, v_id);
    end if;
    return v_id;
  end $$;


--
-- Name: start_runs(jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.start_runs(p_starts jsonb) RETURNS text
    LANGUAGE plpgsql
    SET lock_timeout TO '50'
    AS $$
  begin
    return (
      select json_agg(id::text order by n) from (
        select n, "millrace".start_run(start, null) as id
        from (select * from jsonb_array_elements(p_starts) with ordinality as given (start, n)
              order by start #>> '{job,name}', start ->> 'key' offset 0) as sorted
        offset 0
      ) as started);
  end $$;


--
-- Name: survey(text, millrace.lane); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.survey(p_queue text, INOUT l millrace.lane) RETURNS millrace.lane
    LANGUAGE plpgsql
    AS $$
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
    l.spans := coalesce(l.spans, '{"(-2147483648,-infinity,0,2147483647)"}');
    -- PL/pgSQL prepares each expression anew in every transaction, so this sets all that it can.
    select id is not null, priority, run_at, id, row(priority, run_at, id, last_priority)::"millrace".span || l.spans[n + 1:], 0,
           -- One probe for both: no name sorts between a job's and that of its gates.
           v_follow or exists (select from "millrace".turn where queue = p_queue and name between l.name and (l.name || E'\n')),
           exists (select from "millrace".waiting where queue = p_queue and name = l.name and stage = 'ready' and crashes >= 2),
           (select limits from "millrace".override where name = coalesce(l.root, l.name)),
           (select true from "millrace".hold where name = l.name and key is null and until > (select "millrace".clock())
            order by key desc, until desc limit 1),
           false, false
    into l.ready, l.head_priority, l.head_run_at, l.head_id, l.spans, l.room, v_follow, l.suspects, v_override, v_held,
         l.gated, l.keyed
    from (select) as one left join (select priority, run_at, id, last_priority, n from 
  unnest(l.spans) with ordinality as span (first_priority, first_run_at, first_id, last_priority, n), lateral (
    select ctid, priority, run_at, id from "millrace".waiting
    where queue = p_queue and name = l.name and stage = 'ready' and key is null and crashes < 2
      and (priority, run_at, id) >= (first_priority, first_run_at, first_id) and priority <= last_priority
    order by priority, run_at, id limit 1 
  ) as job limit 1) as head on true;
    l.searched := (date_part('epoch', clock_timestamp() - v_began) * 1000);
    if v_follow then
      l.turns := "millrace".first_turn(p_queue, l.name, l.turns);
      l.gates := "millrace".first_turn(p_queue, (l.name || E'\n'), l.gates);
      l.gated := (l.gates).found;
      l.keyed := l.gated or (l.turns).found;
    end if;
    if not (l.ready or l.keyed or l.suspects) or v_held then return; end if;

    if l.root is not null then
      v_override := coalesce(v_override, (select limits from "millrace".override where name = any (l.names) order by name limit 1));
      if exists (select from "millrace".hold where name = any (l.names) and key is null and until > "millrace".clock()) then
        l.opens_at := "millrace".clock() + interval '1 second';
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
    perform pg_advisory_xact_lock(hashtextextended('"millrace"' || l.name, 0));
    l.names := coalesce(l.names, array[l.name]);
    if l.root is not null or l.key_token is null then l.key_token := 0; end if;
    if l.keyed and l.root is null then
      -- Jobs with keys get their tokens under the lock, so none can turn up later with a lower one.
      l.key_token := coalesce(
        (select token from "millrace".running where name = l.name and token > 0 and token >= l.key_token order by token limit 1),
        nextval('"millrace".claim_token'));
    end if;
    -- After a restore, turns have another server's transaction ids, and could be last in line for ever.
    if l.keyed and v_afresh then
      update "millrace".turn set xid = default, id = default where ctid = any (array(
        select ctid from "millrace".turn where queue = p_queue and name = l.name and id > 0
          and xid >= pg_snapshot_xmax(pg_current_snapshot()) and xid is distinct from pg_current_xact_id_if_assigned()
        order by xid, id limit 50000));
    end if;
    if l.limits ? 'maxConcurrency' then
      select count(*), coalesce(min(token), nextval('"millrace".claim_token')) into v_count, l.low_token
      from (select token from "millrace".running where name = any (l.names) and token > 0 and token >= coalesce(l.low_token, 0)) as live;
      l.room := least(l.room, greatest((l.limits ->> 'maxConcurrency')::int - v_count, 0));
    end if;
    if l.throttled then
      v_rate := "millrace".throughput_room(
        coalesce(l.root, l.name), '', (l.limits ->> 'maxPerSecond')::int, (l.limits ->> 'maxPerMinute')::int, "millrace".clock());
      -- If this claim can use up the window, the next one should come at once, to learn when it opens.
      l.opens_at := coalesce(v_rate.opens_at, case when v_rate.room <= l.room then '-infinity'::timestamptz end);
      l.room := least(l.room, v_rate.room);
    end if;
    -- A job that ends in another of its queues says nothing to this one.
    if l.room = 0 and l.root is not null and not isfinite(coalesce(l.opens_at, 'infinity')) then
      l.opens_at := "millrace".clock() + interval '100 milliseconds';
    end if;
  end $$;


--
-- Name: suspend(bigint, jsonb); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.suspend(p_id bigint, p_outcome jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
  declare
    v_waits text[] collate "C" := array(select jsonb_array_elements_text(p_outcome -> 'waits'));
    v_until timestamptz := to_timestamp((p_outcome ->> 'until')::float8 / 1000);
  begin
    update "millrace".waiting set waits = v_waits, attempts = 0, crashes = 0, run_at = coalesce(v_until, "millrace".clock()),
      stage = case when v_until is null then 'blocked' else 'delayed' end::"millrace".stage
    where id = p_id;
    if exists (select from "millrace".journal where job_id = p_id and name = any (v_waits)) then
      perform "millrace".resume(p_id);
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
       select (select min(until) from "millrace".segment where until >= finished_at) as until, queue, name, cancelled,
              count(*), count(failed) as failed
       from removed where finished_at <= v_until group by 1, 2, 3, 4
     loop
       update "millrace".segment set count = count - v_gone.count, failed = failed - v_gone.failed
       where (until, queue, name, cancelled) = (v_gone.until, v_gone.queue, v_gone.name, v_gone.cancelled);
       delete from "millrace".segment
       where (until, queue, name, cancelled) = (v_gone.until, v_gone.queue, v_gone.name, v_gone.cancelled) and count <= 0;
     end loop;
     return null;
   end $$;


--
-- Name: upcoming_keys(text, millrace.lane, integer); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.upcoming_keys(p_queue text, l millrace.lane, p_most integer) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
  declare
    v_window bigint := p_most;
    v_turns  text[] collate "C";
    v_keys   text[];
  begin
    while v_window <= 4 * (p_most::bigint + 1000) loop
      v_turns := array(select key from 
  "millrace".turn where queue = p_queue and name = l.name and id > 0 and (xid, id) >= ((l.turns).xid, (l.turns).id)
  order by xid, id limit v_window);
      v_keys := array(select key from unnest(v_turns) with ordinality as turn (key, n) group by key order by min(n) limit p_most);
      if cardinality(v_keys) = p_most or cardinality(v_turns) < v_window then return v_keys; end if;
      v_window := v_window * 4;
    end loop;
    return "millrace".next_keys(p_queue, l.name, l.last_key, p_most);
  end $$;


--
-- Name: wake_runs(xid8); Type: FUNCTION; Schema: millrace; Owner: -
--

CREATE FUNCTION millrace.wake_runs(p_from xid8, OUT woken text[], OUT told text[], OUT again_in double precision) RETURNS record
    LANGUAGE plpgsql
    AS $$
  declare
    v_done  int := 0;
    v_note  record;
    v_waits text[];
    v_queue text;
  begin
    for v_note in select ctid, job_id, name from "millrace".wake where xid >= p_from order by xid for update skip locked loop
      select waits into v_waits from "millrace".waiting where id = v_note.job_id for no key update skip locked;
      if not found then
        perform from "millrace".running where id = v_note.job_id for key share skip locked;
        if found then
          told := array_append(told, v_note.job_id::text);
        elsif (exists (select from "millrace".waiting where id = v_note.job_id) or exists (select from "millrace".running where id = v_note.job_id)) then
          again_in := 25;
          continue;
        end if;
      elsif v_note.name = any (v_waits) then
        v_queue := "millrace".resume(v_note.job_id);
        woken := array_remove(array_append(array_remove(woken, v_queue), v_queue), null);
      end if;
      delete from "millrace".wake where ctid = v_note.ctid;
      v_done := v_done + 1;
      if v_done = 1000 then
        again_in := 0;
        return;
      end if;
    end loop;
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
    dead integer NOT NULL,
    waits json,
    runs json
);


--
-- Name: actor_host; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_host (
    id text NOT NULL COLLATE pg_catalog."C",
    seen_at timestamp with time zone NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    address text,
    actors text[] NOT NULL,
    shards integer[] NOT NULL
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
-- Name: actor_mailbox; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_mailbox (
    id bigint NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    sent_at timestamp with time zone DEFAULT now() NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    crashes smallint DEFAULT 0 NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    tag text NOT NULL,
    payload text NOT NULL,
    ask text,
    timer text,
    trace text,
    error text
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: actor_mailbox_id_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

ALTER TABLE millrace.actor_mailbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME millrace.actor_mailbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: actor_reply; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_reply (
    at timestamp with time zone DEFAULT now() NOT NULL,
    ask text NOT NULL COLLATE pg_catalog."C",
    reply text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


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
    state json NOT NULL,
    version integer DEFAULT 1 NOT NULL
)
WITH (fillfactor='70');


--
-- Name: actor_state_migrations; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.actor_state_migrations (
    migration_id integer NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    name text NOT NULL,
    oldest_release text,
    revision integer
);


--
-- Name: bucket; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.bucket (
    bucket text NOT NULL COLLATE pg_catalog."C",
    limits jsonb NOT NULL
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
-- Name: contender; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.contender (
    id bigint NOT NULL,
    since timestamp with time zone NOT NULL,
    offered_until timestamp with time zone,
    bucket text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: contender_id_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

ALTER TABLE millrace.contender ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME millrace.contender_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: declared; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.declared (
    version integer NOT NULL,
    keyed boolean,
    ordered boolean,
    name text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    root text COLLATE pg_catalog."C"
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
    reason text,
    retry_at timestamp with time zone,
    tries integer,
    version integer,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: expiry; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.expiry (
    at timestamp with time zone NOT NULL,
    job_id bigint NOT NULL
);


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
    unstored text,
    failed boolean,
    version integer,
    expires boolean
);


--
-- Name: hold; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.hold (
    until timestamp with time zone NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    reason text NOT NULL,
    id bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: hold_id_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

ALTER TABLE millrace.hold ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME millrace.hold_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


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
    NULL::timestamp with time zone AS finished_at,
    COALESCE(waiting.version, 1) AS version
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
    NULL::timestamp with time zone AS finished_at,
    COALESCE(running.version, 1) AS version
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
    history.finished_at,
    COALESCE(history.version, 1) AS version
   FROM millrace.history
  WHERE (NOT history.cancelled)
UNION ALL
 SELECT history.id,
    history.queue,
    history.name,
    'cancelled'::text AS state,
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
    history.finished_at,
    COALESCE(history.version, 1) AS version
   FROM millrace.history
  WHERE (history.cancelled AND (history.failed IS NOT TRUE))
UNION ALL
 SELECT history.id,
    history.queue,
    history.name,
    'failed'::text AS state,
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
    history.finished_at,
    COALESCE(history.version, 1) AS version
   FROM millrace.history
  WHERE history.failed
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
    dead.finished_at,
    COALESCE(dead.version, 1) AS version
   FROM millrace.dead;


--
-- Name: journal; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.journal (
    job_id bigint NOT NULL,
    seq bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    child bigint,
    failed boolean,
    name text NOT NULL COLLATE pg_catalog."C",
    value json NOT NULL
);


--
-- Name: journal_seq_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

ALTER TABLE millrace.journal ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME millrace.journal_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: kept_key; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.kept_key (
    job_id bigint NOT NULL,
    until timestamp with time zone NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: key_bookmark; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.key_bookmark (
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    "position" bigint[] NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: key_bookmark_id_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

ALTER TABLE millrace.key_bookmark ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME millrace.key_bookmark_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: loop; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.loop (
    name text NOT NULL COLLATE pg_catalog."C",
    slot integer NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL,
    until timestamp with time zone NOT NULL,
    failure jsonb
);


--
-- Name: migrations; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.migrations (
    migration_id integer NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    name text NOT NULL,
    oldest_release text,
    revision integer
);


--
-- Name: outcome; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.outcome (
    id bigint NOT NULL,
    job_id bigint NOT NULL,
    token bigint,
    payload json,
    result json
);


--
-- Name: outcome_id_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

ALTER TABLE millrace.outcome ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME millrace.outcome_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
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
-- Name: progress; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.progress (
    job_id bigint NOT NULL,
    token bigint NOT NULL,
    value json,
    logs jsonb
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
-- Name: run; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.run (
    job_id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    started boolean NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C"
);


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
    skips jsonb DEFAULT '[]'::jsonb NOT NULL,
    handover jsonb,
    template jsonb,
    bytes integer,
    tags text[] COLLATE pg_catalog."C",
    catch_up text,
    overlap text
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
    name text NOT NULL COLLATE pg_catalog."C",
    failed integer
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
-- Name: setting; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.setting (
    name text NOT NULL COLLATE pg_catalog."C",
    value jsonb NOT NULL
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
-- Name: tag; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.tag (
    job_id bigint NOT NULL,
    tag text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: turn; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.turn (
    queue text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    "position" bigint[] DEFAULT '{-2147483648,0}'::bigint[]
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


--
-- Name: turn_id_seq; Type: SEQUENCE; Schema: millrace; Owner: -
--

ALTER TABLE millrace.turn ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME millrace.turn_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: wake; Type: TABLE; Schema: millrace; Owner: -
--

CREATE TABLE millrace.wake (
    job_id bigint NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate=off);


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
    seen_at timestamp with time zone NOT NULL,
    claims bigint[]
);


--
-- Name: actor_runners machine_id; Type: DEFAULT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_runners ALTER COLUMN machine_id SET DEFAULT nextval('millrace.actor_runners_machine_id_seq'::regclass);


--
-- Data for Name: activity; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.activity VALUES ('2026-12-31 22:38:50+00', 'stateful', 'entry', 1, 5.356, 0, 0, 1, '{"10": 1}', '{"3": 1}');
INSERT INTO millrace.activity VALUES ('2026-12-31 22:38:50+00', 'stateful', 'export', 1, 22.13, 1, 0, 0, '{"18": 1}', '{"1": 1}');
INSERT INTO millrace.activity VALUES ('2026-12-31 22:38:50+00', 'stateful', 'order', 3, 7.161, 0, 0, 0, '{"3": 1, "4": 1, "8": 1}', '{"14": 1, "18": 2}');
INSERT INTO millrace.activity VALUES ('2026-12-31 22:38:50+00', 'stateful', 'parcel', 1, 3.438, 0, 0, 0, '{"8": 1}', '{"10": 1}');
INSERT INTO millrace.activity VALUES ('2026-12-31 22:38:50+00', 'stateful', 'pay', 1, 28.813, 1, 0, 0, '{"20": 1}', '{"11": 1}');
INSERT INTO millrace.activity VALUES ('2026-12-31 22:38:50+00', 'default', 'echo', 1, 7.677, 1, 0, 0, '{"12": 1}', '{"16": 1}');
INSERT INTO millrace.activity VALUES ('2026-12-31 22:38:50+00', 'default', 'flaky', 2, 19.533, 0, 1, 1, '{"14": 2}', '{"11": 1, "12": 1}');


--
-- Data for Name: actor_host; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: actor_locks; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: actor_mailbox; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_mailbox OVERRIDING SYSTEM VALUE VALUES (3, '828', '2026-12-31 22:38:57.369601+00', 0, 0, 'counter/one', 'Add', '{"amount":10}', NULL, NULL, NULL, NULL);


--
-- Data for Name: actor_reply; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_reply VALUES ('2026-12-31 22:38:57.201984+00', 'ff001f7d32dee4f915280fdf:1', '{"_tag":"Done","value":"null"}');
INSERT INTO millrace.actor_reply VALUES ('2026-12-31 22:38:57.321089+00', '57e283efed077a16b5753d6d:1', '{"_tag":"Done","value":"1"}');


--
-- Data for Name: actor_runner_migrations; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_runner_migrations VALUES (1, '2026-12-31 22:38:56.933703+00', 'create_tables');


--
-- Data for Name: actor_runners; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: actor_state; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_state VALUES ('seat', '1A', '{"holder":	 	{"$encrypted":"311a1004.bKsr2TxMX31k0WQYljktH65h2AIn9riBP7t10RtMhVI3HW4="}	}', 2);
INSERT INTO millrace.actor_state VALUES ('counter', 'one', '1', 1);


--
-- Data for Name: actor_state_migrations; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.actor_state_migrations VALUES (1, '2026-12-31 22:38:56.951217+00', 'millrace', '0.1.0', 1);
INSERT INTO millrace.actor_state_migrations VALUES (2, '2026-12-31 22:38:56.951217+00', 'millrace', '0.2.0', 1);


--
-- Data for Name: bucket; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.bucket VALUES ('tenant
b', '{"maxConcurrency": 3}');


--
-- Data for Name: cache; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: contender; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: dead; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.dead VALUES (2, '2026-12-31 22:38:57.089675+00', '2026-12-31 22:38:57.095031+00', '2026-12-31 22:38:57.108078+00', 4, 0, 1, 'stateful', 'entry', 'ledger', '1', '[{"at": 1798756737107, "attempt": 1, "message": "not yet"}]', 0, NULL, true, NULL, NULL, 'not yet', DEFAULT, NULL, NULL, NULL, NULL, 'key');
INSERT INTO millrace.dead VALUES (12, '2026-12-31 22:38:57.276797+00', '2026-12-31 22:38:57.2866+00', '2026-12-31 22:38:57.301106+00', 12, 0, 1, 'default', 'flaky', NULL, '"dead"', '[{"at": 1798756737300, "attempt": 1, "message": "not yet"}]', 0, NULL, false, NULL, NULL, 'not yet', DEFAULT, NULL, NULL, NULL, NULL, 'dependants');


--
-- Data for Name: declared; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.declared VALUES (2, false, NULL, 'bill', 'stateful', 'pay');
INSERT INTO millrace.declared VALUES (1, false, NULL, 'sum', 'stateful', NULL);
INSERT INTO millrace.declared VALUES (2, false, NULL, 'pay', 'stateful', NULL);
INSERT INTO millrace.declared VALUES (1, false, NULL, 'order', 'stateful', NULL);
INSERT INTO millrace.declared VALUES (1, false, NULL, 'export', 'stateful', NULL);
INSERT INTO millrace.declared VALUES (1, false, NULL, 'parcel', 'stateful', NULL);
INSERT INTO millrace.declared VALUES (1, true, true, 'entry', 'stateful', NULL);
INSERT INTO millrace.declared VALUES (1, false, NULL, 'actor-message', 'millrace-actors', NULL);
INSERT INTO millrace.declared VALUES (1, false, NULL, 'echo', 'default', NULL);
INSERT INTO millrace.declared VALUES (1, true, true, 'step', 'default', NULL);
INSERT INTO millrace.declared VALUES (1, false, NULL, 'flaky', 'default', NULL);
INSERT INTO millrace.declared VALUES (1, false, NULL, 'gather', 'default', NULL);
INSERT INTO millrace.declared VALUES (1, false, NULL, 'yearly', 'default', NULL);
INSERT INTO millrace.declared VALUES (1, false, NULL, 'held', 'paused', NULL);


--
-- Data for Name: dedupe; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.dedupe VALUES (10, NULL, 'actor-message', '7:seat/1A=expiry');
INSERT INTO millrace.dedupe VALUES (18, 14, 'echo', 'latest');
INSERT INTO millrace.dedupe VALUES (23, NULL, 'actor-message', '11:counter/one#beeb2947-672b-446f-a0a1-a7d015acb52b');


--
-- Data for Name: dependency; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.dependency VALUES (5, 2, true, NULL, NULL, NULL, NULL, NULL, true, NULL, NULL, NULL);
INSERT INTO millrace.dependency VALUES (5, 4, true, 'completed', 'export', NULL, NULL, NULL, true, NULL, NULL, 1);
INSERT INTO millrace.dependency VALUES (8, 9, false, NULL, NULL, NULL, NULL, NULL, true, NULL, 'ended/1/parcel 5c2f4417f4c4b54e07e9fec33bc06333', NULL);
INSERT INTO millrace.dependency VALUES (18, 14, false, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO millrace.dependency VALUES (24, 20, true, NULL, NULL, NULL, NULL, NULL, true, NULL, NULL, NULL);
INSERT INTO millrace.dependency VALUES (24, 14, true, NULL, NULL, NULL, NULL, NULL, true, NULL, NULL, NULL);
INSERT INTO millrace.dependency VALUES (24, 11, true, 'completed', 'echo', '{"text":"NUL \u0000, a lone \ud800, 🌊","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', '{"text":"NUL \u0000, a lone \ud800, 🌊","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, true, NULL, NULL, NULL);


--
-- Data for Name: ended; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: expiry; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.expiry VALUES ('2125-07-25 22:38:57.082685+00', 1);


--
-- Data for Name: history; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.history VALUES (1, '2026-12-31 22:38:57.03929+00', '2026-12-31 22:38:57.068103+00', '2026-12-31 22:38:57.082303+00', 2, 0, 1, 'stateful', 'pay', NULL, '{"user":"a","card":	 	{"$encrypted":"311a1004.KTaX9xoBctyGmyQ81lr7oRFfvps7KoEpNk4Zw2ByieuBkNK6Ptn2"}	}', NULL, false, '"card of a"', NULL, NULL, 2, true);
INSERT INTO millrace.history VALUES (4, '2026-12-31 22:38:57.092413+00', '2026-12-31 22:38:57.114543+00', '2026-12-31 22:38:57.120367+00', 6, 0, 1, 'stateful', 'export', NULL, NULL, NULL, false, '"0149gp101d1s292s3d404p5g69748190a1b4c9dgepg0hdisk9lsndp0qpsgu9w4y110012114416918g1ap1d01fd1hs1k91ms1pd1s01up1xg2092342612902c12f42i92lg2op2s02vd2ys32935s39d3d03gp3kg3o93s43w14004414844c94gg4kp4p04td4xs52956s5bd5g05kp5pg5u95z46416906e16j46o96tg6yp74079d7es7k97ps7vd81086p8cg8i98o48u19009619c49i99og9upa10a7dadsak9aqsaxdb40bapbhgbo9bv4c21c90cg1cn4cu9d1gd8pdg0dndduse29e9sehdep0ewpf4gfc9fk4fs1g00g81gg4go9gwgh4phd0hldhtsi29iasijdis0j0pj9gji9jr4k01k90ki1kr4l09l9glipls0m1dmasmk9mtsn3dnd0nmpnwgo69og4oq1p00pa1pk4pu9q4gqepqp0qzdr9srk9russ5dsg0sqpt1gtc9tn4ty1u90uk1uv4v69vhgvspw40wfdwqsx29xdsxpdy10ycpyogz09zc4zo1100010c110o4110911cg11op121012dd12ps132913es13rd144014gp14tg156915j415w1169016m116z417c917pg182p18g018td196s19k919xs1abd1ap01b2p1bgg1bu91c841cm11d001de11ds41e691ekg1eyp1fd01frd1g5s1gk91gys1hdd1hs01i6p1ilg1j091jf41ju11k901ko11l341li91lxg1mcp1ms01n7d1nms1o291ohs1oxd1pd01psp1q8g1qo91r441rk11s001sg11sw41tc91tsg1u8p1up01v5d1vls1w291wis1wzd1xg01xwp1ydg1yu91zb41zs1209020q1217421o9225g22mp234023ld242s24k9251s25jd261026ip270g27i9280428i1290029i12a042ai92b0g2bip2c102cjd2d1s2dk92e2s2eld2f402fmp2g5g2go92h742hq12i902is12jb42ju92kdg2kwp2lg02lzd2mis2n292nls2o5d2op02p8p2psg2qc92qw42rg12s002sk12t442to92u8g2usp2vd02vxd2whs2x292xms2y7d2ys02zcp2zxg30i9313431o1329032u133f4340934lg356p35s036dd36ys37k9385s38rd39d039yp3akg3b693bs43ce13d003dm13e843eu93fgg3g2p3gp03hbd3hxs3ik93j6s3jtd3kg03l2p3lpg3mc93mz43nm13o903ow13pj43q693qtg3rgp3s403srd3tes3u293ups3vdd3w103wop3xcg3y093yo43zc1400040o141c4420942og43cp441044pd45ds462946qs47fd484048sp49hg4a694av44bk14c904cy14dn44ec94f1g4fqp4gg04h5d4hus4ik94j9s4jzd4kp04lep4m4g4mu94nk44oa14p004pq14qg44r694rwg4smp4td04u3d4uts4vk94was4x1d4xs04yip4z9g500950r451i15290530153r454i9559g560p56s057jd58as592959ts5ald5bd05c4p5cwg5do95eg45f815g005gs15hk45ic95j4g5jwp5kp05lhd5m9s5n295nus5ond5pg05q8p5r1g5ru95sn45tg15u905v215vv45wo95xhg5yap5z405zxd60qs61k962ds637d641064up65og66i967c46861690069u16ao46bi96ccg6d6p6e106evd6fps6gk96hes6i9d6j406jyp6ktg6lo96mj46ne16o906p416pz46qu96rpg6skp6tg06ubd6v6s6w296wxs6xtd6yp06zkp70gg71c972847341740074w175s476o977kg78gp79d07a9d7b5s7c297cys7dvd7es07fop7glg7hi97if47jc17k907l617m347n097nxg7oup7ps07qpd7rms7sk97ths7ufd7vd07wap7x8g7y697z448021810081y182w483u984sg85qp86p087nd88ls89k98ais8bhd8cg08dep8edg8fc98gb48ha18i908j818k748l698m5g8n4p8o408p3d8q2s8r298s1s8t1d8u108v0p8w0g8x098y048z019000910192049309940g950p9610971d981s99299a2s9b3d9c409d4p9e5g9f699g749h819i909ja19kb49lc99mdg9nep9og09phd9qis9rk99sls9tnd9up09vqp9wsg9xu99yw49zy1a100a221a344a469a58ga6apa7d0a8fda9hsaak9abmsacpdads0aeupafxgah09ai34aj61ak90alc1amf4ani9aolgapopaqs0arvdasysau29av5saw9daxd0aygpazkgb0o9b1s4b2w1b400b541b684b7c9b8ggb9kpbap0bbtdbcxsbe29bf6sbgbdbhg0bikpbjpgbku9blz4bn41bo90bpe1bqj4bro9bstgbtypbv40bw9dbxesbyk9bzpsc0vdc210c36pc4cgc5i9c6o4c7u1c900ca61cbc4cci9cdogceupcg10ch7dcidscjk9ckqsclxdcn40coapcphgcqo9crv4ct21cu90cvg1cwn4cxu9cz1gd08pd1g0d2ndd3usd529d69sd7hdd8p0d9wpdb4gdcc9ddk4des1dg00dh81dig4djo9dkwgdm4pdnd0dolddptsdr29dsasdtjddus0dw0pdx9gdyi9dzr4e101e290e3i1e4r4e609e79ge8ipe9s0eb1decasedk9eetseg3dehd0eimpejwgel69emg4enq1ep00eqa1erk4esu9eu4gevepewp0exzdez9sf0k9f1usf35df4g0f5qpf71gf8c9f9n4fay1fc90fdk1fev4fg69fhhgfispfk40flfdfmqsfo29fpdsfqpdfs10ftcpfuogfw09fxc4fyo1g000g1c1g2o4g409g5cgg6opg810g9ddgapsgc29gdesgerdgg40ghgpgitggk69glj4gmw1go90gpm1gqz4gsc9gtpggv2pgwg0gxtdgz6sh0k9h1xsh3bdh4p0h62ph7ggh8u9ha84hbm1hd00hee1hfs4hh69hikghjyphld0hmrdho5shpk9hqyshsddhts0hv6phwlghy09hzf4i0u1i290i3o1i534i6i9i7xgi9cpias0ic7didmsif29ighsihxdijd0ikspim8gino9ip44iqk1is00itg1iuw4iwc9ixsgiz8pj0p0j25dj3lsj529j6isj7zdj9g0jawpjcdgjdu9jfb4jgs1ji90jjq1jl74jmo9jo5gjpmpjr40jsldju2sjvk9jx1sjyjdk010k1ipk30gk4i9k604k7i1k900kai1kc04kdi9kf0gkgipki10kjjdkl1skmk9ko2skpldkr40ksmpku5gkvo9kx74kyq1l090l1s1l3b4l4u9l6dgl7wpl9g0lazdlcisle29lflslh5dlip0lk8pllsglnc9low4lqg1ls00ltk1lv44lwo9ly8glzspm1d0m2xdm4hsm629m7msm97dmas0mccpmdxgmfi9mh34mio1mk90mlu1mnf4mp09mqlgms6pmts0mvddmwysmyk9n05sn1rdn3d0n4ypn6kgn869n9s4nbe1nd00nem1ng84nhu9njggnl2pnmp0nobdnpxsnrk9nt6snutdnwg0ny2pnzpgo1c9o2z4o4m1o690o7w1o9j4ob69octgoegpog40ohrdojesol29ompsooddoq10oropotcgov09owo4oyc1p000p1o1p3c4p509p6ogp8cppa10pbpdpddspf29pgqspifdpk40plsppnhgpp69pqv4psk1pu90pvy1pxn4pzc9q11gq2qpq4g0q65dq7usq9k9qb9sqczdqep0qgepqi4gqju9qlk4qna1qp00qqq1qsg4qu69qvwgqxmpqzd0r13dr2tsr4k9r6asr81dr9s0rbiprd9grf09rgr4rii1rk90rm01rnr4rpi9rr9grt0prus0rwjdryass029s1tss3lds5d0s74ps8wgsao9scg4se81sg00shs1sjk4slc9sn4gsowpsqp0sshdsu9ssw29sxusszndt1g0t38pt51gt6u9t8n4tag1tc90te21tfv4tho9tjhgtlaptn40toxdtqqstsk9tudstw7dty10tzupu1ogu3i9u5c4u761u900uau1uco4uei9ugcgui6puk10ulvdunpsupk9uresut9duv40uwypuytgv0o9v2j4v4e1v690v841v9z4vbu9vdpgvfkpvhg0vjbdvl6svn29voxsvqtdvsp0vukpvwggvyc9w084w241w400w5w1w7s4w9o9wbkgwdgpwfd0wh9dwj5swl29wmyswovdwqs0wsopwulgwwi9wyf4x0c1x290x461x634x809x9xgxbupxds0xfpdxhmsxjk9xlhsxnfdxpd0xrapxt8gxv69xx44xz21y100y2y1y4w4y6u9y8sgyaqpycp0yendyglsyik9ykisymhdyog0yqepysdgyuc9ywb4yya1z090z281z474z669z85gza4pzc40ze3dzg2szi29zk1szm1dzo10zq0pzs0gzu09zw04zy01100001020110404106091080g10a0p10c1010e1d10g1s10i2910k2s10m3d10o4010q4p10s5g10u6910w7410y8111090112a1114b4116c9118dg11aep11cg011ehd11gis11ik911kls11mnd11op011qqp11ssg11uu911ww411yy1121001232112544127691298g12bap12dd012ffd12hhs12jk912lms12npd12ps012rup12txg12w0912y341306113290134c1136f4138i913alg13cop13es013gvd13iys13l2913n5s13p9d13rd013tgp13vkg13xo913zs4141w114400146411488414ac914cgg14ekp14gp014itd14kxs14n2914p6s14rbd14tg014vkp14xpg14zu9151z41544115690158e115aj415co915etg15gyp15j4015l9d15nes15pk915rps15tvd15w1015y6p160cg162i9164o4166u11690016b6116dc416fi916hog16jup16m1016o7d16qds16sk916uqs16wxd16z40171ap173hg175o9177v417a2117c9017eg117gn417iu917l1g17n8p17pg017rnd17tus17w2917y9s180hd182p0184wp1874g189c918bk418ds118g0018i8118kg418mo918owg18r4p18td018vld18xts19029192as194jd196s01990p19b9g19di919fr419i0119k9019mi119or419r0919t9g19vip19xs01a01d1a2as1a4k91a6ts1a93d1abd01admp1afwg1ai691akg41amq11ap001ara11atk41avu91ay4g1b0ep1b2p01b4zd1b79s1b9k91bbus1be5d1bgg01biqp1bl1g1bnc91bpn41bry11bu901bwk11byv41c1691c3hg1c5sp1c8401cafd1ccqs1cf291chds1cjpd1cm101cocp1cqog1ct091cvc41cxo11d0001d2c11d4o41d7091d9cg1dbop1de101dgdd1dips1dl291dnes1dprd1ds401dugp1dwtg1dz691e1j41e3w11e6901e8m11eaz41edc91efpg1ei2p1ekg01emtd1ep6s1erk91etxs1ewbd1eyp01f12p1f3gg1f5u91f8841fam11fd001ffe11fhs41fk691fmkg1foyp1frd01ftrd1fw5s1fyk91g0ys1g3dd1g5s01g86p1galg1gd091gff41ghu11gk901gmo11gp341gri91gtxg1gwcp1gys01h17d1h3ms1h6291h8hs1haxd1hdd01hfsp1hi8g1hko91hn441hpk11hs001hug11hww41hzc91i1sg1i48p1i6p01i95d1ibls1ie291igis1iizd1ilg01inwp1iqdg1isu91ivb41ixs11j0901j2q11j5741j7o91ja5g1jcmp1jf401jhld1jk2s1jmk91jp1s1jrjd1ju101jwip1jz0g1k1i91k4041k6i11k9001kbi11ke041kgi91kj0g1klip1ko101kqjd1kt1s1kvk91ky2s1l0ld1l3401l5mp1l85g1lao91ld741lfq11li901lks11lnb41lpu91lsdg1luwp1lxg01lzzd1m2is1m5291m7ls1ma5d1mcp01mf8p1mhsg1mkc91mmw41mpg11ms001muk11mx441mzo91n28g1n4sp1n7d01n9xd1nchs1nf291nhms1nk7d1nms01npcp1nrxg1nui91nx341nzo11o2901o4u11o7f41oa091oclg1of6p1ohs01okdd1omys1opk91os5s1ourd1oxd01ozyp1p2kg1p5691p7s41pae11pd001pfm11pi841pku91pngg1pq2p1psp01pvbd1pxxs1q0k91q36s1q5td1q8g01qb2p1qdpg1qgc91qiz41qlm11qo901qqw11qtj41qw691qytg1r1gp1r4401r6rd1r9es1rc291reps1rhdd1rk101rmop1rpcg1rs091ruo41rxc11s0001s2o11s5c41s8091saog1sdcp1sg101sipd1slds1so291sqqs1stfd1sw401sysp1t1hg1t4691t6v41t9k11tc901tey11thn41tkc91tn1g1tpqp1tsg01tv5d1txus1u0k91u39s1u5zd1u8p01ubep1ue4g1ugu91ujk41uma11up001urq11uug41ux691uzwg1v2mp1v5d01v83d1vats1vdk91vgas1vj1d1vls01voip1vr9g1vu091vwr41vzi11w2901w5011w7r41wai91wd9g1wg0p1wis01wljd1woas1wr291wtts1wwld1wzd01x24p1x4wg1x7o91xag41xd811xg001xis11xlk41xoc91xr4g1xtwp1xwp01xzhd1y29s1y5291y7us1yand1ydg01yg8p1yj1g1ylu91yon41yrg11yu901yx211yzv41z2o91z5hg1z8ap1zb401zdxd1zgqs1zjk91zmds1zp7d1zs101zuup1zxog200i9203c4206612090020bu120eo420hi920kcg20n6p20q1020svd20vps20yk9211es2149d21740219yp21ctg21fo921ij421le121o9021r4121tz421wu921zpg222kp225g0228bd22b6s22e2922gxs22jtd22mp022pkp22sgg22vc922y842314123400236w1239s423co923fkg23igp23ld023o9d23r5s23u2923wys23zvd242s0245op248lg24bi924ef424hc124k9024n6124q3424t0924vxg24yup251s0254pd257ms25ak925dhs25gfd25jd025map25p8g25s6925v4425y2126100263y1266w4269u926csg26fqp26ip026lnd26ols26rk926uis26xhd270g0273ep276dg279c927cb427fa127i9027l8127o7427r6927u5g27x4p280402833d2862s2892928c1s28f1d28i1028l0p28o0g28r0928u0428x012900029301296042990929c0g29f0p29i1029l1d29o1s29r2929u2s29x3d2a0402a34p2a65g2a9692ac742af812ai902ala12aob42arc92audg2axep2b0g02b3hd2b6is2b9k92bcls2bfnd2bip02blqp2bosg2bru92buw42bxy12c1002c4212c7442ca692cd8g2cgap2cjd02cmfd2cphs2csk92cvms2cypd2d1s02d4up2d7xg2db092de342dh612dk902dnc12dqf42dti92dwlg2dzop2e2s02e5vd2e8ys2ec292ef5s2ei9d2eld02eogp2erkg2euo92exs42f0w12f4002f7412fa842fdc92fggg2fjkp2fmp02fptd2fsxs2fw292fz6s2g2bd2g5g02g8kp2gbpg2geu92ghz42gl412go902gre12guj42gxo92h0tg2h3yp2h7402ha9d2hdes2hgk92hjps2hmvd2hq102ht6p2hwcg2hzi92i2o42i5u12i9002ic612ifc42iii92ilog2ioup2is102iv7d2iyds2j1k92j4qs2j7xd2jb402jeap2jhhg2jko92jnv42jr212ju902jxg12k0n42k3u92k71g2ka8p2kdg02kgnd2kjus2kn292kq9s2kthd2kwp02kzwp2l34g2l6c92l9k42lcs12lg002lj812lmg42lpo92lswg2lw4p2lzd02m2ld2m5ts2m9292mcas2mfjd2mis02mm0p2mp9g2msi92mvr42mz012n2902n5i12n8r42nc092nf9g2niip2nls02np1d2nsas2nvk92nyts2o23d2o5d02o8mp2obwg2of692oig42olq12op002osa12ovk42oyu92p24g2p5ep2p8p02pbzd2pf9s2pik92plus2pp5d2psg02pvqp2pz1g2q2c92q5n42q8y12qc902qfk12qiv42qm692qphg2qssp2qw402qzfd2r2qs2r6292r9ds2rcpd2rg102rjcp2rmog2rq092rtc42rwo12s0002s3c12s6o42sa092sdcg2sgop2sk102sndd2sqps2su292sxes2t0rd2t4402t7gp2tatg2te692thj42tkw12to902trm12tuz42tyc92u1pg2u52p2u8g02ubtd2uf6s2uik92ulxs2upbd2usp02uw2p2uzgg2v2u92v6842v9m12vd002vge12vjs42vn692vqkg2vtyp2vxd02w0rd2w45s2w7k92ways2wedd2whs02wl6p2wolg2ws092wvf42wyu12x2902x5o12x9342xci92xfxg2xjcp2xms02xq7d2xtms2xx292y0hs2y3xd2y7d02yasp2ye8g2yho92yl442yok12ys002yvg12yyw42z2c92z5sg2z98p2zcp02zg5d2zjls2zn292zqis2ztzd2zxg0300wp304dg307u930bb430es130i9030lq130p7430so930w5g30zmp31340316ld31a2s31dk931h1s31kjd31o1031rip31v0g31yi932204325i13290032ci132g0432ji932n0g32qip32u1032xjd3311s334k93382s33bld33f4033imp33m5g33po933t7433wq134090343s1347b434au934edg34hwp34lg034ozd34sis34w2934zls3535d356p035a8p35dsg35hc935kw435og135s0035vk135z44362o93668g369sp36dd036gxd36khs36o2936rms36v7d36ys0372cp375xg379i937d3437go137k9037nu137rf437v0937ylg3826p385s0389dd38cys38gk938k5s38nrd38rd038uyp38ykg39269395s4399e139d0039gm139k8439nu939rgg39v2p39yp03a2bd3a5xs3a9k93ad6s3agtd3akg03ao2p3arpg3avc93ayz43b2m13b6903b9w13bdj43bh693bktg3bogp3bs403bvrd3bzes3c3293c6ps3cadd3ce103chop3clcg3cp093cso43cwc13d0003d3o13d7c43db093deog3dicp3dm103dppd3dtds3dx293e0qs3e4fd3e8403ebsp3efhg3ej693emv43eqk13eu903exy13f1n43f5c93f91g3fcqp3fgg03fk5d3fnus3frk93fv9s3fyzd3g2p03g6ep3ga4g3gdu93ghk43gla13gp003gsq13gwg43h0693h3wg3h7mp3hbd03hf3d3hits3hmk93hqas3hu1d3hxs03i1ip3i59g3i9093icr43igi13ik903io013irr43ivi93iz9g3j30p3j6s03jajd3jeas3ji293jlts3jpld3jtd03jx4p3k0wg3k4o93k8g43kc813kg003kjs13knk43krc93kv4g3kywp3l2p03l6hd3la9s3le293lhus3llnd3lpg03lt8p3lx1g3m0u93m4n43m8g13mc903mg213mjv43mno93mrhg3mvap3mz403n2xd3n6qs3nak93neds3ni7d3nm103npup3ntog3nxi93o1c43o5613o9003ocu13ogo43oki93oocg3os6p3ow103ozvd3p3ps3p7k93pbes3pf9d3pj403pmyp3pqtg3puo93pyj43q2e13q6903qa413qdz43qhu93qlpg3qpkp3qtg03qxbd3r16s3r5293r8xs3rctd3rgp03rkkp3rogg3rsc93rw843s0413s4003s7w13sbs43sfo93sjkg3sngp3srd03sv9d3sz5s3t3293t6ys3tavd3tes03tiop3tmlg3tqi93tuf43tyc13u2903u6613ua343ue093uhxg3ulup3ups03utpd3uxms3v1k93v5hs3v9fd3vdd03vhap3vl8g3vp693vt443vx213w1003w4y13w8w43wcu93wgsg3wkqp3wop03wsnd3wwls3x0k93x4is3x8hd3xcg03xgep3xkdg3xoc93xsb43xwa13y0903y4813y8743yc693yg5g3yk4p3yo403ys3d3yw2s3z0293z41s3z81d3zc103zg0p3zk0g3zo093zs043zw0140000404014080440c0940g0g40k0p40o1040s1d40w1s410294142s4183d41c4041g4p41k5g41o6941s7441w8142090424a1428b442cc942gdg42kep42og042shd42wis430k9434ls438nd43cp043gqp43ksg43ou943sw443wy144100445214494444d6944h8g44lap44pd044tfd44xhs451k9455ms459pd45ds045hup45lxg45q0945u3445y6146290466c146af446ei946ilg46mop46qs046uvd46yys473294775s47b9d47fd047jgp47nkg47ro947vs447zw1484004884148c8448gc948kgg48okp48sp048wtd490xs495294996s49dbd49hg049lkp49ppg49tu949xz44a2414a6904aae14aej44aio94amtg4aqyp4av404az9d4b3es4b7k94bbps4bfvd4bk104bo6p4bscg4bwi94c0o44c4u14c9004cd614chc44cli94cpog4ctup4cy104d27d4d6ds4dak94deqs4dixd4dn404drap4dvhg4dzo94e3v44e8214ec904egg14ekn44eou94et1g4ex8p4f1g04f5nd4f9us4fe294fi9s4fmhd4fqp04fuwp4fz4g4g3c94g7k44gbs14gg004gk814gog44gso94gwwg4h14p4h5d04h9ld4hdts4hi294hmas4hqjd4hus04hz0p4i39g4i7i94ibr44ig014ik904ioi14isr44ix094j19g4j5ip4j9s04je1d4jias4jmk94jqts4jv3d4jzd04k3mp4k7wg4kc694kgg44kkq14kp004kta14kxk44l1u94l64g4laep4lep04lizd4ln9s4lrk94lvus4m05d4m4g04m8qp4md1g4mhc94mln44mpy14mu904myk14n2v44n7694nbhg4nfsp4nk404nofd4nsqs4nx294o1ds4o5pd4oa104oecp4oiog4on094orc44ovo14p0004p4c14p8o44pd094phcg4plop4pq104pudd4pyps4q3294q7es4qbrd4qg404qkgp4qotg4qt694qxj44r1w14r6904ram14rez44rjc94rnpg4rs2p4rwg04s0td4s56s4s9k94sdxs4sibd4smp04sr2p4svgg4szu94t4844t8m14td004the14tls44tq694tukg4tyyp4u3d04u7rd4uc5s4ugk94ukys4updd4uts04uy6p4v2lg4v7094vbf44vfu14vk904voo14vt344vxi94w1xg4w6cp4was04wf7d4wjms4wo294wshs4wwxd4x1d04x5sp4xa8g4xeo94xj444xnk14xs004xwg14y0w44y5c94y9sg4ye8p4yip04yn5d4yrls4yw294z0is4z4zd4z9g04zdwp4zidg4zmu94zrb44zvs150090504q15097450do950i5g50mmp50r4050vld5102s514k95191s51djd51i1051mip51r0g51vi952004524i15290052di152i0452mi952r0g52vip53010534jd5391s53dk953i2s53mld53r4053vmp5405g544o95497454dq154i9054ms154rb454vu9550dg554wp559g055dzd55iis55n2955rls55w5d560p05658p569sg56ec956iw456ng156s0056wk157144575o957a8g57esp57jd057nxd57shs57x29581ms5867d58as058fcp58jxg58oi958t3458xo159290596u159bf459g0959klg59p6p59ts059ydd5a2ys5a7k95ac5s5agrd5ald05apyp5aukg5az695b3s45b8e15bd005bhm15bm845bqu95bvgg5c02p5c4p05c9bd5cdxs5cik95cn6s5crtd"', NULL, NULL, NULL, NULL);
INSERT INTO millrace.history VALUES (6, '2026-12-31 22:38:57.129121+00', '2026-12-31 22:38:57.131083+00', '2026-12-31 22:38:57.143471+00', 7, 0, 1, 'stateful', 'order', NULL, '{"id":"refused"}', NULL, true, '{"_tag":"Failure","cause":[{"_tag":"Fail","error":"refused"}]}', 'refused', true, NULL, NULL);
INSERT INTO millrace.history VALUES (11, '2026-12-31 22:38:57.266982+00', '2026-12-31 22:38:57.274659+00', '2026-12-31 22:38:57.283991+00', 11, 0, 1, 'default', 'echo', NULL, '{"text":"NUL \u0000, a lone \ud800, 🌊","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, false, '{"text":"NUL \u0000, a lone \ud800, 🌊","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, NULL, NULL, NULL);
INSERT INTO millrace.history VALUES (21, '2026-12-31 22:38:57.35019+00', NULL, '2026-12-31 22:38:57.351867+00', NULL, 0, 0, 'default', 'echo', NULL, '{"text":"cancelled","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, true, NULL, NULL, NULL, NULL, NULL);


--
-- Data for Name: hold; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: journal; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.journal OVERRIDING SYSTEM VALUE VALUES (6, 1, '2026-12-31 22:38:57.138076+00', NULL, false, 'step/1/charge', '{"_tag":"Success","value":null}');
INSERT INTO millrace.journal OVERRIDING SYSTEM VALUE VALUES (7, 2, '2026-12-31 22:38:57.154343+00', NULL, false, 'step/1/charge', '{"_tag":"Success","value":null}');
INSERT INTO millrace.journal OVERRIDING SYSTEM VALUE VALUES (7, 3, '2026-12-31 22:38:57.163667+00', NULL, false, 'timer/1/cooling', '{"until":4909156737159}');
INSERT INTO millrace.journal OVERRIDING SYSTEM VALUE VALUES (8, 4, '2026-12-31 22:38:57.166593+00', NULL, false, 'step/1/charge', '{"_tag":"Success","value":null}');
INSERT INTO millrace.journal OVERRIDING SYSTEM VALUE VALUES (8, 5, '2026-12-31 22:38:57.171837+00', NULL, false, 'started/1/parcel 5c2f4417f4c4b54e07e9fec33bc06333', '{"id" : "9"}');
INSERT INTO millrace.journal OVERRIDING SYSTEM VALUE VALUES (25, 6, '2026-12-31 22:38:57.378437+00', NULL, NULL, 'signal/packed', '{"_tag":"Success","value":"early"}');


--
-- Data for Name: kept_key; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.kept_key VALUES (1, '2125-07-25 22:38:57.082833+00', 'pay', 'event');


--
-- Data for Name: key_bookmark; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.key_bookmark OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-31 22:38:57.067503+00', '{0,1798756737039290,1}', 'stateful', 'pay
', 'tenant
a');


--
-- Data for Name: loop; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: migrations; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.migrations VALUES (1, '2026-12-31 22:38:56.748308+00', 'millrace', '0.1.0', 1);
INSERT INTO millrace.migrations VALUES (2, '2026-12-31 22:38:56.748308+00', 'millrace', '0.2.0', 1);


--
-- Data for Name: outcome; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.outcome OVERRIDING SYSTEM VALUE VALUES (1, 4, 6, NULL, '"0149gp101d1s292s3d404p5g69748190a1b4c9dgepg0hdisk9lsndp0qpsgu9w4y110012114416918g1ap1d01fd1hs1k91ms1pd1s01up1xg2092342612902c12f42i92lg2op2s02vd2ys32935s39d3d03gp3kg3o93s43w14004414844c94gg4kp4p04td4xs52956s5bd5g05kp5pg5u95z46416906e16j46o96tg6yp74079d7es7k97ps7vd81086p8cg8i98o48u19009619c49i99og9upa10a7dadsak9aqsaxdb40bapbhgbo9bv4c21c90cg1cn4cu9d1gd8pdg0dndduse29e9sehdep0ewpf4gfc9fk4fs1g00g81gg4go9gwgh4phd0hldhtsi29iasijdis0j0pj9gji9jr4k01k90ki1kr4l09l9glipls0m1dmasmk9mtsn3dnd0nmpnwgo69og4oq1p00pa1pk4pu9q4gqepqp0qzdr9srk9russ5dsg0sqpt1gtc9tn4ty1u90uk1uv4v69vhgvspw40wfdwqsx29xdsxpdy10ycpyogz09zc4zo1100010c110o4110911cg11op121012dd12ps132913es13rd144014gp14tg156915j415w1169016m116z417c917pg182p18g018td196s19k919xs1abd1ap01b2p1bgg1bu91c841cm11d001de11ds41e691ekg1eyp1fd01frd1g5s1gk91gys1hdd1hs01i6p1ilg1j091jf41ju11k901ko11l341li91lxg1mcp1ms01n7d1nms1o291ohs1oxd1pd01psp1q8g1qo91r441rk11s001sg11sw41tc91tsg1u8p1up01v5d1vls1w291wis1wzd1xg01xwp1ydg1yu91zb41zs1209020q1217421o9225g22mp234023ld242s24k9251s25jd261026ip270g27i9280428i1290029i12a042ai92b0g2bip2c102cjd2d1s2dk92e2s2eld2f402fmp2g5g2go92h742hq12i902is12jb42ju92kdg2kwp2lg02lzd2mis2n292nls2o5d2op02p8p2psg2qc92qw42rg12s002sk12t442to92u8g2usp2vd02vxd2whs2x292xms2y7d2ys02zcp2zxg30i9313431o1329032u133f4340934lg356p35s036dd36ys37k9385s38rd39d039yp3akg3b693bs43ce13d003dm13e843eu93fgg3g2p3gp03hbd3hxs3ik93j6s3jtd3kg03l2p3lpg3mc93mz43nm13o903ow13pj43q693qtg3rgp3s403srd3tes3u293ups3vdd3w103wop3xcg3y093yo43zc1400040o141c4420942og43cp441044pd45ds462946qs47fd484048sp49hg4a694av44bk14c904cy14dn44ec94f1g4fqp4gg04h5d4hus4ik94j9s4jzd4kp04lep4m4g4mu94nk44oa14p004pq14qg44r694rwg4smp4td04u3d4uts4vk94was4x1d4xs04yip4z9g500950r451i15290530153r454i9559g560p56s057jd58as592959ts5ald5bd05c4p5cwg5do95eg45f815g005gs15hk45ic95j4g5jwp5kp05lhd5m9s5n295nus5ond5pg05q8p5r1g5ru95sn45tg15u905v215vv45wo95xhg5yap5z405zxd60qs61k962ds637d641064up65og66i967c46861690069u16ao46bi96ccg6d6p6e106evd6fps6gk96hes6i9d6j406jyp6ktg6lo96mj46ne16o906p416pz46qu96rpg6skp6tg06ubd6v6s6w296wxs6xtd6yp06zkp70gg71c972847341740074w175s476o977kg78gp79d07a9d7b5s7c297cys7dvd7es07fop7glg7hi97if47jc17k907l617m347n097nxg7oup7ps07qpd7rms7sk97ths7ufd7vd07wap7x8g7y697z448021810081y182w483u984sg85qp86p087nd88ls89k98ais8bhd8cg08dep8edg8fc98gb48ha18i908j818k748l698m5g8n4p8o408p3d8q2s8r298s1s8t1d8u108v0p8w0g8x098y048z019000910192049309940g950p9610971d981s99299a2s9b3d9c409d4p9e5g9f699g749h819i909ja19kb49lc99mdg9nep9og09phd9qis9rk99sls9tnd9up09vqp9wsg9xu99yw49zy1a100a221a344a469a58ga6apa7d0a8fda9hsaak9abmsacpdads0aeupafxgah09ai34aj61ak90alc1amf4ani9aolgapopaqs0arvdasysau29av5saw9daxd0aygpazkgb0o9b1s4b2w1b400b541b684b7c9b8ggb9kpbap0bbtdbcxsbe29bf6sbgbdbhg0bikpbjpgbku9blz4bn41bo90bpe1bqj4bro9bstgbtypbv40bw9dbxesbyk9bzpsc0vdc210c36pc4cgc5i9c6o4c7u1c900ca61cbc4cci9cdogceupcg10ch7dcidscjk9ckqsclxdcn40coapcphgcqo9crv4ct21cu90cvg1cwn4cxu9cz1gd08pd1g0d2ndd3usd529d69sd7hdd8p0d9wpdb4gdcc9ddk4des1dg00dh81dig4djo9dkwgdm4pdnd0dolddptsdr29dsasdtjddus0dw0pdx9gdyi9dzr4e101e290e3i1e4r4e609e79ge8ipe9s0eb1decasedk9eetseg3dehd0eimpejwgel69emg4enq1ep00eqa1erk4esu9eu4gevepewp0exzdez9sf0k9f1usf35df4g0f5qpf71gf8c9f9n4fay1fc90fdk1fev4fg69fhhgfispfk40flfdfmqsfo29fpdsfqpdfs10ftcpfuogfw09fxc4fyo1g000g1c1g2o4g409g5cgg6opg810g9ddgapsgc29gdesgerdgg40ghgpgitggk69glj4gmw1go90gpm1gqz4gsc9gtpggv2pgwg0gxtdgz6sh0k9h1xsh3bdh4p0h62ph7ggh8u9ha84hbm1hd00hee1hfs4hh69hikghjyphld0hmrdho5shpk9hqyshsddhts0hv6phwlghy09hzf4i0u1i290i3o1i534i6i9i7xgi9cpias0ic7didmsif29ighsihxdijd0ikspim8gino9ip44iqk1is00itg1iuw4iwc9ixsgiz8pj0p0j25dj3lsj529j6isj7zdj9g0jawpjcdgjdu9jfb4jgs1ji90jjq1jl74jmo9jo5gjpmpjr40jsldju2sjvk9jx1sjyjdk010k1ipk30gk4i9k604k7i1k900kai1kc04kdi9kf0gkgipki10kjjdkl1skmk9ko2skpldkr40ksmpku5gkvo9kx74kyq1l090l1s1l3b4l4u9l6dgl7wpl9g0lazdlcisle29lflslh5dlip0lk8pllsglnc9low4lqg1ls00ltk1lv44lwo9ly8glzspm1d0m2xdm4hsm629m7msm97dmas0mccpmdxgmfi9mh34mio1mk90mlu1mnf4mp09mqlgms6pmts0mvddmwysmyk9n05sn1rdn3d0n4ypn6kgn869n9s4nbe1nd00nem1ng84nhu9njggnl2pnmp0nobdnpxsnrk9nt6snutdnwg0ny2pnzpgo1c9o2z4o4m1o690o7w1o9j4ob69octgoegpog40ohrdojesol29ompsooddoq10oropotcgov09owo4oyc1p000p1o1p3c4p509p6ogp8cppa10pbpdpddspf29pgqspifdpk40plsppnhgpp69pqv4psk1pu90pvy1pxn4pzc9q11gq2qpq4g0q65dq7usq9k9qb9sqczdqep0qgepqi4gqju9qlk4qna1qp00qqq1qsg4qu69qvwgqxmpqzd0r13dr2tsr4k9r6asr81dr9s0rbiprd9grf09rgr4rii1rk90rm01rnr4rpi9rr9grt0prus0rwjdryass029s1tss3lds5d0s74ps8wgsao9scg4se81sg00shs1sjk4slc9sn4gsowpsqp0sshdsu9ssw29sxusszndt1g0t38pt51gt6u9t8n4tag1tc90te21tfv4tho9tjhgtlaptn40toxdtqqstsk9tudstw7dty10tzupu1ogu3i9u5c4u761u900uau1uco4uei9ugcgui6puk10ulvdunpsupk9uresut9duv40uwypuytgv0o9v2j4v4e1v690v841v9z4vbu9vdpgvfkpvhg0vjbdvl6svn29voxsvqtdvsp0vukpvwggvyc9w084w241w400w5w1w7s4w9o9wbkgwdgpwfd0wh9dwj5swl29wmyswovdwqs0wsopwulgwwi9wyf4x0c1x290x461x634x809x9xgxbupxds0xfpdxhmsxjk9xlhsxnfdxpd0xrapxt8gxv69xx44xz21y100y2y1y4w4y6u9y8sgyaqpycp0yendyglsyik9ykisymhdyog0yqepysdgyuc9ywb4yya1z090z281z474z669z85gza4pzc40ze3dzg2szi29zk1szm1dzo10zq0pzs0gzu09zw04zy01100001020110404106091080g10a0p10c1010e1d10g1s10i2910k2s10m3d10o4010q4p10s5g10u6910w7410y8111090112a1114b4116c9118dg11aep11cg011ehd11gis11ik911kls11mnd11op011qqp11ssg11uu911ww411yy1121001232112544127691298g12bap12dd012ffd12hhs12jk912lms12npd12ps012rup12txg12w0912y341306113290134c1136f4138i913alg13cop13es013gvd13iys13l2913n5s13p9d13rd013tgp13vkg13xo913zs4141w114400146411488414ac914cgg14ekp14gp014itd14kxs14n2914p6s14rbd14tg014vkp14xpg14zu9151z41544115690158e115aj415co915etg15gyp15j4015l9d15nes15pk915rps15tvd15w1015y6p160cg162i9164o4166u11690016b6116dc416fi916hog16jup16m1016o7d16qds16sk916uqs16wxd16z40171ap173hg175o9177v417a2117c9017eg117gn417iu917l1g17n8p17pg017rnd17tus17w2917y9s180hd182p0184wp1874g189c918bk418ds118g0018i8118kg418mo918owg18r4p18td018vld18xts19029192as194jd196s01990p19b9g19di919fr419i0119k9019mi119or419r0919t9g19vip19xs01a01d1a2as1a4k91a6ts1a93d1abd01admp1afwg1ai691akg41amq11ap001ara11atk41avu91ay4g1b0ep1b2p01b4zd1b79s1b9k91bbus1be5d1bgg01biqp1bl1g1bnc91bpn41bry11bu901bwk11byv41c1691c3hg1c5sp1c8401cafd1ccqs1cf291chds1cjpd1cm101cocp1cqog1ct091cvc41cxo11d0001d2c11d4o41d7091d9cg1dbop1de101dgdd1dips1dl291dnes1dprd1ds401dugp1dwtg1dz691e1j41e3w11e6901e8m11eaz41edc91efpg1ei2p1ekg01emtd1ep6s1erk91etxs1ewbd1eyp01f12p1f3gg1f5u91f8841fam11fd001ffe11fhs41fk691fmkg1foyp1frd01ftrd1fw5s1fyk91g0ys1g3dd1g5s01g86p1galg1gd091gff41ghu11gk901gmo11gp341gri91gtxg1gwcp1gys01h17d1h3ms1h6291h8hs1haxd1hdd01hfsp1hi8g1hko91hn441hpk11hs001hug11hww41hzc91i1sg1i48p1i6p01i95d1ibls1ie291igis1iizd1ilg01inwp1iqdg1isu91ivb41ixs11j0901j2q11j5741j7o91ja5g1jcmp1jf401jhld1jk2s1jmk91jp1s1jrjd1ju101jwip1jz0g1k1i91k4041k6i11k9001kbi11ke041kgi91kj0g1klip1ko101kqjd1kt1s1kvk91ky2s1l0ld1l3401l5mp1l85g1lao91ld741lfq11li901lks11lnb41lpu91lsdg1luwp1lxg01lzzd1m2is1m5291m7ls1ma5d1mcp01mf8p1mhsg1mkc91mmw41mpg11ms001muk11mx441mzo91n28g1n4sp1n7d01n9xd1nchs1nf291nhms1nk7d1nms01npcp1nrxg1nui91nx341nzo11o2901o4u11o7f41oa091oclg1of6p1ohs01okdd1omys1opk91os5s1ourd1oxd01ozyp1p2kg1p5691p7s41pae11pd001pfm11pi841pku91pngg1pq2p1psp01pvbd1pxxs1q0k91q36s1q5td1q8g01qb2p1qdpg1qgc91qiz41qlm11qo901qqw11qtj41qw691qytg1r1gp1r4401r6rd1r9es1rc291reps1rhdd1rk101rmop1rpcg1rs091ruo41rxc11s0001s2o11s5c41s8091saog1sdcp1sg101sipd1slds1so291sqqs1stfd1sw401sysp1t1hg1t4691t6v41t9k11tc901tey11thn41tkc91tn1g1tpqp1tsg01tv5d1txus1u0k91u39s1u5zd1u8p01ubep1ue4g1ugu91ujk41uma11up001urq11uug41ux691uzwg1v2mp1v5d01v83d1vats1vdk91vgas1vj1d1vls01voip1vr9g1vu091vwr41vzi11w2901w5011w7r41wai91wd9g1wg0p1wis01wljd1woas1wr291wtts1wwld1wzd01x24p1x4wg1x7o91xag41xd811xg001xis11xlk41xoc91xr4g1xtwp1xwp01xzhd1y29s1y5291y7us1yand1ydg01yg8p1yj1g1ylu91yon41yrg11yu901yx211yzv41z2o91z5hg1z8ap1zb401zdxd1zgqs1zjk91zmds1zp7d1zs101zuup1zxog200i9203c4206612090020bu120eo420hi920kcg20n6p20q1020svd20vps20yk9211es2149d21740219yp21ctg21fo921ij421le121o9021r4121tz421wu921zpg222kp225g0228bd22b6s22e2922gxs22jtd22mp022pkp22sgg22vc922y842314123400236w1239s423co923fkg23igp23ld023o9d23r5s23u2923wys23zvd242s0245op248lg24bi924ef424hc124k9024n6124q3424t0924vxg24yup251s0254pd257ms25ak925dhs25gfd25jd025map25p8g25s6925v4425y2126100263y1266w4269u926csg26fqp26ip026lnd26ols26rk926uis26xhd270g0273ep276dg279c927cb427fa127i9027l8127o7427r6927u5g27x4p280402833d2862s2892928c1s28f1d28i1028l0p28o0g28r0928u0428x012900029301296042990929c0g29f0p29i1029l1d29o1s29r2929u2s29x3d2a0402a34p2a65g2a9692ac742af812ai902ala12aob42arc92audg2axep2b0g02b3hd2b6is2b9k92bcls2bfnd2bip02blqp2bosg2bru92buw42bxy12c1002c4212c7442ca692cd8g2cgap2cjd02cmfd2cphs2csk92cvms2cypd2d1s02d4up2d7xg2db092de342dh612dk902dnc12dqf42dti92dwlg2dzop2e2s02e5vd2e8ys2ec292ef5s2ei9d2eld02eogp2erkg2euo92exs42f0w12f4002f7412fa842fdc92fggg2fjkp2fmp02fptd2fsxs2fw292fz6s2g2bd2g5g02g8kp2gbpg2geu92ghz42gl412go902gre12guj42gxo92h0tg2h3yp2h7402ha9d2hdes2hgk92hjps2hmvd2hq102ht6p2hwcg2hzi92i2o42i5u12i9002ic612ifc42iii92ilog2ioup2is102iv7d2iyds2j1k92j4qs2j7xd2jb402jeap2jhhg2jko92jnv42jr212ju902jxg12k0n42k3u92k71g2ka8p2kdg02kgnd2kjus2kn292kq9s2kthd2kwp02kzwp2l34g2l6c92l9k42lcs12lg002lj812lmg42lpo92lswg2lw4p2lzd02m2ld2m5ts2m9292mcas2mfjd2mis02mm0p2mp9g2msi92mvr42mz012n2902n5i12n8r42nc092nf9g2niip2nls02np1d2nsas2nvk92nyts2o23d2o5d02o8mp2obwg2of692oig42olq12op002osa12ovk42oyu92p24g2p5ep2p8p02pbzd2pf9s2pik92plus2pp5d2psg02pvqp2pz1g2q2c92q5n42q8y12qc902qfk12qiv42qm692qphg2qssp2qw402qzfd2r2qs2r6292r9ds2rcpd2rg102rjcp2rmog2rq092rtc42rwo12s0002s3c12s6o42sa092sdcg2sgop2sk102sndd2sqps2su292sxes2t0rd2t4402t7gp2tatg2te692thj42tkw12to902trm12tuz42tyc92u1pg2u52p2u8g02ubtd2uf6s2uik92ulxs2upbd2usp02uw2p2uzgg2v2u92v6842v9m12vd002vge12vjs42vn692vqkg2vtyp2vxd02w0rd2w45s2w7k92ways2wedd2whs02wl6p2wolg2ws092wvf42wyu12x2902x5o12x9342xci92xfxg2xjcp2xms02xq7d2xtms2xx292y0hs2y3xd2y7d02yasp2ye8g2yho92yl442yok12ys002yvg12yyw42z2c92z5sg2z98p2zcp02zg5d2zjls2zn292zqis2ztzd2zxg0300wp304dg307u930bb430es130i9030lq130p7430so930w5g30zmp31340316ld31a2s31dk931h1s31kjd31o1031rip31v0g31yi932204325i13290032ci132g0432ji932n0g32qip32u1032xjd3311s334k93382s33bld33f4033imp33m5g33po933t7433wq134090343s1347b434au934edg34hwp34lg034ozd34sis34w2934zls3535d356p035a8p35dsg35hc935kw435og135s0035vk135z44362o93668g369sp36dd036gxd36khs36o2936rms36v7d36ys0372cp375xg379i937d3437go137k9037nu137rf437v0937ylg3826p385s0389dd38cys38gk938k5s38nrd38rd038uyp38ykg39269395s4399e139d0039gm139k8439nu939rgg39v2p39yp03a2bd3a5xs3a9k93ad6s3agtd3akg03ao2p3arpg3avc93ayz43b2m13b6903b9w13bdj43bh693bktg3bogp3bs403bvrd3bzes3c3293c6ps3cadd3ce103chop3clcg3cp093cso43cwc13d0003d3o13d7c43db093deog3dicp3dm103dppd3dtds3dx293e0qs3e4fd3e8403ebsp3efhg3ej693emv43eqk13eu903exy13f1n43f5c93f91g3fcqp3fgg03fk5d3fnus3frk93fv9s3fyzd3g2p03g6ep3ga4g3gdu93ghk43gla13gp003gsq13gwg43h0693h3wg3h7mp3hbd03hf3d3hits3hmk93hqas3hu1d3hxs03i1ip3i59g3i9093icr43igi13ik903io013irr43ivi93iz9g3j30p3j6s03jajd3jeas3ji293jlts3jpld3jtd03jx4p3k0wg3k4o93k8g43kc813kg003kjs13knk43krc93kv4g3kywp3l2p03l6hd3la9s3le293lhus3llnd3lpg03lt8p3lx1g3m0u93m4n43m8g13mc903mg213mjv43mno93mrhg3mvap3mz403n2xd3n6qs3nak93neds3ni7d3nm103npup3ntog3nxi93o1c43o5613o9003ocu13ogo43oki93oocg3os6p3ow103ozvd3p3ps3p7k93pbes3pf9d3pj403pmyp3pqtg3puo93pyj43q2e13q6903qa413qdz43qhu93qlpg3qpkp3qtg03qxbd3r16s3r5293r8xs3rctd3rgp03rkkp3rogg3rsc93rw843s0413s4003s7w13sbs43sfo93sjkg3sngp3srd03sv9d3sz5s3t3293t6ys3tavd3tes03tiop3tmlg3tqi93tuf43tyc13u2903u6613ua343ue093uhxg3ulup3ups03utpd3uxms3v1k93v5hs3v9fd3vdd03vhap3vl8g3vp693vt443vx213w1003w4y13w8w43wcu93wgsg3wkqp3wop03wsnd3wwls3x0k93x4is3x8hd3xcg03xgep3xkdg3xoc93xsb43xwa13y0903y4813y8743yc693yg5g3yk4p3yo403ys3d3yw2s3z0293z41s3z81d3zc103zg0p3zk0g3zo093zs043zw0140000404014080440c0940g0g40k0p40o1040s1d40w1s410294142s4183d41c4041g4p41k5g41o6941s7441w8142090424a1428b442cc942gdg42kep42og042shd42wis430k9434ls438nd43cp043gqp43ksg43ou943sw443wy144100445214494444d6944h8g44lap44pd044tfd44xhs451k9455ms459pd45ds045hup45lxg45q0945u3445y6146290466c146af446ei946ilg46mop46qs046uvd46yys473294775s47b9d47fd047jgp47nkg47ro947vs447zw1484004884148c8448gc948kgg48okp48sp048wtd490xs495294996s49dbd49hg049lkp49ppg49tu949xz44a2414a6904aae14aej44aio94amtg4aqyp4av404az9d4b3es4b7k94bbps4bfvd4bk104bo6p4bscg4bwi94c0o44c4u14c9004cd614chc44cli94cpog4ctup4cy104d27d4d6ds4dak94deqs4dixd4dn404drap4dvhg4dzo94e3v44e8214ec904egg14ekn44eou94et1g4ex8p4f1g04f5nd4f9us4fe294fi9s4fmhd4fqp04fuwp4fz4g4g3c94g7k44gbs14gg004gk814gog44gso94gwwg4h14p4h5d04h9ld4hdts4hi294hmas4hqjd4hus04hz0p4i39g4i7i94ibr44ig014ik904ioi14isr44ix094j19g4j5ip4j9s04je1d4jias4jmk94jqts4jv3d4jzd04k3mp4k7wg4kc694kgg44kkq14kp004kta14kxk44l1u94l64g4laep4lep04lizd4ln9s4lrk94lvus4m05d4m4g04m8qp4md1g4mhc94mln44mpy14mu904myk14n2v44n7694nbhg4nfsp4nk404nofd4nsqs4nx294o1ds4o5pd4oa104oecp4oiog4on094orc44ovo14p0004p4c14p8o44pd094phcg4plop4pq104pudd4pyps4q3294q7es4qbrd4qg404qkgp4qotg4qt694qxj44r1w14r6904ram14rez44rjc94rnpg4rs2p4rwg04s0td4s56s4s9k94sdxs4sibd4smp04sr2p4svgg4szu94t4844t8m14td004the14tls44tq694tukg4tyyp4u3d04u7rd4uc5s4ugk94ukys4updd4uts04uy6p4v2lg4v7094vbf44vfu14vk904voo14vt344vxi94w1xg4w6cp4was04wf7d4wjms4wo294wshs4wwxd4x1d04x5sp4xa8g4xeo94xj444xnk14xs004xwg14y0w44y5c94y9sg4ye8p4yip04yn5d4yrls4yw294z0is4z4zd4z9g04zdwp4zidg4zmu94zrb44zvs150090504q15097450do950i5g50mmp50r4050vld5102s514k95191s51djd51i1051mip51r0g51vi952004524i15290052di152i0452mi952r0g52vip53010534jd5391s53dk953i2s53mld53r4053vmp5405g544o95497454dq154i9054ms154rb454vu9550dg554wp559g055dzd55iis55n2955rls55w5d560p05658p569sg56ec956iw456ng156s0056wk157144575o957a8g57esp57jd057nxd57shs57x29581ms5867d58as058fcp58jxg58oi958t3458xo159290596u159bf459g0959klg59p6p59ts059ydd5a2ys5a7k95ac5s5agrd5ald05apyp5aukg5az695b3s45b8e15bd005bhm15bm845bqu95bvgg5c02p5c4p05c9bd5cdxs5cik95cn6s5crtd"');


--
-- Data for Name: override; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.override VALUES ('echo', '{"maxConcurrency": 2}');


--
-- Data for Name: pause; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.pause VALUES ('paused', '2026-12-31 22:38:57.353627+00');


--
-- Data for Name: progress; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.progress VALUES (1, 2, '{"user":"a"}', '[{"at": 1798756737075, "level": "Info", "message": "paying for a"}]');


--
-- Data for Name: renewal; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: run; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.run VALUES (6, '2026-12-31 22:38:57.128769+00', true, 'order', '78794860f91a724ebbd78b155437ad36');
INSERT INTO millrace.run VALUES (7, '2026-12-31 22:38:57.146419+00', true, 'order', '7a5b63b9eeda9b5cea6a787fec9823e3');
INSERT INTO millrace.run VALUES (8, '2026-12-31 22:38:57.148901+00', true, 'order', 'a98db37106ba2f7af303117ccb413ac5');
INSERT INTO millrace.run VALUES (9, '2026-12-31 22:38:57.170453+00', true, 'parcel', '5c2f4417f4c4b54e07e9fec33bc06333');
INSERT INTO millrace.run VALUES (25, '2026-12-31 22:38:57.377745+00', false, 'parcel', '901c663744408845a866fe67ce3c49f2');


--
-- Data for Name: running; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.running VALUES (14, '2026-12-31 22:38:57.335195+00', '2026-12-31 22:38:57.335195+00', 14, 14, 0, 0, 0, NULL, false, 'default', 'echo', NULL, 'latest', NULL, '{"text":"running","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, '2026-12-31 22:38:57.336903+00', '2026-12-31 22:38:57.337903+00', false, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.running VALUES (15, '2026-12-31 22:38:57.339016+00', '2026-12-31 22:38:57.339016+00', 15, 16, 0, 0, 0, NULL, true, 'default', 'step', 'one key', NULL, NULL, '1', NULL, '2026-12-31 22:38:57.341085+00', '2026-12-31 22:38:57.342085+00', false, NULL, NULL, NULL, NULL, NULL);


--
-- Data for Name: schedule; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.schedule VALUES ('yearly', 'default', 'yearly', '0 0 1 1 *', 'Europe/Oslo', '0 0 1 1 * false earlier Europe/Oslo', '2026-12-31 22:38:57.283+00', '2026-12-31 23:00:00+00', NULL, false, 0, '[]', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.schedule VALUES ('pay
c', 'stateful', 'pay', '0 0 1 1 *', 'Asia/Tokyo', '0 0 1 1 * false earlier Asia/Tokyo', '2026-12-31 22:38:57.386+00', '2027-12-31 15:00:00+00', NULL, false, 0, '[]', NULL, '{"name": "pay", "tags": ["user:c"], "queue": "stateful", "buckets": {"tenant": "c"}, "payload": "{\"user\":\"c\",\"card\":\t \t{\"$encrypted\":\"311a1004.xf0xzrq5bGHayA8MsR+OL15rdr/Xav2irr6SRAWvs2e8yv5faXHh\"}\t}", "version": 2, "retention": 3110400000000}', 102, '{user:c}', 'none', 'skip');


--
-- Data for Name: segment; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Data for Name: segment_cursor; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.segment_cursor VALUES (true, '-infinity', '-infinity', '-infinity', '{}');


--
-- Data for Name: setting; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.setting VALUES ('retention', '3153600000000');


--
-- Data for Name: starts; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.starts VALUES ('2026-12-31 22:38:57.069918+00', 1, 1, '', 'tenant
a');


--
-- Data for Name: tag; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.tag VALUES (1, 'user:a');
INSERT INTO millrace.tag VALUES (26, 'user:b');


--
-- Data for Name: turn; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.turn OVERRIDING SYSTEM VALUE VALUES ('stateful', 'pay
', 'tenant
b', 5, '838', '{0,1798756737388461,26}');


--
-- Data for Name: waiting; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.waiting VALUES (3, '2026-12-31 22:38:57.089675+00', '2026-12-31 22:38:57.089675+00', 3, NULL, 0, 0, 0, NULL, true, 'stateful', 'entry', 'ledger', NULL, NULL, '2', NULL, 'ready', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (5, '2026-12-31 22:38:57.099612+00', '2026-12-31 22:38:57.099612+00', 5, NULL, 0, 0, 0, 1, false, 'stateful', 'sum', NULL, NULL, NULL, NULL, NULL, 'blocked', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (7, '2125-07-25 22:38:57.159+00', '2026-12-31 22:38:57.146472+00', 7, 8, 0, 0, 0, NULL, false, 'stateful', 'order', NULL, NULL, NULL, '{"id":"sleeping"}', NULL, 'delayed', NULL, NULL, NULL, NULL, NULL, '{interrupt,signal/DurableClock/cooling}');
INSERT INTO millrace.waiting VALUES (8, '2026-12-31 22:38:57.180187+00', '2026-12-31 22:38:57.148939+00', 8, 9, 0, 0, 0, NULL, false, 'stateful', 'order', NULL, NULL, NULL, '{"id":"parent"}', NULL, 'blocked', NULL, NULL, NULL, NULL, NULL, '{interrupt,"ended/1/parcel 5c2f4417f4c4b54e07e9fec33bc06333"}');
INSERT INTO millrace.waiting VALUES (9, '2026-12-31 22:38:57.185082+00', '2026-12-31 22:38:57.170816+00', 9, 10, 0, 0, 0, NULL, false, 'stateful', 'parcel', NULL, NULL, NULL, '{"id":"parent"}', NULL, 'blocked', NULL, NULL, NULL, NULL, NULL, '{interrupt,signal/packed}');
INSERT INTO millrace.waiting VALUES (10, '2999-01-01 00:00:00+00', '2026-12-31 22:38:57.2094+00', 10, NULL, 0, 0, 0, NULL, false, 'millrace-actors', 'actor-message', NULL, '7:seat/1A=expiry', NULL, '{"actor":"seat","id":"1A","message":"Hold","payload":{"holder":"<redacted>"},"timer":"expiry","secret":	 	{"$encrypted":"311a1004.YW6/l5n99CdanHmQ1Fq/X354rvtja6v2tKH/0aVMIMklMDXU74X3LzgqIQtYLoBb+cq6qpsXf8qfdm28PA=="}	}', NULL, 'delayed', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (13, '2125-07-25 22:38:57.305218+00', '2026-12-31 22:38:57.28517+00', 13, 13, 0, 1, 0, NULL, false, 'default', 'flaky', NULL, NULL, NULL, '"retry"', '[{"at": 1798756737305, "attempt": 1, "message": "not yet"}]', 'delayed', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (16, '2026-12-31 22:38:57.339016+00', '2026-12-31 22:38:57.339016+00', 16, NULL, 0, 0, 0, NULL, true, 'default', 'step', 'one key', NULL, NULL, '2', NULL, 'ready', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (17, '2026-12-31 22:38:57.339016+00', '2026-12-31 22:38:57.339016+00', 17, NULL, 0, 0, 0, NULL, true, 'default', 'step', 'one key', NULL, NULL, '3', NULL, 'ready', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (18, '2026-12-31 22:38:57.346022+00', '2026-12-31 22:38:57.346022+00', 18, NULL, 0, 0, 0, 1, false, 'default', 'echo', NULL, 'latest', NULL, '{"text":"successor","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, 'blocked', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (19, '2026-12-31 22:38:57.3477+00', '2026-12-31 22:38:57.3477+00', 19, NULL, -1, 0, 0, NULL, false, 'default', 'echo', NULL, NULL, NULL, '{"text":"ready","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, 'ready', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (20, '2999-01-01 00:00:00+00', '2026-12-31 22:38:57.348879+00', 20, NULL, 0, 0, 0, NULL, false, 'default', 'echo', NULL, NULL, NULL, '{"text":"delayed","at":"2026-02-03T04:05:06.789Z","big":"1180591620717411303424"}', NULL, 'delayed', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (22, '2026-12-31 22:38:57.350703+00', '2026-12-31 22:38:57.350703+00', 22, NULL, 0, 0, 0, NULL, false, 'paused', 'held', NULL, NULL, NULL, NULL, NULL, 'ready', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (23, '2026-12-31 22:39:02.371491+00', '2026-12-31 22:38:57.371491+00', 23, NULL, 0, 0, 0, NULL, false, 'millrace-actors', 'actor-message', NULL, '11:counter/one#beeb2947-672b-446f-a0a1-a7d015acb52b', NULL, '{"actor":"counter","id":"one","message":"Add","payload":{"amount":100}}', NULL, 'delayed', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (24, '2026-12-31 22:38:57.374053+00', '2026-12-31 22:38:57.374053+00', 24, NULL, 0, 0, 0, 2, false, 'default', 'gather', NULL, NULL, NULL, NULL, NULL, 'blocked', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace.waiting VALUES (26, '2026-12-31 22:38:57.388461+00', '2026-12-31 22:38:57.388461+00', 26, NULL, 0, 0, 0, NULL, false, 'stateful', 'pay', NULL, NULL, NULL, '{"user":"b","card":	 	{"$encrypted":"311a1004.cj37KzUpxanGjwuZUx9BMH/Djdf+wtmJneIk3lX4l1iu/Volbe6m"}	}', NULL, 'blocked', NULL, 2, '{"tenant": "b"}', '{"retention": 3110400000000}', 'tenant
b', NULL);
INSERT INTO millrace.waiting VALUES (27, '2026-12-31 22:38:57.38993+00', '2026-12-31 22:38:57.38993+00', 27, NULL, 0, 0, 0, NULL, false, 'stateful', 'bill', NULL, NULL, NULL, '"d"', NULL, 'ready', NULL, NULL, NULL, NULL, NULL, NULL);


--
-- Data for Name: wake; Type: TABLE DATA; Schema: millrace; Owner: -
--

INSERT INTO millrace.wake VALUES (25, '833', 'signal/packed');


--
-- Data for Name: worker; Type: TABLE DATA; Schema: millrace; Owner: -
--



--
-- Name: actor_mailbox_id_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.actor_mailbox_id_seq', 3, true);


--
-- Name: actor_runners_machine_id_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.actor_runners_machine_id_seq', 1, false);


--
-- Name: claim_token; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.claim_token', 16, true);


--
-- Name: contender_id_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.contender_id_seq', 1, false);


--
-- Name: hold_id_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.hold_id_seq', 1, false);


--
-- Name: job_id; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.job_id', 27, true);


--
-- Name: journal_seq_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.journal_seq_seq', 6, true);


--
-- Name: key_bookmark_id_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.key_bookmark_id_seq', 1, true);


--
-- Name: outcome_id_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.outcome_id_seq', 1, true);


--
-- Name: turn_id_seq; Type: SEQUENCE SET; Schema: millrace; Owner: -
--

SELECT pg_catalog.setval('millrace.turn_id_seq', 5, true);


--
-- Name: activity activity_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (at, queue, name);


--
-- Name: actor_host actor_host_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_host
    ADD CONSTRAINT actor_host_pkey PRIMARY KEY (id);


--
-- Name: actor_locks actor_locks_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_locks
    ADD CONSTRAINT actor_locks_pkey PRIMARY KEY (shard_id);


--
-- Name: actor_mailbox actor_mailbox_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_mailbox
    ADD CONSTRAINT actor_mailbox_pkey PRIMARY KEY (key, id);


--
-- Name: actor_reply actor_reply_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.actor_reply
    ADD CONSTRAINT actor_reply_pkey PRIMARY KEY (ask);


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
-- Name: bucket bucket_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.bucket
    ADD CONSTRAINT bucket_pkey PRIMARY KEY (bucket);


--
-- Name: cache cache_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.cache
    ADD CONSTRAINT cache_pkey PRIMARY KEY (key);


--
-- Name: contender contender_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.contender
    ADD CONSTRAINT contender_pkey PRIMARY KEY (bucket, queue, name);


--
-- Name: dead dead_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.dead
    ADD CONSTRAINT dead_pkey PRIMARY KEY (id);


--
-- Name: declared declared_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.declared
    ADD CONSTRAINT declared_pkey PRIMARY KEY (name, queue);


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
-- Name: ended ended_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.ended
    ADD CONSTRAINT ended_pkey PRIMARY KEY (id);


--
-- Name: expiry expiry_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.expiry
    ADD CONSTRAINT expiry_pkey PRIMARY KEY (at, job_id);


--
-- Name: history history_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);


--
-- Name: hold hold_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.hold
    ADD CONSTRAINT hold_pkey PRIMARY KEY (id);


--
-- Name: journal journal_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (job_id, name);


--
-- Name: kept_key kept_key_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.kept_key
    ADD CONSTRAINT kept_key_pkey PRIMARY KEY (job_id);


--
-- Name: key_bookmark key_bookmark_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.key_bookmark
    ADD CONSTRAINT key_bookmark_pkey PRIMARY KEY (queue, name, key, id);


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
-- Name: outcome outcome_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.outcome
    ADD CONSTRAINT outcome_pkey PRIMARY KEY (id);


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
-- Name: progress progress_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (job_id);


--
-- Name: renewal renewal_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.renewal
    ADD CONSTRAINT renewal_pkey PRIMARY KEY (token);


--
-- Name: run run_job_id_key; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.run
    ADD CONSTRAINT run_job_id_key UNIQUE (job_id);


--
-- Name: run run_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.run
    ADD CONSTRAINT run_pkey PRIMARY KEY (name, key);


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
-- Name: setting setting_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.setting
    ADD CONSTRAINT setting_pkey PRIMARY KEY (name);


--
-- Name: starts starts_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.starts
    ADD CONSTRAINT starts_pkey PRIMARY KEY (name, subject, at);


--
-- Name: tag tag_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.tag
    ADD CONSTRAINT tag_pkey PRIMARY KEY (tag, job_id);


--
-- Name: turn turn_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.turn
    ADD CONSTRAINT turn_pkey PRIMARY KEY (queue, name, key, xid, id);


--
-- Name: waiting waiting_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.waiting
    ADD CONSTRAINT waiting_pkey PRIMARY KEY (id);


--
-- Name: wake wake_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.wake
    ADD CONSTRAINT wake_pkey PRIMARY KEY (job_id, name);


--
-- Name: worker worker_pkey; Type: CONSTRAINT; Schema: millrace; Owner: -
--

ALTER TABLE ONLY millrace.worker
    ADD CONSTRAINT worker_pkey PRIMARY KEY (id);


--
-- Name: actor_mailbox_xid; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX actor_mailbox_xid ON millrace.actor_mailbox USING btree (xid);


--
-- Name: cache_expiry; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX cache_expiry ON millrace.cache USING btree (expires_at) WHERE (expires_at IS NOT NULL);


--
-- Name: dead_finished; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX dead_finished ON millrace.dead USING btree (finished_at, id);


--
-- Name: dead_holding; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX dead_holding ON millrace.dead USING btree (name, key) WHERE (holds = 'key'::text);


--
-- Name: declared_root; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX declared_root ON millrace.declared USING btree (root) WHERE (root IS NOT NULL);


--
-- Name: dependency_closed; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX dependency_closed ON millrace.dependency USING btree (needs_id) WHERE (state IS NOT NULL);


--
-- Name: dependency_open; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX dependency_open ON millrace.dependency USING btree (needs_id) WHERE (state IS NULL);


--
-- Name: dependency_outcome; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX dependency_outcome ON millrace.dependency USING btree (outcome_id) WHERE (outcome_id IS NOT NULL);


--
-- Name: ended_retry; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX ended_retry ON millrace.ended USING btree (retry_at) WHERE (retry_at IS NOT NULL);


--
-- Name: ended_xid; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX ended_xid ON millrace.ended USING btree (xid);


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
-- Name: journal_child; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX journal_child ON millrace.journal USING btree (child) WHERE (child IS NOT NULL);


--
-- Name: kept_key_name; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX kept_key_name ON millrace.kept_key USING btree (name, key);


--
-- Name: kept_key_until; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX kept_key_until ON millrace.kept_key USING btree (until);


--
-- Name: outcome_job; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX outcome_job ON millrace.outcome USING btree (job_id);


--
-- Name: run_reserved; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX run_reserved ON millrace.run USING btree (at) WHERE (NOT started);


--
-- Name: running_keyed; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX running_keyed ON millrace.running USING btree (name, key, token) WHERE (key IS NOT NULL);


--
-- Name: running_name; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX running_name ON millrace.running USING btree (name, token) WHERE (token > 0);


--
-- Name: running_shared; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX running_shared ON millrace.running USING btree (token) WHERE (buckets IS NOT NULL);


--
-- Name: schedule_declared; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX schedule_declared ON millrace.schedule USING btree (name) WHERE (template IS NULL);


--
-- Name: schedule_due; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX schedule_due ON millrace.schedule USING btree (job, (
CASE
    WHEN (run_requested OR (handover IS NOT NULL)) THEN cursor
    ELSE COALESCE(next_at, cursor)
END)) WHERE (template IS NOT NULL);


--
-- Name: schedule_tags; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX schedule_tags ON millrace.schedule USING gin (tags) WHERE (tags IS NOT NULL);


--
-- Name: tag_job; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX tag_job ON millrace.tag USING btree (job_id);


--
-- Name: turn_line; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX turn_line ON millrace.turn USING btree (queue, name, xid, id) WHERE (id > 0);


--
-- Name: waiting_delayed; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX waiting_delayed ON millrace.waiting USING btree (queue, run_at) WHERE (stage = 'delayed'::millrace.stage);


--
-- Name: waiting_gated; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX waiting_gated ON millrace.waiting USING btree (queue, name, gate, priority, run_at, id) WHERE (gate IS NOT NULL);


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
-- Name: waiting_tick; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX waiting_tick ON millrace.waiting USING btree (schedule) WHERE (schedule IS NOT NULL);


--
-- Name: wake_xid; Type: INDEX; Schema: millrace; Owner: -
--

CREATE INDEX wake_xid ON millrace.wake USING btree (xid);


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


