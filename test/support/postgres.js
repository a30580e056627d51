import { randomBytes } from "node:crypto"
import { chownSync } from "node:fs"
import { join } from "node:path"
import { Client } from "pg"
import { defer, inThisScope } from "./cleanup.js"
import { tempFolder } from "./folders.js"
import { run, startProcess } from "./processes.js"
import { findPostgres, freePort, unprivileged } from "./programs.js"

/** Runs one statement on a connection of its own, and gives the rows. */
export async function query(url, text, values) {
  const client = await open(url)
  try {
    return (await client.query(text, values)).rows
  } finally {
    await client.end()
  }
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
export async function freshDatabase() {
  const server = process.env.MILLRACE_TEST_DATABASE_URL
  if (!server) throw new Error('There is no PostgreSQL for this test. Guard it with needs("postgres").')
  const name = `millrace_test_${randomBytes(6).toString("hex")}`
  await query(server, `create database ${name} template template0`)
  defer(() => query(server, `drop database ${name} with (force)`))
  const url = new URL(server)
  url.pathname = name
  return url.href
}

/**
 * A PostgreSQL server of the caller's own, at its default settings but for `settings`.
 * Gives `{ url, port, directory, pid, log, stop, crash, start, restart }`; the URL outlives a restart.
 */
export async function startPostgres(settings = {}) {
  const bin = findPostgres()
  if (!bin) throw new Error("PostgreSQL is not installed. Install it, or set MILLRACE_TEST_POSTGRES_BIN.")
  const user = unprivileged()
  const directory = tempFolder()
  if (user.uid !== undefined) chownSync(directory, user.uid, user.gid)
  const options = { ...user, cwd: directory, env: { LC_ALL: "C" } }
  const init = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
  await run(join(bin, "initdb"), [...init, directory], options)

  const port = await freePort()
  const all = { port, listen_addresses: "127.0.0.1", unix_socket_directories: "", ...settings }
  const args = ["-D", directory, ...Object.entries(all).map(([name, value]) => `--${name}=${value}`)]
  let child
  const server = {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    port,
    directory,
    get pid() {
      return child.pid
    },
    /** What the server has logged since it last started. */
    get log() {
      return child.output
    },
    start: inThisScope(async () => {
      // Unlike SIGKILL, SIGQUIT takes the backends and the shared memory with it.
      child = startProcess(join(bin, "postgres"), args, { ...options, stopSignal: "SIGQUIT" })
      await child.waitForLine("ready to accept connections", { timeout: 120_000 })
    }),
    /** A fast shutdown: clients are told, and a checkpoint is written. */
    stop: () => child.kill("SIGINT"),
    /** Ends every process at once with no checkpoint, so the next start recovers from the write-ahead log. */
    crash: () => child.kill("SIGQUIT"),
    async restart() {
      await server.stop()
      await server.start()
    }
  }
  await server.start()
  return server
}
