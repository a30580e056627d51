/** Throughput limits. All of this runs under the claim's lock on the job name. */
import { minuteWindow, secondWindow } from "../../limits.ts"
import { millis } from "./fragments.ts"

/** How many more may start under both windows and, if none may, when that changes. */
const throughputRoom = (s: string): string => `
  create or replace function ${s}.throughput_room(
    p_name text, p_subject text, p_per_second int, p_per_minute int, p_now timestamptz,
    out room int, out opens_at timestamptz
  ) language plpgsql as $$
  begin
    if p_per_second is null and p_per_minute is null then return; end if;
    select greatest(min(allowed - used), 0), max(oldest.at + span) filter (where used >= allowed)
    into room, opens_at
    from (values (p_per_second, ${millis(secondWindow)}), (p_per_minute, ${millis(minuteWindow)})) as w (allowed, span)
    left join lateral (
      select at, total - count as before from ${s}.starts
      where name = p_name and subject = p_subject and at > p_now - span order by at limit 1
    ) as oldest on true,
    lateral (
      select coalesce((
        select total from ${s}.starts where name = p_name and subject = p_subject order by at desc limit 1
      ) - oldest.before, 0) as used
    ) as counted
    where allowed is not null;
  end $$`

const logStarts = (s: string): string => `
  create or replace function ${s}.log_starts(p_name text, p_subject text, p_count int) returns void language plpgsql as $$
  begin
    insert into ${s}.starts (name, subject, at, count, total)
    -- Times must rise even if the clock is set back.
    select p_name, p_subject, greatest(${s}.clock(), latest.at + interval '1 microsecond'),
           p_count, coalesce(latest.total, 0) + p_count
    from (select) as one left join lateral (
      select at, total from ${s}.starts where name = p_name and subject = p_subject order by at desc limit 1
    ) as latest on true;
  end $$`

/** Stores or removes the limits of one bucket. A gate that waits for the old rate gets its turn back. */
const setBucket = (s: string): string => `
  create or replace function ${s}.set_bucket(p_bucket text, p_limits jsonb) returns void language plpgsql as $$
  begin
    with stored as (
      insert into ${s}.bucket (bucket, limits) select p_bucket, p_limits where p_limits is not null
      on conflict (bucket) do update set limits = excluded.limits
    ), removed as (
      delete from ${s}.bucket where bucket = p_bucket and p_limits is null
    ), freed as (
      delete from ${s}.hold where ctid = any (array(
        select ctid from ${s}.hold where key = p_bucket and name like E'%\\n' for update skip locked))
      returning queue, name, key
    )
    insert into ${s}.turn (queue, name, key) table freed;
  end $$`

export const limitRoutines = [setBucket, throughputRoom, logStarts]
