/** Definitions only. Each command loads its work when it is chosen, which keeps the bin quick to start. */
import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"

const init = Command.make("init", {}, () =>
  Effect.flatMap(
    Effect.promise(() => import("./init.ts")),
    (module) => module.init(process.cwd())
  )
).pipe(Command.withDescription("Create a working project in this folder, overwriting nothing"))

export const commands = [init] as const
