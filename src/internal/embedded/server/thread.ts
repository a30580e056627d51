/** The thread that runs PGlite: bytes in, bytes out, and `null` to shut down. Its first message says it is ready. */
import * as Fs from "node:fs"
import { parentPort } from "node:worker_threads"
import { installSql } from "./locks.ts"
import { openPglite } from "./pglite.ts"

const pglite = await openPglite()
await pglite.exec(installSql)

// PostgreSQL's timeouts are JavaScript timers here, so they can only fire between statements, where they would end the
// session that everyone shares. The server enforces the one that matters, on idle transactions, itself.
Object.assign(globalThis, { setTimeout: () => undefined })

// PGlite swallows a FATAL error or a WebAssembly trap and carries on, in a loop or with corrupt memory.
const ordinaryError = 100
const { Module } = pglite
const step = Module._PostgresMainLoopOnce
Module._PostgresMainLoopOnce = () => {
  try {
    step()
  } catch (error) {
    if (Object(error).status === ordinaryError) throw error
    Fs.writeSync(2, `PostgreSQL stopped: ${Object(error).message}\n`)
    process.exit(1)
  }
}

const execute = async (request: Uint8Array): Promise<Uint8Array> => {
  const chunks: Array<Uint8Array> = []
  await pglite.execProtocolRawStream(request, { syncToFs: false, onRawData: (bytes) => chunks.push(bytes.slice()) })
  // A small Buffer is a view of a shared pool, all of which would be copied to the other thread.
  return chunks.length === 1 ? chunks[0] : new Uint8Array(Buffer.concat(chunks))
}

parentPort?.on("message", async (request: Uint8Array | null) => {
  if (request !== null) return parentPort?.postMessage(await execute(request))
  await pglite.close()
  process.exit(0)
})
parentPort?.postMessage(new Uint8Array())
