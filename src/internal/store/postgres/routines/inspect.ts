/** What finds, follows and removes jobs by something other than their place in a queue: progress, search and erasure. */
import { erasedReason, logsKept } from "../../constants.ts"
import { carried, fieldsOf, historyState, isLive, masked, pinnedPlans, tookOver } from "./fragments.ts"

/**
 * Stores a claim's progress and adds to its log. It may come just after the claim's outcome, so a row in any table will do.
 * Returns false if the claim is stale, or an open transaction has the job locked.
 */
const report = (s: string): string => `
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

/** How long a search reads before it returns what it has, in milliseconds. */
const searchBudget = 100

/** Not the view `jobs`, which reads history once for each state: for a state that is rare, all of it before the first row. */
const everyJob = (s: string): string =>
  [
    ["waiting", "'waiting'::text as state, null::json as result, null::text as reason"],
    ["running", "'running', null::json, null::text"],
    ["dead", "'dead', null::json, reason"],
    ["history", `${historyState}, result, unstored`]
  ]
    .map(([table, own]) => `select id, enqueued_at, queue, name, key, payload, errors, ${own} from ${s}.${table}`)
    .join(" union all ")

/** Reads the rows of `from` in turn, and returns from `search` once it has enough or its time is up. */
const searchIn = (from: string): string => `
  for last, last_at, v_hit in
    select id, enqueued_at, case when jsonb_build_object('state', state, 'queue', queue, 'name', name, 'key', key) @> (p_filter - 'tag')
      then p_text = ''
        or strpos(lower(concat_ws(' ', ${masked("concat_ws(' ', payload, result)")}, jsonb_path_query_array(errors, '$[*].message'))), lower(p_json)) > 0
        or strpos(lower(concat_ws(' ', key, reason) collate "default"), lower(p_text)) > 0 end
    from ${from}
  loop
    if v_hit then ids := ids || last; end if;
    if cardinality(ids) = p_limit or ${tookOver(searchBudget)} then return; end if;
  end loop;`

/** Reads jobs by falling id. `p_json` is the text as it stands in JSON. `last` is null if it has read them all. */
const search = (s: string): string => `
  create or replace function ${s}.search(
    p_text text, p_json text, p_filter jsonb, p_before bigint, p_limit int,
    out ids bigint[], out last bigint, out last_at timestamptz
  ) language plpgsql stable ${pinnedPlans} as $$
  declare
    v_hit boolean;
  begin
    ids := '{}';
    if p_filter ? 'tag' then
      ${searchIn(`${s}.tag, lateral (select * from (${everyJob(s)}) as job where id = job_id offset 0) as job
                  where tag = p_filter ->> 'tag' and job_id < p_before order by job_id desc`)}
    else
      ${searchIn(`(${everyJob(s)}) as job where id < p_before order by id desc`)}
    end if;
    last := null;
  end $$`

/**
 * Deletes jobs in any state, with every copy of their data. A running one is taken from its worker, whose outcome then
 * finds no row. Where another job holds the outcome, `erasedReason` takes its place. Returns how many there were.
 */
const erase = (s: string): string => `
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

export const inspectRoutines = [report, search, erase]
