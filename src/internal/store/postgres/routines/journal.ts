/**
 * Runs and their journals. Two rules keep a wake-up from being lost. `suspend` looks for the awaited entries only after
 * it has locked and moved the job's row. `wake_runs` deletes a note only while it has a lock on that row, or if the job is
 * not live. So whichever locks second sees the other's work.
 */
import { batchBytes } from "../../constants.ts"
import { maxEntries, maxJournalBytes } from "../../journal.ts"
import {
  addQueue,
  addTurn,
  boundIdleTime,
  fromEpochMillis,
  isLive,
  pinnedPlans,
  toEpochMillis,
  isGone
} from "./fragments.ts"

/** Writes an entry that the run did not write itself, with a note to wake it. False if the name is taken. */
const putEntry = (s: string): string => `
  create or replace function ${s}.put_entry(p_id bigint, p_name text, p_value json, p_child bigint default null)
  returns boolean language plpgsql as $$
  begin
    insert into ${s}.journal (job_id, child, at, name, value) values (p_id, p_child, ${s}.clock(), p_name, p_value)
    on conflict do nothing;
    if not found then return false; end if;
    insert into ${s}.wake (job_id, name) values (p_id, p_name) on conflict do nothing;
    return true;
  end $$`

/** A child's ending, as its parent's journal has it. */
export const childEnding = (state: string, result: string, reason: string): string =>
  `case when ${result} is null then json_build_object('state', ${state}, 'reason', ${reason})
   else json_build_object('state', ${state}, 'result', ${result}, 'reason', ${reason}) end`

/** Readies a suspended job, which the caller has locked. Returns its queue. */
const resume = (s: string): string => `
  create or replace function ${s}.resume(p_id bigint) returns text language plpgsql as $$
  declare
    v_job record;
  begin
    update ${s}.waiting set stage = 'ready', run_at = ${s}.clock(), waits = null where id = p_id
    returning queue, name, key, priority, place into v_job;
    ${addTurn(s, "v_job")};
    return v_job.queue;
  end $$`

/** Makes a job that has just been put back wait for its entries, unless one is there already. */
const suspend = (s: string): string => `
  create or replace function ${s}.suspend(p_id bigint, p_outcome jsonb) returns void language plpgsql as $$
  declare
    v_waits text[] collate "C" := array(select jsonb_array_elements_text(p_outcome -> 'waits'));
    v_until timestamptz := ${fromEpochMillis("p_outcome ->> 'until'")};
  begin
    update ${s}.waiting set waits = v_waits, attempts = 0, crashes = 0, run_at = coalesce(v_until, ${s}.clock()),
      stage = case when v_until is null then 'blocked' else 'delayed' end::${s}.stage
    where id = p_id;
    if exists (select from ${s}.journal where job_id = p_id and name = any (v_waits)) then
      perform ${s}.resume(p_id);
    end if;
  end $$`

/**
 * Readies the runs that a note is for. Returns their queues, the running jobs that have a new entry, and how soon the
 * notes that are left should be tried.
 */
const wakeRuns = (s: string): string => `
  create or replace function ${s}.wake_runs(p_from xid8, out woken text[], out told text[], out again_in float8)
  language plpgsql as $$
  declare
    v_done  int := 0;
    v_note  record;
    v_waits text[];
    v_queue text;
  begin
    for v_note in select ctid, job_id, name from ${s}.wake where xid >= p_from order by xid for update skip locked loop
      select waits into v_waits from ${s}.waiting where id = v_note.job_id for no key update skip locked;
      if not found then
        perform from ${s}.running where id = v_note.job_id for key share skip locked;
        if found then
          told := array_append(told, v_note.job_id::text);
        elsif ${isLive(s, "v_note.job_id")} then
          again_in := 25;
          continue;
        end if;
      elsif v_note.name = any (v_waits) then
        v_queue := ${s}.resume(v_note.job_id);
        ${addQueue("woken", "v_queue")};
      end if;
      delete from ${s}.wake where ctid = v_note.ctid;
      v_done := v_done + 1;
      if v_done = 1000 then
        again_in := 0;
        return;
      end if;
    end loop;
  end $$`

