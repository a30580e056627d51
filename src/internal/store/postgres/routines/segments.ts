/**
 * History has no index but on id and time, because each one more slows every completion. Instead maintenance cuts it
 * into segments of consecutive rows and records, for each job name in a segment, how many rows it has and where. Counts
 * are then those records plus the rows after the last segment, and a listing reads only the segments that can match.
 */
import { pinnedPlans } from "./fragments.ts"

const segmentRows = 10_000

const nextSegmentEnd = (s: string, after: string): string =>
  `(select finished_at from ${s}.history where finished_at > ${after} order by finished_at offset ${segmentRows - 1} limit 1)`

/** Safe in any number of processes at once. Returns whether there is more to do now. */
const cutSegments = (s: string): string => `
  create or replace function ${s}.cut_segments() returns boolean language plpgsql ${pinnedPlans} as $$
  declare
    c_most    constant int := 10;
    v_cursor  ${s}.segment_cursor;
    v_writers text[];
    v_until   timestamptz;
    v_cut     int := 0;
    -- A writer reads the clock a moment before it locks the table.
    v_recent  timestamptz := ${s}.clock() - interval '2 seconds';
  begin
    if ${nextSegmentEnd(s, `(select until from ${s}.segment_cursor where only_row)`)} is null then return false; end if;
    select * into v_cursor from ${s}.segment_cursor where only_row for update skip locked;
    if not found then return false; end if;

    -- A transactional ack commits some time after the time in its row, and must not land in a segment already counted.
    v_writers := array(
      select virtualtransaction from pg_locks
      where relation = '${s}.history'::regclass and mode = 'RowExclusiveLock' and pid is distinct from pg_backend_pid()
        and database = (select oid from pg_database where datname = current_database()));
    if not v_cursor.writers && v_writers then
      v_cursor.settled := case when v_writers = '{}' then v_recent else v_cursor.proposed end;
      v_cursor.proposed := v_recent;
      v_cursor.writers := v_writers;
    end if;

    while v_cut < c_most loop
      v_until := ${nextSegmentEnd(s, "v_cursor.until")};
      exit when v_until is null or v_until >= v_cursor.settled;
      insert into ${s}.segment (until, first_at, last_at, count, failed, cancelled, queue, name)
      select v_until, min(finished_at), max(finished_at), count(*), count(failed), cancelled, queue, name
      from ${s}.history
      where finished_at > v_cursor.until and finished_at <= v_until group by cancelled, queue, name;
      v_cursor.until := v_until;
      v_cut := v_cut + 1;
    end loop;

    update ${s}.segment_cursor
    set until = v_cursor.until, settled = v_cursor.settled, proposed = v_cursor.proposed, writers = v_cursor.writers
    where only_row;
    return v_cut = c_most;
  end $$`

/** Keeps the segments' counts right, whether retention or a person deletes history. */
const uncount = (s: string): string => `
  create or replace function ${s}.uncount() returns trigger language plpgsql
   set jit = off set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off as $$
   declare
     v_until timestamptz;
     v_gone  record;
   begin
     if tg_op = 'TRUNCATE' then
       truncate ${s}.segment;
       return null;
     end if;
     if not exists (select from removed) then return null; end if;
     -- A cut that is under way still sees these rows, so wait for its segments.
     select until into v_until from ${s}.segment_cursor where only_row for update;
     for v_gone in
       select (select min(until) from ${s}.segment where until >= finished_at) as until, queue, name, cancelled,
              count(*), count(failed) as failed
       from removed where finished_at <= v_until group by 1, 2, 3, 4
     loop
       update ${s}.segment set count = count - v_gone.count, failed = failed - v_gone.failed
       where (until, queue, name, cancelled) = (v_gone.until, v_gone.queue, v_gone.name, v_gone.cancelled);
       delete from ${s}.segment
       where (until, queue, name, cancelled) = (v_gone.until, v_gone.queue, v_gone.name, v_gone.cancelled) and count <= 0;
     end loop;
     return null;
   end $$`

/** Made only if missing, since replacing a trigger would lock history. */
const triggers = (s: string): string => `
  do $$ begin
    if not exists (select from pg_trigger where tgrelid = '${s}.history'::regclass and tgname = 'uncount') then
      create trigger uncount after delete on ${s}.history referencing old table as removed
        for each statement execute function ${s}.uncount();
      create trigger uncount_all after truncate on ${s}.history for each statement execute function ${s}.uncount();
    end if;
  end $$`

/** Stable, so that it reads with the snapshot of the query that counts the other states. */
const historyCounts = (s: string): string => `
  create or replace function ${s}.history_counts()
  returns table (o_queue text, o_name text, o_cancelled boolean, o_count bigint, o_failed bigint)
  language plpgsql stable ${pinnedPlans} as $$
  begin
    return query select queue, name, cancelled, sum(count), coalesce(sum(failed), 0) from ${s}.segment group by 1, 2, 3;
    return query select queue, name, cancelled, count(*), count(failed) from ${s}.history
      where finished_at > (select until from ${s}.segment_cursor where only_row) group by 1, 2, 3;
  end $$`

const matches = `cancelled = p_cancelled and queue = coalesce(p_queue, queue) and name = coalesce(p_name, name)`

/** The ids of the newest matching rows before a position. */
const historyPage = (s: string): string => `
  create or replace function ${s}.history_page(
    p_cancelled boolean, p_queue text, p_name text, p_key text, p_at timestamptz, p_id bigint, p_limit int,
    p_failed boolean default false
  ) returns bigint[] language plpgsql stable ${pinnedPlans} as $$
  declare
    v_ids   bigint[] := '{}';
    v_range record;
  begin
    for v_range in
      select until + interval '1 microsecond' as first_at, p_at as last_at from ${s}.segment_cursor where only_row
      union all
      (select min(first_at), least(max(last_at), p_at) from ${s}.segment
       where ${matches} and (failed > 0 or not p_failed) and first_at <= p_at group by until order by until desc)
    loop
      v_ids := v_ids || array(
        select id from ${s}.history
        where finished_at between v_range.first_at and v_range.last_at and (finished_at < p_at or id < p_id)
          and ${matches} and (failed is true) = p_failed and (p_key is null or key = p_key)
        order by finished_at desc, id desc limit p_limit - cardinality(v_ids));
      exit when cardinality(v_ids) = p_limit;
    end loop;
    return v_ids;
  end $$`

export const segmentRoutines = [cutSegments, uncount, triggers, historyCounts, historyPage]
