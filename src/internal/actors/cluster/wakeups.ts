/** Wake-ups for a shard's runner. They travel as the store's signals, for a queue that no pool can be named. */
import * as ShardId from "effect/cluster/ShardId"
import { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import type { Signals } from "../../store/signals.ts"
import { makeAlarm } from "../../util/alarm.ts"

const marker = "actors,"

/** Only a hint: runners poll too. */
export const wake = (signals: Signals, shard: ShardId.ShardId): Effect.Effect<void> =>
  Effect.sync(() => signals.send({ kind: "jobs", queue: marker + shard.toString() }))

/** Looks for messages whenever one of this process's shards is woken. The pool of message jobs does the listening. */
export const pollWhenWoken = Effect.fnUntraced(function* (signals: Signals) {
  const sharding = yield* Sharding
  const alarm = makeAlarm()
  yield* signals.subscribe(({ queue }) => {
    if (queue?.startsWith(marker) && sharding.hasShardId(ShardId.fromString(queue.slice(marker.length)))) alarm.ring()
  })
  yield* alarm.wait().pipe(Effect.andThen(sharding.pollStorage), Effect.forever, Effect.forkScoped)
})
