import { existsSync } from "node:fs"
import { join } from "node:path"
import pg from "pg"
import { open } from "#internal/embedded/database.js"
import { isRunning, serverPid } from "../support/embedded.js"
import { defer, embeddedFolder, startNode, tempFolder, until } from "../support/index.js"

/** Kills the folder's server, if it has one, and waits until it is gone. */
export async function killServer(folder) {
  const pid = existsSync(join(folder, "server.lock")) && serverPid(folder)
  if (!pid || !isRunning(pid)) return
  process.kill(pid, "SIGKILL")
  await until(() => !isRunning(pid))
}

/** A folder of this name with an empty database in it. */
export const newFolder = (name = "db") => embeddedFolder(join(tempFolder(), name))

/** A handle that is closed at clean-up. Its server exits when the folder is removed. */
export async function openDatabase(folder, limits) {
  const database = await open(folder, { limits })
  defer(database.close)
  return database
}

/** A node-postgres client with `rows(sql)`, and `value(sql)` for the first column of the first row. */
export async function connect(database, settings) {
  const client = new pg.Client({ ...database.pg, ...settings })
  /** The error with which the server ends the connection. */
  const ended = new Promise((resolve) => client.on("error", resolve))
  await client.connect()
  defer(() => client.connection.stream.destroy())
  const rows = async (text, values) => (await client.query(text, values)).rows
  return Object.assign(client, { ended, rows, value: async (...args) => Object.values((await rows(...args))[0])[0] })
}

/** Sends a query and returns, with its promise as `result`, once the server has read it. */
export async function send(database, client, query) {
  const result = client.query(query)
  result.catch(() => {})
  // The server answers a new connection without waiting for the session, and after what was sent before.
  await (await connect(database)).end()
  return { result }
}

export const startFixture = (name, ...args) => startNode(new URL(`./fixtures/${name}.js`, import.meta.url), args)
