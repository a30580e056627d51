/** The keeper: an idle connection that holds a folder's server open. */
import * as Fs from "node:fs"
import * as Net from "node:net"
import * as Os from "node:os"
import * as Path from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { launch } from "./launch.ts"
import { files, keeperCode, type Launch } from "./protocol.ts"
import { dial } from "./socket.ts"

/** Long enough for a first start, or a recovery, on a small and busy machine. */
export const startTimeoutMillis = 120_000

/** The server tells processes apart by user name, so a heartbeat from any thread counts for the whole process. */
export const user = `${process.pid}@${Os.hostname()}`

const hello = (): Buffer => {
  const packet = Buffer.concat([Buffer.alloc(8), Buffer.from(user)])
  packet.writeInt32BE(packet.length, 0)
  packet.writeInt32BE(keeperCode, 4)
  return packet
}

/** Returns a connection once the server says that it is ready, or nothing if there is no server to say so. */
const greet = (directory: string, signal: AbortSignal): Promise<Net.Socket | undefined> =>
  new Promise((resolve, reject) => {
    const socket = new Net.Socket()
    const abort = () => socket.destroy()
    const answer = (result?: Net.Socket) => {
      signal.removeEventListener("abort", abort)
      resolve(result)
    }
    signal.addEventListener("abort", abort)
    socket.on("error", (error: NodeJS.ErrnoException) => error.code === "EACCES" && reject(error))
    socket.once("data", () => answer(socket)).once("close", () => answer())
    dial(socket, directory)
    socket.write(hello())
  })

const findOrLaunch = async (directory: string, options: Launch, closed: AbortSignal): Promise<Net.Socket> => {
  const attempt = new AbortController()
  const abort = () => attempt.abort()
  const timeout = setTimeout(abort, startTimeoutMillis)
  closed.addEventListener("abort", abort)
  try {
    while (!attempt.signal.aborted && !closed.aborted) {
      const socket = await greet(directory, attempt.signal)
      if (socket !== undefined) return socket
      if (attempt.signal.aborted) break
      if (!Fs.existsSync(directory)) throw new Error("the folder was removed while in use. Restart to begin a new one.")
      const report = await launch(directory, options, attempt.signal)
      if (report?.status === "failed") throw new Error(report.reason)
      if (report?.status !== "ready") await sleep(50)
    }
  } finally {
    clearTimeout(timeout)
    closed.removeEventListener("abort", abort)
  }
  throw new Error(
    closed.aborted
      ? "this handle on it has been closed."
      : `its server has not answered for ${startTimeoutMillis / 1000} s. ` +
          `End the process whose id is in ${Path.join(directory, files.lock)}; no committed data is lost by that.`
  )
}

/**
 * Finds the folder's server, or starts one, and returns a keeper: a connection that holds the server open and tells it
 * that this process is alive. A keeper does not hold this process open.
 */
export const connectKeeper = async (directory: string, options: Launch, closed: AbortSignal): Promise<Net.Socket> => {
  const socket = await findOrLaunch(directory, options, closed)
  const heartbeat = setInterval(() => socket.write("."), options.limits.silence / 10).unref()
  return socket.once("close", () => clearInterval(heartbeat)).unref()
}
