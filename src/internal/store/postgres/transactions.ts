import type { PgPoolConfig } from "@effect/sql-pg/PgClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { SqlOrigin } from "../Store.ts"
import { findTransaction, runOnClient, type Transactions } from "../transactions.ts"
import type { Watch } from "./failover.ts"

export const makeTransactions = Effect.fnUntraced(function* (
  { client, singleSession }: SqlOrigin,
  watch: Watch
): Effect.fn.Return<Transactions> {
  const { max } = yield* client.poolStats
  const config: PgPoolConfig = client.config
  // If transactions took every connection and each then wanted one more, they would wait on each other for ever. An
  // acquire timeout ends such a wait; without one, a connection is left free. Either way the surplus queues here.
  const permits = Semaphore.makeUnsafe(
    singleSession || config.acquireTimeout !== undefined ? max : Math.max(max - 1, 1)
  )
  return {
    current: Effect.withFiber((fiber) => findTransaction(fiber.context, client)),
    run: (effect) =>
      Effect.withFiber((fiber) =>
        Context.getOrUndefined(fiber.context, client.transactionService) === undefined
          ? watch(permits.withPermit(runOnClient(client, effect)))
          : runOnClient(client, effect)
      )
  }
})
