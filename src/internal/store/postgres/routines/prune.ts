/** Deletes what is past keeping. */
import { activityKept, batchBytes, idleLoopKept, lostPoolKept } from "../../constants.ts"
import { minuteWindow } from "../../limits.ts"
import { isSpent } from "./followUp.ts"
import { dutyBudget, isGone, millis, pinnedPlans, storedSize, tookOver } from "./fragments.ts"

/** The tables with rows that last as long as their job. */
const attached = ["journal", "run", "tag", "progress"]

/** Deletes the attached rows of those of these jobs that are gone. */
const forgetJobs = (s: string): string => `
  create or replace function ${s}.forget_jobs(p_ids bigint[]) returns void language plpgsql as $$
  declare
    v_low  bigint;
    v_high bigint;
  begin
    -- Jobs that are kept are the usual case, and they must not wait for a lock on a table that they do not use.
    perform from unnest(p_ids) as given
    where coalesce((select false from ${s}.history where id = given), ${isGone(s, "given")}) limit 1;
    if not found then return; end if;
    select min(given), max(given) into v_low, v_high from unnest(p_ids) as given;
    ${attached
      .map(
        // One probe of the range usually saves one for each job.
        (table) => `
          if (select true from ${s}.${table} where job_id between v_low and v_high order by job_id limit 1) then
            delete from ${s}.${table} where ctid = any (array(
              select ctid from ${s}.${table} where job_id = any (p_ids) and ${isGone(s, "job_id")}
              order by job_id for update skip locked));
          end if;`
      )
      .join("")}
  end $$`

const chunk = 1_000

/**
 * Deletes rows in chunks that `size` bounds too, skipping those that another process is deleting. If the rows are of
 * jobs, `id` is that column, and their attached rows go with them.
 */
const pruneRows = (s: string, table: string, where: string, size = "0", id?: string): string => `
    loop
      with deleted as (
        delete from ${s}.${table} where ctid = any (array(
          select ctid from (
            select ctid, sum(size) over (rows unbounded preceding) - size as before
            from (select ctid, ${size} as size from ${s}.${table} where ${where} limit ${chunk} for update skip locked) as due
          ) as counted where before < ${batchBytes}))
        returning ${id ?? 0} as id
      )
      select array_agg(id) into v_ids from deleted;
      exit when v_ids is null;
      ${id === undefined ? "" : `perform ${s}.forget_jobs(v_ids);`}
      behind := behind or ${tookOver(dutyBudget)};
      exit when behind;
    end loop;`

/** What it costs to delete the journal of a row of `history`, in bytes. */
const journalSize = (s: string): string => `case when not exists (select from ${s}.journal) then 0 else
  (select coalesce(sum(pg_column_size(value) + 200), 0) from ${s}.journal where job_id = history.id) end`

/** Each signal for a run that has not started is kept for the whole retention. */
const isUnusedReservation = (s: string): string => `not started and at <= v_oldest
  and not exists (select from ${s}.journal where job_id = run.job_id and journal.at > v_oldest offset 0)`

/**
 * Deletes the rows that nothing needs among the next few after a cursor, and moves that on. It goes round the table, so
 * its cost does not grow with the table. The rows are locked first, so the test sees whoever has used one.
 */
const sweep = (s: string, table: string, key: string, cursor: string, isUnused: string): string => `
    select array_agg(ctid) into v_rows from (
      select ctid from ${s}.${table} where (${key}) > (${cursor}) order by ${key} limit ${chunk / 4}) as next;
    select ${key} into ${cursor} from ${s}.${table} where ctid = v_rows[${chunk / 4}];
    v_rows := array(select ctid from ${s}.${table} where ctid = any (v_rows) and ${isUnused} for update skip locked);
    delete from ${s}.${table} where ctid = any (v_rows) and ${isUnused};
    behind := behind or cardinality(v_rows) > ${chunk / 8};`

/**
 * Deletes the history that is past its own retention, or the store's. Rows that are kept for longer would be read again
 * by every call, so while there are any it goes on from `p_after`.
 */
