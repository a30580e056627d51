/** A transaction here is only a list of changes to make on success. Around a `SqlClient` it is that client's. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as SqlClient from "effect/sql/SqlClient"
import type { StoreError } from "../../../Errors.ts"
import { permanentError } from "../../util/problems.ts"
import { findTransaction, OuterTransaction, runOnClient, type Transaction, type Transactions } from "../transactions.ts"

const refuse = (message: string): Effect.Effect<never, StoreError> => Effect.fail(permanentError(message))

const runAlone = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  outer: Transaction | undefined
): Effect.Effect<A, E | StoreError, R> => {
  const changes: Array<Effect.Effect<void>> = []
  let doomed = false
  let open = true
  const transaction: Transaction = {
    root: outer?.root ?? changes,
    level: changes,
    query: () => refuse("The memory store runs no SQL."),
    afterCommit: (change) =>
      Effect.suspend(() => {
        if (!open) return Effect.die(new Error("The transaction has already ended"))
        changes.push(change)
        return Effect.void
      }),
    doom: outer?.doom ?? Effect.sync(() => void (doomed = true))
  }
  const commit = Effect.suspend(() =>
    doomed
      ? refuse("The transaction was rolled back, because a job that it acknowledged had lost its lease.")
      : Effect.forEach(changes, (change) => outer?.afterCommit(change) ?? change, { discard: true })
  )
  return Effect.uninterruptibleMask((restore) =>
    restore(Effect.provideService(effect, OuterTransaction, transaction)).pipe(
      Effect.ensuring(Effect.sync(() => (open = false))),
      Effect.tap(commit)
    )
  )
}

/** The client is the calling fiber's or else `builtWith`, since code often keeps a client and drops it from its context. */
export const makeTransactions = (builtWith?: SqlClient.SqlClient): Transactions => {
  const clientIn = (context: Context.Context<never>): SqlClient.SqlClient | undefined =>
    Context.getOrUndefined(context, SqlClient.SqlClient) ?? builtWith
  return {
    current: Effect.withFiber(({ context }) => findTransaction(context, clientIn(context))),
    run: (effect) =>
      Effect.withFiber(({ context }) => {
        const sql = clientIn(context)
        return sql === undefined ? runAlone(effect, Context.get(context, OuterTransaction)) : runOnClient(sql, effect)
      })
  }
}
