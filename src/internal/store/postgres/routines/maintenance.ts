import { activityBucket, activityKept, leaseExpired, presenceLasts } from "../../constants.ts"
import { minuteWindow } from "../../limits.ts"
import { millis, pinnedPlans, toEpochMillis } from "./fragments.ts"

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

/** Deletes a bounded number of rows, skipping those that another process is deleting. */
const prune = (s: string, table: string, where: string): string => `
  delete from ${s}.${table} where ctid = any (array(
    select ctid from ${s}.${table} where ${where} limit c_most for update skip locked));
  get diagnostics v_count = row_count;
  v_behind := v_behind or v_count = c_most;`

/** Safe in any number of processes at once. A lease counts as run out if it ended before `p_expired_by`, or now. */
const maintain = (s: string): string => `
  create or replace function ${s}.maintain(p_retention float8, p_expired_by timestamptz) returns text
  language plpgsql ${pinnedPlans} as $$
  declare
    c_most   constant int := 10000;
    v_now    timestamptz := ${s}.clock();
    v_cutoff timestamptz := least(p_expired_by, v_now);
    v_woken  text[];
    v_behind boolean := false;
    v_count  int;
    v_job    record;
  begin
    -- A locked row has an ack that may yet commit, so it is neither lost nor a reason to wait.
    for v_job in
      select ctid, queue from ${s}.running as r
      where token > 0 and lease_until <= v_cutoff
        and coalesce((select until from ${s}.renewal where token = r.token) <= v_cutoff, true)
      limit c_most for update skip locked
    loop
      perform ${s}.apply_outcome(
        v_job.ctid, null, '{"_tag": "Crashed", "failure": {"message": "${leaseExpired}"}}', p_retention > 0);
      v_woken := array_append(array_remove(v_woken, v_job.queue), v_job.queue);
      v_behind := true;
    end loop;

    ${prune(s, "history", `finished_at <= v_now - ${millis("p_retention")}`)}
    ${prune(s, "renewal", "until < v_cutoff")}
    ${prune(s, "starts", `at < v_now - ${millis(minuteWindow)}`)}
    ${prune(s, "activity", `at < v_now - ${millis(activityKept)}`)}
    ${prune(s, "worker", `seen_at < v_cutoff - ${millis(presenceLasts)}`)}
    ${prune(s, "loop", "until < v_cutoff - interval '1 hour'")}
    ${prune(s, "cache", "expires_at <= v_now")}
    v_behind := ${s}.cut_segments() or v_behind;

    return json_build_object('now', v_now, 'woken', v_woken, 'behind', v_behind);
  end $$`

const announce = (s: string): string => `
  create or replace function ${s}.announce(p_pools jsonb, p_activity jsonb) returns void language plpgsql as $$
  declare
    v_now timestamptz := ${s}.clock();
  begin
    insert into ${s}.worker (id, queue, host, pid, concurrency, jobs, schedules, started_at, seen_at)
    select id, queue, host, pid, concurrency, jobs, schedules, v_now, v_now
    from jsonb_populate_recordset(null::${s}.worker, p_pools)
    on conflict (id) do update set seen_at = excluded.seen_at;

    insert into ${s}.activity as a (at, queue, name, started, waited, completed, retried, dead)
    select to_timestamp(floor(${toEpochMillis("v_now")} / ${activityBucket}) * ${activityBucket / 1000}),
           queue, name, started, waited, completed, retried, dead
    from jsonb_populate_recordset(null::${s}.activity, p_activity)
    order by queue, name  -- the same order in every process, or two could deadlock
    on conflict (at, queue, name) do update set
      started = a.started + excluded.started, waited = a.waited + excluded.waited,
      completed = a.completed + excluded.completed, retried = a.retried + excluded.retried, dead = a.dead + excluded.dead;
  end $$`

export const maintenanceRoutines = [renew, maintain, announce]
