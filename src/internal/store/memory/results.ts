/** Reads how jobs have ended. */
import * as Effect from "effect/Effect"
import { outcomesPage } from "../constants.ts"
import type { ProducerStore } from "../Store.ts"
import { isLive, jobFor, type Row, type State } from "./state.ts"
import { endingOf, watchers } from "./transitions.ts"

/** The position of the first dependency with a greater id. */
const positionAfter = (row: Row, id: number): number => {
  let low = 0
  for (let step = 2 ** 30; step >= 1; step /= 2) if (row.needs[low + step - 1]?.id <= id) low += step
  return low
}

export const makeResults = (state: State): Pick<ProducerStore, "awaitEnd" | "outcomes" | "list"> => ({
  awaitEnd: (id) =>
    Effect.suspend(() => {
      const row = jobFor(state, id)
      if (row === undefined || !isLive(row)) return Effect.succeed(row && endingOf(row))
      return Effect.callback(
        (resume) => {
          const waiting = watchers.get(row) ?? new Set()
          const tell = (): void => {
            const ending = endingOf(row)
            waiting.delete(tell)
            // Later, so that the waiter does not run in the middle of the transition.
            resume(Effect.as(Effect.yieldNow, ending))
          }
          watchers.set(row, waiting.add(tell))
          return Effect.sync(() => waiting.delete(tell))
        },
        { blockedOn: row }
      )
    }),

  outcomes: (id, name, afterId) =>
    Effect.sync(() => {
      const row = state.jobs.get(id)
      if (row === undefined) return []
      const page = []
      for (
        let at = positionAfter(row, Number(afterId ?? 0));
        at < row.needs.length && page.length < outcomesPage;
        at++
      ) {
        const { listed, outcome } = row.needs[at]
        if (listed && outcome && (name === undefined || outcome.name === name)) page.push(outcome)
      }
      return page
    }),

  list: (name) =>
    Effect.sync(() =>
      [...state.jobs.values()]
        .filter((row) => row.name === name)
        .toSorted((a, b) => a.id - b.id)
        .map((row) => ({
          id: String(row.id),
          state: row.state,
          payload: row.payload,
          version: row.version,
          attempts: row.attempts
        }))
    )
})
