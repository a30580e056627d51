import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"

/** `npx` passes on the Ctrl-C that the terminal has sent us too, so two signals this close together are one. */
const echoMs = 300

export class Signals extends Context.Service<
  Signals,
  {
    /** From now on the first signal does not interrupt the command. Returns an effect that waits for that signal. */
    readonly take: Effect.Effect<Effect.Effect<void>>
  }
>()("millrace/internal/cli/Signals") {}

/** Runs a command under SIGINT and SIGTERM: the first interrupts it, and a second exits at once. */
export const untilSignalled = <A, E, R>(command: Effect.Effect<A, E, R>) =>
  Effect.suspend(() => {
    const interruption = Deferred.makeUnsafe<void>()
    let recipient = interruption
    let firstAt: number | undefined
    const onSignal = () => {
      firstAt ??= performance.now()
      if (performance.now() - firstAt > echoMs) process.exit(130)
      Deferred.doneUnsafe(recipient, Effect.void)
    }
    process.on("SIGINT", onSignal).on("SIGTERM", onSignal)
    const take = Effect.sync(() => Deferred.await((recipient = Deferred.makeUnsafe())))
    return Effect.raceFirst(
      Effect.provideService(command, Signals, { take }),
      Effect.andThen(Deferred.await(interruption), Effect.interrupt)
    )
  })
