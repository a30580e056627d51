/** Dead jobs: what they hold up, and their retry and purge. */
import { fieldsOf, hasDependant, isKeyed, pinnedPlans, retriable } from "./fragments.ts"
import { needsFollowUp } from "./settle.ts"

/** The ids of the waiting jobs that a row `dead` holds up directly, by its key under any of its names, or as their dependency. */
export const heldUpBy = (s: string): string => `
  select id from (
    select dead.queue, dead.name
    union select queue, name from ${s}.declared
    where coalesce(root, name) = coalesce((select root from ${s}.declared where name = dead.name and root is not null limit 1), dead.name)
  ) as line, lateral (
    select id from ${s}.waiting
    where (queue, name, key) = (line.queue, line.name, dead.key) and ${isKeyed} offset 0
  ) as behind
  where dead.holds = 'key'
  union
  select job_id from ${s}.dependency
  where needs_id = dead.id and state is null and must_complete and exists (select from ${s}.waiting where id = job_id)`

/** Whether a waiting job, or one that it waits for at any depth, is held up by the dead job. */
const isHeldUp = (s: string): string => `
  create or replace function ${s}.is_held_up(p_id bigint, p_dead ${s}.dead) returns boolean language plpgsql as $$
  begin
    return exists (
      with recursive needed (id) as (
        select p_id
        union
        select needs_id from needed join ${s}.dependency on job_id = needed.id and state is null
      )
      select from needed where id = p_dead.id or (p_dead.holds = 'key' and exists (
        select from ${s}.waiting where id = needed.id and (name, key) = (p_dead.name, p_dead.key))));
  end $$`

/** Returns the queues where a job became free to run, and what became of this one. */
const retryDead = (s: string): string => `
  create or replace function ${s}.retry_dead(p_id bigint, out woken text[], out status text)
  language plpgsql ${pinnedPlans} as $$
  declare
    v_job    ${s}.dead;
    v_holder bigint;
  begin
    select * into v_job from ${s}.dead where id = p_id for update;
    status := case when found then 'retried' else 'not-found' end;
    if not found then return; end if;

    if v_job.dedupe_key is not null then
      v_holder := ${s}.take_dedupe_key(v_job.name, v_job.dedupe_key, p_id);
    end if;
    if v_holder is not null then
      -- A duplicate that waits for this job would keep it dead for ever, so it becomes this job's successor.
      if not ${s}.is_held_up(v_holder, v_job) then
        status := 'conflict';
        return;
      end if;
      update ${s}.dedupe set job_id = v_holder, previous_id = p_id where name = v_job.name and key = v_job.dedupe_key;
    end if;

    woken := array_append(${s}.follow_up_now(p_id), v_job.queue::text);
    delete from ${s}.dead where id = p_id;
    delete from ${s}.journal where job_id = p_id and failed
      and seq = (select max(seq) from ${s}.journal where job_id = p_id and failed is not null);
    insert into ${s}.waiting (${retriable}, ordered, run_at, stage, place)
    values (${fieldsOf("v_job", `${retriable}, ordered`)}, ${s}.clock(), 'ready',
            case when v_job.holds = 'key' then 0 else nextval('${s}.job_id') end);
    insert into ${s}.turn (queue, name, key) select v_job.queue, v_job.name, v_job.key where v_job.key is not null;
  end $$`

/** Returns whether the job was dead. Its key goes on, and a note has its dependants cancelled. */
const purgeDead = (s: string): string => `
  create or replace function ${s}.purge_dead(p_id bigint) returns boolean language plpgsql ${pinnedPlans} as $$
  declare
    v_job ${s}.dead;
  begin
    delete from ${s}.dead where id = p_id returning * into v_job;
    if not found then return false; end if;
    delete from ${s}.dependency where job_id = p_id;
    perform ${s}.forget_jobs(array[p_id]);
    insert into ${s}.turn (queue, name, key)
    select v_job.queue, v_job.name, v_job.key where v_job.holds = 'key' and v_job.key is not null;
    if ${needsFollowUp("v_job", hasDependant(s, "p_id"))} then
      -- The note of its death may still be there, with the outcome for the dependants that go on after a failure.
      insert into ${s}.ended (id, had_needs, state, name, reason) values (p_id, false, 'purged', v_job.name, v_job.reason)
      on conflict (id) do update set state = 'purged';
    end if;
    return true;
  end $$`

export const deadRoutines = [isHeldUp, retryDead, purgeDead]
