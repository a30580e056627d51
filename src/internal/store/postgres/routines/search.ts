/** Finds jobs by a text in them. There is no index for it, so a call reads for a bounded time. */
import { historyState, masked, pinnedPlans, tookOver } from "./fragments.ts"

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
export const search = (s: string): string => `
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
