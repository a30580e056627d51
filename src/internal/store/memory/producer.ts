import * as Effect from "effect/Effect"
import { outcomesPage } from "../constants.ts"
import type { ProducerStore } from "../Store.ts"
import { onCommit } from "../transactions.ts"
import { makeEnqueue, stagedIn } from "./enqueue.ts"
import { isLive, type Row, type State } from "./state.ts"
import { detach, end, endingOf, newRow, recordFailure, watchers } from "./transitions.ts"

const cancel = (state: State, row: Row | undefined): void => {
  if (row?.state === "running") {
    row.cancelled = true
    state.signals.send({ topic: "cancel", subject: row.queue })
  } else if (row?.state === "waiting") {
    detach(state, row)
    row.token = undefined
    end(state, row, "cancelled")
    state.signals.send({ topic: "jobs", subject: row.queue })
  }
}

/** The position of the first dependency with a greater id. */
const positionAfter = (row: Row, id: number): number => {
  let low = 0
  for (let step = 2 ** 30; step >= 1; step /= 2) if (row.needs[low + step - 1]?.id <= id) low += step
  return low
}

export const makeProducer = (state: State): ProducerStore => ({
  enqueue: makeEnqueue(state),

  insertDead: (job, failure) =>
    Effect.suspend(() => {
      const row = newRow(state, ++state.lastId, job)
      const insertDead = (): void => {
        recordFailure(state, row, failure)
        state.jobs.set(String(row.id), Object.assign(row, { attempts: 1, reason: failure.message }))
        end(state, row, "dead")
      }
      return Effect.as(onCommit(state.transactions, insertDead), String(row.id))
    }),

  cancel: Effect.fnUntraced(function* (id, name) {
    const transaction = yield* state.transactions.current
    const staged = transaction && stagedIn(state, transaction)
    const row = state.jobs.get(id)
    const found = row === undefined ? staged?.names.get(id) : isLive(row) && !row.cancelled ? row.name : undefined
    if (found === undefined || found !== (name ?? found)) return false
    const isFirst = !staged?.cancelled.has(id)
    staged?.cancelled.add(id)
    // Even if it is not the first: the earlier one's savepoint may have rolled back.
    yield* onCommit(state.transactions, () => cancel(state, state.jobs.get(id)))
    return isFirst
  }),

  awaitEnd: (id) =>
    Effect.suspend(() => {
      const row = state.jobs.get(id)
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
        if (listed && outcome?.name === name) page.push(outcome)
      }
      return page
    }),

  list: (name) =>
    Effect.sync(() =>
      [...state.jobs.values()]
        .filter((row) => row.name === name)
        .toSorted((a, b) => a.id - b.id)
        .map((row) => ({ id: String(row.id), state: row.state, payload: row.payload, attempts: row.attempts }))
    )
})
