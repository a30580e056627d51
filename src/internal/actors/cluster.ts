/** What a process needs to take part in actors on a database. `effect/cluster` decides which runner has which shard. */
import * as NodeClusterSocket from "@effect/platform-node/NodeClusterSocket"
import * as MessageStorage from "effect/cluster/MessageStorage"
import * as RunnerAddress from "effect/cluster/RunnerAddress"
import * as RunnerHealth from "effect/cluster/RunnerHealth"
import * as ShardId from "effect/cluster/ShardId"
import { Sharding } from "effect/cluster/Sharding"
import * as ShardingConfig from "effect/cluster/ShardingConfig"
import * as SocketRunner from "effect/cluster/SocketRunner"
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as RpcSerialization from "effect/rpc/RpcSerialization"
import type * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import type { StoreError } from "../../Errors.ts"
import { shardCount } from "../store/mailbox.ts"
import { migrate, prefix } from "../store/postgres/actorTables.ts"
import { makeConnections } from "../store/postgres/connections.ts"
import { dropReadOnly } from "../store/postgres/failover.ts"
import { detectPooling, statementsAreLost } from "../store/postgres/pooler.ts"
import type { SqlOrigin } from "../store/Store.ts"
import { describe } from "../util/failure.ts"
import { permanentError } from "../util/problems.ts"
import type { HostOptions } from "./host.ts"
import type { Role, RunnerRole } from "./role.ts"
import { Timings } from "./timings.ts"

/** One holds a runner's shard locks, and one is for the rest. */
const ownConnections = 2

const checkPooler = Effect.fnUntraced(function* (own: SqlOrigin["client"], role: Role) {
  const { sharesSessions, losesStatements } = yield* detectPooling(own, own)
  if (sharesSessions && role.mode === "runner") {
    return yield* permanentError(
      `An actor runner holds session locks and settings, which a pooler in transaction mode would pass to other clients. Connect directly or in session mode, or use mode "single".`
    )
  }
  if (losesStatements) return yield* statementsAreLost()
})

/** Joins the cluster, with our settings and apart from any other that the application runs. It carries no message. */
const join = Effect.fnUntraced(function* (own: SqlOrigin["client"], schema: string, role: RunnerRole) {
  const timings = yield* Timings
  const config = Layer.succeed(ShardingConfig.ShardingConfig, {
    ...ShardingConfig.defaults,
    runnerAddress: Option.some(RunnerAddress.make(role.host, role.port)),
    runnerListenAddress: Option.some(RunnerAddress.make(role.listenHost, role.port)),
    shardsPerGroup: shardCount,
    shardLockExpiration: timings.runnerExpiry,
    refreshAssignmentsInterval: 2 * timings.poll,
    entityTerminationTimeout: timings.transactionExpiry
  })
  const cluster = SocketRunner.layer.pipe(
    Layer.provide([
      NodeClusterSocket.layerSocketServer,
      NodeClusterSocket.layerClientProtocol,
      SqlRunnerStorage.layerStorage({ prefix: `${schema}.${prefix}` })
    ]),
    // No health checks are needed, since the heartbeats in the database show which runners are alive.
    Layer.provide([MessageStorage.layerNoop, RunnerHealth.layerNoop, RpcSerialization.layerSchemaBinary()]),
    Layer.provide([config, Layer.succeed(SqlClient, own)]),
    Layer.fresh
  )
  const built = yield* Effect.mapError(Layer.build(cluster), (error) =>
    permanentError(`The runner could not listen: ${describe(error).message}`)
  )
  // On a timer, because the cluster hides the failures of its statements, which would otherwise reveal a failover.
  yield* Effect.forkScoped(Effect.forever(Effect.delay(dropReadOnly(own), "5 seconds")))
  const sharding = Context.get(built, Sharding)
  const ids = Array.from({ length: shardCount }, (_, shard) => ShardId.make("default", shard + 1))
  return { address: `${role.host}:${role.port}`, owns: (shard: number) => sharding.hasShardId(ids[shard]) }
})

/** Checks and migrates the database, and returns how this process hosts actors, if it does. */
export const prepareHosting = Effect.fnUntraced(function* (
  origin: SqlOrigin,
  role: Role
): Effect.fn.Return<HostOptions | undefined, StoreError, Scope.Scope> {
  if (origin.singleSession && role.mode === "runner") {
    return yield* permanentError(`Runners need a PostgreSQL server. On the embedded database, use mode "single".`)
  }
  const { client: own } = yield* makeConnections(origin, ownConnections, {})
  if (!origin.singleSession) yield* checkPooler(own, role)
  yield* migrate(own, origin)
  if (role.mode === "client") return undefined
  const { max } = yield* origin.client.poolStats
  return {
    concurrency: origin.singleSession ? 1 : (role.concurrency ?? Math.ceil(max / 2)),
    runner: role.mode === "runner" ? yield* join(own, origin.schema, role) : undefined
  }
})
