import * as Cache from "effect/Cache"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"

const quick = Duration.millis(25)
const longest = Duration.seconds(10)

/** A quick read is not cached. A slow one is cached long enough that its query runs at most a tenth of the time. */
const lifetime = (took: Duration.Duration) =>
  Duration.isLessThan(took, quick) ? Duration.zero : Duration.min(Duration.times(took, 10), longest)

/** Lets viewers share reads, so that ten of them cost the database no more than one. */
export const makeReadCache = Effect.fnUntraced(function* () {
  const caches: Array<Effect.Effect<void>> = []

  const share = Effect.fnUntraced(function* <K, A, E>(read: (key: K) => Effect.Effect<A, E>) {
    const cache = yield* Cache.makeWith((key: K) => Effect.timed(read(key)), {
      capacity: 100,
      timeToLive: (exit) => (Exit.isSuccess(exit) ? lifetime(exit.value[0]) : Duration.zero)
    })
    caches.push(Cache.invalidateAll(cache))
    return (key: K) => Effect.map(Cache.get(cache, key), ([, answer]) => answer)
  })

  /** Whoever makes a change sees it in their next read. */
  const changing = <A, E>(change: Effect.Effect<A, E>) => Effect.ensuring(change, Effect.all(caches))

  return { share, changing }
})
