/** What passes between `forward.ts` on the main thread and `program.ts` in a worker thread. */
import type { ClaimedJob, Outcome } from "../store/worker.ts"
import type { ClientSettings } from "./clientSettings.ts"
import type { Locator } from "./inThread.ts"
import type * as RemoteStore from "./remoteStore.ts"

/** How a thread builds its own `SqlClient` and `JobStore`. */
export interface StoreRecipe {
  /** The same for every config on one store, so that a thread builds it once. */
  readonly id: number
  readonly client: ClientSettings | undefined
  readonly store:
    | { readonly kind: "memory"; readonly operations: RemoteStore.Operations }
    | {
        readonly kind: "sql"
        readonly schema: string
        readonly retention: number
        readonly directory: string | undefined
      }
}

export interface Args {
  readonly name: string
  readonly locator: Locator
  readonly recipe: StoreRecipe
}

export type ProgramQuestion = "password" | RemoteStore.Call

export interface Input {
  readonly jobs: ReadonlyArray<ClaimedJob>
  readonly lease: number
  readonly maxDuration: number | undefined
  /** The jobs have failed at their time limit, and only their hooks are left to run. */
  readonly hooksOnly: boolean
}

/** A call on the sink. A task's one question is the id of a job whose settledAs it wants. */
export type Entry =
  | { readonly _tag: "report"; readonly id: string; readonly outcome: Outcome }
  | { readonly _tag: "acking" | "acked"; readonly id: string }
