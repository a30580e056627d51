/** Lets a script that has called `connect()` end by itself. The app keeps the process alive only during a call. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Knex } from "knex"
import type { Client as Connection } from "pg"
import { longestTimer, RealClock } from "../util/time.ts"

const real = Clock.Clock.defaultValue()

const sleep = (duration: Duration.Duration): Effect.Effect<void> => {
  const millis = Duration.toMillis(duration)
  if (millis <= 0 || millis > longestTimer) return real.sleep(duration)
  return Effect.callback((resume) => {
    const timer = setTimeout(() => resume(Effect.void), millis).unref()
    return Effect.sync(() => clearTimeout(timer))
  })
}

const clock: Clock.Clock = Object.assign(Object.create(real), { sleep })

/** A clock whose timers keep no process alive. */
export const idleClock: Context.Context<never> = Context.add(Context.make(Clock.Clock, clock), RealClock, clock)

let calls = 0
let keepAlive: NodeJS.Timeout | undefined

/** Keeps the process alive until the promise has settled. */
export const busy = <A>(promise: Promise<A>): Promise<A> => {
  if (calls++ === 0) (keepAlive ??= setInterval(() => {}, longestTimer)).ref()
  return promise.finally(() => --calls === 0 && keepAlive?.unref())
}

const stops = new Set<() => Promise<void>>()

const stopAll = () => stops.forEach((stop) => void stop())

/** Stops an app when its process has nothing left to do, so that workers are still notified of its last pushes. */
export const stopAtExit = (stop: () => Promise<void>) =>
  Effect.acquireRelease(
    Effect.sync(() => stops.add(stop).size === 1 && process.on("beforeExit", stopAll)),
    () => Effect.sync(() => stops.delete(stop) && stops.size === 0 && process.off("beforeExit", stopAll))
  )

/** Makes the connections of a Knex pool keep the process alive only while they are in use. */
export const idling = (knex: Knex): Knex => {
  const { pool } = knex.client
  type Counted = Connection & Record<"ref" | "unref", () => void>
  pool.on("createSuccess", (_: number, connection: Counted) => connection.unref())
  pool.on("acquireSuccess", (_: number, connection: Counted) => connection.ref())
  pool.on("release", (connection: Counted) => connection.unref())
  // The event comes just before the timer is made.
  pool.on("startReaping", () => queueMicrotask(() => pool.interval?.unref()))
  return knex
}
