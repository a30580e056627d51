/** `ctx.outcomes`. */
import * as Effect from "effect/Effect"
import { JobStore } from "../../../JobStore.ts"
import { namesOf } from "../../job/definition.ts"
import { resultOf } from "../../job/result.ts"
import { erasedReason } from "../../store/constants.ts"
import type { Ending, StoredPayload } from "../../store/model.ts"
import { fromJson, resultCodec } from "../payload.ts"
import type { Outcome } from "../types.ts"
import type { Caller } from "./caller.ts"

const toOutcome = (ending: Ending & StoredPayload, name: string): Effect.Effect<Outcome> => {
  const { id, state, reason } = ending
  if (reason === erasedReason && ending.payload === undefined)
    return Effect.succeed({ id, name, state: "erased", payload: undefined, reason })
  const payload = fromJson(ending.payload)
  const failed = state === "completed" ? "no-result" : state === "dead" ? "dead" : "cancelled"
  return Effect.match(resultOf(resultCodec, ending), {
    onSuccess: (result): Outcome => ({ id, name, state: "completed", payload, result }),
    onFailure: ({ reason }): Outcome => ({ id, name, state: failed, payload, reason })
  })
}

/** Reads a page at a time. A job's former names count as its own. A continuous job has no `id`, and no outcomes. */
export async function* outcomesOf(
  { resources, run }: Caller,
  id: string | undefined,
  name: string | undefined
): AsyncIterable<Outcome> {
  if (id === undefined) return
  const names = name === undefined ? [undefined] : namesOf(await run(resources.catalog.definitionOf(name))).toReversed()
  for (const each of names) {
    const pageAfter = (last: string | undefined) =>
      JobStore.use(({ producer }) => producer.outcomes(id, each, last)).pipe(
        Effect.flatMap(Effect.forEach((ending) => toOutcome(ending, name ?? ending.name))),
        run
      )
    for (let page = await pageAfter(undefined); page.length > 0; page = await pageAfter(page.at(-1)?.id)) yield* page
  }
}
