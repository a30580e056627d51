import type { RedisClientType } from "redis"
import { jsonProblem } from "../../job/plainJson.ts"
import { aKey } from "../../util/options.ts"
import { checkCall, millisecondsFrom } from "../checks.ts"
import { fromJson } from "../payload.ts"
import type { Cache } from "../types.ts"

/** Where the cache's JSON texts are kept. */
export interface CacheBackend {
  get(key: string): Promise<string | undefined>
  set(key: string, json: string, ttlMs: number | undefined): Promise<void>
  delete(key: string): Promise<boolean>
}

/** Well under the 16 MiB row that the database's client will read back. */
const largestValue = 8 * 1024 * 1024

const tooLarge = "cache.set: the value is over the limit of 8 MiB as JSON. Keep large things in files."

const setShape = { ttlMs: millisecondsFrom(1) }

export const makeCache = (backend: CacheBackend, signal: AbortSignal): Cache => {
  const checkKey = (key: string) => {
    signal.throwIfAborted()
    const problem = aKey(key)
    if (problem !== undefined) throw new TypeError(`cache: a key ${problem}.`)
    return key
  }
  return {
    // The caller says what it has stored.
    get: async <Value>(key: string) => fromJson(await backend.get(checkKey(key))) as Value | undefined,
    set: async (key, value, options = {}) => {
      const { ttlMs } = checkCall("cache.set", setShape, options)
      const problem = jsonProblem(value)
      if (problem !== undefined) throw new TypeError(`cache.set: the value cannot be stored: ${problem}.`)
      const json: string | undefined = JSON.stringify(value)
      if (json === undefined) await backend.delete(checkKey(key))
      else if (Buffer.byteLength(json) > largestValue) throw new RangeError(tooLarge)
      else await backend.set(checkKey(key), json, ttlMs && Math.ceil(ttlMs))
    },
    delete: async (key) => backend.delete(checkKey(key))
  }
}

const secondsToReply = 5

export const redisBackend = (client: RedisClientType, schema: string): CacheBackend => {
  const prefix = `${schema}:cache:`
  const send = async <A>(command: (view: RedisClientType) => Promise<A>): Promise<A> => {
    const late = new AbortController()
    // Counted in ticks, so that another job that blocks the event loop uses up one second and not all of them.
    let seconds = 0
    const timer = setInterval(() => ++seconds === secondsToReply && late.abort(), 1000)
    try {
      return await command(client.withCommandOptions({ abortSignal: late.signal, timeout: 0 }))
    } catch (cause) {
      if (client.isReady && !late.signal.aborted) throw cause
      throw new Error("cache: Redis cannot be reached, or does not reply. Check redis.url.", { cause })
    } finally {
      clearInterval(timer)
    }
  }
  return {
    get: async (key) => (await send((redis) => redis.get(prefix + key))) ?? undefined,
    set: async (key, json, ttlMs) => {
      await send((redis) => redis.set(prefix + key, json, ttlMs ? { expiration: { type: "PX", value: ttlMs } } : {}))
    },
    delete: async (key) => (await send((redis) => redis.del(prefix + key))) > 0
  }
}
