import * as Effect from "effect/Effect"
import type { JobStore } from "../../JobStore.ts"
import { findSettings, type Settings } from "../jobFiles/config.ts"
import { refusal } from "../jobFiles/error.ts"

/** Gives the effect the store that `settings` name, which has to be one that another process can reach. */
export const withStoreOf = Effect.fnUntraced(function* <A, E, R>(
  settings: Settings,
  effect: Effect.Effect<A, E, R | JobStore>
) {
  const { databaseLayer, memoryIsPrivate } = yield* Effect.promise(() => import("../jobFiles/store.ts"))
  if (settings.driver === "memory") return yield* refusal(memoryIsPrivate)
  return yield* Effect.provide(effect, databaseLayer(settings))
})

/** Gives the effect the store of the project around the current folder, or else that of `DATABASE_URL`. */
export const withStore = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.flatMap(findSettings(process.cwd()), (settings) => withStoreOf(settings, effect))
