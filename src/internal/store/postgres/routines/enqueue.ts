import { outcomeColumns } from "./followUp.ts"
import {
  addTurn,
  cancelledAfterJob,
  carried,
  fromEpochMillis,
  hasDependant,
  historyState,
  isLive,
  millis,
  pinnedPlans,
  raised,
  stageAt
} from "./fragments.ts"
import { gatePosition, gatesOf } from "./gates.ts"

const runAt = (at: string, delay: string): string =>
  `coalesce(${fromEpochMillis(at)}, v_now + ${millis(`(${delay})::float8`)}, v_now)`

const firstGateOf = (s: string): string =>
  `lateral (select case when run_at <= v_now then ${s}.first_gate(buckets) end as gate) as first`

/**
 * Jobs of one name with neither dedupe nor dependencies, in one statement. Payloads, and a job's tags, come one
 * to a line, which needs no escaping, and an array that no job has a value for is null. Returns the ids, in order.
 */
const insertJobs = (s: string): string => `
  create or replace function ${s}.insert_jobs(
    p_queue text, p_name text, p_ordered boolean, p_payloads text,
    p_keys text[], p_priorities int[], p_delays float8[], p_run_ats float8[], p_traces text[],
    p_tags text[] default null, p_keep jsonb default null, p_version int default null, p_buckets jsonb[] default null
  ) returns text language plpgsql set plan_cache_mode = force_generic_plan as $$
  declare
    v_now timestamptz := ${s}.clock();
    v_ids text;
  begin
    with job as (
      select nextval('${s}.job_id') as id, given.*, ${runAt("given.at", "given.delay")} as run_at
      from rows from (
        string_to_table(p_payloads, E'\\n', '-'),
        unnest(p_keys), unnest(p_priorities), unnest(p_delays), unnest(p_run_ats), unnest(p_traces), unnest(p_buckets)
      ) as given (payload, key, priority, delay, at, trace, buckets)
    ), inserted as (
      insert into ${s}.waiting (id, place, queue, name, ordered, key, priority, run_at, enqueued_at, trace, payload,
                                keep, version, buckets, gate, stage)
      select id, id, p_queue, p_name, p_ordered, key, coalesce(priority, 0), run_at, v_now, trace, payload::json, p_keep,
             p_version, buckets, gate, case when gate is null then ${stageAt(s, "run_at", "v_now")} else 'blocked' end
      from job, ${firstGateOf(s)}
      returning id
    )
    select string_agg(id::text, ',') into v_ids from inserted;

    if p_keys is not null or p_buckets is not null then
      -- A job at a gate gives its key a turn when it is let in, so a claim never visits the keys of a backlog there.
      insert into ${s}.turn (queue, name, key, position)
      select p_queue, case when gate is null then p_name else ${gatesOf("p_name")} end, coalesce(gate, key),
             min(case when gate is null then array[priority, id] else ${gatePosition("job")} end)
      from (
        select id, key, buckets, coalesce(priority, 0) as priority, ${runAt("at", "delay")} as run_at
        from unnest(string_to_array(v_ids, ',')::bigint[], p_keys, p_priorities, p_delays, p_run_ats, p_buckets)
          as given (id, key, priority, delay, at, buckets)
      ) as job, ${firstGateOf(s)}
      where coalesce(gate, key) is not null group by 2, 3 order by min(id);
    end if;
    if p_tags is not null then
      insert into ${s}.tag (job_id, tag)
      select id::bigint, string_to_table(tags, E'\\n') from unnest(string_to_array(v_ids, ','), p_tags) as job (id, tags);
    end if;
    return v_ids;
  end $$`

