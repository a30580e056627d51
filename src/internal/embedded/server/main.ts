/**
 * The embedded database's server: a detached process that owns the folder it is started in, and lends PGlite's one
 * session to any number of PostgreSQL connections. It is plain Node, since every start of it is someone's wait.
 */
import { once } from "node:events"
import * as Fs from "node:fs"
import * as Net from "node:net"
import * as Path from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { Worker } from "node:worker_threads"
import { files, type Launch, type Report, windowsPipe } from "../protocol.ts"
import { Backend } from "./backend.ts"
import { Clients } from "./clients.ts"
import { lockFolder } from "./lock.ts"
import { Session } from "./session.ts"
import { announcedSql } from "./startup.ts"
import { runUpkeep } from "./upkeep.ts"

const { create, limits }: Launch = JSON.parse(process.argv[2])
const directory = process.cwd()
const tickMillis = 100
const maxLogBytes = 2 ** 20

const report = (outcome: Report): void => {
  try {
    Fs.writeSync(1, `${JSON.stringify(outcome)}\n`)
  } catch {
    // Whoever started the server has gone. Others may still want it.
  }
}

/** Without its lock file a second server could start on the folder, and without its socket nobody could reach this. */
const exitIfRemoved = (name: string): NodeJS.Timeout => {
  const inode = () => Fs.statSync(Path.join(directory, name), { throwIfNoEntry: false })?.ino
  const original = inode()
  return setInterval(() => inode() === original || process.exit(1), tickMillis)
}

/** Listens before PostgreSQL starts, so that clients who come meanwhile wait here instead of starting rivals. */
const listen = async (): Promise<Net.Server> => {
  Fs.rmSync(files.socket, { force: true })
  // A relative path is short enough for a socket, however long the folder's own.
  const listener = Net.createServer({ pauseOnConnect: true }).listen(windowsPipe(directory) ?? `./${files.socket}`)
  await once(listener, "listening")
  const watch = exitIfRemoved(files.socket)
  return listener.once("close", () => clearInterval(watch))
}

const start = async (): Promise<{ session: Session; clients: Clients }> => {
  if (!Fs.existsSync(files.data)) {
    if (!create) throw new Error("its data was removed while in use. Restart to begin a new database.")
    await once(new Worker(new URL("./initialise.js", import.meta.url), { execArgv: [] }), "exit")
  }
  const backend = await Backend.start()
  const session = new Session(backend)
  return { session, clients: new Clients(session, await backend.query(announcedSql), limits) }
}

const keepUp = async (session: Session): Promise<never> => {
  for (let seen = 0; ; await sleep(limits.upkeep)) {
    if (session.activity === seen) continue
    seen = session.activity
    await runUpkeep(session)
  }
}

const serve = async (): Promise<void> => {
  const listener = await listen()
  const started = start()
  let sockets = 0
  listener.on("connection", (socket) => {
    sockets++
    socket.on("error", () => socket.destroy()).once("close", () => sockets--)
    started.then(
      ({ clients }) => clients.accept(socket),
      () => socket.destroy()
    )
  })
  const { session, clients } = await started
  report({ status: "ready" })

  void keepUp(session)
  // The first client gets time to connect, however short the linger.
  for (let usedAt = performance.now() + 1_000; performance.now() - usedAt < limits.linger;) {
    await sleep(tickMillis)
    clients.enforceLimits()
    if (sockets > 0) usedAt = performance.now()
  }
  listener.close()
  await session.close()
}

try {
  process.umask(0o077)
  if (lockFolder()) {
    exitIfRemoved(files.lock)
    if (Fs.fstatSync(2).size > maxLogBytes) Fs.truncateSync(files.log)
    await serve()
  } else report({ status: "taken" })
  process.exit(0)
} catch (error) {
  console.error(error)
  report({ status: "failed", reason: error instanceof Error ? error.message : String(error) })
  process.exit(1)
}
