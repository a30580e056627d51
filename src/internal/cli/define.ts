/** Helpers for defining commands and their flags. */
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"

export const toggle = (name: string, description: string) =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(false))

export const optional = <A>(flag: Flag.Flag<A>, description: string) =>
  flag.pipe(Flag.withDescription(description), Flag.withDefault(undefined))

export const jsonFlag = toggle("json", "Print JSON")

/** A command's handler that is loaded only when the command is chosen, which keeps the bin quick to start. */
export const lazily =
  <Input, E, R>(load: () => Promise<(input: Input) => Effect.Effect<void, E, R>>) =>
  (input: Input) =>
    Effect.flatMap(Effect.promise(load), (handler) => handler(input))
