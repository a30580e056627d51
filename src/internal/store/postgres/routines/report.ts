import { logsKept } from "../../constants.ts"
import { pinnedPlans } from "./fragments.ts"

/**
 * Stores a claim's progress and adds to its log. It may come just after the claim's outcome, so a row in any table will do.
 * Returns false if the claim is stale, or an open transaction has the job locked.
 */
export const report = (s: string): string => `
  create or replace function ${s}.report(p_id bigint, p_token bigint, p_value json, p_logs jsonb)
  returns boolean language plpgsql ${pinnedPlans} as $$
  begin
    ${["running", "waiting", "dead", "history"]
      .map((table) => `perform from ${s}.${table} where id = p_id and token = p_token for key share skip locked;`)
      .join("\n    if not found then ")} ${"end if; ".repeat(3)}
    if not found then return false; end if;
    insert into ${s}.progress as old (job_id, token, value, logs) values (p_id, p_token, p_value, p_logs)
    on conflict (job_id) do update set token = p_token, value = coalesce(p_value, old.value),
      logs = jsonb_path_query_array(old.logs || p_logs, '$[last - ${logsKept - 1} to last]');
    return true;
  end $$`