/** Makes job `p_id` wait for others, and returns how many it has to wait for. With `p_must`, they must complete. */
const link = (s: string): string => `
  create or replace function ${s}.link(p_id bigint, p_needs bigint[], p_listed boolean, p_must boolean default false)
  returns int language plpgsql as $$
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
      v_live := array(select id from ${s}.waiting where id = any (v_left) for key share)
             || array(select id from ${s}.running where id = any (v_left) for key share)
             || array(select id from ${s}.dead where p_must and id = any (v_left) and holds is not null for key share);
      insert into ${s}.dependency (job_id, needs_id, listed, must_complete) select p_id, unnest(v_live), p_listed, p_must;
      v_pending := v_pending + cardinality(v_live);

      with copied as (
        insert into ${s}.dependency
          (job_id, needs_id, listed, must_complete, state, name, version, reason, payload, result, outcome_id)
        select p_id, id, p_listed, p_must, state, name, version, reason, ${outcomeColumns(s, "job")}
        from (
          select id, token, ${historyState} as state, name, version, unstored as reason, payload, result
          from ${s}.history where id = any (v_left)
          union all
          select id, token, 'dead', name, version, reason, payload, null
          from ${s}.dead where id = any (v_left) and (not p_must or holds is null)
        ) as job
        returning needs_id
      )
      select array_agg(needs_id) into v_ended from copied;

      v_left := array(select unnest(v_left) except select unnest(v_live || v_ended));
      exit when v_left = '{}';
      select unnest(v_left) except select id from ${s}.jobs where id = any (v_left) limit 1 into v_unknown;
      if found then
        raise exception '%', v_unknown using errcode = '${raised.unknownDependency}';
      end if;
    end loop;
    return v_pending;
  end $$`

/** Locks a dedupe entry and returns the live job that has it. If there is none, gives the entry to `p_id`. */
const takeDedupeKey = (s: string): string => `
  create or replace function ${s}.take_dedupe_key(p_name text, p_key text, p_id bigint) returns bigint language plpgsql as $$
  declare
    v_entry  ${s}.dedupe;
    v_holder bigint;
  begin
    loop
      insert into ${s}.dedupe (name, key, job_id) values (p_name, p_key, p_id) on conflict do nothing;
      if found then return null; end if;
      select * into v_entry from ${s}.dedupe where name = p_name and key = p_key for update;
      exit when found;
    end loop;

    v_holder := case when ${isLive(s, "v_entry.job_id")} then v_entry.job_id
                     when ${isLive(s, "v_entry.previous_id")} then v_entry.previous_id end;
    if v_holder is null then
      update ${s}.dedupe set job_id = p_id, previous_id = null where name = p_name and key = p_key;
    end if;
    return v_holder;
  end $$`

/** Whether a waiting job is a run that has begun. One that waits for a signal first of all has no journal yet. */
const isUnderWay = (s: string, job: string): string => `(${job}.waits is not null and ${job}.stage <> 'ready'
  or exists (select from ${s}.journal as entry where entry.job_id = ${job}.id))`

/** Gives a waiting job the payload and options of a newer one. False if it is not waiting, or is a run under way. */
const replaceJob = (s: string): string => `
  create or replace function ${s}.replace_job(p_id bigint, p_new ${s}.waiting, p_max_wait float8)
  returns boolean language plpgsql as $$
  declare
    v_old   ${s}.waiting;
    v_place bigint;
  begin
    select * into v_old from ${s}.waiting where id = p_id for no key update;
    if not found or ${isUnderWay(s, "v_old")} then return false; end if;

    -- After an attempt this is new work, which must not have the old work's idempotency key.
    if v_old.token is null then p_new.enqueued_at := v_old.enqueued_at; end if;
    p_new.run_at := least(p_new.run_at, p_new.enqueued_at + ${millis("p_max_wait")});
    p_new.stage := ${stageAt(s, "p_new.run_at", `${s}.clock()`)};

    if v_old.key is distinct from p_new.key then
      -- It joins the tail of its new key, unless a job waits for it: that one could then be ahead of it for ever.
      perform from ${s}.waiting where id = p_id for update;
      v_place := case when ${hasDependant(s, "p_id")} then greatest(v_old.place, p_id) else p_new.place end;
    end if;

    update ${s}.waiting set
      payload = p_new.payload, trace = p_new.trace, priority = p_new.priority, key = p_new.key,
      version = p_new.version, buckets = p_new.buckets, gate = null, keep = p_new.keep, enqueued_at = p_new.enqueued_at,
      attempts = 0, crashes = 0, place = coalesce(v_place, place),
      -- A ready job keeps its place, or replacing it often enough would keep it at the back for ever.
      run_at = case when (stage = 'ready' or gate is not null) and p_new.stage = 'ready' then run_at else p_new.run_at end,
      stage = case when stage = 'blocked' and gate is null then stage else p_new.stage end
    where id = p_id;
    insert into ${s}.turn (queue, name, key, position)
    select distinct v_old.queue, v_old.name, key, array[p_new.priority, coalesce(v_place, v_old.place)]
    from unnest(array[v_old.key, p_new.key]) as key where key is not null;
    return true;
  end $$`

