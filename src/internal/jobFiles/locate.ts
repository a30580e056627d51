import { existsSync, statSync } from "node:fs"
import { dirname, join, resolve } from "node:path"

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
