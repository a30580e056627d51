/**
 * How a job leaves `running`. The row is always locked first and ended in a later statement: a dependant's enqueue
 * holds a lock on the row until it commits, so only a snapshot taken after ours is sure to show that dependant.
 */
import { errorsKept } from "../../constants.ts"
import {
  addTurn,
  boundIdleTime,
  carried,
  fieldsOf,
  hasDependant,
  historyState,
  millis,
  pinnedPlans,
  raised,
  retriable,
  stageAt,
  toEpochMillis
} from "./fragments.ts"

/** Above READ COMMITTED there is no later snapshot, so every job is followed up in case it has a dependant. */
export const needsFollowUp = (job: string, isNeeded: string): string => `(
  ${job}.dedupe_key is not null or ${job}.pending is not null or ${isNeeded}
  or (select current_setting('transaction_isolation') <> 'read committed'))`

const unchanged = "id, enqueued_at, started_at, token, priority, queue, name, key, payload, errors, version"

/** The columns of `history` that a completed job fills. */
const completed = `${unchanged}, attempts, finished_at`

/** The common case, for many locked rows at once. `p_ids` is sorted, and `p_results` is in its order. */
const completeJobs = (s: string): string => `
  create or replace function ${s}.complete_jobs(p_rows tid[], p_ids bigint[], p_results jsonb, p_keep boolean)
  returns void language plpgsql as $$
  declare
    v_now timestamptz := ${s}.clock();
  begin
    with job as (
      delete from ${s}.running where ctid = any (p_rows)
      -- width_bucket is a binary search, and unlike a join it leaves the planner no way to go wrong.
      returning ${unchanged}, attempts, dedupe_key, pending, (p_results ->> (width_bucket(id, p_ids) - 1))::json as result
    ), kept as (
      insert into ${s}.history (${completed}, result)
      select ${unchanged}, attempts + 1, v_now, result from job where p_keep
    ), turns as (
      insert into ${s}.turn (queue, name, key, position) select queue, name, key, null from job where key is not null
    )
    insert into ${s}.ended (id, token, had_needs, state, name, dedupe_key, version, payload, result)
    select id, token, pending is not null, 'completed', name, dedupe_key, version, payload, result
    from job
    where ${needsFollowUp(
      "job",
      `id = any (array(
        select needs_id from ${s}.dependency where needs_id = any (p_ids) and state is null order by needs_id))`
    )};
  end $$`

/** Records that a job ended, so that its key, dependants and dedupe entry are released. */
const passOn = (s: string): string => `
  create or replace function ${s}.pass_on(p_job ${s}.running, p_state text, p_reason text, p_result json, p_always boolean)
  returns void language plpgsql as $$
  begin
    if p_job.key is not null then
      insert into ${s}.turn (queue, name, key, position) values (p_job.queue, p_job.name, p_job.key, null);
    end if;
    if p_always or ${needsFollowUp("p_job", hasDependant(s, "p_job.id"))} then
      insert into ${s}.ended (id, token, had_needs, state, name, dedupe_key, payload, version, result, reason)
      values (p_job.id, p_job.token, p_job.pending is not null, p_state, p_job.name, p_job.dedupe_key, p_job.payload,
              p_job.version, p_result, p_reason);
    end if;
  end $$`

/** Whether a job that has ended goes to history. */
const isKept = (keep: string): string => `coalesce((${keep} ->> 'retention')::float8 > 0, p_keep)`

const expires = (keep: string): string => `nullif(${keep} ? 'retention', false)`

/** Notes until when a job that has just ended is kept, and until when its dedupe key is. */
const keepUntil = (s: string): string => `
  create or replace function ${s}.keep_until(p_job ${s}.running, p_completed boolean) returns void language plpgsql as $$
  declare
    v_retention float8 := p_job.keep ->> 'retention';
    v_keep_for  float8 := p_job.keep ->> 'keepFor';
  begin
    insert into ${s}.expiry (at, job_id) select ${s}.clock() + ${millis("v_retention")}, p_job.id where v_retention > 0;
    insert into ${s}.kept_key (job_id, until, name, key)
    select p_job.id, ${s}.clock() + ${millis("v_keep_for")}, p_job.name, p_job.dedupe_key
    where p_completed and v_keep_for > 0;
  end $$`