const insertTags = (s: string, id: string): string =>
  `insert into ${s}.tag (job_id, tag) select ${id}, jsonb_array_elements_text(p_job -> 'tags')`

/** One job with any options. `p_behind` is a live job that it has to wait for, though the caller did not ask. */
const enqueueJob = (s: string): string => `
  create or replace function ${s}.enqueue_job(p_id bigint, p_job jsonb, p_behind bigint, out job_id bigint, out status text)
  language plpgsql as $$
  declare
    v_now       timestamptz := ${s}.clock();
    v_replacing boolean := p_job #>> '{dedupe,onConflict}' = 'replace';
    v_max_wait  float8 := p_job #>> '{dedupe,maxWait}';
    v_after     bigint[] := array(select distinct value::bigint from jsonb_array_elements_text(p_job -> 'after'));
    v_holder    bigint;
    v_cancelled boolean;
    v_new       ${s}.waiting;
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
    v_new.run_at := least(${runAt("p_job ->> 'runAt'", "p_job ->> 'delay'")}, v_now + ${millis("v_max_wait")});
    v_new.stage := ${stageAt(s, "v_new.run_at", "v_now")};
    job_id := p_id;
    status := 'inserted';

    while v_new.dedupe_key is not null loop
      v_holder := ${s}.take_dedupe_key(v_new.name, v_new.dedupe_key, p_id);
      if v_holder is null and not v_replacing then
        -- The entry now names an id that no job will have, so it counts for nothing.
        select kept.job_id into v_holder from ${s}.kept_key as kept
        where name = v_new.name and key = v_new.dedupe_key and until > v_now order by name, key limit 1;
      end if;
      exit when v_holder is null;
      -- A job that is being cancelled will not do the work, so it is no reason to ignore this one.
      if not v_replacing and not exists (select from ${s}.running where id = v_holder and cancelled) then
        select v_holder, 'duplicate' into job_id, status;
        return;
      end if;
      if v_replacing and ${s}.replace_job(v_holder, v_new, v_max_wait) then
        delete from ${s}.tag where tag.job_id = v_holder;
        ${insertTags(s, "v_holder")};
        select v_holder, 'replaced' into job_id, status;
        return;
      end if;
      select cancelled into v_cancelled from ${s}.running where id = v_holder for key share;
      if not found and v_replacing then
        select false into v_cancelled from ${s}.waiting
        where id = v_holder and ${isUnderWay(s, "waiting")} for key share;
      end if;
      if found then
        update ${s}.dedupe set job_id = p_id, previous_id = v_holder where name = v_new.name and key = v_new.dedupe_key;
        p_behind := v_holder;
        status := case when v_cancelled then 'inserted' else 'replaced' end;
        exit;
      end if;
    end loop;

    if v_after <> '{}' then
      v_new.pending := ${s}.link(p_id, v_after, true, p_job @> '{"mustComplete": true}');
      -- A dependency may have joined the tail of the key since this job was given its id.
      if v_new.ordered and exists (select from ${s}.waiting where id = any (v_after) and place > p_id) then
        v_new.place := nextval('${s}.job_id');
      end if;
    end if;
    if p_behind is not null and p_behind <> all (v_after) then
      v_new.pending := coalesce(v_new.pending, 0) + ${s}.link(p_id, array[p_behind], false);
    end if;
    if v_new.pending > 0 then v_new.stage := 'blocked'; end if;
    if v_new.stage = 'ready' and v_new.buckets is not null then v_new.gate := ${s}.first_gate(v_new.buckets); end if;
    if v_new.gate is not null then
      v_new.stage := 'blocked';
      insert into ${s}.turn (queue, name, key, position)
      values (v_new.queue, ${gatesOf("v_new.name")}, v_new.gate, ${gatePosition("v_new")});
    end if;

    insert into ${s}.waiting (${carried}, ordered, stage, gate)
    select ${carried}, ordered, stage, gate from (select v_new.*) as job;
    if v_new.key is not null and v_new.gate is null then ${addTurn(s, "v_new")}; end if;
    if p_job ? 'tags' then ${insertTags(s, "p_id")}; end if;
    if v_after <> '{}' then
      perform ${s}.cancel_waiting(p_id, null, ${cancelledAfterJob("needs_id", "state")}, true)
      from (select needs_id, state from ${s}.dependency as edge
            where edge.job_id = p_id and must_complete and state not in ('completed', 'dead')
            order by needs_id limit 1) as failed;
    end if;
  end $$`

