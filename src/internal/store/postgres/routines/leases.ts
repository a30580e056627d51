/** Renews leases, and recovers the jobs whose lease has ended. */
import { leaseExpired } from "../../constants.ts"
import { addQueue, dutyBudget, millis, pinnedPlans, tookOver } from "./fragments.ts"

/** Returns the claims among `p_ids` that should stop. */
const renew = (s: string): string => `
  create or replace function ${s}.renew(p_tokens bigint[], p_leases float8[], p_ids bigint[], p_id_tokens bigint[])
  returns table (o_id text, o_token text, o_reason text) language plpgsql ${pinnedPlans} as $$
  begin
    insert into ${s}.renewal (token, until)
    select token, ${s}.clock() + ${millis("lease")} from unnest(p_tokens, p_leases) as given (token, lease)
    on conflict (token) do update set until = greatest(renewal.until, excluded.until);

    return query
      select given.id::text, given.token::text, case when held.cancelled then 'cancelled' else 'lost' end
      from unnest(p_ids, p_id_tokens) as given (id, token)
      left join lateral (select token, cancelled from ${s}.running where id = given.id offset 0) as held
        on held.token = given.token
      where held.cancelled is not false;
  end $$`

/**
 * Recovers jobs whose lease ended before `p_expired_by`, or now. It is safe in any number of processes at once. Pruning is
 * a call of its own, so that however that fares, jobs are recovered.
 */
const maintain = (s: string): string => `
  create or replace function ${s}.maintain(p_retention float8, p_expired_by timestamptz) returns text
  language plpgsql ${pinnedPlans} as $$
  declare
    v_now    timestamptz := ${s}.clock();
    v_cutoff timestamptz := least(p_expired_by, v_now);
    v_woken  text[];
    v_job    record;
  begin
    -- A locked row has an ack that may yet commit, so it is neither lost nor a reason to wait.
    for v_job in
      select ctid, queue from ${s}.running as r
      where token > 0 and lease_until <= v_cutoff
        and coalesce((select until from ${s}.renewal where token = r.token) <= v_cutoff, true)
      limit 10000 for update skip locked
    loop
      perform ${s}.apply_outcome(
        v_job.ctid, null, '{"_tag": "Crashed", "failure": {"message": "${leaseExpired}"}}', p_retention is distinct from 0);
      ${addQueue("v_woken", "v_job.queue")};
      exit when ${tookOver(dutyBudget)};
    end loop;
    return json_build_object('now', v_now, 'woken', v_woken, 'behind', v_woken is not null);
  end $$`

export const leaseRoutines = [renew, maintain]