/** Returns the row of `run` for a key, and reserves a job id if there is none. */
const findRun = (s: string): string => `
  create or replace function ${s}.find_run(p_name text, p_key text, p_start boolean, out o_id bigint, out o_new boolean)
  language plpgsql as $$
  declare
    v_run ${s}.run;
  begin
    loop
      insert into ${s}.run (job_id, at, started, name, key)
      values (nextval('${s}.job_id'), ${s}.clock(), p_start, p_name, p_key) on conflict do nothing
      returning job_id, true into o_id, o_new;
      exit when found;
      -- The lock keeps a reservation from being pruned under a start or a signal.
      select * into v_run from ${s}.run where name = p_name and key = p_key for key share;
      continue when not found;
      o_id := v_run.job_id;
      o_new := not v_run.started;
      if not v_run.started then
        exit when not p_start;
        update ${s}.run set started = true where job_id = v_run.job_id and not started;
        exit when found;
      else
        exit when not (${isGone(s, "v_run.job_id")});
        -- Its job was deleted by hand.
        delete from ${s}.run where job_id = v_run.job_id;
      end if;
    end loop;
  end $$`

/** A function for its plan's sake: one that was made while the tables were empty reads every run. */
const runState = (s: string): string => `
  create or replace function ${s}.run_state(p_name text, p_key text)
  returns table (o_id text, o_state text, o_result text, o_reason text, o_suspended boolean)
  language plpgsql stable ${pinnedPlans} as $$
  begin
    return query
      select id::text, state, result::text, reason,
             exists (select from ${s}.waiting where id = job.id and waits is not null and stage <> 'ready' offset 0)
      from ${s}.run, lateral (select id, state, result, reason from ${s}.jobs where id = job_id offset 0) as job
      where name = p_name and key = p_key;
  end $$`

/** Returns the job's id, or null if the parent's claim is stale. */
const startRun = (s: string): string => `
  create or replace function ${s}.start_run(p jsonb, p_max_idle int) returns bigint language plpgsql ${pinnedPlans} as $$
  declare
    v_parent bigint := p #>> '{parent,id}';
    v_id     bigint;
    v_new    boolean := true;
    v_edge   ${s}.dependency;
  begin
    if v_parent is not null then
      perform from ${s}.running
      where id = v_parent and token = (p #>> '{parent,token}')::bigint and not cancelled and ${boundIdleTime("p_max_idle")}
      for key share;
      if not found then return null; end if;
      select value ->> 'id' into v_id from ${s}.journal where job_id = v_parent and name = p #>> '{parent,started}';
      if found then return v_id; end if;
    end if;

    if p ? 'key' then
      select o_id, o_new into v_id, v_new from ${s}.find_run(p #>> '{job,name}', p ->> 'key', true);
    end if;
    if v_new then
      -- A reserved id is no place in its key's line.
      v_id := (${s}.enqueue_job(coalesce(v_id, nextval('${s}.job_id')), (p -> 'job') || case
        when p -> 'job' ? 'key' then jsonb_build_object('place', nextval('${s}.job_id')) else '{}' end, null)).job_id;
    end if;
    if v_parent is null then return v_id; end if;

    insert into ${s}.journal (job_id, at, failed, name, value)
    values (v_parent, ${s}.clock(), false, p #>> '{parent,started}', json_build_object('id', v_id::text));
    if ${s}.link(v_parent, array[v_id], false, true) > 0 then
      update ${s}.dependency set entry = p #>> '{parent,ended}' where job_id = v_parent and needs_id = v_id;
    else
      delete from ${s}.dependency where job_id = v_parent and needs_id = v_id returning * into v_edge;
      perform ${s}.put_entry(v_parent, p #>> '{parent,ended}', ${childEnding(
        "v_edge.state",
        `coalesce(v_edge.result, (select result from ${s}.outcome where id = v_edge.outcome_id))`,
        "v_edge.reason"
      )}, v_id);
    end if;
    return v_id;
  end $$`

/** Many callers' starts. It gives up on a lock at once, so that one key in an open transaction holds up no other. */
const startRuns = (s: string): string => `
  create or replace function ${s}.start_runs(p_starts jsonb) returns text language plpgsql set lock_timeout = 50 as $$
  begin
    return (
      select json_agg(id::text order by n) from (
        select n, ${s}.start_run(start, null) as id
        from (select * from jsonb_array_elements(p_starts) with ordinality as given (start, n)
              order by start #>> '{job,name}', start ->> 'key' offset 0) as sorted
        offset 0
      ) as started);
  end $$`

/**
 * Writes entries for the claims that still hold their jobs, and returns their positions. The lock on the job's row makes
 * sure that none lands after the next claim has read the journal. The values come one to a line.
 */
