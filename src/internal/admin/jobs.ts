/** Lists and finds jobs, and cancels or promotes one. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { StoreError } from "../../Errors.ts"
import { type AdminStore, type Listed, type Position, sampleSize, type StoredJob } from "../store/admin.ts"
import { JobFilter, Lookup } from "../store/adminFilters.ts"
import { type JobPage, JobSummary, type State, states } from "../store/adminModel.ts"
import type { ProducerStore } from "../store/Store.ts"
import { show } from "../util/options.ts"
import { InvalidInput, NotFound, Refused } from "./errors.ts"
import { checker, refuseForeignTransaction } from "./input.ts"

const checkFilter = checker(JobFilter)

const toCursor = ({ job, position }: Listed): string => `${job.state}.${position.endedAt}.${position.id}`

const badCursor = () => new InvalidInput({ message: "The cursor is not the `next` of a page with this filter." })

/** The states that are still to be listed, and where to continue in the first of them. */
const resume = (
  wanted: ReadonlyArray<State>,
  cursor: string | undefined
): Effect.Effect<{ left: ReadonlyArray<State>; after?: Position }, InvalidInput> => {
  if (cursor === undefined) return Effect.succeed({ left: wanted })
  const [, state, endedAt, id] = /^([a-z]+)\.(\d{1,16})\.(\d{1,18})$/.exec(cursor) ?? []
  const index = wanted.findIndex((each) => each === state)
  return index === -1 ? Effect.fail(badCursor()) : Effect.succeed({ left: wanted.slice(index), after: { endedAt, id } })
}

const search = Effect.fnUntraced(function* (
  store: AdminStore,
  text: string,
  { limit = 50, cursor, error, group, diedBy, ...filter }: JobFilter
) {
  if ((error ?? group ?? diedBy) !== undefined) {
    return yield* new InvalidInput({
      message: "A search cannot go with error, group or diedBy. It looks in errors too."
    })
  }
  if (cursor !== undefined && !/^\d{1,18}$/.test(cursor)) return yield* badCursor()
  const { jobs, readTo } = yield* store.search(text, filter, cursor, limit)
  return { jobs, next: readTo?.id ?? null, ...(readTo && { searchedTo: readTo.enqueuedAt }) }
})

export const list = Effect.fnUntraced(function* (
  store: AdminStore,
  input: JobFilter
): Effect.fn.Return<JobPage, InvalidInput | StoreError> {
  const { search: text, ...given } = yield* checkFilter(input)
  if (text !== undefined) return yield* search(store, text, given)
  const { state, limit = 50, cursor, ...filter } = given
  const onlyDead = (filter.error ?? filter.group ?? filter.diedBy) !== undefined
  const wanted = states.filter((each) => each === (state ?? each) && (!onlyDead || each === "dead"))
  const { left, after } = yield* resume(wanted, cursor)

  if (left.length === 0) return { jobs: [], next: null }

  // One more than the limit shows that there is a next page.
  const found = yield* store.list(left, filter, after, limit + 1)
  const page = found.slice(0, limit)
  return { jobs: page.map(({ job }) => job), next: found.length > limit ? toCursor(page[limit - 1]) : null }
})

/** History has no index on keys, so only a search finds an ended job by its key. */
export const lookUp = Effect.fnUntraced(function* (
  store: AdminStore,
  input: string
): Effect.fn.Return<ReadonlyArray<JobSummary>, InvalidInput | StoreError> {
  const { text } = yield* checker(Lookup)({ text: input })
  const byId = yield* store.job(text.replace(/^#/, ""))
  const tagged = yield* store.search("", { tag: text }, undefined, sampleSize)
  const keyed = yield* store.list(["running", "waiting", "dead"], { key: text }, undefined, sampleSize)
  const found = [
    ...(byId ? [{ job: Struct.pick(byId, Struct.keys(JobSummary.fields)), field: "id" } as const] : []),
    ...tagged.jobs.map((job) => ({ job, field: "tag" }) as const),
    ...keyed.map(({ job }) => ({ job, field: "key" }) as const)
  ]
  return Arr.dedupeWith(found, (a, b) => a.job.id === b.job.id).map(({ job, field }) => ({
    ...job,
    match: { field, excerpt: text }
  }))
})

export const find = Effect.fnUntraced(function* (
  store: AdminStore,
  id: string
): Effect.fn.Return<StoredJob, NotFound | StoreError> {
  const job = yield* store.job(id)
  if (job !== undefined) return job
  return yield* new NotFound({
    message: `There is no job ${show(id)}. It was never enqueued, or has been pruned or purged.`
  })
})

/** Fails with the reason that a change to a job did not apply. */
export const refuse = (store: AdminStore, id: string, explain: (job: StoredJob) => string) =>
  Effect.flatMap(find(store, id), (job) => Effect.fail(new Refused({ message: `Job ${id} ${explain(job)}.` })))

export const cancel = Effect.fnUntraced(function* (store: AdminStore, producer: ProducerStore, id: string) {
  const cancelled = yield* refuseForeignTransaction(producer.cancel(id))
  if (cancelled) return
  return yield* refuse(store, id, ({ state }) =>
    state === "running"
      ? "is already being cancelled"
      : `is ${state}, and only a waiting or running job can be cancelled`
  )
})

export const promote = Effect.fnUntraced(function* (store: AdminStore, id: string) {
  if (yield* store.promote(id)) return
  return yield* refuse(store, id, ({ state, waits }) =>
    state === "waiting"
      ? `${waits ? "is a suspended run" : "is due already"}: ask \`why\` what it waits for`
      : `is ${state}, and only a waiting job can be promoted`
  )
})
