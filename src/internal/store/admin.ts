import type * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"

/** `conflict`: a live job has its dedupe key, so it stays dead. */
export type Retried = "retried" | "conflict" | "not-found"

export interface AdminStore {
  /** Moves dead jobs to the tail of their queue, with their retries whole. Answers in the order asked. */
  readonly retry: (ids: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<Retried>, StoreError>
}
