/** Copies the settings of the application's `PgClient` to a thread. Functions cannot cross, so most are refused. */
import type * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as String from "effect/String"
import type { Duplex } from "node:stream"
import { toMillis } from "../util/time.ts"

/** The settings as plain data. `password: true` means that it has to be asked for at each connection. */
export type ClientSettings = Readonly<Record<string, unknown>>

const durations = ["connectTimeout", "keepAlive", "idleTimeout", "connectionTTL", "acquireTimeout"]
const transforms = ["transformResultNames", "transformQueryNames"]
/** The size of a thread's pool is its share of the budget, and a job that cannot connect has retries of its own. */
const leftOut = ["maxConnections", "minConnections", "connectRetrySchedule"]

const namedTransforms = new Map<unknown, string>(Object.entries(String).map(([name, transform]) => [transform, name]))

const streamKeys = new WeakMap<object, string>()
const ownStreams = new Map<string, () => Duplex>()

/** Lets a `stream` be copied as its key. Each thread must give its own under that key before it first connects. */
export const ownInEachThread = (key: string, stream: () => Duplex): (() => Duplex) => {
  streamKeys.set(stream, key)
  ownStreams.set(key, stream)
  return stream
}

const openOwnStream = (key: string): Duplex => {
  const stream = ownStreams.get(key)
  if (stream === undefined) throw new Error("The connection has a stream on the main thread, but none in this one.")
  return stream()
}

const toPlain = (name: string, value: unknown): unknown => {
  if (Redacted.isRedacted(value)) return Redacted.value(value)
  if (name === "password") return true
  if (name === "stream" && typeof value === "function") return streamKeys.get(value) ?? value
  if (durations.includes(name)) return toMillis(value)
  return transforms.includes(name) ? (namedTransforms.get(value) ?? value) : value
}

const fromPlain = (name: string, value: unknown, password: Effect.Effect<string>): unknown => {
  if (name === "password" && value === true) return Effect.map(password, Redacted.make)
  if (name === "password" || name === "url") return Redacted.make(value)
  if (name === "stream" && typeof value === "string") return () => openOwnStream(value)
  return transforms.includes(name) && typeof value === "string" ? Reflect.get(String, value) : value
}

const crosses = (name: string, value: unknown): boolean => {
  // These two would be cloned without complaint, and arrive without their methods.
  if (name === "types" || name === "onAcquire") return false
  try {
    structuredClone(value)
    return true
  } catch {
    return false
  }
}

/** `stuck` names the settings that cannot be copied. */
export const toSettings = (config: PgClient.PgPoolConfig): { settings: ClientSettings; stuck: Array<string> } => {
  const entries = Object.entries(config)
    .filter(([name, value]) => value !== undefined && !leftOut.includes(name))
    .map(([name, value]) => [name, toPlain(name, value)] as const)
  const stuck = entries.filter(([name, value]) => !crosses(name, value)).map(([name]) => name)
  return { settings: Object.fromEntries(entries), stuck }
}

export const fromSettings = (settings: ClientSettings, password: Effect.Effect<string>): PgClient.PgPoolConfig =>
  Object.fromEntries(Object.entries(settings).map(([name, value]) => [name, fromPlain(name, value, password)]))
