import { randomUUID } from "node:crypto"
import * as fs from "node:fs/promises"
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path"
import { Stream } from "node:stream"
import { show } from "../../util/options.ts"
import type { Files } from "../types.ts"

const draftPrefix = ".millrace-draft-"

/** With a `refusal`, every call rejects with it. */
export const makeFiles = (root: string, signal: AbortSignal, refusal?: string): Files => {
  /** Where `path` really is, with every link followed. */
  const locate = async (path: string) => {
    if (refusal !== undefined) throw new Error(refusal)
    signal.throwIfAborted()
    if (typeof path !== "string" || path.includes("\0")) throw new TypeError(`files: ${show(path)} is not a path.`)
    const written = resolve(root, path)
    if (isWithin(root, written)) {
      const real = await followLinks(written)
      if (isWithin(await followLinks(root), real)) return real
    }
    throw new Error(`files: ${show(path)} leads outside files.root. Give a path inside ${root}.`)
  }

  const locateFile = async (path: string) => {
    const real = await locate(path)
    if ((await unlessMissing(fs.stat(real)))?.isDirectory() || real === (await followLinks(root))) {
      throw new Error(`files: ${show(path)} is a folder. Give the path of a file.`)
    }
    return real
  }

  const list = async (folder: string): Promise<Array<string>> => {
    const found: Array<Array<string>> = []
    const entries = await unlessMissing(fs.readdir(await locate(folder), { withFileTypes: true }))
    for (const entry of entries ?? []) {
      const path = relative(root, resolve(root, folder, entry.name)).replaceAll(sep, "/")
      if (entry.isDirectory()) found.push(await list(path))
      else if (entry.isFile() ? !entry.name.startsWith(draftPrefix) : await leadsToFile(path)) found.push([path])
    }
    return found.flat()
  }

  const leadsToFile = (link: string) =>
    locate(link)
      .then(fs.stat)
      .then(
        (target) => target.isFile(),
        () => false
      )

  function read(path: string): Promise<Buffer>
  function read(path: string, encoding: BufferEncoding): Promise<string>
  async function read(path: string, encoding?: BufferEncoding): Promise<Buffer | string> {
    // Node would take an object for its own options, among them flags that empty the file.
    if (encoding != null && !Buffer.isEncoding(encoding)) {
      throw new TypeError(`files.read: the encoding must be a name such as "utf8", but is ${show(encoding)}.`)
    }
    return fs.readFile(await locateFile(path), encoding ?? null)
  }

  return {
    read,
    write: async (path, data) => {
      // A stream may fail before it is read, and with no listener that would end the process. Reading it then throws.
      if (data instanceof Stream) data.on("error", () => {})
      await writeWhole(await locateFile(path), data, signal)
    },
    list: async (folder = ".") => (await list(folder)).toSorted(),
    exists: async (path) => (await unlessMissing(fs.stat(await locate(path)))) !== undefined,
    delete: async (path) => {
      await locateFile(path)
      // A link is removed itself, not its target, so its own folder must be inside too.
      const entry = join(await locate(dirname(path)), basename(path))
      return (await unlessMissing(fs.unlink(entry).then(() => true))) ?? false
    }
  }
}

/** Writes beside the target and renames, flushed first: a job that was acknowledged has left a whole file. */
export const writeWhole = async (path: string, data: Parameters<Files["write"]>[1], signal: AbortSignal) => {
  await fs.mkdir(dirname(path), { recursive: true })
  const draft = join(dirname(path), draftPrefix + randomUUID())
  const mode = (await unlessMissing(fs.stat(path)))?.mode
  try {
    await fs.writeFile(draft, data, { signal, flush: true, mode })
    signal.throwIfAborted()
    await fs.rename(draft, path)
  } catch (error) {
    await fs.rm(draft, { force: true })
    throw error
  }
}

const isWithin = (root: string, path: string): boolean => {
  const steps = relative(root, path)
  return steps.split(sep)[0] !== ".." && !isAbsolute(steps)
}

const mostLinks = 40

/** Like `realpath`, but also for a path that does not exist yet, or a link to one. */
const followLinks = async (path: string, followed = 0): Promise<string> => {
  const real = await unlessMissing(fs.realpath(path))
  if (real !== undefined) return real
  if (followed > mostLinks) throw new Error(`files: the links at ${path} go round in a circle.`)
  const entry = join(await followLinks(dirname(path), followed), basename(path))
  const isLink = (await unlessMissing(fs.lstat(entry)))?.isSymbolicLink()
  return isLink ? followLinks(resolve(dirname(entry), await fs.readlink(entry)), followed + 1) : entry
}

const unlessMissing = <A>(operation: Promise<A>): Promise<A | undefined> =>
  operation.catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT" || error.code === "ENOTDIR") return undefined
    throw error
  })
