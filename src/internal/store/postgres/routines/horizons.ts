/**
 * Turns and notes are inserted, worked off and deleted. An old snapshot keeps the deleted rows in their indexes, so a claim
 * starts at a horizon. Each row has the id of the transaction that wrote it. Every row that exists, or ever will, is at or
 * after the horizon's `(xid, id)`, or is from an earlier transaction in `open`. So a late commit is never missed.
 *
 * These functions are stable, so that all their statements read with the snapshot whose open transactions they record.
 */

/** The turns of a name, oldest first, from horizon `from`. `id > 0` chooses the index. */
export const turnsFrom = (s: string, name: string, from: string): string => `
  ${s}.turn where queue = p_queue and name = ${name} and id > 0 and (xid, id) >= ((${from}).xid, (${from}).id)
  order by xid, id`

/** A horizon at this row, or after everything if there is none. The caller's transaction may write more, so it is open too. */
const horizonAt = (s: string): string => `
  create or replace function ${s}.horizon_at(p_xid xid8, p_id bigint) returns ${s}.horizon language sql stable
  return row(
    least(p_xid, pg_snapshot_xmax(pg_current_snapshot())),
    case when p_xid < pg_snapshot_xmax(pg_current_snapshot()) then p_id else 0 end,
    array_remove(
      string_to_array(split_part(pg_current_snapshot()::text, ':', 3), ',')::xid8[] || pg_current_xact_id_if_assigned(), null),
    p_xid is not null)::${s}.horizon`

/** Moves `p_from` back to the first of its open transactions for which `wrote` is true. Null stands for the start. */
const includeLate = (wrote: string): string => `
    if p_from.xid is null then
      p_from.xid := '0';
      p_from.id := 0;
    elsif p_from.xid > any (p_from.open) then
      select min(late) into v_xid from unnest(p_from.open) as late where late < p_from.xid and (${wrote});
      if v_xid is not null then
        p_from.xid := v_xid;
        p_from.id := 0;
      end if;
    end if;`

const firstTurn = (s: string): string => `
  create or replace function ${s}.first_turn(p_queue text, p_name text, p_from ${s}.horizon)
  returns ${s}.horizon language plpgsql stable as $$
  declare
    v_xid xid8;
    v_id  bigint;
  begin
    ${includeLate(`(select true from ${s}.turn where queue = p_queue and name = p_name and id > 0 and xid = late order by id limit 1)`)}
    select xid, id into v_xid, v_id from ${turnsFrom(s, "p_name", "p_from")} limit 1;
    return ${s}.horizon_at(v_xid, v_id);
  end $$`

/** One horizon serves both `ended` and `wake`. */
const firstNote = (s: string): string => {
  const first = (where: string): string =>
    `least(${["ended", "wake"].map((table) => `(select xid from ${s}.${table} where ${where} order by xid limit 1)`).join(", ")})`
  return `
  create or replace function ${s}.first_note(p_from ${s}.horizon) returns ${s}.horizon language plpgsql stable as $$
  declare
    v_xid xid8;
  begin
    ${includeLate(`${first("xid = late")} is not null`)}
    select ${first("xid >= p_from.xid")} into v_xid;
    return ${s}.horizon_at(v_xid, 0);
  end $$`
}

export const horizonRoutines = [horizonAt, firstTurn, firstNote]
