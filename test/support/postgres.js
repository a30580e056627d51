import { randomBytes } from "node:crypto"
import { chownSync, realpathSync, rmSync } from "node:fs"
import { dirname, join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { Client } from "pg"
import { defer, inThisScope } from "./cleanup.js"
import { tempFolder } from "./folders.js"
import { run, startProcess } from "./processes.js"
import { findPostgres, freePort, unprivileged } from "./programs.js"
import { currentWait, until } from "./until.js"

/**
 * Runs one statement on a connection of its own, and gives the rows. The polls of one `until` share a connection to the
 * shared server, since a new one for each would keep a core busy.
 */
export async function query(url, text, values) {
  const wait = isOnSharedServer(url) ? currentWait() : undefined
  const client = wait?.take(url) ?? (await open(url))
  let isKept = false
  try {
    const { rows } = await client.query(text, values)
    isKept = wait?.keep(url, client)
    return rows
  } finally {
    if (!isKept) await client.end()
  }
}

/** As the server's own user, whose connections no test ends or counts against a limit. */
function isOnSharedServer(url) {
  const server = process.env.MILLRACE_TEST_DATABASE_URL
  return Boolean(server) && String(url).startsWith(server.slice(0, server.lastIndexOf("/") + 1))
}

/** A `pg` client that stays connected until clean-up, for holding a transaction, a lock or a snapshot. */
export async function connect(url) {
  const client = await open(url)
  defer(() => client.end())
  return client
}

async function open(url) {
  const client = new Client({ connectionString: url })
  // Tests stop servers under idle clients. A statement that is affected still fails.
  client.on("error", () => {})
  await client.connect()
  return client
}

/** The URL of a new, empty database on the run's shared server. */
export const freshDatabase = () => copyDatabase("template0")

/** The same, but in a test run it has the schema `millrace` already. For tests that open a store and are not about that. */
export const migratedDatabase = () => copyDatabase(process.env.MILLRACE_TEST_TEMPLATE ?? "template0")

async function copyDatabase(template) {
  const server = process.env.MILLRACE_TEST_DATABASE_URL
  if (!server) throw new Error('There is no PostgreSQL for this test. Guard it with needs("postgres").')
  const name = `millrace_test_${randomBytes(6).toString("hex")}`
  await query(server, `create database ${name} template ${template}`)
  defer(() => query(server, `drop database ${name} with (force)`))
  const url = new URL(server)
  url.pathname = name
  return url.href
}

/** Takes every free connection of the server, and each that becomes free, until `during` has ended. */
export async function fillConnections(url, during) {
  const held = []
  const fill = async () => {
    try {
      while (true) held.push(await open(url))
    } catch (error) {
      if (error.code !== "53300") throw error
    }
  }
  const stop = new AbortController()
  const keepFull = async () => {
    while (!stop.signal.aborted) await sleep(20).then(fill)
  }
  try {
    await fill()
    await Promise.all([keepFull(), during().finally(() => stop.abort())])
  } finally {
    await Promise.all(held.map((client) => client.end()))
  }
}

/**
 * A PostgreSQL server of the caller's own, at its default settings but for `settings`. Gives
 * `{ url, port, directory, pid, log, stop, crash, start, restart, failOver }`; the URL outlives a restart.
 */
export async function startPostgres(settings = {}) {
  const bin = findPostgres()
  if (!bin) throw new Error("PostgreSQL is not installed. Install it, or set MILLRACE_TEST_POSTGRES_BIN.")
  const user = unprivileged()
  const optionsIn = (directory) => ({ ...user, cwd: directory, env: { LC_ALL: "C" } })

  /** Has a program of PostgreSQL's fill a new data folder. `bin` may have links to only some of them. */
  const create = inThisScope(async (program, args) => {
    const directory = tempFolder()
    if (user.uid !== undefined) chownSync(directory, user.uid, user.gid)
    await run(
      join(dirname(realpathSync(join(bin, "initdb"))), program),
      [...args, "--no-sync", `--pgdata=${directory}`],
      optionsIn(directory)
    )
    const port = await freePort()
    return { url: `postgres://postgres@127.0.0.1:${port}/postgres`, port, directory }
  })
  const launch = inThisScope(async ({ port, directory }, ready = "ready to accept connections") => {
    const all = { port, listen_addresses: "127.0.0.1", unix_socket_directories: "", ...settings }
    const args = ["-D", directory, ...Object.entries(all).map(([name, value]) => `--${name}=${value}`)]
    // Unlike SIGKILL, SIGQUIT takes the backends and the shared memory with it.
    const started = startProcess(join(bin, "postgres"), args, { ...optionsIn(directory), stopSignal: "SIGQUIT" })
    await started.waitForLine(ready, { timeout: 120_000 })
    return started
  })

  let child
  const server = {
    ...(await create("initdb", ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"])),
    get pid() {
      return child.pid
    },
    /** What the server has logged since it last started. */
    get log() {
      return child.output
    },
    start: async () => void (child = await launch(server)),
    /** A fast shutdown: clients are told, and a checkpoint is written. */
    stop: () => child.kill("SIGINT"),
    /** Ends every process at once with no checkpoint, so the next start recovers from the write-ahead log. */
    crash: () => child.kill("SIGQUIT"),
    async restart() {
      await server.stop()
      await server.start()
    },
    /** Makes a synchronous replica, and crashes. `url` is then the replica's, which is promoted after `whileReadOnly`. */
    async failOver(whileReadOnly) {
      const backup = ["--checkpoint=fast", "--write-recovery-conf", "--create-slot", "--slot=replica"]
      const replica = await create("pg_basebackup", [`--dbname=${server.url}`, ...backup])
      await query(server.url, "alter system set synchronous_standby_names = '*'")
      await query(server.url, "select pg_reload_conf()")
      // The setting takes effect in its own time. A commit that waits for the replica shows that it has.
      const commit = () => query(server.url, "select pg_logical_emit_message(true, 'failover', '')")
      const waiting = "select from pg_stat_activity where wait_event = 'SyncRep'"
      const commits = []
      await until(async () => commits.push(commit()) && (await query(server.url, waiting)).length > 0, { interval: 50 })
      const standby = await launch(replica, /ready to accept read.only connections/)
      await Promise.all([...commits, commit()])

      await server.crash()
      rmSync(server.directory, { recursive: true })
      child = standby
      Object.assign(server, replica)
      await whileReadOnly()
      await query(server.url, "select pg_promote(wait_seconds => 120)")
    }
  }
  await server.start()
  return server
}
