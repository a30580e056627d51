import { Logger, makeWorkerUtils, run } from "graphile-worker"

const logger = new Logger(() => (level, message) => level === "error" && console.error(message))

/** `localQueue` turns on Graphile Worker's claim-ahead, at that size, and its batched acknowledgements. */
export async function open({ url, concurrency, localQueue, ...options }) {
  const tuning = localQueue && { localQueue: { size: localQueue }, completeJobBatchDelay: 0, failJobBatchDelay: 0 }
  const settings = { connectionString: url, ...tuning, ...options }
  const producer = await makeWorkerUtils({ logger, preset: { worker: settings } })
  await producer.migrate()
  return {
    enqueue: (payload) => producer.addJob("job", payload),
    enqueueAll: (payloads) =>
      producer.addJobs(payloads.map((payload) => ({ identifier: "job", payload, queueName: payload.key }))),
    work: (handler) =>
      run({
        logger,
        crontab: "",
        noHandleSignals: true,
        taskList: { job: handler },
        preset: { worker: { ...settings, concurrentJobs: concurrency } }
      }),
    unacknowledged: (count) => count("graphile_worker._private_jobs")
  }
}
