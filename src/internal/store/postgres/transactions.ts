import type { PgPoolConfig } from "@effect/sql-pg/PgClient"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { StoreError } from "../../../Errors.ts"
import { storeClosed } from "../sqlError.ts"
import type { SqlOrigin } from "../Store.ts"
import { findTransaction, runOnClient, type Transactions } from "../transactions.ts"
import { type Watch, watchedQuery, watchInTransaction } from "./failover.ts"

/**
 * Returns a function that runs a transaction's body in a fiber of its own, and gives up on it when the store closes.
 * Otherwise a body that cannot be interrupted would keep its connection, and the application's client could not close.
 * The transaction rolls back, and the body's later statements fail.
 */
const makeAbandonable = Effect.gen(function* () {
  const running = new Set<() => void>()
  yield* Effect.addFinalizer(() => Effect.sync(() => running.forEach((abandon) => abandon())))
  return <A, E, R>(body: Effect.Effect<A, E, R>): Effect.Effect<A, E | StoreError, R> =>
    Effect.uninterruptibleMask((restore) =>
      Effect.flatMap(Effect.forkDetach(restore(body), { startImmediately: true, uninterruptible: true }), (fiber) => {
        const ended = Deferred.makeUnsafe<A, E | StoreError>()
        const abandon = (): void => {
          Deferred.doneUnsafe(ended, storeClosed)
          fiber.interruptUnsafe()
        }
        running.add(abandon)
        fiber.addObserver((exit) => {
          running.delete(abandon)
          Deferred.doneUnsafe(ended, exit)
        })
        return Effect.onInterrupt(restore(Deferred.await(ended)), () => {
          fiber.interruptUnsafe()
          return Effect.exit(Deferred.await(ended))
        })
      })
    )
})

export const makeTransactions = Effect.fnUntraced(function* (
  origin: SqlOrigin,
  watch: Watch
): Effect.fn.Return<Transactions, never, Scope.Scope> {
  const { client, singleSession } = origin
  const abandonable = yield* makeAbandonable
  const watchBody = watchInTransaction(origin)
  const { max } = yield* client.poolStats
  const config: PgPoolConfig = client.config
  // If transactions took every connection and each then wanted one more, they would wait on each other for ever. An
  // acquire timeout ends such a wait; without one, a connection is left free. Either way the surplus queues here.
  const permits = Semaphore.makeUnsafe(
    singleSession || config.acquireTimeout !== undefined ? max : Math.max(max - 1, 1)
  )
  return {
    current: Effect.withFiber((fiber) =>
      Effect.mapEager(
        findTransaction(fiber.context, client),
        (transaction) =>
          transaction && { ...transaction, query: watchedQuery(watch, watchedQuery(watchBody, transaction.query)) }
      )
    ),
    run: (effect) =>
      Effect.withFiber((fiber) =>
        Context.getOrUndefined(fiber.context, client.transactionService) === undefined
          ? watch(permits.withPermit(runOnClient(client, watchBody(abandonable(effect)))))
          : runOnClient(client, effect)
      )
  }
})
