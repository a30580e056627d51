import { outcomesPage } from "../../constants.ts"
import { isLive, pinnedPlans, stageAt } from "./fragments.ts"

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
    update ${s}.dependency set (state, name, payload, result, reason) =
      (select state, name, payload, result, reason from ${s}.ended where id = needs_id limit 1)
    where ctid = any (p_rows);

    update ${s}.waiting set pending = pending - cardinality(p_rows) where id = p_id
    returning pending, queue, name, key into v_job;
    if v_job.pending > 0 then return null; end if;
    update ${s}.waiting set stage = ${stageAt(s, "run_at", "v_now")}, run_at = greatest(run_at, v_now) where id = p_id;
    insert into ${s}.turn (queue, name, key)
    select v_job.queue, v_job.name, v_job.key where v_job.key is not null;
    return v_job.queue;
  end $$`

/**
 * Passes the outcomes of ended jobs to their dependants and clears their dedupe entries. This is apart from ending a
 * job so that it can skip what a producer has locked, and so that transactional acks do not queue on one dependant.
 * Returns the queues where a job became free to run, and with how soon the rest should be tried.
 */
const followUp = (s: string): string => `
  create or replace function ${s}.follow_up(out woken text[], out again_in float8) language plpgsql as $$
  declare
    c_most  constant int := 2000;
    v_notes tid[];
    v_ids   bigint[];
    v_stuck bigint[] := '{}';
    v_seen  int := 0;
    v_group record;
    v_note  record;
    v_queue text;
    v_entry ${s}.dedupe;
  begin
    select array_agg(ctid), array_agg(id) into v_notes, v_ids
    from (select ctid, id from ${s}.ended order by id limit c_most for update skip locked) as note;
    if v_ids is null then return; end if;

    for v_group in
      -- By ctid from here on: given both ids, the planner reads all of the dependant's rows for each batch.
      select job_id, array_agg(needs_id) as needs, array_agg(ctid) as rows
      from (select ctid, job_id, needs_id from ${s}.dependency
            where needs_id = any (v_ids) and state is null order by needs_id limit c_most) as edge
      group by job_id
    loop
      v_seen := v_seen + cardinality(v_group.needs);
      perform from ${s}.waiting where id = v_group.job_id for no key update skip locked;
      if found then
        v_queue := ${s}.count_ended(v_group.job_id, v_group.rows);
        if v_queue is not null then woken := array_append(array_remove(woken, v_queue), v_queue); end if;
      elsif exists (select from ${s}.waiting where id = v_group.job_id) then
        v_stuck := v_stuck || v_group.needs;
      else
        delete from ${s}.dependency where ctid = any (v_group.rows);
      end if;
    end loop;

    if v_seen = c_most then
      again_in := case when cardinality(v_stuck) < v_seen then 0 else 100 end;
      return;
    end if;

    for v_note in select id, name, dedupe_key, had_needs, state from ${s}.ended where ctid = any (v_notes) loop
      -- A dead job keeps its dependencies' outcomes, since it may be retried.
      if v_note.had_needs and v_note.state <> 'dead' then
        delete from ${s}.dependency where job_id = v_note.id and state is not null;
      end if;
      continue when v_note.dedupe_key is null;
      select * into v_entry from ${s}.dedupe where name = v_note.name and key = v_note.dedupe_key for update skip locked;
      if found then
        delete from ${s}.dedupe where name = v_note.name and key = v_note.dedupe_key
          and not ${isLive(s, "v_entry.job_id")} and not ${isLive(s, "v_entry.previous_id")};
      elsif exists (select from ${s}.dedupe where name = v_note.name and key = v_note.dedupe_key) then
        v_stuck := v_stuck || v_note.id;
      end if;
    end loop;

    delete from ${s}.ended where ctid = any (v_notes) and id <> all (v_stuck);
    again_in := case when cardinality(v_ids) = c_most and cardinality(v_stuck) < c_most then 0
                     when v_stuck <> '{}' then 100 end;
  end $$`

/**
 * Follows up a dead job before it is retried, waiting for any lock. Left for later, its note would also free the jobs
 * that come to wait for the retry. Returns the queues where a job became free to run.
 */
const followUpNow = (s: string): string => `
  create or replace function ${s}.follow_up_now(p_id bigint, out woken text[]) language plpgsql as $$
  declare
    v_edge record;
  begin
    perform from ${s}.ended where id = p_id for update;
    if not found then return; end if;
    for v_edge in select ctid, job_id from ${s}.dependency where needs_id = p_id and state is null order by needs_id loop
      perform from ${s}.waiting where id = v_edge.job_id for no key update;
      if found then
        woken := array_remove(array_append(woken, ${s}.count_ended(v_edge.job_id, array[v_edge.ctid])), null);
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
  begin
    return query
      select * from ${s}.dependency where job_id = p_id and needs_id > p_after and name = p_name and listed
      order by needs_id limit ${outcomesPage};
  end $$`

export const followUpRoutines = [countEnded, followUp, followUpNow, outcomes]