/** Ends one job in any way. Its live row has already been deleted. */
const endJob = (s: string): string => `
  create or replace function ${s}.end_job(
    p_job ${s}.running, p_state text, p_reason text, p_result json, p_keep boolean,
    p_holds_key boolean default false
  ) returns void language plpgsql as $$
  begin
    if p_state = 'dead' then
      insert into ${s}.dead (${retriable}, started_at, token, attempts, crashes, ordered, finished_at, reason, holds)
      values (${fieldsOf("p_job", `${retriable}, started_at, token, attempts, crashes, ordered`)}, ${s}.clock(), p_reason,
              case when p_holds_key and p_job.ordered and p_job.schedule is null then 'key' else 'dependants' end);
    elsif ${isKept("p_job.keep")} then
      insert into ${s}.history (id, enqueued_at, started_at, finished_at, token, priority, attempts, queue, name, key,
                                payload, version, errors, cancelled, failed, expires, result, unstored)
      values (p_job.id, p_job.enqueued_at, p_job.started_at, ${s}.clock(), p_job.token, p_job.priority, p_job.attempts,
              p_job.queue, p_job.name, p_job.key, p_job.payload, p_job.version, p_job.errors, p_state <> 'completed',
              nullif(p_state = 'failed', false), ${expires("p_job.keep")}, p_result, p_reason);
    else
      perform ${s}.forget_jobs(array[p_job.id]);
    end if;
    if p_job.keep is not null and p_state <> 'dead' then perform ${s}.keep_until(p_job, p_state = 'completed'); end if;
    perform ${s}.pass_on(p_job, p_state, p_reason, p_result, false);
  end $$`

/** Carries out any outcome for one locked row, and returns whether the job had been cancelled instead. */
const applyOutcome = (s: string): string => `
  create or replace function ${s}.apply_outcome(p_row tid, p_token bigint, p_outcome jsonb, p_keep boolean)
  returns boolean language plpgsql as $$
  declare
    v_now   timestamptz := ${s}.clock();
    v_tag   text := p_outcome ->> '_tag';
    v_until timestamptz := v_now + ${millis("(p_outcome ->> 'delay')::float8")};
    v_job   ${s}.running;
  begin
    delete from ${s}.running where ctid = p_row returning * into v_job;
    v_job.token := p_token;
    if v_job.cancelled then
      v_job.attempts := v_job.attempts + 1;
      perform ${s}.end_job(v_job, 'cancelled', null, null, p_keep);
      return true;
    end if;

    if p_outcome ? 'failure' then
      -- A crash is not counted in attempts, and a retry by hand resets them. The errors' numbers go on rising.
      v_job.errors := jsonb_path_query_array(
        coalesce(v_job.errors, '[]') || (p_outcome -> 'failure' || jsonb_build_object(
          'attempt', greatest(v_job.attempts, (v_job.errors -> -1 ->> 'attempt')::int) + 1,
          'at', floor(${toEpochMillis("v_now")}))),
        '$[last - ${errorsKept - 1} to last]');
    end if;
    if v_tag in ('Completed', 'Ended', 'Retry', 'Dead') then v_job.attempts := v_job.attempts + 1; end if;
    if v_tag = 'Crashed' then v_job.crashes := v_job.crashes + 1; end if;

    if v_tag = 'Completed' then
      perform ${s}.end_job(v_job, 'completed', p_outcome ->> 'unstored', (p_outcome ->> 'result')::json, p_keep);
    elsif v_tag = 'Ended' then
      perform ${s}.end_job(v_job, p_outcome ->> 'state', p_outcome ->> 'reason', (p_outcome ->> 'result')::json, p_keep);
    elsif v_tag = 'Dead' then
      perform ${s}.end_job(v_job, 'dead', p_outcome #>> '{failure,message}', null, p_keep, p_outcome @> '{"holdsKey": true}');
      perform ${s}.enqueue_job(nextval('${s}.job_id'), alert, null) from jsonb_array_elements(p_outcome -> 'alerts') as alert;
    else
      -- Place 0 keeps it at the head of its key, even of a job with a lower id that commits late.
      if v_job.ordered then v_job.place := 0; end if;
      v_job.run_at := coalesce(v_until, v_job.run_at);
      insert into ${s}.waiting (${carried}, token, ordered, stage)
      values (${fieldsOf("v_job", `${carried}, token, ordered`)}, ${stageAt(s, "v_until", "v_now")});
      if v_job.key is not null then ${addTurn(s, "v_job")}; end if;
      if v_tag = 'Suspended' then
        perform ${s}.suspend(v_job.id, p_outcome);
      elsif p_outcome ->> 'hold' = 'job' then
        insert into ${s}.hold (until, queue, name, key, reason)
        values (v_until, v_job.queue, v_job.name, null, 'nack');
      elsif p_outcome ->> 'hold' = 'key' and v_job.key is not null then
        insert into ${s}.hold (until, queue, name, key, reason)
        values (v_until, v_job.queue, v_job.name, v_job.key, 'nack');
      end if;
    end if;
    return false;
  end $$`

