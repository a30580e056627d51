/** A project's PostgreSQL server as settings for each driver: Effect's for the store, and `pg` for `ctx.db`. */
import type * as PgClient from "@effect/sql-pg/PgClient"
import * as Predicate from "effect/Predicate"
import { Socket } from "node:net"
import type { ClientConfig } from "pg"
import { toClientConfig } from "../store/postgres/url.ts"
import { ownInEachThread } from "../threads/clientSettings.ts"
import type { Postgres } from "./config.ts"

/** With `unref`, its sockets keep no process alive. */
export const storeConnection = (
  { connection: { stream }, server }: Postgres,
  root: string,
  unref = false
): PgClient.PgPoolConfig => {
  if (!Predicate.isFunction(stream) && !unref) return toClientConfig(server)
  // `pg` connects the socket that it is given, and Effect's driver expects that to have been done.
  const open = () => {
    const socket: Socket = Predicate.isFunction(stream) ? stream({ ssl: server.tls }) : new Socket()
    socket.setNoDelay(true)
    if (server.host.startsWith("/")) socket.connect(`${server.host}/.s.PGSQL.${server.port}`)
    else socket.connect(server.port, server.host)
    if (unref) socket.unref?.()
    return socket
  }
  return { ...toClientConfig(server), stream: unref ? open : ownInEachThread(root, open) }
}

export const knexConnection = async ({ connection, server }: Postgres): Promise<ClientConfig> => {
  const { host, port, user, password, database, options, tls, keepAliveMs } = server
  const config: ClientConfig = {
    ...connection,
    ...server.timeouts,
    connectionString: undefined,
    host,
    port,
    user,
    password,
    database,
    options,
    // A copy, because `pg` hides the key in the object that it is given.
    ssl: tls && { ...tls },
    application_name: server.applicationName,
    connectionTimeoutMillis: server.connectTimeoutMs,
    ...(keepAliveMs !== undefined && { keepAlive: true, keepAliveInitialDelayMillis: keepAliveMs })
  }
  return server.tlsOptional && !(await offersTls(config)) ? { ...config, ssl: false } : config
}

/** `pg` cannot make TLS optional, so one connection finds out. A bad certificate rejects, and never means "no". */
const offersTls = async (config: ClientConfig): Promise<boolean> => {
  const { Client } = await import("pg")
  const client = new Client(config).on("error", () => {})
  try {
    await client.connect()
    return true
  } catch (error) {
    if (Predicate.isError(error) && error.message === "The server does not support SSL connections") return false
    throw error
  } finally {
    void client.end()
  }
}
