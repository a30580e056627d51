/** The handlers of the commands that use `Admin`, which index.ts loads on demand. */
import type * as Prompt from "effect/cli/Prompt"
import * as Effect from "effect/Effect"
import { type Admin, layer } from "../../../Admin.ts"
import { withStore } from "../store.ts"

export * from "./actors.ts"
export * from "./dead.ts"
export * from "./jobs.ts"
export * from "./queues.ts"
export * from "./schedules.ts"
export * from "./workers.ts"

export type Operation = Effect.Effect<void, Error, Admin | Prompt.Environment>

export const withAdmin = (operation: Operation) => withStore(Effect.provide(operation, layer))
