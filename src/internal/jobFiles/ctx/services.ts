import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { setMaxListeners } from "node:events"
import type { JobStore } from "../../../JobStore.ts"
import { cacheTable } from "../../store/postgres/cache.ts"
import { withParameters } from "../checks.ts"
import type { Services } from "../types.ts"
import { type CacheBackend, makeCache, redisBackend } from "./cache.ts"
import { type Caller, makeCaller } from "./caller.ts"
import { handleOn, type Holder } from "./db.ts"
import { makeFiles } from "./files.ts"
import { lazyProperties } from "./lazy.ts"
import { makeLog } from "./log.ts"
import { makeMail } from "./mail.ts"
import { makeEvents, makeQueue } from "./queue.ts"
import type { Resources } from "./resources.ts"
import * as Transactions from "./transactions.ts"

/** What the services of one `ctx` or `app` are built from. */
export interface ServiceSource {
  readonly resources: Resources
  readonly context: Context.Context<JobStore>
  readonly holder: Holder
  /** The texts that its log must not show. */
  readonly secrets?: () => ReadonlyArray<string>
}

const callerOf = ({ resources, context, holder }: ServiceSource) => makeCaller(resources, context, holder.signal)

const builders: { readonly [Name in keyof Services]: (source: ServiceSource) => Services[Name] } = {
  db: ({ resources, holder }) => handleOn(resources.pool(), holder),
  queue: (source) =>
    withParameters("queue", makeQueue(callerOf(source)), {
      push: ["name", "payload", "options"],
      pushAll: ["name", "payloads", "options"],
      schedule: ["name", "key", "options"],
      unschedule: ["name", "key", "options"],
      cancel: ["id", "options"],
      setLimit: ["limit", "key", "limits", "options"],
      count: ["filter"],
      cancelAll: ["filter"],
      erase: ["filter"],
      get: ["id"],
      watch: ["id"],
      signal: ["id", "name", "value", "options"],
      wait: ["id", "options"]
    }),
  events: (source) => withParameters("events", makeEvents(callerOf(source)), { emit: ["name", "payload", "options"] }),
  cache: (source) =>
    withParameters("cache", makeCache(backendOf(callerOf(source)), source.holder.signal), {
      get: ["key"],
      set: ["key", "value", "options"],
      delete: ["key"]
    }),
  files: ({ resources, holder }) =>
    withParameters("files", makeFiles(resources.settings.filesRoot, holder.signal, resources.settings.filesRefusal), {
      read: ["path", "encoding"],
      write: ["path", "data"],
      list: ["folder"],
      exists: ["path"],
      delete: ["path"]
    }),
  mail: ({ resources, holder }) =>
    withParameters("mail", makeMail(resources.settings, holder.signal), { send: ["message"] }),
  log: ({ context, secrets }) => makeLog(context, secrets?.()),
  redis: ({ resources, holder }) => {
    // Nothing tells us when its commands, or subscriptions, are over.
    resources.redis()?.ref()
    return resources.redis()?.withAbortSignal(holder.signal)
  }
}

const backendOf = ({ resources, run }: Caller): CacheBackend => {
  const { database, schema } = resources.settings
  const redis = resources.redis()
  if (redis !== undefined) return redisBackend(redis, schema)
  return cacheTable(schema, (text, params) => {
    // The embedded database would have a second connection wait for the caller's own transaction.
    const trx = database._tag === "Embedded" ? Transactions.currentIfOpen(resources) : undefined
    return run(Effect.flatMap(resources.query, (query) => (trx ? Transactions.queryIn(trx) : query)(text, params)))
  })
}

/** Adds the services to `target` as its own properties, so that it can be spread. Each is built when first read. */
export const withServices = lazyProperties<ServiceSource, Services>(
  Record.map(builders, (build) => (source: ServiceSource) => {
    // Every command and transaction under way listens to the signal.
    setMaxListeners(0, source.holder.signal)
    return build(source)
    // Each name keeps its own builder.
  }) as typeof builders
)
