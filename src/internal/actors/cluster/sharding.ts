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
import type { Signals } from "../../store/signals.ts"
import type { Role } from "../role.ts"
import { Timings } from "./timings.ts"
import { wake } from "./wakeups.ts"

export interface Parts {
  /** The schema and the prefix of the tables. */
  readonly prefix: string
  readonly messages: MessageStorage.Encoded
  readonly signals: Signals
}

/** The cluster, with our settings, apart from any other that the application runs. */
export const layer = (
  role: Role,
  parts: Parts
): Layer.Layer<Sharding.Sharding | MessageStorage.MessageStorage, SocketServerError, SqlClient> =>
  nodes[role.mode](parts).pipe(
    Layer.provideMerge(storage(parts.messages)),
    // Heartbeats say who is alive. A runner that cannot be reached still finds its messages by polling.
    Layer.provide([config(role), RunnerHealth.layerNoop]),
    Layer.fresh
  )

const sockets = Layer.provideMerge(NodeClusterSocket.layerClientProtocol, RpcSerialization.layerSchemaBinary())

const nodes = {
  single: () => Layer.provide(Sharding.layer, [Runners.layerNoop, ownEveryShard]),
  client: ({ prefix, signals }: Parts) =>
    Sharding.layer.pipe(Layer.provide([runnersOrSingle(signals), membership(prefix)]), Layer.provide(sockets)),
  runner: ({ prefix }: Parts) =>
    Layer.provide(SocketRunner.layer, [NodeClusterSocket.layerSocketServer, membership(prefix), sockets])
}

// Before it saves a reply, the cluster asks the database whether the shard is still its own. Here that guards nothing,
// since the turn has committed by then, and it is the dearest statement of a message.
const membership = (prefix: string) =>
  Layer.effect(
    RunnerStorage.RunnerStorage,
    RunnerStorage.RunnerStorage.useSync((runners) => ({
      ...runners,
      refresh: (address, shards, options) =>
        options?.heartbeat === false ? Effect.succeed([...shards]) : runners.refresh(address, shards, options)
    }))
  ).pipe(Layer.provide(SqlRunnerStorage.layerStorage({ prefix })))

/** Milliseconds, by when the message has been saved. */
const wakeAfter = 10

// A process in single mode is not listed as a runner, and has no socket for the cluster to reach it by.
const runnersOrSingle = (signals: Signals) =>
  Layer.effect(
    Runners.Runners,
    Effect.map(Runners.makeRpc, (runners) => ({
      ...runners,
      notify: (options) => {
        if (Option.isSome(options.address)) return runners.notify(options)
        const wakeSingle = Effect.delay(wake(signals, options.message.envelope.address.shardId), wakeAfter)
        return Effect.all([runners.notify(options), wakeSingle], { concurrency: 2, discard: true })
      }
    }))
  ).pipe(Layer.provide(Snowflake.layerGenerator))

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
