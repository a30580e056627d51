import * as EntityAddress from "effect/cluster/EntityAddress"
import * as EntityId from "effect/cluster/EntityId"
import * as Envelope from "effect/cluster/Envelope"
import { OutgoingRequest } from "effect/cluster/Message"
import { MessageStorage } from "effect/cluster/MessageStorage"
import { Sharding } from "effect/cluster/Sharding"
import { Snowflake } from "effect/cluster/Snowflake"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Headers from "effect/http/Headers"
import * as Option from "effect/Option"
import type { SqlClient } from "effect/sql/SqlClient"
import { randomInt } from "node:crypto"
import type { Signals } from "../../store/signals.ts"
import { toStoreError } from "../../store/sqlError.ts"
import { inRealTime } from "../../util/time.ts"
import { keyOf, type Message, type Reply } from "../message.ts"
import { ActorEntity, Deliver } from "./protocol.ts"
import { Timings } from "./timings.ts"
import { wake } from "./wakeups.ts"

type Request = OutgoingRequest<typeof Deliver>

const asStoreError = Effect.mapError((error: Error) => toStoreError(error.cause ?? error))

/** Puts messages into the cluster. Nothing here ever cancels one: a sender that stops waiting only misses the reply. */
export const makeSender = Effect.fnUntraced(function* (sql: SqlClient, signals: Signals) {
  const sharding = yield* Sharding
  const storage = yield* MessageStorage
  const watchStorageFor = yield* makeReplyWatcher

  // The cluster's own discarding send would wake the runner before the commit, and wait on it inside the transaction.
  const tell = Effect.fnUntraced(function* (message: Message) {
    const request = yield* makeRequest(sharding, message, () => Effect.void)
    yield* storage.saveRequest(request)
    yield* sql.afterCommit(wake(signals, request.envelope.address.shardId))
  }, asStoreError)

  const ask = Effect.fnUntraced(
    function* (message: Message) {
      const reply = yield* Deferred.make<Reply>()
      const request = yield* makeRequest(sharding, message, (sent) =>
        sent._tag === "WithExit" ? Effect.asVoid(Deferred.complete(reply, Effect.orDie(sent.exit))) : Effect.void
      )
      const send = Effect.andThen(sharding.sendOutgoing(request, false), Effect.never)
      return yield* watchStorageFor(request, Effect.raceFirst(Deferred.await(reply), send))
    },
    asStoreError,
    inRealTime
  )

  return { tell, ask }
})

const makeRequest = (sharding: Sharding["Service"], message: Message, respond: Request["respond"]) =>
  Effect.withFiberSucceed((fiber): Request => {
    const entityId = EntityId.make(keyOf(message))
    const shardId = sharding.getShardId(entityId, ActorEntity.getShardGroup(entityId))
    const span = fiber.cache.span
    return new OutgoingRequest({
      envelope: Envelope.makeRequest<typeof Deliver>({
        requestId: randomId(),
        address: EntityAddress.make({ entityType: ActorEntity.type, entityId, shardId }),
        tag: Deliver._tag,
        payload: message,
        headers: Headers.empty,
        traceId: span?.traceId,
        spanId: span?.spanId,
        sampled: span?.sampled
      }),
      rpc: Deliver,
      annotations: Deliver.annotations,
      context: Context.empty(),
      lastReceivedReply: Option.none(),
      respond
    })
  })

// The cluster's ids are the time and one of 1,024 machine numbers, which a client picks at random. Two clients that
// pick the same one would fail each other's transactions for as long as they run. Nothing reads order from this id.
const randomId = () => Snowflake((BigInt(randomInt(2 ** 31)) << 32n) | BigInt(randomInt(2 ** 32)))

/**
 * Looks in storage for the replies that are slow to come. The cluster waits on the runner that it sent to, which may
 * be frozen, or not the one that handled the message in the end.
 */
const makeReplyWatcher = Effect.gen(function* () {
  const storage = yield* MessageStorage
  const { poll } = yield* Timings
  const waiting = new Map<Snowflake, Request>()

  yield* Effect.gen(function* () {
    const earlier = [...waiting.keys()]
    yield* Effect.sleep(poll)
    const replies = yield* storage.repliesFor(earlier.flatMap((id) => waiting.get(id) ?? []))
    for (const reply of replies) yield* waiting.get(reply.requestId)?.respond(reply) ?? Effect.void
  }).pipe(Effect.ignoreCause({ log: "Debug" }), Effect.forever, Effect.forkScoped)

  return <A, E>(request: Request, wait: Effect.Effect<A, E>) =>
    Effect.acquireUseRelease(
      Effect.sync(() => waiting.set(request.envelope.requestId, request)),
      () => wait,
      () => Effect.sync(() => waiting.delete(request.envelope.requestId))
    )
})
