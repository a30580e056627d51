import { createRequire } from "node:module"
import type { RedisClientType } from "redis"
import type { Log } from "../types.ts"

export interface Redis {
  readonly client: RedisClientType
  readonly close: () => void
}

const stayOpen = async () => "OK"

/** The client outlives a job, and other jobs and the cache are using it. */
const unclosable = { quit: stayOpen, QUIT: stayOpen, close: stayOpen, disconnect: stayOpen, destroy: () => {} }

/** `ctx.redis` is a plain property, so the client is made at once; commands wait in it until it has connected. */
export const openRedis = (url: string, log: Log): Redis => {
  const { createClient }: typeof import("redis") = createRequire(import.meta.url)("redis")
  // By default a command's time limit and signal end when it is sent, and a frozen server would hold it for ever.
  const client: RedisClientType = createClient({ url, commandOptions: { rejectInFlight: true } })
  let reported = false
  client.on("ready", () => (reported = false))
  client.on("error", (error: NodeJS.ErrnoException) => {
    // Closing the client is an error to it too.
    if (!reported && client.isOpen)
      log.warn(`Redis at ${new URL(url).host} cannot be reached: ${error.message || error.code}`)
    reported = true
  })
  // The cache's time limit keeps a process alive during its commands.
  client.unref()
  // Every failure to connect is also an "error" event, and the client keeps trying.
  client.connect().catch(() => {})
  const close = client.destroy.bind(client)
  // The client, and every view of it such as `withAbortSignal` gives, inherit from this object.
  Object.assign(Reflect.get(client, "_self"), unclosable)
  return { client, close }
}
