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
const latency = { workload: "latency", jobs: 300, warmUp: 30, concurrency: 24 }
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
  ...group("warm-latency", { ...latency, warmUp: 3000 }, { millrace: millrace(), graphile }),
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
const row = (title, metric, cell, beside = [], goal) => ({ title, metric, cell, beside: [beside].flat(), goal })
const rate = (title, ...rest) => row(title, "jobs/s", ...rest)
const median = (title, ...rest) => row(title, "p50 ms", ...rest)
const memory = (title, cell) => row(`Memory ${title}`, "peak MB", cell, [], atMost(250))
const enqueue = (title, metric, goal) => row(`Enqueue ${title}`, metric, "enqueue/millrace", postgresPeers, goal)
const atLeast = (must, aim) => ({ sign: 1, must, aim })
const atMost = (must, aim) => ({ sign: -1, must, aim })

/**
 * The rows of the report's first table. Each has its ratio to the best of `beside`. A goal is for that ratio or, with
 * nothing beside, for the figure.
 */
export const comparisons = [
  rate("Drain, concurrency 24", "drain/millrace", "drain/graphile-tuned", atLeast(1.25, 1.45)),
  rate("Drain, concurrency 24", "drain/millrace", "drain/pg-boss-tuned"),
  rate("Drain, concurrency 24", "drain/millrace", "drain/bullmq-redis", atLeast(2.5)),
  rate("Drain, concurrency 24", "drain/millrace", "drain/graphile", atLeast(3)),
  rate("Drain, keeping no history", "drain/millrace-no-history", "drain/graphile-tuned", atLeast(1.4)),
  rate("A job file at its defaults, in threads", "features/job-file", "drain/graphile", atLeast(6, 10)),
  rate("A transaction a job", "transactions/millrace", "transactions/no-queue", atLeast(0.55, 0.63)),
  rate("1,000 ordered keys", "ordered/millrace", "ordered/pg-boss-tuned", atLeast(1.5)),
  rate("1,000 ordered keys", "ordered/millrace", "ordered/graphile-tuned", atLeast(undefined, 1)),
  enqueue("100 at once", "concurrent jobs/s", atLeast(7, 12)),
  enqueue("in bulk", "bulk jobs/s", atLeast(2, 3)),
  enqueue("one at a time", "serial jobs/s", atLeast(1, 1.1)),
  median("Enqueue to start, median", "latency/millrace", "latency/graphile", atMost(1, 0.85)),
  median("Enqueue to start, after 3,000 jobs", "warm-latency/millrace", "warm-latency/graphile"),
  median("Enqueue to result, beside enqueue to start", "await/millrace", "latency/millrace", atMost(2.5, 2)),
  rate("Drain with a hook", "features/hook", "drain/millrace", atLeast(0.5, 0.8)),
  rate("Drain with limits that do not bind", "features/limits", "drain/millrace", atLeast(0.5, 0.8)),
  rate("Drain with ten times the backlog", "backlog/millrace", "drain/millrace", atLeast(0.85)),
  rate("Drain under a held snapshot", "snapshot/millrace", "drain/millrace", atLeast(0.6)),
  rate(
    "1,000 ordered keys under a held snapshot",
    "ordered-snapshot/millrace",
    "ordered-snapshot/millrace-without",
    atLeast(0.7, 0.9)
  ),
  rate("Drain with network delay", "network-drain/millrace", "network-drain/graphile-tuned", atLeast(1.1, 1.3)),
  median("Enqueue to start with network delay", "network-latency/millrace", "network-latency/graphile"),
  memory("in a drain", "drain/millrace"),
  memory("with ten times the backlog", "backlog/millrace"),
  memory("with a hook", "features/hook"),
  memory("with a job file, in threads", "features/job-file"),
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
