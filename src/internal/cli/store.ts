import * as Effect from "effect/Effect"
import type { JobStore } from "../../JobStore.ts"
import { findSettings, type Settings } from "../jobFiles/config.ts"
import { refusal } from "../jobFiles/error.ts"
import { printable } from "../util/printable.ts"
import { note } from "./output.ts"

const stores = Effect.promise(() => import("../jobFiles/store.ts"))

/** Provides the store that `settings` name. Refuses the memory store, which no other process can reach. */
export const withStoreOf = Effect.fnUntraced(function* <A, E, R>(
  settings: Settings,
  effect: Effect.Effect<A, E, R | JobStore>
) {
  const { databaseLayer, implicitNotice, memoryIsPrivate } = yield* stores
  if (settings.driver === "memory") return yield* refusal(memoryIsPrivate)
  const notice = implicitNotice(settings)
  if (notice !== undefined) yield* note(printable(notice))
  return yield* Effect.provide(effect, databaseLayer(settings))
})

/**
 * Provides the store of the project around the current folder, or else that of `DATABASE_URL`. It creates and
 * upgrades nothing: the database may be the wrong one, or in use by an older release.
 */
export const withStore = Effect.fnUntraced(function* <A, E, R>(effect: Effect.Effect<A, E, R | JobStore>) {
  const settings = yield* findSettings(process.cwd())
  const { database, driver } = settings
  if (driver !== "memory" && database._tag === "Embedded" && !(yield* stores).hasEmbeddedDatabase(database.directory)) {
    return yield* refusal(
      `There is no embedded database in ${database.directory} yet. "millrace run", "push" or "migrate" creates it` +
        `${database.implicit ? "; to use PostgreSQL, set DATABASE_URL" : ""}.`
    )
  }
  return yield* withStoreOf({ ...settings, migrate: false }, effect)
})
