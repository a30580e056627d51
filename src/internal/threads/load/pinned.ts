/**
 * Keeps a process on one version of its code. The main thread remembers the sources that it has loaded, and a thread that
 * finds one of them edited loads the remembered ones.
 */
import fs from "node:fs"
import Module, { type LoadHookContext } from "node:module"
import { fileURLToPath } from "node:url"
import { getEnvironmentData, setEnvironmentData } from "node:worker_threads"

type Pinned = Map<string, { readonly source: string; readonly stamp: string }>

const key = "millrace/pinned"

/** Node gives each new thread a copy of what its parent has set. */
let inherited = getEnvironmentData(key) as Pinned | undefined

const own: Pinned = new Map()

const stampOf = (file: string): string | undefined => {
  const stats = fs.statSync(file, { throwIfNoEntry: false })
  return stats?.isFile() ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : undefined
}

/** A file that is pinned already stays as it was, since this thread does not evaluate it again either. */
export const pin = (files: Iterable<string>): void => {
  for (const file of files) {
    const stamp = own.has(file) ? undefined : stampOf(file)
    if (stamp !== undefined) own.set(file, { source: fs.readFileSync(file, "utf8"), stamp })
  }
  setEnvironmentData(key, own)
}

/** Changes nothing in the thread until a file has been edited. */
export const usePinned = (): void => {
  const pinned = inherited
  if (pinned === undefined || [...pinned].every(([file, { stamp }]) => stampOf(file) === stamp)) return
  inherited = undefined
  initialize(pinned)
  if (Module.registerHooks === undefined) Module.register(import.meta.url, { data: pinned })
  else Module.registerHooks({ load })
}

let served: Pinned | undefined

/** A hook of `Module.register`, as `load` is. It replaces `readFileSync`, with which Node and tsx read CommonJS. */
export const initialize = (pinned: Pinned): void => {
  served = pinned
  const { readFileSync } = fs
  const read = (...args: Parameters<typeof readFileSync>) =>
    (args[1] === "utf8" ? pinned.get(String(args[0]))?.source : undefined) ?? readFileSync(...args)
  Object.assign(fs, { readFileSync: read })
}

/** The source goes down the chain of hooks in place of the file's, so tsx compiles it whichever was registered first. */
export const load = <A>(url: string, context: LoadHookContext, next: (url: string, context: object) => A): A => {
  const isModule = url.startsWith("file:") && !context.format?.startsWith("commonjs")
  const source = isModule ? served?.get(fileURLToPath(url))?.source : undefined
  return next(url, source === undefined ? context : { ...context, source })
}