const pruneHistory = (s: string): string => {
  const size = `${storedSize("payload", "result", "errors")} + ${journalSize(s)}`
  return `
  create or replace function ${s}.prune_history(p_oldest timestamptz, inout p_after timestamptz, out behind boolean)
  language plpgsql as $$
  declare
    v_now   timestamptz := ${s}.clock();
    v_until timestamptz;
    v_due   bigint[];
    v_ids   bigint[];
  begin
    behind := false;
    if p_after is null or not exists (select from ${s}.expiry) then p_after := '-infinity'; end if;
    while not behind loop
      v_due := array(select job_id from ${s}.expiry where at <= v_now order by at limit ${chunk});
      exit when v_due = '{}';
      ${pruneRows(s, "history", "id = any (v_due)", size, "id")}
      delete from ${s}.expiry where ctid = any (array(
        select ctid from (select ctid, job_id from ${s}.expiry where at <= v_now order by at limit ${chunk}) as due
        where not exists (select from ${s}.history where id = job_id offset 0)));
      exit when not found;
    end loop;

    while p_after < p_oldest and not behind loop
      v_until := coalesce((select finished_at from ${s}.history where finished_at > p_after and finished_at <= p_oldest
                           order by finished_at offset ${10 * chunk} limit 1), p_oldest);
      ${pruneRows(s, "history", "finished_at > p_after and finished_at <= v_until and expires is null", size, "id")}
      exit when behind;
      p_after := v_until;
      behind := p_after < p_oldest and ${tookOver(dutyBudget)};
    end loop;
  end $$`
}

/**
 * Deletes what is past keeping, and is safe in any number of processes at once. `p_retention` applies if none is stored,
 * and `p_expired_by` is as for `maintain`. The other parameters are the cursors that the last call returned.
 */
const prune = (s: string): string => `
  create or replace function ${s}.prune(
    p_retention float8, p_expired_by timestamptz, inout p_name text, inout p_key text, inout p_outcome bigint,
    inout p_job bigint, inout p_entry text, inout p_run bigint, inout p_progress bigint, inout p_after timestamptz,
    out behind boolean
  ) language plpgsql ${pinnedPlans} as $$
  declare
    v_now    timestamptz := ${s}.clock();
    v_cutoff timestamptz := least(p_expired_by, v_now);
    v_oldest timestamptz := v_now - ${millis(`coalesce((select value::float8 from ${s}.setting where name = 'retention'), p_retention)`)};
    v_rows   tid[];
    v_ids    bigint[];
  begin
    p_name := coalesce(p_name, '');
    p_key := coalesce(p_key, '');
    p_outcome := coalesce(p_outcome, 0);
    p_job := coalesce(p_job, 0);
    p_entry := coalesce(p_entry, '');
    p_run := coalesce(p_run, 0);
    p_progress := coalesce(p_progress, 0);
    select * into p_after, behind from ${s}.prune_history(v_oldest, p_after);
    ${pruneRows(s, "kept_key", "until <= v_now")}
    ${pruneRows(s, "run", isUnusedReservation(s), "0", "job_id")}
    ${pruneRows(s, "renewal", "until < v_cutoff")}
    ${pruneRows(s, "starts", `at < v_now - ${millis(minuteWindow)}`)}
    ${pruneRows(s, "contender", "since < v_now - interval '1 hour'")}
    ${pruneRows(s, "key_bookmark", "at < v_now - interval '1 hour'")}
    ${pruneRows(s, "activity", `at < v_now - ${millis(activityKept)}`)}
    ${pruneRows(s, "worker", `seen_at < v_cutoff - ${millis(lostPoolKept)}`)}
    ${pruneRows(s, "loop", `until < v_cutoff - ${millis(idleLoopKept)}`)}
    ${pruneRows(s, "cache", "expires_at <= v_now", storedSize("value"))}
    ${sweep(s, "dedupe", "name, key", "p_name, p_key", isSpent(s, "dedupe"))}
    ${sweep(s, "outcome", "id", "p_outcome", `not exists (select from ${s}.dependency where outcome_id = outcome.id offset 0)`)}
    -- What is left of runs whose job was deleted by hand, or was pruned as a signal came.
    ${sweep(s, "run", "job_id", "p_run", `started and ${isGone(s, "run.job_id")}`)}
    ${sweep(s, "journal", "job_id, name", "p_job, p_entry", `${isGone(s, "journal.job_id")} and not exists (select from ${s}.run where job_id = journal.job_id offset 0)`)}
    ${sweep(s, "progress", "job_id", "p_progress", isGone(s, "progress.job_id"))}
    behind := ${s}.cut_segments() or behind;
  end $$`

export const pruneRoutines = [forgetJobs, pruneHistory, prune]
