// What is measured, and what each of Millrace's figures is compared with.

const millrace = (options) => ({ adapter: "./millrace.js", label: "Millrace", options })
const peer = (file, label, options) => ({ adapter: `./peers/${file}.js`, label, options })

// The peers' settings are the fastest that we found for each workload.
const graphile = peer("graphile", "Graphile Worker")
const graphileTuned = (options) => peer("graphile", "Graphile Worker, tuned", options)
const pgBoss = peer("pg-boss", "pg-boss")
const pgBossTuned = (options, work) =>
  peer("pg-boss", "pg-boss, tuned", { ...options, work: { burstWhenBatchFull: true, ...work } })
const bullmqRedis = { ...peer("bullmq", "BullMQ on Redis"), store: "redis" }

const drain = { workload: "drain", jobs: 200_000, concurrency: 24 }
const latency = { workload: "latency", jobs: 300, concurrency: 24 }
const nearby = { networkDelay: 1.5 }

const group = (name, shape, members) =>
  Object.entries(members).map(([member, setup]) => ({ id: `${name}/${member}`, store: "postgres", ...shape, ...setup }))

export const cells = [
  ...group("drain", drain, {
    millrace: millrace(),
    "graphile-tuned": graphileTuned({ localQueue: 5000 }),
    "millrace-no-history": { ...millrace({ history: false }), label: "Millrace, no history" },
    "pg-boss-tuned": pgBossTuned({ notify: true }, { batchSize: 5000, localConcurrency: 2 }),
    "bullmq-redis": { ...bullmqRedis, jobs: 100_000 },
    graphile: { ...graphile, jobs: 15_000 }
  }),
  ...group("backlog", { ...drain, backlog: 2_000_000, rounds: 1 }, { millrace: millrace() }),
  ...group("snapshot", { ...drain, holdSnapshot: true }, { millrace: millrace() }),
  ...group("features", drain, {
    hook: { ...millrace({ hook: true }), label: "Millrace with a hook" },
    limits: { ...millrace({ limits: true }), label: "Millrace with limits" },
    "job-file": { adapter: "./job-files.js", label: "A job file", jobs: 100_000 }
  }),
  ...group(
    "transactions",
    { ...drain, jobs: 15_000, concurrency: 10 },
    {
      millrace: millrace({ transactional: true }),
      "no-queue": { adapter: "./no-queue.js", label: "no queue" }
    }
  ),
  ...group(
    "ordered",
    { ...drain, jobs: 20_000, keys: 1000 },
    {
      millrace: millrace({ ordered: true }),
      "graphile-tuned": graphileTuned({ localQueue: 500, pollInterval: 10 }),
      "pg-boss-tuned": pgBossTuned(
        { policy: "key_strict_fifo" },
        { batchSize: 1000, localConcurrency: 1, pollingIntervalSeconds: 0.5, notifyPollingIntervalSeconds: 0.5 }
      )
    }
  ),
  ...group(
    "ordered-snapshot",
    { ...drain, jobs: 100_000, keys: 1000 },
    {
      millrace: { ...millrace({ ordered: true }), holdSnapshot: true },
      "millrace-without": { ...millrace({ ordered: true }), label: "Millrace without" }
    }
  ),
  ...group(
    "enqueue",
    { workload: "enqueue" },
    {
      millrace: millrace(),
      graphile,
      "pg-boss": pgBoss,
      "bullmq-postgres": peer("bullmq", "BullMQ on PostgreSQL"),
      "persisted-queue": peer("persisted-queue", "PersistedQueue, tuned"),
      "bullmq-redis": bullmqRedis
    }
  ),
  ...group("latency", latency, { millrace: millrace(), graphile, "bullmq-redis": bullmqRedis }),
  ...group("await", { ...latency, awaits: true }, { millrace: millrace() }),
  ...group(
    "network-drain",
    { ...drain, ...nearby, jobs: 100_000 },
    {
      millrace: millrace(),
      "graphile-tuned": graphileTuned({ localQueue: 5000 })
    }
  ),
  ...group("network-latency", { ...latency, ...nearby, jobs: 150 }, { millrace: millrace(), graphile }),
  ...group("idle", { workload: "idle", concurrency: 24, networkDelay: 0, rounds: 1 }, { millrace: millrace() })
]

const postgresPeers = ["graphile", "pg-boss", "bullmq-postgres", "persisted-queue"].map((name) => `enqueue/${name}`)
const row = (title, metric, cell, beside = []) => ({ title, metric, cell, beside: [beside].flat() })
const rate = (title, ...rest) => row(title, "jobs/s", ...rest)
const enqueue = (title, metric) => row(`Enqueue ${title}`, metric, "enqueue/millrace", postgresPeers)

/** The rows of the report's first table. Each has its ratio to the best of `beside`. */
export const comparisons = [
  rate("Drain, concurrency 24", "drain/millrace", "drain/graphile-tuned"),
  rate("Drain, concurrency 24", "drain/millrace", "drain/pg-boss-tuned"),
  rate("Drain, concurrency 24", "drain/millrace", "drain/bullmq-redis"),
  rate("Drain, concurrency 24", "drain/millrace", "drain/graphile"),
  rate("Drain, keeping no history", "drain/millrace-no-history", "drain/graphile-tuned"),
  rate("A job file at its defaults, in threads", "features/job-file", "drain/graphile"),
  rate("A transaction a job", "transactions/millrace", "transactions/no-queue"),
  rate("1,000 ordered keys", "ordered/millrace", "ordered/pg-boss-tuned"),
  rate("1,000 ordered keys", "ordered/millrace", "ordered/graphile-tuned"),
  enqueue("100 at once", "concurrent jobs/s"),
  enqueue("in bulk", "bulk jobs/s"),
  enqueue("one at a time", "serial jobs/s"),
  row("Enqueue to start, median", "p50 ms", "latency/millrace", "latency/graphile"),
  row("Enqueue to result, beside enqueue to start", "p50 ms", "await/millrace", "latency/millrace"),
  rate("Drain with a hook", "features/hook", "drain/millrace"),
  rate("Drain with limits that do not bind", "features/limits", "drain/millrace"),
  rate("Drain with ten times the backlog", "backlog/millrace", "drain/millrace"),
  rate("Drain under a held snapshot", "snapshot/millrace", "drain/millrace"),
  rate("1,000 ordered keys under a held snapshot", "ordered-snapshot/millrace", "ordered-snapshot/millrace-without"),
  rate("Drain with network delay", "network-drain/millrace", "network-drain/graphile-tuned"),
  row("Enqueue to start with network delay", "p50 ms", "network-latency/millrace", "network-latency/graphile"),
  row("Memory in a drain", "peak MB", "drain/millrace"),
  row("Memory with ten times the backlog", "peak MB", "backlog/millrace"),
  row("An idle pool", "transactions/s", "idle/millrace")
]

/** The panels of the chart. */
export const panels = [
  { title: "Drain, concurrency 24", group: "drain", metric: "jobs/s" },
  { title: "1,000 ordered keys", group: "ordered", metric: "jobs/s" },
  { title: "Enqueue 100 at once", group: "enqueue", metric: "concurrent jobs/s" },
  { title: "Enqueue one at a time", group: "enqueue", metric: "serial jobs/s" },
  { title: "Enqueue to start, lower is better", group: "latency", metric: "p50 ms" }
]
