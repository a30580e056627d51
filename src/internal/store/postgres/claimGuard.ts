/** Keeps a worker from claiming jobs that it could not finish. Outcomes are written regardless. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { StoreError } from "../../../Errors.ts"
import type { SqlOrigin, WorkerStore } from "../Store.ts"
import type { Connections } from "./connections.ts"
import { detectPooling, prepares, statementsAreLost } from "./pooler.ts"

export const guardClaims = (
  settleAndClaim: WorkerStore["settleAndClaim"],
  origin: SqlOrigin,
  engine: Connections,
  leases: Connections
): WorkerStore["settleAndClaim"] => {
  if (origin.singleSession) return settleAndClaim
  const lock = Semaphore.makeUnsafe(1)
  let statementsAreSafe = !prepares(origin.client)

  const checkStatements = Effect.gen(function* () {
    if (statementsAreSafe) return
    if ((yield* detectPooling(engine.client, leases.client)).losesStatements) return yield* statementsAreLost()
    statementsAreSafe = true
  })

  // A server that has no connection left would refuse this one at the first renewal, when the jobs are running.
  const holdLeaseConnection = Effect.flatMap(leases.client.poolStats, ({ idle, used }) =>
    idle + used > 0 ? Effect.void : leases.query("select 1")
  )

  const mayClaim: Effect.Effect<unknown, StoreError> = Effect.suspend(() =>
    statementsAreSafe
      ? holdLeaseConnection
      : Effect.all([lock.withPermit(checkStatements), holdLeaseConnection], { concurrency: 2 })
  )

  return (queue, settlements, request) =>
    request === undefined
      ? settleAndClaim(queue, settlements, request)
      : Effect.matchEffect(mayClaim, {
          onSuccess: () => settleAndClaim(queue, settlements, request),
          onFailure: (error) =>
            settlements.length === 0
              ? Effect.fail(error)
              : Effect.map(settleAndClaim(queue, settlements, undefined), (result) => ({
                  ...result,
                  dueIn: 0
                }))
        })
}
