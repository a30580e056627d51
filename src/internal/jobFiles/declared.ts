/** The jobs that workers have declared, for a program that has no job files. */
import * as Effect from "effect/Effect"
import { JobStore } from "../../JobStore.ts"
import { queryOn } from "../store/postgres/connections.ts"
import { type DeclaredJob, readDeclared } from "../store/postgres/declared.ts"
import { show } from "../util/options.ts"
import { type Catalog, type Project, refusePush, type Stated } from "./catalog.ts"
import { asKey, definitionWithoutFile } from "./jobFile.ts"
import { nearest } from "./nearest.ts"

/** How long a job's queue and version are remembered, in milliseconds. */
const cachedFor = 5_000

const problemOf = (name: string, job: DeclaredJob, { key, version }: Stated): string | undefined => {
  if (version === undefined && job.version > 1)
    return `A worker has declared version ${job.version} of ${show(name)}, so give the version of the payload.`
  if (key === undefined && job.keyed) return `${show(name)} has perKey, so give the key of the payload.`
  return undefined
}

export const declaredCatalog = Effect.fnUntraced(function* ({ jobsDir }: Project) {
  const { sql, transactions } = yield* JobStore
  let known = new Map<string, DeclaredJob>()
  let readAt = -Infinity

  const find = Effect.fnUntraced(function* (name: string) {
    if (sql === undefined || (known.has(name) && performance.now() - readAt < cachedFor)) return known.get(name)
    // The embedded database would have a second connection wait for the caller's own transaction.
    const transaction = sql.singleSession ? yield* transactions.current : undefined
    known = yield* readDeclared(transaction?.query ?? queryOn(sql.client), sql.schema)
    readAt = performance.now()
    return known.get(name)
  })

  const catalog: Catalog = {
    definitionOf: Effect.fnUntraced(function* (name, stated) {
      const job = yield* find(name)
      if (job === undefined) {
        const meant = nearest(String(name), [...known.keys()])
        const hint = meant === undefined ? "Start a worker that has it first." : `The nearest is ${show(meant)}.`
        return yield* refusePush(
          `There is no job file in ${jobsDir}/, and no worker has declared a job named ${show(name)}. ${hint}`
        )
      }
      const problem = stated && problemOf(name, job, stated)
      if (problem) return yield* refusePush(problem)
      const { key, version = 1 } = stated ?? {}
      const bare = definitionWithoutFile(name, job.queue)
      return {
        ...bare,
        version,
        limits: { ...bare.limits, ordered: job.ordered || undefined },
        keyOf: key === undefined ? undefined : () => asKey(key)
      }
    }),
    listeningTo: () =>
      refusePush(`events.emit needs the job files, which say who listens, and there is none in ${jobsDir}/.`)
  }
  return catalog
})
