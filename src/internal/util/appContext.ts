import type * as Context from "effect/Context"
import type { JobStore } from "../../JobStore.ts"
import type { App } from "../jobFiles/types.ts"

/** The store and the logger behind each open `app`, which its own type keeps free of Effect. */
export const contexts = new WeakMap<App, Context.Context<JobStore>>()

export const contextOf = (app: App): Context.Context<JobStore> => {
  const context = contexts.get(app)
  if (context !== undefined) return context
  throw new TypeError("Give the app that connect() or start() of millrace/app resolves to. Was it awaited?")
}
