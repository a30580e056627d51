/** What a worker thread loads to run job files. Module state here is the thread's own. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { type FileCatalog, makeCatalog } from "./catalog.ts"
import { loadSettings } from "./config.ts"
import { makeResources, type Resources } from "./ctx/resources.ts"
import { setUp } from "./hooks.ts"
import type { Listing } from "./jobFile.ts"
import { logStrayRejections } from "./logger.ts"
import { handlerOf } from "./poolEntries.ts"

export interface ThreadArgs {
  readonly root: string
  readonly listings: ReadonlyArray<Listing>
  readonly name: string
  /** Of all the queues together, which is the most jobs that one thread can be running. */
  readonly slots: number
}

let shared: { readonly resources: Resources; readonly catalog: FileCatalog } | undefined

const oneAtATime = Semaphore.makeUnsafe(1)

/** The config is read again rather than sent, since it may hold functions. */
const sharedResources = Effect.fnUntraced(function* ({ root, listings, slots }: ThreadArgs) {
  if (shared !== undefined) return shared
  const settings = yield* loadSettings(root)
  // The `db` pool may grow until each job in the thread has a transaction.
  const tasksPerThread = Math.min(settings.tasksPerThread ?? slots, slots)
  const catalog = makeCatalog(settings, listings, [])
  const resources = yield* makeResources({ ...settings, tasksPerThread }, catalog, { services: yield* setUp(settings) })
  yield* logStrayRejections
  return (shared = { resources, catalog })
}, oneAtATime.withPermit)

export default Effect.fnUntraced(function* (args: ThreadArgs) {
  const { resources, catalog } = yield* sharedResources(args)
  return handlerOf(resources, yield* catalog.named(args.name))
})
