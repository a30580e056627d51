import { PgBoss } from "pg-boss"

/** `work` holds the options of pg-boss's `work`, where a few workers with large batches beat many with small ones. */
export async function open({ url, concurrency, policy = "standard", notify = false, work }) {
  const boss = new PgBoss({ connectionString: url, useListenNotify: notify })
  boss.on("error", console.error)
  await boss.start()
  await boss.createQueue("job", { policy, notify })
  const toRow = (payload) => ({ data: payload, singletonKey: payload.key })
  return {
    enqueue: (payload) => boss.send("job", payload),
    enqueueAll: (payloads) => boss.insert("job", payloads.map(toRow)),
    work: (handler) =>
      boss.work("job", { localConcurrency: concurrency, ...work }, async (jobs) => {
        for (const job of jobs) handler(job.data)
      }),
    unacknowledged: (count) => count("pgboss.job where name = 'job' and state <> 'completed'")
  }
}
