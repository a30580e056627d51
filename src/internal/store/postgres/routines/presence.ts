/** Records which pools are running, which jobs they take, and what they have done. */
import { activityBucket, presenceLasts } from "../../constants.ts"
import { isKeyed, millis, toEpochMillis } from "./fragments.ts"

/**
 * Stores the job names of pools that have just started. A version never falls, and a former name stays one while old
 * workers still declare it as their own. All the names of a job have one root, however often it has been renamed.
 */
const declareJobs = (s: string): string => `
  create or replace function ${s}.declare_jobs(p_jobs jsonb) returns void language plpgsql as $$
  declare
    v_job  record;
    v_root text;
  begin
    -- One process at a time, so that two cannot deadlock on these rows.
    perform pg_advisory_xact_lock(hashtextextended('${s} declared', 0));
    for v_job in
      select * from jsonb_to_recordset(p_jobs)
        as job (name text, queue text, version int, keyed boolean, ordered boolean, root text, "hasFormer" boolean)
      order by root nulls last
    loop
      insert into ${s}.declared as old (name, queue, version, keyed, ordered)
      values (v_job.name, v_job.queue, v_job.version, v_job.keyed, v_job.ordered)
      on conflict (name, queue) do update
      set version = greatest(old.version, excluded.version), keyed = excluded.keyed, ordered = excluded.ordered;

      if v_job.root is not null then
        -- A later release may have renamed the job again. Its root stands, unless this release has gone back from that name.
        v_root := coalesce((
          select root from ${s}.declared where name = v_job.root and root is not null
            and not p_jobs @> jsonb_build_array(jsonb_build_object('name', root, 'root', name)) limit 1), v_job.root);
        update ${s}.declared set root = v_root where root = v_job.name or (name, queue) = (v_job.name, v_job.queue);
        -- What has just started under the former name still counts against the job's rates.
        update ${s}.starts set name = v_root where name = v_job.name and not exists (select from ${s}.starts where name = v_root);
      elsif v_job."hasFormer" then
        update ${s}.declared set root = null where (name, queue) = (v_job.name, v_job.queue) and root = name;
      else
        -- A name or queue that the job has left is forgotten once no key has a job there and no worker takes it.
        delete from ${s}.declared as old
        where coalesce(old.root, old.name) = v_job.name and (old.name, old.queue) <> (v_job.name, v_job.queue)
          and not exists (select from ${s}.worker where queue = old.queue and jobs ? old.name and seen_at > ${s}.clock() - ${millis(presenceLasts)})
          and not exists (select from ${s}.running where queue = old.queue and name = old.name and key is not null)
          and not exists (select from ${s}.waiting where queue = old.queue and name = old.name and ${isKeyed});
      end if;
    end loop;
  end $$`

const addHistograms = (column: string): string => `(
  select json_object_agg(key, count) from (
    select key, sum(value::int) as count
    from (select * from json_each_text(a.${column}) union all select * from json_each_text(excluded.${column})) as bins group by key
  ) as added)`

const announce = (s: string): string => `
  create or replace function ${s}.announce(p_pools jsonb, p_activity jsonb) returns void language plpgsql as $$
  declare
    v_now timestamptz := ${s}.clock();
  begin
    perform ${s}.declare_jobs(jsonb_agg(job.value || jsonb_build_object(
      'name', job.key, 'queue', pool -> 'queue', 'keyed', pool -> 'jobs' -> job.key -> 'keyed')))
    from jsonb_array_elements(p_pools) as pool, jsonb_each(pool -> 'declared') as job
    where not exists (select from ${s}.worker where id = pool ->> 'id') having count(*) > 0;

    insert into ${s}.worker (id, queue, host, pid, concurrency, jobs, schedules, claims, started_at, seen_at)
    select id, queue, host, pid, concurrency, jobs, schedules, claims, v_now, v_now
    from jsonb_populate_recordset(null::${s}.worker, p_pools)
    on conflict (id) do update set seen_at = excluded.seen_at, claims = excluded.claims;

    insert into ${s}.activity as a (at, queue, name, started, waited, completed, retried, dead, waits, runs)
    select to_timestamp(floor(${toEpochMillis("v_now")} / ${activityBucket}) * ${activityBucket / 1000}),
           queue, name, started, waited, completed, retried, dead, waits, runs
    from jsonb_populate_recordset(null::${s}.activity, p_activity)
    order by queue, name  -- the same order in every process, or two could deadlock
    on conflict (at, queue, name) do update set
      started = a.started + excluded.started, waited = a.waited + excluded.waited,
      completed = a.completed + excluded.completed, retried = a.retried + excluded.retried, dead = a.dead + excluded.dead,
      waits = ${addHistograms("waits")}, runs = ${addHistograms("runs")};
  end $$`

export const presenceRoutines = [declareJobs, announce]
