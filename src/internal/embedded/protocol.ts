/** What the embedded database's clients and its server agree on, beyond PostgreSQL's own protocol. */
import { createHash } from "node:crypto"

/** The names inside a database folder. The socket's is the one that `psql -h FOLDER` looks for. */
export const files = {
  data: "pgdata",
  lock: "server.lock",
  log: "server.log",
  socket: ".s.PGSQL.5432"
} as const

/** Windows has no sockets in folders: there the server listens on a pipe named after the folder. */
export const windowsPipe = (directory: string): string | undefined =>
  process.platform === "win32"
    ? `\\\\.\\pipe\\millrace-${createHash("sha256").update(directory).digest("hex")}`
    : undefined

/**
 * Opens a keeper in place of a startup packet, followed by the user name of its process's connections. A keeper is an
 * idle connection that holds the server open. The server sends it one byte when ready; it sends one each heartbeat.
 */
export const keeperCode = 0x4d_49_4c_4c

/** The server's time limits, in milliseconds. */
export interface Limits {
  /** How long the server outlives its last client. */
  readonly linger: number
  /** How long a statement waits behind any one transaction. */
  readonly wait: number
  /** How long a process may miss its heartbeats while its transaction holds up another process. */
  readonly silence: number
  /** How long a statement may run on once it is cancelled or its client is gone. */
  readonly abandoned: number
  /** How often tables and the write-ahead log are checked for upkeep. */
  readonly upkeep: number
}

export const defaultLimits: Limits = {
  linger: 3_000,
  wait: 300_000,
  silence: 30_000,
  abandoned: 5_000,
  upkeep: 5_000
}

/** The server's one argument, as JSON. Its working directory is the database folder. */
export interface Launch {
  /** False when a server is being brought back: a database that has vanished must not be replaced by an empty one. */
  readonly create: boolean
  readonly limits: Limits
}

/** The one line of JSON that a server prints. `taken` means that another server has the folder. */
export type Report = { readonly status: "ready" | "taken" } | { readonly status: "failed"; readonly reason: string }
