/**
 * What follows from a job's ending, for its dependants and its dedupe entry. This is apart from ending the job so that it
 * can skip what a producer has locked, and so that transactional acks do not queue on one dependant. A "note" is a row
 * of `ended` or `wake`: work of this kind that is still to be done.
 */
import { batchBytes, outcomesPage } from "../../constants.ts"
import {
  addQueue,
  addTurn,
  cancelledAfterJob,
  isLive,
  millis,
  pinnedPlans,
  stageAt,
  storedSize,
  toEpochMillis,
  tookOver
} from "./fragments.ts"
import { childEnding } from "./journal.ts"

/** Returns the row of `outcome` that has this payload and result. It is locked, so that pruning leaves it. */
const shareOutcome = (s: string): string => `
  create or replace function ${s}.share_outcome(p_id bigint, p_token bigint, p_payload json, p_result json)
  returns bigint language plpgsql as $$
  declare
    v_id bigint;
  begin
    -- Two callers may each insert one. A unique index would make a worker wait for a producer's open transaction.
    select id into v_id from ${s}.outcome where job_id = p_id and token is not distinct from p_token
    limit 1 for key share skip locked;
    if found then return v_id; end if;
    insert into ${s}.outcome (job_id, token, payload, result) values (p_id, p_token, p_payload, p_result)
    returning id into v_id;
    return v_id;
  end $$`

/** The `payload`, `result` and `outcome_id` of a row of `dependency`, from the ended job `job`. Small ones are copied. */
export const outcomeColumns = (s: string, job: string): string => {
  const isSmall = `${storedSize(`${job}.payload`, `${job}.result`)} <= 1500`
  return `case when ${isSmall} then ${job}.payload end, case when ${isSmall} then ${job}.result end,
          case when not ${isSmall} then ${s}.share_outcome(${job}.id, ${job}.token, ${job}.payload, ${job}.result) end`
}

/**
 * Copies outcomes from `ended` to some of a dependant's rows in `dependency`. The caller has the dependant locked.
 * Returns its queue if it now waits for nothing more.
 */
const countEnded = (s: string): string => `
  create or replace function ${s}.count_ended(p_id bigint, p_rows tid[]) returns text language plpgsql as $$
  declare
    v_now timestamptz := ${s}.clock();
    v_job record;
  begin
    update ${s}.dependency set (state, name, version, reason, payload, result, outcome_id) = (
      select replace(state, 'purged', 'dead'), name, version, reason, ${outcomeColumns(s, "ended")}
      from ${s}.ended where id = needs_id)
    where ctid = any (p_rows);

    update ${s}.waiting set pending = pending - cardinality(p_rows) where id = p_id
    returning pending, queue, name, key, priority, place into v_job;
    if v_job.pending > 0 then return null; end if;
    update ${s}.waiting set stage = ${stageAt(s, "run_at", "v_now")}, run_at = greatest(run_at, v_now) where id = p_id;
    ${addTurn(s, "v_job")};
    return v_job.queue;
  end $$`

/** The most notes, and the most rows of `dependency`, in one call. */
const most = 2_000

/** The milliseconds after which the rest is left for the next call, since a claim is waiting behind this one. */
const budget = 100

/**
 * Frees or cancels the dependants of jobs that have ended. A dead job's dependants that need it to complete are left.
 * `stuck` are the jobs with a dependant that is locked, and `more` says that it did not get through them all.
 */
