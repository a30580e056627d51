import * as Prompt from "effect/cli/Prompt"
import * as Effect from "effect/Effect"
import { plural } from "../../admin/words.ts"
import { CommandError } from "../output.ts"

/** Fails unless the person at the terminal agrees. */
export const confirmDeletion = Effect.fnUntraced(function* (count: number, noun: string, deleted: string) {
  if (count === 0) return
  const what = plural(count, noun)
  if (!process.stdin.isTTY || !process.stdout.isTTY) {
    return yield* new CommandError({ message: `This would delete ${what} for good. Add --yes to do that.` })
  }
  const agreed = yield* Prompt.run(Prompt.Confirm({ message: `Delete ${what} for good?` })).pipe(
    Effect.orElseSucceed(() => false)
  )
  if (!agreed) return yield* new CommandError({ message: `Nothing was ${deleted}.` })
})