/**
 * `p_ids` is sorted. `p_others` has, by position from 1, the outcomes other than plain completion. Returns the
 * mismatches, by position.
 */
const settle = (s: string): string => `
  create or replace function ${s}.settle(p_ids bigint[], p_tokens bigint[], p_results jsonb, p_others jsonb, p_keep boolean)
  returns jsonb language plpgsql as $$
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
        select ctid, cancelled, keep, width_bucket(id, p_ids) as n from ${s}.running
        where id = any (p_ids) and token = p_tokens[width_bucket(id, p_ids)]
        for update skip locked
      ) as locked
    ) as job;

    if v_plain is not null then
      perform ${s}.complete_jobs(v_plain, p_ids, p_results, p_keep);
      if not p_keep then perform ${s}.forget_jobs(p_ids); end if;
    end if;
    for i in 1 .. coalesce(cardinality(v_rows), 0) loop
      if ${s}.apply_outcome(v_rows[i], p_tokens[v_positions[i]], coalesce(p_others -> v_positions[i]::text,
        jsonb_build_object('_tag', 'Completed', 'result', p_results -> (v_positions[i] - 1))), p_keep
      ) then
        v_answer := v_answer || jsonb_build_object(v_positions[i], 'cancelled');
      end if;
    end loop;

    if cardinality(v_locked) < cardinality(p_ids) then
      select v_answer || jsonb_object_agg(n, coalesce((
        select case when token = p_tokens[n] then state else 'lost' end
        from (
          select token, 'busy' as state from ${s}.running where id = p_ids[n]
          union all select token, 'waiting' from ${s}.waiting where id = p_ids[n]
          union all select token, 'dead' from ${s}.dead where id = p_ids[n]
          union all select token, ${historyState}
                    from ${s}.history where id = p_ids[n]
        ) as found), 'gone'))
      into v_answer
      from (select generate_subscripts(p_ids, 1) except select unnest(v_locked)) as missed (n);
    end if;
    return v_answer;
  end $$`

/**
 * Completes a job in the caller's transaction, which a stale claim aborts. PL/pgSQL prepares each of its expressions
 * anew in every transaction, and this runs once a transaction, so it has as few as it can.
 *
 * With `p_again`, the claim was acked earlier in this transaction, in a savepoint that may have rolled back. If it did
 * not, the job is in `history` or, where none is kept, in `ended`.
 */
