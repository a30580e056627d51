import * as Effect from "effect/Effect"

/** A command's handler that is loaded only when the command is chosen, which keeps the bin quick to start. */
export const lazily =
  <Input, E, R>(load: () => Promise<(input: Input) => Effect.Effect<void, E, R>>) =>
  (input: Input) =>
    Effect.flatMap(Effect.promise(load), (handler) => handler(input))
