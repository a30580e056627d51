import { execFileSync } from "node:child_process"
import { chownSync } from "node:fs"
import { join } from "node:path"
import { inThisScope } from "./cleanup.js"
import { tempFolder } from "./folders.js"
import { startProcess } from "./processes.js"
import { findProgram, freePort, unprivileged } from "./programs.js"

/** A Redis of the caller's own that saves nothing, unless `settings` say so. Gives `{ url, port, pid, stop, start }`. */
export async function startRedis(settings = {}) {
  const port = await freePort()
  const all = { port, bind: "127.0.0.1", dir: tempFolder(), save: "", ...settings }
  const args = Object.entries(all).flatMap(([name, value]) => [`--${name}`, String(value)])
  let child
  const server = {
    url: `redis://127.0.0.1:${port}`,
    port,
    get pid() {
      return child.pid
    },
    start: inThisScope(async () => {
      child = startProcess("redis-server", args)
      await child.waitForLine("Ready to accept connections")
    }),
    stop: () => child.kill()
  }
  await server.start()
  return server
}

/** PgBouncer in transaction mode, in front of the database at `target`. Gives `{ url, stop }`. */
export async function startPgBouncer(target, settings = {}) {
  const url = new URL(target)
  const port = await freePort()
  const program = findProgram("pgbouncer") ?? "pgbouncer"
  const [, minor] = /PgBouncer 1\.(\d+)/.exec(execFileSync(program, ["--version"], { encoding: "utf8" }))
  const password = url.password && `password='${decodeURIComponent(url.password).replaceAll("'", "''")}'`
  const all = {
    listen_addr: "127.0.0.1",
    listen_port: port,
    unix_socket_dir: "",
    auth_type: "any",
    pool_mode: "transaction",
    max_client_conn: 500,
    // So that every version loses prepared statements. The setting came in 1.21.
    ...(minor >= 21 && { max_prepared_statements: 0 }),
    ...settings
  }
  const config = [
    "[databases]",
    `* = host=${url.hostname} port=${url.port || 5432} user=${url.username} ${password}`,
    "[pgbouncer]",
    ...Object.entries(all).map(([name, value]) => `${name} = ${value}`)
  ]
  const folder = tempFolder({ "pgbouncer.ini": config.join("\n") })
  const user = unprivileged()
  if (user.uid !== undefined) chownSync(folder, user.uid, user.gid)
  const child = startProcess(program, [join(folder, "pgbouncer.ini")], user)
  await child.waitForLine("process up")
  url.host = `127.0.0.1:${port}`
  return { url: url.href, stop: () => child.kill() }
}
