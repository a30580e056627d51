import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as Redacted from "effect/Redacted"

/** The transactions of the transactional workload with no queue around them, through the same driver. */
export async function open({ url, concurrency, backlog }) {
  const runtime = ManagedRuntime.make(PgClient.layer({ url: Redacted.make(url) }))
  const sql = await runtime.runPromise(PgClient.PgClient)
  await runtime.runPromise(sql`create table if not exists work (id bigserial primary key, n int not null)`)
  return {
    enqueueAll: async () => {},
    work(handler) {
      const commit = (n) => {
        handler({ n })
        return sql.withTransaction(sql`insert into work (n) values (${n})`)
      }
      void runtime.runPromise(Effect.forEach(Array(backlog).keys(), commit, { concurrency, discard: true }))
    },
    unacknowledged: async (count) => backlog - (await count("work"))
  }
}
