/** The work of autovacuum and the checkpointer, which PGlite does not have. */
import type { Session } from "./session.ts"
import { Refusal } from "./wire.ts"

/** Autovacuum's default thresholds. */
const dueSql = `
  select case when needs_vacuum then 'vacuum (analyze) ' else 'analyze ' end || oid::regclass
  from (
    select oid,
      pg_stat_get_dead_tuples(oid) > 50 + 0.2 * reltuples
        or pg_stat_get_ins_since_vacuum(oid) > 1000 + 0.2 * reltuples
        or age(relfrozenxid) > 200000000 as needs_vacuum,
      pg_stat_get_mod_since_analyze(oid) > 50 + 0.1 * reltuples and relname <> 'pg_statistic' as needs_analyze
    from pg_class
    where relkind in ('r', 'm') and relpersistence <> 't'
  ) tables
  where needs_vacuum or needs_analyze
  union all
  -- Bounds both the size of the log and the time that recovery from a kill takes.
  select 'checkpoint' from pg_control_checkpoint() where pg_current_wal_lsn() - redo_lsn > 16 * 1024 * 1024`

/** Each command takes a turn of its own, so clients wait for one table at most. */
export const runUpkeep = async (session: Session): Promise<void> => {
  let due: Array<Array<string>> = []
  try {
    await session.own(async (backend) => {
      await backend.query("select pg_stat_force_next_flush()")
      due = await backend.query(dueSql)
    })
    for (const [command] of due) await session.own(async (backend) => void (await backend.query(command)))
  } catch (error) {
    // Refused a turn behind a very long transaction. There is always a next time.
    if (!(error instanceof Refusal)) throw error
  }
}