const releaseDependants = (s: string): string => `
  create or replace function ${s}.release_dependants(
    p_ids bigint[], p_dead bigint[], p_failed bigint[], p_keep boolean,
    out woken text[], out stuck bigint[], out more boolean
  ) language plpgsql as $$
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
      from (select ctid, job_id, needs_id, must_complete, entry from ${s}.dependency
            where needs_id = any (p_ids) and state is null and not (must_complete is true and needs_id = any (p_dead))
            order by needs_id limit ${most}) as edge
      group by job_id
    loop
      more := v_seen > 0 and ${tookOver(budget)};
      if more then return; end if;
      v_seen := v_seen + cardinality(v_group.needs);
      -- A run's children need no lock on it. It may be running, and it may have ended without waiting for them.
      for v_edge in select ctid, needs_id, entry from ${s}.dependency where ctid = any (v_group.entries) loop
        perform ${s}.put_entry(v_group.job_id, v_edge.entry, ${childEnding("state", "result", "reason")}, id)
        from ${s}.ended where id = v_edge.needs_id
          and exists (select from ${s}.jobs where id = v_group.job_id and state in ('waiting', 'running', 'dead'));
        delete from ${s}.dependency where ctid = v_edge.ctid;
        more := ${tookOver(budget)};
        if more then return; end if;
      end loop;
      continue when v_group.rows is null;

      if v_group.failed is null then
        perform from ${s}.waiting where id = v_group.job_id for no key update skip locked;
      else
        perform from ${s}.waiting where id = v_group.job_id for update skip locked;
      end if;

      if found and v_group.failed is null then
        v_queue := ${s}.count_ended(v_group.job_id, v_group.rows);
      elsif found then
        v_queue := ${s}.cancel_waiting(v_group.job_id, null,
          ${cancelledAfterJob("v_group.failed", `(select state from ${s}.ended where id = v_group.failed)`)}, p_keep);
        delete from ${s}.dependency where ctid = any (v_group.rows);
      elsif exists (select from ${s}.waiting where id = v_group.job_id) then
        stuck := stuck || v_group.needs;
      else
        delete from ${s}.dependency where ctid = any (v_group.rows);
      end if;
      ${addQueue("woken", "v_queue")};
    end loop;
    more := v_seen = ${most};
  end $$`

/** Deletes the outcomes that these ended jobs were given, and their dedupe entries. Returns the jobs that it is done with. */
const forgetEnded = (s: string): string => `
  create or replace function ${s}.forget_ended(p_notes tid[]) returns tid[] language plpgsql as $$
  declare
    v_done  tid[] := '{}';
    v_room  int := ${5 * most};
    v_count int;
    v_note  record;
    v_entry ${s}.dedupe;
  begin
    for v_note in select ctid, id, name, dedupe_key, had_needs, state from ${s}.ended where ctid = any (p_notes) loop
      -- A dead job keeps its dependencies' outcomes, since it may be retried.
      if v_note.had_needs and v_note.state <> 'dead' then
        delete from ${s}.dependency where ctid = any (array(
          select ctid from ${s}.dependency where job_id = v_note.id limit v_room for update skip locked));
        get diagnostics v_count = row_count;
        v_room := v_room - v_count;
        exit when v_room = 0;
      end if;
      v_done := array_append(v_done, v_note.ctid);
      continue when v_note.dedupe_key is null;
      -- An entry that a producer has locked is left for pruning. Meanwhile it counts for nothing.
      select * into v_entry from ${s}.dedupe where name = v_note.name and key = v_note.dedupe_key for update skip locked;
      continue when not found;
      delete from ${s}.dedupe where name = v_note.name and key = v_note.dedupe_key and ${isSpent(s, "v_entry")};
    end loop;
    -- Where no history is kept, a transactional ack leaves this to its note.
    perform ${s}.forget_jobs(array(select id from ${s}.ended where ctid = any (v_done)));
    return v_done;
  end $$`

/** Whether a dedupe entry names no live job. */
export const isSpent = (s: string, entry: string): string =>
  `not ${isLive(s, `${entry}.job_id`)} and not ${isLive(s, `${entry}.previous_id`)}`

