import { presenceLasts } from "../../constants.ts"
import { countsBytes, literal, millis, pinnedPlans, toEpochMillis } from "./fragments.ts"

const refuseIf = (fault: string, problem: string): string => `
    if ${fault} then
      raise exception 'millrace: the job was not enqueued: ${problem}' using errcode = 'invalid_parameter_value';
    end if;`

const controlCharacter = `(case when ${countsBytes} then ${literal(String.raw`[\x01-\x1f\x7f]|\xc2[\x80-\x9f]`)}
                           else ${literal(String.raw`[\x01-\x1f\x7f-\x9f]`)} end)`

const isNoName = (text: string): string =>
  `${text} is null or octet_length(${text}) not between 1 and 200 or ${text} ~ ${controlCharacter}`

/**
 * The public `enqueue`, for triggers and other languages. The payload is `anycompatible` so that one function takes
 * json, jsonb, a row and a bare literal, which two overloads would find ambiguous.
 */
export const publicEnqueue = (s: string): string => `
  create or replace function ${s}.enqueue(
    name text, payload anycompatible default null::text, queue text default null, key text default null,
    priority int default 0, run_at timestamptz default null, delay interval default null,
    dedupe_key text default null, on_conflict text default null, wake boolean default true, version int default null,
    tags text[] default null
  ) returns bigint language plpgsql ${pinnedPlans} as $$
  declare
    v_json text;
    v_id   bigint;
    v_known record;
  begin
    if pg_typeof(payload) in ('text'::regtype, 'varchar'::regtype) then
      v_json := payload::text::json;
    else
      v_json := to_json(payload);
    end if;
    ${refuseIf(isNoName("name"), "name must be 1 to 200 bytes with no control character")}
    select array_agg(job.queue) filter (where root is null) as queues, max(job.version) as version,
           coalesce(bool_or(ordered), false) as ordered
    into v_known from ${s}.declared as job where job.name = enqueue.name;
    if queue is null and v_known.queues is null and v_known.version is not null then
      -- A former name is taken in each of the job's queues, but by the release before only in one.
      select job.queue into queue from ${s}.declared as job where job.name = enqueue.name
      order by (select count(*) from ${s}.worker where worker.queue = job.queue and jobs ? job.name
                and seen_at > ${s}.clock() - ${millis(presenceLasts)}) desc, job.queue limit 1;
    end if;
    queue := coalesce(queue, case when cardinality(v_known.queues) = 1 then v_known.queues[1] end, 'default');
    ${refuseIf("version is null and v_known.version > 1", "give the version of its payload, since a worker has declared one above 1")}
    ${refuseIf(
      "v_known.ordered and (priority <> 0 or run_at is not null or delay is not null)",
      "an ordered job runs in the order enqueued, so it cannot take priority, run_at or delay"
    )}
    ${refuseIf(
      `cardinality(tags) > 16 or exists (select from unnest(tags) as tag where ${isNoName("tag")})`,
      "tags must be at most 16, each of 1 to 200 bytes with no control character"
    )}
    ${refuseIf("version < 1", "version must be at least 1")}
    ${refuseIf(
      `${isNoName("queue")} or queue ~ ',|^[[:space:]]|[[:space:]]$'`,
      "queue must be 1 to 200 bytes with no comma or control character, and no space at either end"
    )}
    ${refuseIf("octet_length(v_json) > 1048576", "its payload is over the limit of 1 MiB")}
    ${refuseIf("octet_length(key) > 1024 or octet_length(dedupe_key) > 1024", "a key is over the limit of 1,024 bytes")}
    ${refuseIf("run_at is not null and delay is not null", "give delay or run_at, not both")}
    ${refuseIf("delay not between interval '0' and interval '100 years'", "delay must be from 0 to 100 years")}
    ${refuseIf("run_at < 'epoch' or run_at >= '10000-01-01Z'", "run_at must be in the years 1970 to 9999")}
    ${refuseIf("priority < -2147483647", "priority must be at least -2147483647")}
    ${refuseIf(
      "(dedupe_key is null) <> (on_conflict is null) or on_conflict not in ('ignore', 'replace')",
      `dedupe_key goes with on_conflict, which is "ignore" or "replace"`
    )}

    v_id := (${s}.enqueue_job(nextval('${s}.job_id'), jsonb_build_object(
      'name', name, 'queue', queue, 'key', key, 'priority', priority, 'version', nullif(version, 1),
      'ordered', v_known.ordered and key is not null, 'tags', array(select distinct unnest(tags)),
      -- In JSON a raw line break can only be layout, and a stored payload has none.
      'payload', translate(v_json, E'\\r\\n', '  '),
      'runAt', ${toEpochMillis("run_at")}, 'delay', ${toEpochMillis("delay")},
      'dedupe', jsonb_build_object('key', dedupe_key, 'onConflict', on_conflict)), null)).job_id;
    if wake then perform pg_notify(${s.replaceAll('"', "'")}, ':jobs:' || queue); end if;
    return v_id;
  end $$`
