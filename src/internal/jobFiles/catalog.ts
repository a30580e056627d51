/** The jobs of a project, by name and by event. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { type ForeignTransaction, InvalidPayload, type StoreError } from "../../Errors.ts"
import type { Definition } from "../job/definition.ts"
import { toNewJob } from "../job/enqueue.ts"
import { show } from "../util/options.ts"
import type { Settings } from "./config.ts"
import { messageOf, ProjectError, refusal } from "./error.ts"
import { cronOf, type JobFile, type Listing, type Read, readJob, readJobFile } from "./jobFile.ts"
import { defaultName, findJobFiles } from "./loader.ts"
import { nearest, respelt } from "./nearest.ts"

/** What job files need of the settings. */
export type Project = Pick<Settings, "root" | "jobsDir" | "limits" | "configName">

export const listJobFiles = ({ root, jobsDir }: Project): Effect.Effect<ReadonlyArray<string>, ProjectError> =>
  Effect.try({
    try: () => findJobFiles(root, jobsDir),
    catch: (error) => refusal(`The jobs folder cannot be read: ${messageOf(error)}`)
  })

/** Loads every job file, and fails with all their problems at once. */
export const loadJobFiles = (project: Project): Effect.Effect<ReadonlyArray<JobFile>, ProjectError> =>
  Effect.flatMap(listJobFiles(project), (files) => checkAll(files.map((file) => readJobFile(project, file))))

/** Checks definitions that a program gives by name, as it would the files that hold them. */
export const readJobs = (project: Project, jobs: object): Effect.Effect<ReadonlyArray<JobFile>, ProjectError> =>
  checkAll(Object.entries(jobs).map(([name, job]) => readJob(project, `jobs[${show(name)}]`, name, job)))

const checkAll = Effect.fnUntraced(function* (reads: ReadonlyArray<Effect.Effect<Read, ProjectError>>) {
  const jobs: Array<JobFile> = []
  const problems: Array<string> = []
  const fileByName = new Map<string, string>()
  for (const reading of reads) {
    const read = yield* Effect.result(reading)
    const job = Result.flatMap(read, ({ job }) => job)
    if (Result.isFailure(job)) problems.push(...job.failure.problems)
    else problems.push(...(yield* tickProblems(job.success)))
    if (Result.isSuccess(job)) jobs.push(job.success)
    if (Result.isFailure(read)) continue
    const { file, name } = read.success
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

/** The options that a push must give when there is no job file to derive them from. */
export interface Stated {
  readonly key?: string | number | undefined
  readonly version?: number | undefined
}

type Found<A> = Effect.Effect<A, InvalidPayload | ProjectError | StoreError | ForeignTransaction>

export interface Catalog {
  /** A job that can be pushed. `stated` is given when a payload goes with it. */
  readonly definitionOf: (name: string, stated?: Stated) => Found<Definition>
  /** Fails for an unknown event that differs from a known one only in case or separators. */
  readonly listeningTo: (event: string) => Found<ReadonlyArray<JobFile>>
}

export interface FileCatalog extends Catalog {
  readonly named: (name: string) => Found<JobFile>
}

export const refusePush = (message: string) => Effect.fail(new InvalidPayload({ message }))

const fromFiles = (named: FileCatalog["named"], listeningTo: Catalog["listeningTo"]): FileCatalog => ({
  named,
  listeningTo,
  definitionOf: (name, stated) =>
    Effect.flatMap(named(name), ({ file, definition }) =>
      (stated?.key ?? stated?.version) === undefined
        ? Effect.succeed(definition)
        : refusePush(`key and version are for a program with no job files. Here they come from ${file}: remove them.`)
    )
})

/** Loads a file when its job is first asked for, unless it is among `loaded`. */
export const makeCatalog = (
  project: Project,
  listings: ReadonlyArray<Listing>,
  loaded: ReadonlyArray<JobFile>
): FileCatalog => {
  const byName = new Map(listings.map((listing) => [listing.name, listing]))
  const byFile = new Map(loaded.map((job) => [job.file, job]))
  const knownEvents = listings.flatMap(({ events }) => events)

  const load = ({ file }: Listing): Effect.Effect<JobFile, ProjectError> => {
    const known = byFile.get(file)
    if (known !== undefined) return Effect.succeed(known)
    return readJobFile(project, file).pipe(
      Effect.flatMap(({ job }) => Effect.fromResult(job)),
      Effect.tap((job) => Effect.sync(() => byFile.set(file, job)))
    )
  }

  return fromFiles(
    (name) => {
      const listing = byName.get(name)
      if (listing === undefined) return refusePush(unknownJob(project, name, listings))
      if (!listing.continuous) return load(listing)
      return refusePush(`${show(name)} is a continuous job, which runs by itself and cannot be pushed.`)
    },
    (event) => {
      const listeners = listings.filter(({ events }) => events.includes(event))
      const meant = listeners.length > 0 ? undefined : respelt(event, knownEvents)
      if (meant === undefined) return Effect.forEach(listeners, load)
      return refusePush(`No job listens to the event ${show(event)}. Did you mean ${show(meant)}?`)
    }
  )
}

export const catalogOf = (project: Project, jobs: ReadonlyArray<JobFile>): FileCatalog =>
  makeCatalog(project, jobs, jobs)

/** Loads only the file whose path is the job's name. For an event, or a name that matches no path, it loads them all. */
export const lazyCatalog = (project: Project, files: ReadonlyArray<string>): FileCatalog => {
  const found = new Map<string, JobFile>()
  let whole: FileCatalog | undefined
  const all = Effect.suspend(() =>
    whole ? Effect.succeed(whole) : Effect.map(loadJobFiles(project), (jobs) => (whole ??= catalogOf(project, jobs)))
  )
  const find = Effect.fnUntraced(function* (name: string) {
    const atPath = whole ? [] : files.filter((file) => defaultName(project.jobsDir, file) === name)
    const jobs = yield* checkAll(atPath.map((file) => readJobFile(project, file)))
    const job = yield* (jobs.some((each) => each.name === name) ? catalogOf(project, jobs) : yield* all).named(name)
    found.set(name, job)
    return job
  })
  return fromFiles(
    (name) => {
      const job = found.get(name)
      return job ? Effect.succeed(job) : find(name)
    },
    (event) => Effect.flatMap(all, ({ listeningTo }) => listeningTo(event))
  )
}

const unknownJob = ({ jobsDir }: Project, name: string, listings: ReadonlyArray<Listing>): string => {
  const names = listings.filter(({ continuous }) => !continuous).map((listing) => listing.name)
  const meant = nearest(String(name), names)
  const hint = meant === undefined ? `Add a file for it to ${jobsDir}/.` : `The nearest is ${show(meant)}.`
  return `There is no job named ${show(name)}. ${hint}`
}
