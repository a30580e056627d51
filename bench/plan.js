// What is measured, and what each of Millrace's figures is held against.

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
    "bullmq-redis": bullmqRedis,
    graphile: { ...graphile, jobs: 20_000 }
  }),
  ...group("backlog", { ...drain, backlog: 2_000_000 }, { millrace: millrace() }),
  ...group("snapshot", { ...drain, holdSnapshot: true }, { millrace: millrace() }),
  // Jobs under a limit are not claimed ahead. At this concurrency, which is the most that a pool claims ahead, both
  // sides claim the same batches.
  ...group(
    "limits",
    { ...drain, concurrency: 1000 },
    {
      millrace: millrace({ limits: true }),
      "millrace-none": { ...millrace(), label: "Millrace with none" },
      "millrace-24": { ...millrace({ limits: true }), label: "Millrace, concurrency 24", concurrency: 24, jobs: 40_000 }
    }
  ),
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
const row = (title, metric, cell, beside, goals) => ({ title, metric, cell, beside: [beside].flat(), ...goals })
const rate = (title, ...rest) => row(title, "jobs/s", ...rest)
const enqueue = (title, metric, goals) => row(`Enqueue ${title}`, metric, "enqueue/millrace", postgresPeers, goals)

/** `must` and `aim` are ratios to the best of `beside`, or plain figures where there is nothing beside. */
export const comparisons = [
  rate("Drain, concurrency 24", "drain/millrace", "drain/graphile", { must: 3 }),
  rate("Drain, concurrency 24", "drain/millrace", "drain/graphile-tuned", { must: 1, aim: 1.3 }),
  rate("The same, keeping no history", "drain/millrace-no-history", "drain/graphile-tuned", { must: 1.4, aim: 1.8 }),
  rate("The same, with history", "drain/millrace", "drain/bullmq-redis", { must: 2.5, aim: 3.5 }),
  rate("A transaction a job", "transactions/millrace", "transactions/no-queue", { must: 0.55, aim: 0.65 }),
  rate("1,000 ordered keys", "ordered/millrace", "ordered/pg-boss-tuned", { must: 1 }),
  rate("1,000 ordered keys", "ordered/millrace", "ordered/graphile-tuned", { aim: 1 }),
  enqueue("100 at once", "concurrent jobs/s", { must: 6, aim: 12 }),
  enqueue("in bulk", "bulk jobs/s", { must: 2, aim: 3 }),
  enqueue("one at a time", "serial jobs/s", { must: 0.9, aim: 1.1 }),
  row("Enqueue to start", "p50 ms", "latency/millrace", "latency/graphile", { must: 1.25, aim: 1, atMost: true }),
  rate("Limits that do not bind, concurrency 24", "limits/millrace-24", "drain/millrace"),
  rate("The same, at equal batch sizes", "limits/millrace", "limits/millrace-none", { must: 0.75, aim: 0.85 }),
  rate("Drain with ten times the backlog", "backlog/millrace", "drain/millrace", { must: 0.85, aim: 0.95 }),
  rate("Drain under a held snapshot", "snapshot/millrace", "drain/millrace", { must: 0.6, aim: 0.9 }),
  rate("1,000 ordered keys under a held snapshot", "ordered-snapshot/millrace", "ordered-snapshot/millrace-without"),
  rate("Drain with network delay", "network-drain/millrace", "network-drain/graphile-tuned"),
  row("Enqueue to start with network delay", "p50 ms", "network-latency/millrace", "network-latency/graphile", {
    atMost: true
  }),
  row("Memory in a drain", "peak MB", "drain/millrace", [], { must: 250, atMost: true }),
  row("Memory with ten times the backlog", "peak MB", "backlog/millrace", [], { must: 250, atMost: true }),
  row("An idle pool", "transactions/s", "idle/millrace", [], { must: 1, atMost: true })
]

/** The panels of the chart. */
export const panels = [
  { title: "Drain, concurrency 24", group: "drain", metric: "jobs/s" },
  { title: "1,000 ordered keys", group: "ordered", metric: "jobs/s" },
  { title: "Enqueue 100 at once", group: "enqueue", metric: "concurrent jobs/s" },
  { title: "Enqueue one at a time", group: "enqueue", metric: "serial jobs/s" },
  { title: "Enqueue to start, lower is better", group: "latency", metric: "p50 ms" }
]
