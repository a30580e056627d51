/** Finds a project's root, config and job files, and loads one of them. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { loadModule } from "../threads/load.ts"
import { refusal } from "./error.ts"
import { loadProblem } from "./loadError.ts"

export const jobsFolder = "jobs"

export const embeddedFolder = ".millrace"

const configNames = ["millrace", "arcway"].map((name) =>
  ["js", "ts", "mjs", "cjs", "mts", "cts"].map((extension) => `${name}.config.${extension}`)
)

/** The config files in `folder`: those named for Millrace if there are any, else those named for Arcway. */
export const configFilesIn = (folder: string): ReadonlyArray<string> =>
  configNames
    .map((names) => names.filter((name) => existsSync(join(folder, name))))
    .find((found) => found.length > 0) ?? []

/**
 * The project that `start` is in: the nearest folder with a config file, else the nearest with `jobs/` or
 * `.millrace/`. The search ends at a package.json, so a package never works another's jobs.
 */
export const findRoot = (start: string): string | undefined => {
  const folders = upToPackage(resolve(start))
  return (
    folders.find((folder) => configFilesIn(folder).length > 0) ??
    folders.find((folder) => isFolder(join(folder, jobsFolder)) || isFolder(join(folder, embeddedFolder)))
  )
}

const upToPackage = (folder: string): ReadonlyArray<string> =>
  existsSync(join(folder, "package.json")) || dirname(folder) === folder
    ? [folder]
    : [folder, ...upToPackage(dirname(folder))]

export const isFolder = (path: string): boolean => existsSync(path) && statSync(path).isDirectory()

export const script = /\.([cm]?[jt]s|[jt]sx)$/i
export const notAJob = /\.(test|spec)\.|\.d\.[cm]?ts$/i
const isHidden = (name: string) => name.startsWith("_") || name.startsWith(".") || name === "node_modules"

/** The job files of a project, as sorted paths from its root with forward slashes. */
export const findJobFiles = (root: string, jobsDir: string): Array<string> =>
  isFolder(join(root, jobsDir)) ? walk(root, jobsDir, []).toSorted() : []

/** Follows links, but never into a folder that it is already inside. */
const walk = (root: string, folder: string, above: ReadonlyArray<string>): Array<string> => {
  const real = realpathSync.native(join(root, folder))
  if (above.includes(real)) return []
  return readdirSync(real)
    .filter((name) => !isHidden(name))
    .flatMap((name) => {
      if (isFolder(join(real, name))) return walk(root, `${folder}/${name}`, [...above, real])
      return script.test(name) && !notAJob.test(name) ? [`${folder}/${name}`] : []
    })
}

/** Composed Unicode, so that a name is the same whichever way the file system spells it. */
export const defaultName = (jobsDir: string, file: string): string =>
  file
    .slice(jobsDir.length + 1)
    .replace(script, "")
    .normalize()

/** The default export of one of the project's files. */
export const loadDefault = (root: string, file: string) => {
  const path = join(root, file)
  const load = Effect.tryPromise({
    try: async () => (await loadModule(path)).default,
    catch: (error) => refusal(loadProblem(root, file, error))
  })
  const hint = Effect.logWarning(
    `${file} is still loading. If it imports the module that awaits start() or a push of this job, each waits for the other for ever: ` +
      "use ctx in the job instead."
  )
  return Effect.acquireUseRelease(
    Effect.forkChild(Effect.interruptible(Effect.delay(hint, "10 seconds"))),
    () => load,
    Fiber.interrupt
  )
}