/** Returns `[position, id, status]` for each job, as JSON. */
const enqueueJobs = (s: string): string => `
  create or replace function ${s}.enqueue_jobs(p_jobs jsonb) returns text language plpgsql ${pinnedPlans} as $$
  declare
    v_ids     bigint[] := array(select nextval('${s}.job_id') from generate_series(1, jsonb_array_length(p_jobs)));
    v_answers jsonb[];
    v_given   record;
    v_done    record;
  begin
    -- Ids follow the order given. Dedupe entries are locked in one order for everyone, so two calls cannot deadlock.
    for v_given in
      select job, n from jsonb_array_elements(p_jobs) with ordinality as given (job, n)
      order by job ->> 'name', job #>> '{dedupe,key}', n
    loop
      v_done := ${s}.enqueue_job(v_ids[v_given.n], v_given.job, null);
      v_answers := array_append(v_answers, jsonb_build_array(v_given.n - 1, v_done.job_id::text, v_done.status));
    end loop;
    return to_jsonb(v_answers);
  end $$`

/** Fails the statement unless it runs in that transaction. */
const inTransaction = (s: string): string => `
  create or replace function ${s}.in_transaction(p_id xid8) returns boolean language plpgsql as $$
  begin
    if pg_current_xact_id() = p_id then return true; end if;
    raise exception 'millrace: trx is in no transaction, or its transaction has already ended, so nothing was changed'
      using errcode = 'no_active_sql_transaction';
  end $$`

export const enqueueRoutines = [inTransaction, insertJobs, link, takeDedupeKey, replaceJob, enqueueJob, enqueueJobs]

/** What the client sends. `$1` is a payload to NOTIFY with, or null. */
export const enqueueStatements = (s: string, channel: string): Record<"one" | "plain" | "any", string> => {
  const notify = `case when $1::text is not null then pg_notify('${channel}', $1)::text end`
  return {
    // The commonest call of all, a job with no options, costs half as much without a function around it.
    one: `insert into ${s}.waiting (id, place, run_at, enqueued_at, queue, name, payload, trace, stage)
          select id, id, now, now, $2, $3, $4, $5, 'ready'
          from (select nextval('${s}.job_id'), ${s}.clock()) as job (id, now)
          returning id::text, ${notify}`,
    plain: `select ${s}.insert_jobs($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14), ${notify}`,
    any: `select ${s}.enqueue_jobs($2), ${notify}`
  }
}
