/** An actor's handlers, wrapped so that only JSON text goes in and comes out. */
import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Self } from "../../Actor.ts"
import { DeadLetter, Nack, Retry } from "../../Errors.ts"
import { aFunction, problemsOf, required, show } from "../util/options.ts"
import { type Definition, invalid, type MessageDefinition } from "./definition.ts"
import type { Message } from "./message.ts"

export type Handlers = Readonly<
  Record<string, (payload: unknown, self: Self<unknown>) => Effect.Effect<unknown, unknown, Scope.Scope>>
>

/** The handler failed with an error that its message declares. */
export class Refusal extends Data.TaggedError("Refusal")<{ readonly error: string; readonly cause: unknown }> {}

export interface Behaviour {
  readonly definition: Definition
  /** The services of the layer that the handlers were given to. */
  readonly context: Context.Context<never>
  /** Gives the reply, and the state if it was set. Fails with a `Refusal`, or with what went wrong. */
  readonly handle: (
    message: Message,
    state: string | undefined
  ) => Effect.Effect<{ readonly value: string; readonly state: string | undefined }, unknown>
}

/** Throws `InvalidDefinition`. */
export const checkHandlers = ({ name, messages }: Definition, handlers: Handlers): void => {
  const shape = Object.fromEntries([...messages.keys()].map((tag) => [tag, required(aFunction)]))
  const problems = problemsOf(shape, handlers, "handlers.")
  if (problems.length > 0) throw invalid(name, problems)
}

const retry = (what: string) => (problem: string) => new Retry({ reason: `${what}: ${problem}` })

const choosesOutcome = (error: unknown): boolean =>
  error instanceof Retry || error instanceof DeadLetter || error instanceof Nack

const refuseIfDeclared = (expected: MessageDefinition, cause: Cause.Cause<unknown>): Effect.Effect<never, unknown> => {
  const error = Cause.squash(cause)
  const declared = Cause.hasFails(cause) && !Cause.hasDies(cause) && expected.isDeclared(error)
  if (!declared || choosesOutcome(error)) return Effect.failCause(cause)
  return expected.error.encode(error).pipe(
    Effect.mapError(retry("The handler's error could not be stored")),
    Effect.flatMap((encoded) => Effect.fail(new Refusal({ error: encoded, cause: error })))
  )
}

export const toHandle = (definition: Definition, handlers: Handlers): Behaviour["handle"] =>
  Effect.fnUntraced(
    function* (message, stored) {
      const expected = definition.messages.get(message.tag)
      // Retried, since in a deploy the next runner may know it.
      if (expected === undefined) return yield* new Retry({ reason: `There is no message ${show(message.tag)}` })
      const payload = yield* Effect.mapError(
        expected.payload.decode(message.payload),
        (problem) => new DeadLetter({ reason: `The stored payload does not fit the schema: ${problem}` })
      )
      let isSet = false
      // Decoded afresh for each attempt, so a handler that changes the value in place and then fails leaves no trace.
      const self = {
        id: message.id,
        state: yield* Effect.mapError(
          definition.state.decode(stored ?? definition.initial),
          retry("The stored state does not fit the schema")
        ),
        set: (next: unknown) =>
          Effect.sync(() => {
            self.state = next
            isSet = true
          })
      }
      const result = yield* Effect.suspend(() => handlers[message.tag](payload, self)).pipe(
        Effect.scoped,
        Effect.catchCause((cause) => refuseIfDeclared(expected, cause))
      )
      const value = yield* Effect.mapError(expected.success.encode(result), retry("The reply could not be stored"))
      if (!isSet) return { value, state: undefined }
      const state = yield* Effect.mapError(definition.state.encode(self.state), retry("The state could not be stored"))
      return { value, state }
    },
    Effect.timeoutOrElse({
      duration: definition.maxDuration,
      orElse: () => new Retry({ reason: `The handler ran past its maxDuration of ${definition.maxDuration} ms` })
    })
  )
