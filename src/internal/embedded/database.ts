/** Opens an embedded database, for any driver. It loads neither Effect nor PGlite. */
import type * as Net from "node:net"
import * as Path from "node:path"
import { connectKeeper, startTimeoutMillis, user } from "./keeper.ts"
import { prepareFolder } from "./launch.ts"
import { defaultLimits, type Limits } from "./protocol.ts"
import { deferredSocket } from "./socket.ts"

/** Connection settings for node-postgres, and for Knex's `connection`. */
interface PgSettings {
  readonly user: string
  readonly database: string
  readonly ssl: false
  /** Opens a connection, bringing the server back first if it has died. */
  readonly stream: () => Net.Socket
}

/** A hold on a folder's server, which runs for as long as any process has one. It cannot be sent to another thread. */
export interface Database {
  /** The folder's real path. */
  readonly directory: string
  readonly pg: PgSettings
  /** Gives up the hold. Close the pools that use it first. */
  readonly close: () => void
}

interface OpenOptions {
  /** Abandons the wait for the server. */
  readonly signal?: AbortSignal
  /** Whether the process may end while it has the hold, or a connection on which `ref` has not been called. */
  readonly unref?: boolean
  /** Shorter limits, for tests. They apply only to servers that this handle starts. */
  readonly limits?: Partial<Limits>
}

/** A driver must wait at least this long for a connection, which may have a server to start. */
export const connectTimeoutMillis = startTimeoutMillis + 5_000

/** The error for the one deadlock that is particular to the embedded database. */
export const secondConnectionMessage =
  "This code holds a transaction on the embedded database and asked for a second connection. The embedded database " +
  "runs one transaction at a time, so that connection would wait for ever. Run the query in the transaction, or " +
  "after it has ended, or move to PostgreSQL."

const cannotOpen = (directory: string, cause: unknown): Error =>
  new Error(`Cannot open the embedded database in ${directory}: ${cause instanceof Error ? cause.message : cause}`, {
    cause
  })

const hold = async (directory: string, options: OpenOptions): Promise<Database> => {
  const limits = { ...defaultLimits, ...options.limits }
  const closed = new AbortController()
  let keeper: Net.Socket | undefined
  let reaching: Promise<void> | undefined

  const close = () => {
    closed.abort()
    keeper?.destroy()
  }
  // Every connection begins with a fresh keeper: the last one may not have noticed yet that its server has died.
  const reach = async (create: boolean) => {
    const fresh = await connectKeeper(directory, { create, limits }, closed.signal)
    keeper?.destroy()
    keeper = options.unref ? fresh.unref() : fresh
    if (closed.signal.aborted) close()
  }
  const stream = () => {
    reaching ??= reach(false)
      .catch((cause) => Promise.reject(cannotOpen(directory, cause)))
      .finally(() => (reaching = undefined))
    const socket = deferredSocket(directory, reaching)
    return options.unref ? socket.unref() : socket
  }

  options.signal?.addEventListener("abort", close)
  await reach(true).finally(() => options.signal?.removeEventListener("abort", close))
  return { directory, pg: { user, database: "postgres", ssl: false, stream }, close }
}

/** Makes sure that the folder has a database and a server, and holds the server open until `close`. */
export const open = async (directory: string, options: OpenOptions = {}): Promise<Database> => {
  if (typeof directory !== "string" || directory.trim() === "") {
    throw new Error(`The embedded database needs the path of a folder, such as ".millrace".`)
  }
  try {
    return await hold(prepareFolder(directory), options)
  } catch (cause) {
    throw cannotOpen(Path.resolve(directory), cause)
  }
}