/** Works through the notes in `ended`. Returns `woken` and `again_in` as `follow_up` does. */
const followEndings = (s: string): string => `
  create or replace function ${s}.follow_endings(p_keep boolean, p_from xid8, out woken text[], out again_in float8)
  language plpgsql as $$
  declare
    v_notes    record;
    v_released record;
  begin
    select array_agg(ctid) as rows, array_agg(id) as ids,
           coalesce(array_agg(id) filter (where state = 'dead'), '{}') as dead,
           array_agg(id) filter (where state not in ('dead', 'completed')) as failed,
           (select retry_at from ${s}.ended where retry_at is not null order by retry_at limit 1) as retry_at
    into v_notes
    from (select ctid, id, state from ${s}.ended where xid >= p_from and coalesce(retry_at <= clock_timestamp(), true)
          order by xid limit ${most} for update skip locked) as note;
    if v_notes.ids is null then
      again_in := ${toEpochMillis("v_notes.retry_at - clock_timestamp()")};
      -- One that is due is in another call's hands.
      if again_in <= 0 then again_in := 100; end if;
      return;
    end if;

    v_released := ${s}.release_dependants(v_notes.ids, v_notes.dead, v_notes.failed, p_keep);
    woken := v_released.woken;
    -- Put off, so that however many wait for a producer's lock, they neither keep the others out nor the server busy.
    -- The update gives them new row ids, so they are not among those that are deleted below.
    update ${s}.ended set tries = coalesce(tries, 0) + 1, xid = default,
      retry_at = clock_timestamp() + ${millis("least(25 * 2 ^ least(coalesce(tries, 0), 10), 2000)")}
    where v_released.stuck <> '{}' and id = any (v_released.stuck);
    if not v_released.more then
      v_notes.rows := ${s}.forget_ended(v_notes.rows);
      delete from ${s}.ended where ctid = any (v_notes.rows);
    end if;
    again_in := case
      when v_released.more or cardinality(v_notes.ids) = ${most} or v_notes.retry_at is not null then 0
      -- Some are left, or a dependant that was cancelled has a note of its own.
      when cardinality(v_notes.rows) < cardinality(v_notes.ids) or (v_notes.failed is not null and woken is not null) then 0
    end;
  end $$`

/** Returns the queues where a job became free to run, the running jobs with a new entry, and how soon to try the rest. */
const followUp = (s: string): string => `
  create or replace function ${s}.follow_up(
    p_keep boolean default true, inout notes ${s}.horizon default null, out woken text[], out told text[], out again_in float8
  ) language plpgsql as $$
  begin
    notes := ${s}.first_note(notes);
    if not notes.found then return; end if;
    select endings.woken, endings.again_in into woken, again_in from ${s}.follow_endings(p_keep, notes.xid) as endings;
    -- Second, since a child's ending leaves a note for its parent.
    select follow_up.woken || runs.woken, runs.told, least(follow_up.again_in, runs.again_in) into woken, told, again_in
    from ${s}.wake_runs(least(notes.xid, pg_current_xact_id_if_assigned())) as runs;
  end $$`

/**
 * Follows up a dead job before it is retried, waiting for any lock. Left for later, its note would also free the jobs
 * that come to wait for the retry. Returns the queues where a job became free to run.
 */
const followUpNow = (s: string): string => `
  create or replace function ${s}.follow_up_now(p_id bigint, out woken text[]) language plpgsql as $$
  declare
    v_edge  record;
    v_queue text;
  begin
    perform from ${s}.ended where id = p_id for update;
    if not found then return; end if;
    for v_edge in
      select ctid, job_id from ${s}.dependency
      where needs_id = p_id and state is null and must_complete is not true order by needs_id
    loop
      perform from ${s}.waiting where id = v_edge.job_id for no key update;
      if found then
        v_queue := ${s}.count_ended(v_edge.job_id, array[v_edge.ctid]);
        ${addQueue("woken", "v_queue")};
      else
        delete from ${s}.dependency where ctid = v_edge.ctid;
      end if;
    end loop;
    delete from ${s}.ended where id = p_id;
  end $$`

/** One page of a job's outcomes. A function for its plan's sake: a scan of all of them for each page is quadratic. */
const outcomes = (s: string): string => `
  create or replace function ${s}.outcomes(p_id bigint, p_name text, p_after bigint) returns setof ${s}.dependency
  language plpgsql ${pinnedPlans} as $$
  declare
    v_edge  ${s}.dependency;
    v_bytes bigint := 0;
  begin
    for v_edge in
      select * from ${s}.dependency where job_id = p_id and needs_id > p_after and name = coalesce(p_name, name) and listed
      order by needs_id limit ${outcomesPage}
    loop
      if v_edge.outcome_id is not null then
        select payload, result into v_edge.payload, v_edge.result from ${s}.outcome where id = v_edge.outcome_id;
      end if;
      return next v_edge;
      v_bytes := v_bytes + octet_length(concat(v_edge.payload, v_edge.result));
      exit when v_bytes > ${batchBytes};
    end loop;
  end $$`

export const followUpRoutines = [
  shareOutcome,
  countEnded,
  releaseDependants,
  forgetEnded,
  followEndings,
  followUp,
  followUpNow,
  outcomes
]
