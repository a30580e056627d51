import { erasedReason } from "../../constants.ts"
import { carried, fieldsOf, isLive, pinnedPlans } from "./fragments.ts"

/**
 * Deletes jobs in any state, with every copy of their data. A running one is taken from its worker, whose outcome then
 * finds no row. Where another job holds the outcome, `erasedReason` takes its place. Returns how many there were.
 */
export const erase = (s: string): string => `
  create or replace function ${s}.erase(p_ids bigint[]) returns int language plpgsql ${pinnedPlans} as $$
  declare
    v_count int := (select count(*) from ${s}.jobs where id = any (p_ids));
    v_id    bigint;
    v_job   ${s}.running;
  begin
    foreach v_id in array array(select id from ${s}.jobs where id = any (p_ids) and state in ('waiting', 'running', 'dead')) loop
      -- A job that moves between two looks is missed by both, hence the loop.
      loop
        delete from ${s}.waiting where id = v_id returning ${carried} into ${fieldsOf("v_job", carried)};
        if not found then delete from ${s}.running where id = v_id returning * into v_job; end if;
        if found then
          perform ${s}.pass_on(v_job, 'cancelled', null, null, false);
          exit;
        end if;
        exit when ${s}.purge_dead(v_id) or not ${isLive(s, "v_id")};
      end loop;
    end loop;
    delete from ${s}.history where id = any (p_ids);

    -- The notes first: this waits for a follow-up that is copying from them, whose copies the next statements then see.
    with note as (
      update ${s}.ended set payload = null, result = null, reason = '${erasedReason}' where id = any (p_ids)
      returning id, name, dedupe_key
    )
    delete from ${s}.dedupe using note
    where (dedupe.name, key) = (note.name, note.dedupe_key) and job_id = note.id and not ${isLive(s, "previous_id")};
    update ${s}.dependency set payload = null, result = null, outcome_id = null, reason = '${erasedReason}'
    where ctid = any (array(select ctid from ${s}.dependency where needs_id = any (p_ids) and state is not null order by needs_id));
    update ${s}.journal set value = json_build_object('state', value -> 'state', 'reason', '${erasedReason}')
    where child = any (p_ids);
    delete from ${s}.outcome where job_id = any (p_ids);
    delete from ${s}.kept_key where job_id = any (p_ids);
    perform ${s}.forget_jobs(p_ids);
    return v_count;
  end $$`
