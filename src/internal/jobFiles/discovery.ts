import { readdirSync, realpathSync } from "node:fs"
import { join } from "node:path"
import { isFolder, jobsFolder } from "./locate.ts"

const script = /\.[cm]?[jt]s$/i
const notAJob = /\.(test|spec)\.|\.d\.[cm]?ts$/i
const isHidden = (name: string) => name.startsWith("_") || name.startsWith(".") || name === "node_modules"

/** The job files of a project, as sorted paths from its root with forward slashes. */
export const findJobFiles = (root: string): Array<string> =>
  isFolder(join(root, jobsFolder)) ? walk(root, jobsFolder, []).toSorted() : []

/** Follows links, but never into a folder that it is already inside. */
const walk = (root: string, folder: string, above: ReadonlyArray<string>): Array<string> => {
  const real = realpathSync(join(root, folder))
  if (above.includes(real)) return []
  return readdirSync(real)
    .filter((name) => !isHidden(name))
    .flatMap((name) => {
      if (isFolder(join(real, name))) return walk(root, `${folder}/${name}`, [...above, real])
      return script.test(name) && !notAJob.test(name) ? [`${folder}/${name}`] : []
    })
}

/** Composed Unicode, so that a name is the same whichever way the file system spells it. */
export const defaultName = (file: string): string =>
  file
    .slice(jobsFolder.length + 1)
    .replace(script, "")
    .normalize()