const checkpoint = (s: string): string => `
  create or replace function ${s}.checkpoint(
    p_ids bigint[], p_tokens bigint[], p_names text[], p_failed boolean[], p_values text, p_reset boolean, p_max_idle int
  ) returns text language plpgsql ${pinnedPlans} as $$
  declare
    v_now  timestamptz := ${s}.clock();
    v_held text;
  begin
    with held as materialized (
      select given.*
      from rows from (unnest(p_ids), unnest(p_tokens), unnest(p_names), unnest(p_failed), string_to_table(p_values, E'\\n'))
        with ordinality as given (id, token, name, failed, value, n),
        lateral (select from ${s}.running where id = given.id and token = given.token and not cancelled for key share) as job
    ), written as (
      insert into ${s}.journal (job_id, at, failed, name, value)
      select id, v_now, failed, name, value::json from held on conflict do nothing
    )
    select coalesce(json_agg(n - 1), '[]') into v_held from held where ${boundIdleTime("p_max_idle")};
    if p_reset and v_held <> '[]' then
      update ${s}.running set attempts = 0, crashes = 0 where id = p_ids[1] and token = p_tokens[1];
    end if;
    return v_held;
  end $$`

/** Takes a job's id, or else a name and key. Returns what became of the entry, and the job's id and queue. */
const signal = (s: string): string => `
  create or replace function ${s}.signal(
    inout p_id bigint, p_name text, p_key text, p_entry text, p_value json, p_reserve boolean, p_replace boolean,
    out status text, out in_queue text
  ) language plpgsql ${pinnedPlans} as $$
  declare
    v_state text;
  begin
    if p_reserve then
      p_id := (${s}.find_run(p_name, p_key, false)).o_id;
    elsif p_key is not null then
      select job_id into p_id from ${s}.run where name = p_name and key = p_key;
    end if;
    select state, queue into v_state, in_queue from ${s}.jobs where id = p_id;
    if v_state in ('completed', 'failed', 'cancelled') then
      status := 'ended';
    elsif v_state is null and not p_reserve then
      status := 'not-found';
    else
      if p_replace then
        perform from ${s}.dead where id = p_id for key share;
        if found then delete from ${s}.journal where job_id = p_id and name = p_entry; end if;
      end if;
      status := case when ${s}.put_entry(p_id, p_entry, p_value) then 'stored' else 'duplicate' end;
    end if;
  end $$`

/**
 * Each job's entries, and after them a row with no name that has its key and the time. It stops after the job that takes
 * it past a bound of bytes.
 */
const readJournals = (s: string): string => `
  create or replace function ${s}.read_journals(p_ids bigint[])
  returns table (o_position int, o_seq float8, o_at float8, o_name text, o_value text) language plpgsql ${pinnedPlans} as $$
  declare
    v_total bigint := 0;
    v_bytes bigint;
  begin
    for n in 1 .. cardinality(p_ids) loop
      o_position := n - 1;
      v_bytes := 0;
      for o_seq, o_at, o_name, o_value in
        select seq, ${toEpochMillis("at")}, name, value from ${s}.journal where job_id = p_ids[n] limit ${maxEntries + 1}
      loop
        return next;
        v_bytes := v_bytes + octet_length(o_value);
        exit when v_bytes > ${maxJournalBytes};
      end loop;
      select null, ${toEpochMillis(`${s}.clock()`)}, null, (select key from ${s}.run where job_id = p_ids[n])
      into o_seq, o_at, o_name, o_value;
      return next;
      v_total := v_total + v_bytes;
      exit when v_total > ${batchBytes};
    end loop;
  end $$`

/** The entries that exist, each with its position. It stops after the one that takes it past a bound of bytes. */
const lookInJournals = (s: string): string => `
  create or replace function ${s}.look_in_journals(p_ids bigint[], p_names text[])
  returns table (o_position int, o_at float8, o_value text, o_stopped boolean) language plpgsql ${pinnedPlans} as $$
  declare
    v_bytes bigint := 0;
  begin
    for o_position, o_at, o_value in
      select n - 1, ${toEpochMillis("at")}, value
      from unnest(p_ids, p_names) with ordinality as asked (id, name, n),
           lateral (select at, value from ${s}.journal where job_id = asked.id and name = asked.name offset 0) as entry
    loop
      v_bytes := v_bytes + octet_length(o_value);
      o_stopped := v_bytes > ${batchBytes};
      return next;
      exit when o_stopped;
    end loop;
  end $$`

export const journalRoutines = [
  putEntry,
  resume,
  suspend,
  wakeRuns,
  findRun,
  runState,
  startRun,
  startRuns,
  checkpoint,
  signal,
  readJournals,
  lookInJournals
]
