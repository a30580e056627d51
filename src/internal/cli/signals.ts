import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"

/** `npx` passes on the Ctrl-C that the terminal has sent us too, so two signals this close together are one. */
const echoMs = 300

/** Says what the first signal does. By default it interrupts the command. */
export class Signals extends Context.Service<
  Signals,
  {
    /** Waits for the first signal. While anyone waits, the signal interrupts nothing. */
    readonly first: Effect.Effect<void>
  }
>()("millrace/internal/cli/Signals") {}

/** Runs a command under SIGINT and SIGTERM: the first asks it to stop, and a second exits at once. */
export const untilSignalled = <A, E, R>(command: Effect.Effect<A, E, R>) =>
  Effect.suspend(() => {
    const asked = Deferred.makeUnsafe<void>()
    const unheard = Deferred.makeUnsafe<void>()
    let waiting = 0
    let firstAt: number | undefined
    const onSignal = () => {
      if (firstAt !== undefined && performance.now() - firstAt > echoMs) process.exit(130)
      if (firstAt === undefined) Deferred.doneUnsafe(waiting > 0 ? asked : unheard, Effect.void)
      firstAt ??= performance.now()
    }
    process.on("SIGINT", onSignal).on("SIGTERM", onSignal)
    const first = Effect.acquireUseRelease(
      Effect.sync(() => waiting++),
      () => Deferred.await(asked),
      () => Effect.sync(() => waiting--)
    )
    return Effect.raceFirst(
      Effect.provideService(command, Signals, { first }),
      Effect.andThen(Deferred.await(unheard), Effect.interrupt)
    )
  })
