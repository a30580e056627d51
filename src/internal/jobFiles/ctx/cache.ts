import type { RedisClientType } from "redis"
import { aKey } from "../../util/options.ts"
import { checkCall, millisecondsFrom } from "../checks.ts"
import { fromJson, jsonProblem } from "../payload.ts"
import type { Cache } from "../types.ts"
import { isTimeout } from "./redis.ts"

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
  const admit = (key: string) => {
    signal.throwIfAborted()
    const problem = aKey(key)
    if (problem !== undefined) throw new TypeError(`cache: a key ${problem}.`)
    return key
  }
  return {
    // The caller says what it has stored.
    get: async <Value>(key: string) => fromJson(await backend.get(admit(key))) as Value | undefined,
    set: async (key, value, options = {}) => {
      const { ttlMs } = checkCall("cache.set", setShape, options)
      const problem = jsonProblem(value)
      if (problem !== undefined) throw new TypeError(`cache.set: the value cannot be stored: ${problem}.`)
      const json: string | undefined = JSON.stringify(value)
      if (json === undefined) await backend.delete(admit(key))
      else if (Buffer.byteLength(json) > largestValue) throw new RangeError(tooLarge)
      else await backend.set(admit(key), json, ttlMs && Math.ceil(ttlMs))
    },
    delete: async (key) => backend.delete(admit(key))
  }
}

export const redisBackend = (client: RedisClientType, schema: string): CacheBackend => {
  const prefix = `${schema}:cache:`
  const explain = (cause: unknown): never => {
    if (client.isReady && !isTimeout(cause)) throw cause
    throw new Error("cache: Redis cannot be reached, or does not reply. Check redis.url.", { cause })
  }
  return {
    get: async (key) => (await client.get(prefix + key).catch(explain)) ?? undefined,
    set: async (key, json, ttlMs) => {
      await client.set(prefix + key, json, ttlMs ? { expiration: { type: "PX", value: ttlMs } } : {}).catch(explain)
    },
    delete: async (key) => (await client.del(prefix + key).catch(explain)) > 0
  }
}

const live = "(expires_at is null or expires_at > clock_timestamp())"

type Rows = (text: string, params: ReadonlyArray<string | null>) => Promise<ReadonlyArray<ReadonlyArray<unknown>>>

/** The store has checked that the schema's name is plain. */
export const databaseBackend = (schema: string, rows: Rows): CacheBackend => ({
  get: async (key) =>
    (await rows(`select value::text from "${schema}".cache where key = $1 and ${live}`, [key]))[0]?.join(),
  set: async (key, json, ttlMs) => {
    await rows(
      `insert into "${schema}".cache (key, value, expires_at)
       values ($1, $2, clock_timestamp() + $3::float8 * interval '1 millisecond')
       on conflict (key) do update set value = excluded.value, expires_at = excluded.expires_at`,
      [key, json, ttlMs?.toString() ?? null]
    )
  },
  delete: async (key) =>
    (await rows(`delete from "${schema}".cache where key = $1 returning ${live}`, [key]))[0]?.[0] === true
})
