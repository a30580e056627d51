/** Wake-ups for a shard's runner. They travel as the store's signals. */
import * as ShardId from "effect/cluster/ShardId"
import { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import type { Signals } from "../../store/signals.ts"
import { makeAlarm } from "../../util/alarm.ts"

const topic = "actors"

/** Only a hint: runners poll too. */
export const wake = (signals: Signals, shard: ShardId.ShardId): Effect.Effect<void> =>
  Effect.sync(() => signals.send({ topic, subject: shard.toString() }))

/** Looks for messages whenever one of this process's shards is woken. The pool of message jobs does the listening. */
export const pollWhenWoken = Effect.fnUntraced(function* (signals: Signals) {
  const sharding = yield* Sharding
  const alarm = makeAlarm()
  yield* signals.subscribe(topic, ({ subject }) => {
    if (subject === undefined || sharding.hasShardId(ShardId.fromString(subject))) alarm.ring()
  })
  yield* alarm.wait().pipe(Effect.andThen(sharding.pollStorage), Effect.forever, Effect.forkScoped)
})
