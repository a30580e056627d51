import { CurrentAddress } from "effect/cluster/Entity"
import * as MessageRetention from "effect/cluster/MessageRetention"
import * as ShardId from "effect/cluster/ShardId"
import { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Semaphore from "effect/Semaphore"
import type { Signals } from "../../store/signals.ts"
import type { Mailboxes } from "../mailbox.ts"
import { addressOf, type Reply } from "../message.ts"
import type { Turns } from "../turn.ts"
import { ActorEntity } from "./protocol.ts"
import { Timings } from "./timings.ts"
import { pollWhenWoken } from "./wakeups.ts"

/** Runs the actors of this process's shards, until the scope closes. */
export const host = Effect.fnUntraced(function* (mailboxes: Mailboxes, turns: Turns, signals: Signals) {
  const sharding = yield* Sharding
  const timings = yield* Timings
  const working = new Set<string>()

  const activate = Effect.map(CurrentAddress, ({ entityId }) => {
    const address = addressOf(entityId)
    const mailbox = mailboxes.open(address)
    const oneAtATime = Semaphore.makeUnsafe(1)

    /** Gives the reply to the message, unless an earlier turn has ended it. */
    const workThrough = Effect.fnUntraced(
      function* (id: string) {
        working.add(entityId)
        while (true) {
          const ended = yield* turns.endNext(address, mailbox(id))
          if (ended === undefined || ended.id === id) return ended?.reply
        }
      },
      Effect.ensuring(Effect.sync(() => working.delete(entityId))),
      (work) => oneAtATime.withPermit(work)
    )

    return ActorEntity.of({
      Deliver: ({ requestId }) => Effect.flatMap(workThrough(String(requestId)), orStored(String(requestId))),
      Resume: ({ payload }) => Effect.asVoid(workThrough(payload.through))
    })
  })

  const orStored = (id: string) => (reply: Reply | undefined) =>
    reply === undefined
      ? mailboxes.storedReply(id).pipe(
          Effect.tapError(() => Effect.sleep(timings.poll)),
          Effect.eventually,
          Effect.filterOrElse(Predicate.isNotUndefined, () => Effect.die("The reply has been pruned"))
        )
      : Effect.succeed(reply)

  yield* sharding.registerEntity(ActorEntity, activate, { concurrency: "unbounded", disableFatalDefects: true })
  yield* pollWhenWoken(signals)
  yield* Layer.build(
    MessageRetention.make({ entity: ActorEntity, retention: timings.retention, interval: timings.pruneEvery })
  )
  yield* resumeStranded(mailboxes, working).pipe(
    Effect.ignoreCause({ log: "Debug" }),
    Effect.delay(timings.strandedAfter / 2),
    Effect.forever,
    Effect.withTracerEnabled(false),
    Effect.forkScoped
  )
})

/**
 * The cluster hides a message for ten minutes once any runner has read it. A runner that thaws reads before it learns
 * that its shards have moved, and the answer to a read can be lost; no one would deliver those messages meanwhile.
 */
const resumeStranded = Effect.fnUntraced(function* (mailboxes: Mailboxes, working: ReadonlySet<string>) {
  const sharding = yield* Sharding
  const client = yield* ActorEntity.client
  for (const { key, shard, id } of yield* mailboxes.longRead) {
    if (working.has(key) || !sharding.hasShardId(ShardId.fromString(shard))) continue
    yield* Effect.forkChild(Effect.ignoreCause(client(key).Resume({ through: id })))
  }
})
