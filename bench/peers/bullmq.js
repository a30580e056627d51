import { createPostgresBackend, Queue, Worker } from "bullmq"
import { Redis } from "ioredis"

/** BullMQ at its defaults, which keep history, on Redis or on its PostgreSQL backend. */
export async function open({ url, concurrency }) {
  const onRedis = url.startsWith("redis:")
  const connection = onRedis ? new Redis(url, { maxRetriesPerRequest: null }) : { connectionString: url, migrate: true }
  const backend = onRedis ? undefined : createPostgresBackend
  const queue = new Queue("job", { connection }, backend)
  await queue.waitUntilReady()
  return {
    enqueue: (payload) => queue.add("job", payload),
    enqueueAll: (payloads) => queue.addBulk(payloads.map((data) => ({ name: "job", data }))),
    work(handler) {
      const worker = new Worker("job", async (job) => handler(job.data), { connection, concurrency }, backend)
      return worker.on("error", console.error).waitUntilReady()
    },
    unacknowledged: (count) =>
      onRedis
        ? queue.getJobCountByTypes("waiting", "active", "delayed", "failed")
        : count("bullmq.job where state <> 'completed'")
  }
}
