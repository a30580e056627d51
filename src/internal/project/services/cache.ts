import type { Knex } from "knex"
import type { RedisClientType } from "redis"
import * as Rules from "../rules.ts"
import type { Cache } from "../types.ts"

/** Where the cache's JSON texts are kept. */
export interface Shelf {
  get(key: string): Promise<string | undefined>
  set(key: string, json: string, ttlMs: number | undefined): Promise<void>
  delete(key: string): Promise<boolean>
}

/** Well under what a PostgreSQL index entry holds. */
const longestKey = 1024

const setRules = { ttlMs: Rules.milliseconds(1) }

export const makeCache = (shelf: Shelf, signal: AbortSignal): Cache => {
  const admit = (key: string) => {
    signal.throwIfAborted()
    if (typeof key !== "string" || /[\0\p{Surrogate}]/u.test(key) || Buffer.byteLength(key) > longestKey) {
      throw new TypeError(
        `cache: a key must be text of at most ${longestKey} bytes, without NUL or half a surrogate pair, not ${Rules.show(key)}.`
      )
    }
    return key
  }
  return {
    get: async (key) => {
      const json = await shelf.get(admit(key))
      return json === undefined ? undefined : JSON.parse(json)
    },
    set: async (key, value, options = {}) => {
      Rules.assertOptions("cache.set", options, setRules)
      const json: string | undefined = JSON.stringify(value)
      if (json === undefined) await shelf.delete(admit(key))
      else await shelf.set(admit(key), json, options.ttlMs && Math.ceil(options.ttlMs))
    },
    delete: async (key) => shelf.delete(admit(key))
  }
}

export const redisShelf = (client: RedisClientType, schema: string): Shelf => {
  const prefix = `${schema}:cache:`
  const explain = (cause: unknown): never => {
    throw client.isReady ? cause : new Error("cache: Redis cannot be reached. Check redis.url.", { cause })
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

export const databaseShelf = (database: () => Knex, schema: string): Shelf => {
  const rows = async (sql: string, values: Knex.ValueDict) =>
    (await database().raw(sql, { ...values, table: `${schema}.cache` })).rows
  return {
    get: async (key) => (await rows(`select value::text from :table: where key = :key and ${live}`, { key }))[0]?.value,
    set: async (key, json, ttlMs) => {
      await rows(
        `insert into :table: (key, value, expires_at)
         values (:key, :json, clock_timestamp() + :ttlMs * interval '1 millisecond')
         on conflict (key) do update set value = excluded.value, expires_at = excluded.expires_at`,
        { key, json, ttlMs: ttlMs ?? null }
      )
    },
    delete: async (key) =>
      (await rows(`delete from :table: where key = :key returning ${live} as live`, { key }))[0]?.live ?? false
  }
}
