/** The jobs of a project, by name and by event. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import { InvalidPayload } from "../../Errors.ts"
import { toNewJob } from "../job/enqueue.ts"
import { show } from "../util/options.ts"
import { messageOf, ProjectError, refusal } from "./error.ts"
import { cronOf, type JobFile, type Known, type Listing, readJobFile } from "./jobFile.ts"
import { findJobFiles } from "./loader.ts"
import { nearest, respelt } from "./nearest.ts"

/** Loads every job file, and fails with all their problems at once. */
export const loadJobFiles = Effect.fnUntraced(function* (root: string, limits?: Known) {
  const files = yield* Effect.try({
    try: () => findJobFiles(root),
    catch: (error) => refusal(`The jobs folder cannot be read: ${messageOf(error)}`)
  })
  const jobs: Array<JobFile> = []
  const problems: Array<string> = []
  const fileByName = new Map<string, string>()
  for (const file of files) {
    const read = yield* Effect.result(readJobFile(root, file, limits))
    const job = Result.flatMap(read, ({ job }) => job)
    if (Result.isFailure(job)) problems.push(...job.failure.problems)
    else problems.push(...(yield* tickProblems(job.success)))
    if (Result.isSuccess(job)) jobs.push(job.success)
    if (Result.isFailure(read)) continue
    const { name } = read.success
    const other = fileByName.get(name)
    if (other === undefined) fileByName.set(name, file)
    else problems.push(`${file}: the name ${show(name)} is also that of ${other}. Rename one.`)
  }
  return problems.length > 0 ? yield* new ProjectError({ problems }) : jobs
})

/** A tick has no payload. Without this check every tick would be skipped, the first perhaps a month from now. */
const tickProblems = ({ file, options, definition }: JobFile): Effect.Effect<ReadonlyArray<string>> =>
  cronOf(options) === undefined
    ? Effect.succeed([])
    : Effect.match(toNewJob(definition, undefined), {
        onSuccess: () => [],
        onFailure: () => [
          `${file}: a scheduled run has no payload, which its payload schema or perKey.key refuses. ` +
            "Make the payload optional, or give it a default."
        ]
      })

export interface Catalog {
  /** A job that can be pushed. */
  readonly named: (name: string) => Effect.Effect<JobFile, InvalidPayload | ProjectError>
  /** Fails for an unknown event that differs from a known one only in case or separators. */
  readonly listeningTo: (event: string) => Effect.Effect<ReadonlyArray<JobFile>, InvalidPayload | ProjectError>
}

/** Loads a file when its job is first asked for, unless it is among `loaded`. */
export const makeCatalog = (
  root: string,
  listings: ReadonlyArray<Listing>,
  loaded: ReadonlyArray<JobFile>,
  limits?: Known
): Catalog => {
  const byName = new Map(listings.map((listing) => [listing.name, listing]))
  const byFile = new Map(loaded.map((job) => [job.file, job]))
  const knownEvents = listings.flatMap(({ events }) => events)
  // Files that load together would each evaluate a TypeScript module that they share.
  const oneAtATime = Semaphore.makeUnsafe(1)

  const load = ({ file }: Listing): Effect.Effect<JobFile, ProjectError> => {
    const known = byFile.get(file)
    if (known !== undefined) return Effect.succeed(known)
    return readJobFile(root, file, limits).pipe(
      Effect.flatMap(({ job }) => Effect.fromResult(job)),
      Effect.tap((job) => Effect.sync(() => byFile.set(file, job))),
      oneAtATime.withPermit
    )
  }

  return {
    named: (name) => {
      const listing = byName.get(name)
      if (listing?.continuous === false) return load(listing)
      const message = listing
        ? `${show(name)} is a continuous job, which runs by itself and cannot be pushed.`
        : unknown(name, listings)
      return Effect.fail(new InvalidPayload({ message }))
    },
    listeningTo: (event) => {
      const listeners = listings.filter(({ events }) => events.includes(event))
      const meant = listeners.length > 0 ? undefined : respelt(event, knownEvents)
      if (meant === undefined) return Effect.forEach(listeners, load)
      const message = `No job listens to the event ${show(event)}. Did you mean ${show(meant)}?`
      return Effect.fail(new InvalidPayload({ message }))
    }
  }
}

export const catalogOf = (root: string, jobs: ReadonlyArray<JobFile>): Catalog => makeCatalog(root, jobs, jobs)

/**
 * Loads the files without waiting for them. A job file may import the very module that is awaiting `connect()`, and
 * neither could finish while it waited for the other.
 */
export const catalogInBackground = Effect.fnUntraced(function* (root: string, limits: Known) {
  const loading = yield* loadJobFiles(root, limits).pipe(
    Effect.map((jobs) => catalogOf(root, jobs)),
    Effect.tapError(({ message }) => Effect.logError(`Nothing can be pushed. ${message}`)),
    Effect.forkScoped
  )
  const catalog: Catalog = {
    named: (name) => Effect.flatMap(Fiber.join(loading), ({ named }) => named(name)),
    listeningTo: (event) => Effect.flatMap(Fiber.join(loading), ({ listeningTo }) => listeningTo(event))
  }
  return catalog
})

const unknown = (name: string, listings: ReadonlyArray<Listing>): string => {
  const names = listings.filter(({ continuous }) => !continuous).map((listing) => listing.name)
  const meant = nearest(String(name), names)
  const hint = meant === undefined ? "Add a file for it to jobs/." : `The nearest is ${show(meant)}.`
  return `There is no job named ${show(name)}. ${hint}`
}
