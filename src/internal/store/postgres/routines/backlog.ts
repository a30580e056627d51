/** Counts the live jobs by what each is waiting for. */
import { presenceLasts } from "../../constants.ts"
import { millis } from "./fragments.ts"
import { isVersionGate } from "./gates.ts"

/** Whether a live worker takes the waiting job's name, queue and version. */
const isServed = (s: string): string => `exists (
  select from ${s}.worker where worker.queue = waiting.queue and seen_at > (select ${s}.clock()) - ${millis(presenceLasts)}
    and (jobs -> waiting.name ->> 'version')::int >= coalesce(waiting.version, 1))`

const isTooNew = (s: string): string => `(${isVersionGate("gate")} and not ${isServed(s)})`

/** A function for the sake of its setting: compiling this query would take a second, and longer than running it. */
export const backlog = (s: string): string => `
  create or replace function ${s}.backlog() returns setof text language sql set jit = off as $$
  with renamed as (
    select name, max(root) as root from (select name, root from ${s}.declared union select root, root from ${s}.declared) as job
    where root is not null group by name
  )
  select json_build_object(
    'queue', queue, 'name', name,
    'paused', exists (select from ${s}.pause where pause.queue = job.queue),
    'ready', count(*) filter (where state = 'ready'),
    'running', count(*) filter (where state = 'running'),
    'backoff', count(*) filter (where state = 'backoff'),
    'delayed', count(*) filter (where state = 'delayed'),
    'blocked', count(*) filter (where state = 'blocked'))::text
  from (
    select queue, name, 'running' as state from ${s}.running
    union all
    select queue, name, case
      -- A run that a signal or a child's ending is about to wake counts as ready.
      when waits is not null and (exists (select from ${s}.wake where job_id = waiting.id) or exists (
        select from ${s}.dependency join ${s}.ended on ended.id = needs_id where job_id = waiting.id)) then 'ready'
      when gate is not null then case when ${isTooNew(s)} or waiting.place > stuck.place then 'blocked' else 'ready' end
      when waits is not null and stage = 'blocked' then 'blocked'
      when stage = 'blocked' then case when exists (select from ${s}.ended) and not exists (
        select from ${s}.dependency
        where job_id = waiting.id and state is null and not exists (select from ${s}.ended where id = needs_id)
      ) then 'ready' else 'blocked' end
      when waiting.place > stuck.place then 'blocked'
      when stage = 'ready' or run_at <= (select ${s}.clock()) then 'ready'
      when token is not null and waits is null then 'backoff'
      else 'delayed' end
    from ${s}.waiting left join renamed using (name) left join (
      -- A key has one order under all the names of its job, so a job that is not being taken holds up those of the others.
      select coalesce(root, name) as root, key, min(place) as place from (
        select name, key, place from ${s}.waiting
        where ordered and (stage = 'blocked' and (gate is null or ${isTooNew(s)}) or waits is not null and run_at > (select ${s}.clock())
          or name in (select name from renamed) and (queue in (select queue from ${s}.pause) or not ${isServed(s)}))
        union all select name, key, -1 from ${s}.dead where holds = 'key'
      ) as first left join renamed using (name) group by 1, 2
    ) as stuck on stuck.root = coalesce(renamed.root, name) and stuck.key = waiting.key
  ) as job
  group by queue, name order by queue, name $$`
