// The part of the example that has nothing to do with Millrace: finding, checksumming and compressing files.
import { createHash, randomUUID } from "node:crypto"
import { createReadStream, createWriteStream } from "node:fs"
import { mkdir, readdir, rename, rm, stat } from "node:fs/promises"
import { join, sep } from "node:path"
import { pipeline } from "node:stream/promises"
import { createGzip } from "node:zlib"

/** Every file under `folder` but outside `except`, with a version that changes when the file does. */
export async function listFiles(folder, except) {
  const files = []
  for (const entry of await readdir(folder, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name)
    if (entry.isDirectory() || path.startsWith(except + sep)) continue
    const stats = await stat(path).catch(() => undefined)
    files.push({ path, version: stats ? `${stats.size}-${stats.ctimeMs}` : "missing" })
  }
  return files
}

/** Writes the file to `output` as SHA256.gz. Doing so twice is harmless, as it must be for work outside the database. */
export async function compress(path, output, signal) {
  if (!(await stat(path)).isFile()) throw Object.assign(new Error("not a regular file"), { path })
  await mkdir(join(output, "drafts"), { recursive: true })
  const draft = join(output, "drafts", randomUUID())
  const hash = createHash("sha256")
  const source = createReadStream(path).on("data", (chunk) => hash.update(chunk))
  const target = createWriteStream(draft, { flush: true })
  await pipeline(source, createGzip(), target, { signal })
  const sha256 = hash.digest("hex")
  await rename(draft, join(output, `${sha256}.gz`))
  return { sha256, bytes: source.bytesRead, compressedBytes: target.bytesWritten }
}

/** Removes the half-written copies that a killed run leaves. */
export const removeDrafts = (output) => rm(join(output, "drafts"), { recursive: true, force: true })
