/** The one clock of every delay, lease, limit and tick. */
const clock = (s: string): string =>
  `create or replace function ${s}.clock() returns timestamptz language sql volatile return clock_timestamp()`

/** Each branch has a constant state, so a query for some states reads only their tables. */
const jobs = (s: string): string => `
  create or replace view ${s}.jobs as
  select id, queue, name, 'waiting'::text as state, payload, null::json as result, key, priority, attempts, errors,
         null::text as reason, enqueued_at, run_at, null::timestamptz as started_at, null::timestamptz as finished_at,
         coalesce(version, 1) as version
  from ${s}.waiting
  union all
  select id, queue, name, 'running', payload, null, key, priority, attempts, errors,
         null, enqueued_at, run_at, started_at, null, coalesce(version, 1)
  from ${s}.running
  union all
  select id, queue, name, 'completed', payload, result, key, priority, attempts, errors,
         unstored, enqueued_at, null, started_at, finished_at, coalesce(version, 1)
  from ${s}.history where not cancelled
  union all
  select id, queue, name, 'cancelled', payload, result, key, priority, attempts, errors,
         unstored, enqueued_at, null, started_at, finished_at, coalesce(version, 1)
  from ${s}.history where cancelled and failed is not true
  union all
  select id, queue, name, 'failed', payload, result, key, priority, attempts, errors,
         unstored, enqueued_at, null, started_at, finished_at, coalesce(version, 1)
  from ${s}.history where failed
  union all
  select id, queue, name, 'dead', payload, null, key, priority, attempts, errors,
         reason, enqueued_at, null, started_at, finished_at, coalesce(version, 1)
  from ${s}.dead`

export const viewRoutines = [clock, jobs]
