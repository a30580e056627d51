// Checksums and compresses every file in a folder, one job a file: npm start [folder]
//
// Kill it at any moment, even with -9, and run it again: it carries on, and each file is recorded once.
// It uses the embedded database in .millrace/, or PostgreSQL if DATABASE_URL is set.
import { dirname, join, resolve } from "node:path"
import { fileURLToPath } from "node:url"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Console, Effect, Logger, Schedule, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { DeadLetter, Job, Retry, WorkerConfig, WorkerPool } from "millrace"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { compress, listFiles, removeDrafts } from "./files.js"
import * as report from "./report.js"

const effectSources = join(dirname(fileURLToPath(import.meta.resolve("effect/package.json"))), "src")
// npm runs a script from the package's root, and says in INIT_CWD where it was typed.
const folder = resolve(process.env.INIT_CWD ?? ".", process.argv[2] ?? effectSources)
const directory = resolve(".millrace")
const output = join(directory, "archive")

const ArchiveFile = Job.make("archive-file", {
  payload: Schema.Struct({ path: Schema.String, version: Schema.String }),
  queue: "archive",
  retries: 3
})

// The handler's insert and the job's completion commit together, or neither does.
const archiveFile = WorkerConfig.transactional(
  ArchiveFile,
  Effect.fn(function* ({ path }) {
    const { sha256, bytes, compressedBytes } = yield* Effect.tryPromise({
      try: (signal) => compress(path, output, signal),
      // Trying again will not make a file readable. It may get past a full disk.
      catch: (error) => new (error.path === path ? DeadLetter : Retry)({ reason: error.message })
    })
    const sql = yield* SqlClient.SqlClient
    yield* sql`
      insert into archived_files values (${path}, ${sha256}, ${bytes}, ${compressedBytes})
      on conflict (path) do update set (sha256, bytes, compressed_bytes) = (${sha256}, ${bytes}, ${compressedBytes})`
  }),
  // A killed run's jobs go to the next run when their leases end. A live worker keeps renewing its own.
  { visibilityTimeout: "3 seconds" }
)

const pools = [WorkerPool.named("archive", [archiveFile], { concurrency: 4 })]

const createTable = SqlClient.SqlClient.use(
  (sql) => sql`
    create table if not exists archived_files (
      path text primary key, sha256 text not null, bytes bigint not null, compressed_bytes bigint not null
    )`
)

const keyOf = ({ path, version }) => `${version} ${path}`

/** Enqueues the files that no earlier run has seen as they now are. `millrace.jobs` is a view of every job. */
const enqueueNew = Effect.fn(function* (files) {
  const sql = yield* SqlClient.SqlClient
  const earlier = yield* sql`select payload from millrace.jobs where name = ${ArchiveFile.name}`
  const known = new Set(earlier.map(({ payload }) => keyOf(payload)))
  return yield* ArchiveFile.enqueueAll(files.filter((file) => !known.has(keyOf(file))))
})

/** The pool waits out a restart of the database by itself. So should the progress bar. */
const patiently = { schedule: Schedule.spaced("1 second"), times: 30 }

const followProgress = Effect.fn(function* (total) {
  const sql = yield* SqlClient.SqlClient
  const show = report.progressBar(total)
  while (true) {
    const [{ left }] = yield* sql`
      select count(*)::int as left from millrace.jobs
      where name = ${ArchiveFile.name} and state in ('waiting', 'running')`.pipe(Effect.retry(patiently))
    show(Math.max(0, total - left))
    if (left === 0) return
    yield* Effect.sleep("100 millis")
  }
})

const summarise = Effect.fn(function* (files) {
  const sql = yield* SqlClient.SqlClient
  const letters = yield* sql`
    select payload, reason from millrace.jobs where name = ${ArchiveFile.name} and state = 'dead'`
  const reasons = new Map(letters.map(({ payload, reason }) => [keyOf(payload), reason]))
  const outcomes = files.map((file) => ({ path: file.path, reason: reasons.get(keyOf(file)) }))
  const archived = yield* sql`
    select bytes, compressed_bytes from archived_files
    where path = any (${outcomes.filter(({ reason }) => reason === undefined).map(({ path }) => path)})`
  return report.summary({ folder, output, archived, dead: outcomes.filter(({ reason }) => reason !== undefined) })
})

const archive = Effect.fn(function* (files) {
  yield* createTable
  const enqueued = yield* enqueueNew(files)
  yield* Console.log(report.opening({ folder, total: files.length, fresh: enqueued.length }))
  yield* Effect.raceFirst(WorkerPool.run(pools), followProgress(files.length))
  yield* Effect.promise(() => removeDrafts(output))
  yield* Console.log(yield* summarise(files))
})

const url = process.env.DATABASE_URL
const store = url ? PgStore.layerUrl(url) : EmbeddedStore.layer({ directory })

Effect.tryPromise({ try: () => listFiles(folder, directory), catch: (error) => error }).pipe(
  Effect.tap(Console.log(url ? "Using PostgreSQL at DATABASE_URL" : "Using the embedded database in .millrace/")),
  Effect.flatMap((files) => Effect.provide(archive(files), store)),
  Effect.catch((error) => Effect.sync(() => report.failure(error))),
  Effect.provide(Logger.layer([report.logger])),
  NodeRuntime.runMain
)
