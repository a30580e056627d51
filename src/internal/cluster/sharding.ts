import * as NodeClusterSocket from "@effect/platform-node/NodeClusterSocket"
import * as MachineId from "effect/cluster/MachineId"
import * as MessageStorage from "effect/cluster/MessageStorage"
import * as RunnerAddress from "effect/cluster/RunnerAddress"
import * as RunnerHealth from "effect/cluster/RunnerHealth"
import * as Runners from "effect/cluster/Runners"
import * as RunnerStorage from "effect/cluster/RunnerStorage"
import * as Sharding from "effect/cluster/Sharding"
import * as ShardingConfig from "effect/cluster/ShardingConfig"
import * as Snowflake from "effect/cluster/Snowflake"
import * as SocketRunner from "effect/cluster/SocketRunner"
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as RpcSerialization from "effect/rpc/RpcSerialization"
import type { SocketServerError } from "effect/socket/SocketServer"
import type { SqlClient } from "effect/sql/SqlClient"
import { randomInt } from "node:crypto"
import type { Role } from "./role.ts"
import { Timings } from "./timings.ts"

/** The cluster, with our settings, apart from any other that the application runs. */
export const layer = (
  role: Role,
  prefix: string,
  messages: MessageStorage.Encoded
): Layer.Layer<Sharding.Sharding | MessageStorage.MessageStorage, SocketServerError, SqlClient> =>
  membership(role, prefix).pipe(
    Layer.provideMerge(storage(messages)),
    // Heartbeats say who is alive. A runner that cannot be reached still finds its messages by polling.
    Layer.provide([config(role), RunnerHealth.layerNoop]),
    Layer.fresh
  )

const membership = (role: Role, prefix: string) => {
  if (role.mode === "single") return Layer.provide(Sharding.layer, [Runners.layerNoop, ownEveryShard])
  const peers = Layer.merge(SqlRunnerStorage.layerStorage({ prefix }), NodeClusterSocket.layerClientProtocol)
  const node =
    role.mode === "client"
      ? SocketRunner.layerClientOnly
      : Layer.provide(SocketRunner.layer, NodeClusterSocket.layerSocketServer)
  return node.pipe(Layer.provide(peers), Layer.provide(RpcSerialization.layerSchemaBinary()))
}

// No leases, which one long transaction would let lapse on the embedded database. A second process that owns every
// shard as well is harmless, since each turn locks its actor. It only needs its own machine id, for ids of replies.
const ownEveryShard = Layer.effect(
  RunnerStorage.RunnerStorage,
  Effect.map(RunnerStorage.makeMemory, (runners) => ({
    ...runners,
    register: (runner, healthy) => Effect.as(runners.register(runner, healthy), MachineId.make(randomInt(1024)))
  }))
)

// A turn has saved its reply, in its own transaction, by the time the cluster would. So the cluster only passes the
// reply on, and has no way to end a message that no turn has ended.
const storage = (messages: MessageStorage.Encoded) =>
  Layer.effect(
    MessageStorage.MessageStorage,
    MessageStorage.makeEncoded({ ...messages, saveReply: () => Effect.void })
  ).pipe(Layer.provide(Snowflake.layerGenerator))

const config = (role: Role) =>
  Layer.effect(
    ShardingConfig.ShardingConfig,
    Effect.map(Timings, (timings) => ({
      ...ShardingConfig.defaults,
      ...addresses(role),
      shardLockExpiration: timings.runnerExpiry,
      // A client takes no lock, so it need not change the settings of a session for one.
      shardLockDisableAdvisory: role.mode === "client",
      refreshAssignmentsInterval: timings.poll,
      entityMessagePollInterval: timings.poll,
      entityReplyPollInterval: timings.poll / 10,
      entityMaxIdleTime: timings.idle,
      entityTerminationTimeout: timings.transactionExpiry,
      simulateRemoteSerialization: false
    }))
  )

const addresses = (role: Role) =>
  role.mode === "runner"
    ? {
        runnerAddress: Option.some(RunnerAddress.make(role.host, role.port)),
        runnerListenAddress: Option.some(RunnerAddress.make(role.listenHost, role.port))
      }
    : { runnerAddress: role.mode === "single" ? ShardingConfig.defaults.runnerAddress : Option.none() }
