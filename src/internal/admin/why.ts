import * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import type { AdminStore } from "../store/admin.ts"
import type { Why } from "../store/adminModel.ts"
import type { JournalStore } from "../store/journal.ts"
import type { NotFound } from "./errors.ts"
import { find } from "./jobs.ts"
import { ended, holding, reasonsOfSuspended, reasonsOfWaiting, running } from "./reasons.ts"
import { stepsOf } from "./runs.ts"
import { handlersOf } from "./status.ts"

/** Reads the facts about a job from the store. reasons.ts turns them into reasons. */
export const why = Effect.fnUntraced(function* (
  store: AdminStore,
  journal: JournalStore,
  id: string
): Effect.fn.Return<Why, NotFound | StoreError> {
  while (true) {
    const job = yield* find(store, id)
    if (job.state === "dead")
      return { id, state: job.state, reasons: [ended(job), ...holding(yield* store.heldUpBy(id))] }
    if (job.state !== "waiting" && job.state !== "running") return { id, state: job.state, reasons: [ended(job)] }

    const [workers, controls, now] = yield* Effect.all([store.workers, store.controls, store.now])
    const pools = workers.filter(({ queue }) => queue === job.queue)
    const handler = handlersOf(pools, job.name).at(-1)
    if (job.state === "running") {
      const { worker } = yield* store.relations(id)
      return { id, state: job.state, reasons: [running(job, worker, handler !== undefined)] }
    }

    const names = yield* store.namesOf(job.name)
    const override = names.map((name) => controls.overrides.get(name)).find(Boolean) ?? {}
    const limits = { ...handler?.limits, ...override }
    const obstacles = yield* store.obstacles(id, { ...limits, shared: handler?.shared })
    // It has started or ended since it was read above.
    if (obstacles === undefined) continue

    const paused = controls.paused.includes(job.queue)
    const facts = { ...obstacles, job, now, paused, workers, limits, override, ordered: handler?.ordered ?? false }
    const waits = job.waits ? stepsOf(job, yield* journal.read(id)).filter(({ state }) => state === "waiting") : []
    const reasons =
      waits.length > 0 ? reasonsOfSuspended(facts, waits, new Set(obstacles.deadJobs.ids)) : reasonsOfWaiting(facts)
    return { id, state: job.state, reasons }
  }
})
