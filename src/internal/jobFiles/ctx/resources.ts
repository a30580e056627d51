/** The connections behind the services. A thread has one set, each opened on first use and kept for later jobs. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RcRef from "effect/RcRef"
import * as References from "effect/References"
import type { Knex } from "knex"
import type { RedisClientType } from "redis"
import { JobStore } from "../../../JobStore.ts"
import { type Database as Embedded, open } from "../../embedded/database.ts"
import { queryOn } from "../../store/postgres/connections.ts"
import type { Query } from "../../store/transactions.ts"
import { defaultTasksPerThread, shareOf, ThreadShare } from "../../threads/share.ts"
import type { Catalog } from "../catalog.ts"
import type { Settings } from "../config.ts"
import { knexConnection, storeConnection } from "../connection.ts"
import { ProjectError } from "../error.ts"
import { idling } from "../idle.ts"
import type { JobServices } from "../jobTypes.ts"
import { databaseLayer } from "../store.ts"
import { openPool } from "./db.ts"
import { makeLog } from "./log.ts"
import { openRedis, type Redis } from "./redis.ts"

export interface Resources {
  readonly settings: Settings
  readonly catalog: Catalog
  /** Why nothing can be pushed from here, if that is so. */
  readonly pushRefusal: string | undefined
  /** What the config's `setup` has returned in this thread. */
  readonly services: JobServices
  readonly pool: () => Knex
  readonly redis: () => RedisClientType | undefined
  /** Statements on Millrace's own tables, apart from `pool`, which handlers' transactions may have emptied. */
  readonly query: Effect.Effect<Query, ProjectError>
}

export const makeResources = Effect.fnUntraced(function* (
  settings: Settings,
  catalog: Catalog,
  { pushRefusal, services = {} }: Partial<Pick<Resources, "pushRefusal" | "services">> = {}
) {
  const { database, redisUrl, serviceProblems } = settings
  if (serviceProblems.length > 0) return yield* new ProjectError({ problems: serviceProblems })
  // A thread's copy of the store's client takes its `stream` from the thread's own reading of the config.
  if (database._tag === "Postgres") storeConnection(database, settings.root)
  const log = makeLog(yield* Effect.context<never>())
  const size = poolSize(settings, (yield* ThreadShare) !== undefined)
  let pool: Knex | undefined
  let redis: Redis | undefined
  let embedded: Embedded | undefined

  const connection = async (): Promise<object> => {
    if (database._tag === "Unnamed") throw new Error(database.problem)
    if (database._tag === "Postgres") return knexConnection(database)
    const opened = await open(database.directory, { unref: true })
    // Knex asks once for each of its first connections that start together.
    if (embedded !== undefined) opened.close()
    return (embedded ??= opened).pg
  }

  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      redis?.close()
      embedded?.close()
    })
  )
  // A pool closes when its connections are back, and an abandoned handler may keep one for ever.
  yield* Effect.addFinalizer(() =>
    Effect.timeoutOption(Effect.interruptible(Effect.promise(async () => pool?.destroy())), "2 seconds")
  )

  const sqlStore = yield* sqlStoreFor(settings)
  const singleSession = database._tag === "Embedded"
  const resources: Resources = {
    settings,
    catalog,
    pushRefusal,
    services,
    pool: () => (pool ??= idling(openPool({ database: resources, connection, ...size, singleSession, log }))),
    redis: () => (redisUrl === undefined ? undefined : (redis ??= openRedis(redisUrl, log)).client),
    query: Effect.flatMap(Effect.scoped(RcRef.get(sqlStore)), ({ sql }) =>
      sql === undefined ? Effect.die("The database's store has no SQL") : Effect.succeed(queryOn(sql.client))
    )
  }
  return resources
})

/** However small its share, each of a thread's jobs can hold a transaction and still make a query beside it. */
const poolSize = ({ maxConnections, tasksPerThread, workerPoolSize }: Settings, inThread: boolean) =>
  inThread
    ? {
        max: shareOf(maxConnections, workerPoolSize).connections,
        ceiling: (tasksPerThread ?? defaultTasksPerThread) + 1
      }
    : { max: maxConnections, ceiling: maxConnections }

/** With jobs in memory, the database is opened and migrated only if something asks for it. */
const sqlStoreFor = Effect.fnUntraced(function* (settings: Settings) {
  const open = Effect.map(Layer.build(databaseLayer(settings)), Context.get(JobStore)).pipe(
    // Its log entries would carry the annotations of whichever job asked first.
    Effect.provideService(References.MinimumLogLevel, "Warn")
  )
  const store = yield* JobStore
  return yield* RcRef.make({
    acquire: store.sql === undefined ? open : Effect.succeed(store),
    idleTimeToLive: Infinity
  })
})