const ack = (s: string): string => `
  create or replace function ${s}.ack(
    p_id bigint, p_token bigint, p_result json, p_unstored text, p_keep boolean, p_max_idle int, p_again boolean
  ) returns void language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
  declare
    v_job   ${s}.running;
    v_plain boolean;
  begin
    -- A handler that cancels its own job completes it: refusing would roll the cancel back, and run it again for ever.
    delete from ${s}.running
    where id = p_id and token = p_token and (not cancelled or cancel_xid = pg_current_xact_id()) and ${boundIdleTime("p_max_idle")}
    returning * into v_job;
    if not found then
      if p_again and (exists (select from ${s}.history where id = p_id and token = p_token and not cancelled) or
                      exists (select from ${s}.ended where id = p_id and token = p_token and state = 'completed')) then
        return;
      end if;
      raise exception 'millrace: the lease of job % was lost', p_id using errcode = '${raised.staleAck}';
    end if;
    insert into ${s}.history (${completed}, result, unstored, expires)
    select ${fieldsOf("v_job", unchanged)}, v_job.attempts + 1, ${s}.clock(), p_result, p_unstored, ${expires("v_job.keep")}
    where ${isKept("v_job.keep")}
    returning key is null and v_job.keep is null and ${needsFollowUp("v_job", hasDependant(s, "p_id"))} is not true into v_plain;
    if v_plain is not true then
      if v_job.keep is not null then perform ${s}.keep_until(v_job, true); end if;
      perform ${s}.pass_on(v_job, 'completed', p_unstored, p_result, not ${isKept("v_job.keep")});
      if not p_keep then perform ${s}.forget_jobs(array[p_id]); end if;
    end if;
  end $$`

/** Ends a waiting job as cancelled. Returns its queue, or null if there is no such job. */
const cancelWaiting = (s: string): string => `
  create or replace function ${s}.cancel_waiting(p_id bigint, p_name text, p_reason text, p_keep boolean)
  returns text language plpgsql as $$
  declare
    v_job ${s}.running;
  begin
    delete from ${s}.waiting where id = p_id and name = coalesce(p_name, name)
    returning ${carried}, ordered into ${fieldsOf("v_job", `${carried}, ordered`)};
    if found then perform ${s}.end_job(v_job, 'cancelled', p_reason, null, p_keep); end if;
    return v_job.queue;
  end $$`

/**
 * Returns the state and queue that the job was found in, or nulls. `others` are the queues of a waiting job's first dependants.
 * Some are enough: a claim in any queue follows up every dependant, and wakes the queues of the others.
 */
const cancel = (s: string): string => `
  create or replace function ${s}.cancel(
    p_id bigint, p_name text, p_keep boolean, out was text, out in_queue text, out others text[]
  ) language plpgsql ${pinnedPlans} as $$
  begin
    loop
      in_queue := ${s}.cancel_waiting(p_id, p_name, null, p_keep);
      if in_queue is not null then
        was := 'waiting';
        -- A later statement, so that it shows a dependant whose enqueue the cancel had to wait for.
        others := array(
          select distinct queue
          from (select job_id from ${s}.dependency where needs_id = p_id and state is null order by needs_id limit 100) as edge,
               lateral (select queue from ${s}.jobs where id = job_id offset 0) as job);
        return;
      end if;

      update ${s}.running set cancelled = true, cancel_xid = pg_current_xact_id()
      where id = p_id and name = coalesce(p_name, name) and not cancelled
      returning 'running', queue into was, in_queue;
      -- If it is still there to be cancelled, it moved between the two statements.
      exit when found or not (
        exists (select from ${s}.waiting where id = p_id and name = coalesce(p_name, name)) or
        exists (select from ${s}.running where id = p_id and name = coalesce(p_name, name) and not cancelled));
    end loop;
  end $$`

export const settleRoutines = [
  completeJobs,
  passOn,
  keepUntil,
  endJob,
  applyOutcome,
  settle,
  ack,
  cancelWaiting,
  cancel
]
