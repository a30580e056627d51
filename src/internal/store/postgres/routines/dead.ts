import { pinnedPlans } from "./fragments.ts"

/** Returns the queues where a job became free to run, and with what became of this one. */
const retryDead = (s: string): string => `
  create or replace function ${s}.retry_dead(p_id bigint, out woken text[], out status text) language plpgsql ${pinnedPlans} as $$
  declare
    v_job ${s}.dead;
  begin
    select * into v_job from ${s}.dead where id = p_id for update;
    if not found then
      status := 'not-found';
    elsif v_job.dedupe_key is not null and ${s}.take_dedupe_key(v_job.name, v_job.dedupe_key, p_id) is not null then
      status := 'conflict';
    else
      woken := array_append(${s}.follow_up_now(p_id), v_job.queue::text);
      delete from ${s}.dead where id = p_id;
      insert into ${s}.waiting
        (id, run_at, enqueued_at, place, priority, pending, ordered, queue, name, key, dedupe_key, trace, payload, errors, stage)
      values (p_id, ${s}.clock(), v_job.enqueued_at, nextval('${s}.job_id'), v_job.priority, v_job.pending, v_job.ordered,
              v_job.queue, v_job.name, v_job.key, v_job.dedupe_key, v_job.trace, v_job.payload, v_job.errors, 'ready');
      insert into ${s}.turn (queue, name, key)
      select v_job.queue, v_job.name, v_job.key where v_job.key is not null;
      status := 'retried';
    end if;
  end $$`

export const deadRoutines = [retryDead]
