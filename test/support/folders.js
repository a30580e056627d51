import { mkdirSync, mkdtempSync, realpathSync, symlinkSync, writeFileSync } from "node:fs"
import { rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { fileURLToPath } from "node:url"
import { defer, ifAbandoned } from "./cleanup.js"

/** The root of the checkout. */
export const root = join(dirname(fileURLToPath(import.meta.url)), "../..")

/** A new folder outside the checkout, holding `files` (`{ "jobs/a.js": text }`). */
export function tempFolder(files = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "millrace-")))
  // The pause lets the processes that write here be ended first.
  const dismiss = ifAbandoned('sleep 1; rm -rf "$1"', folder)
  defer(async () => {
    await rm(folder, { recursive: true, force: true, maxRetries: 10 })
    dismiss()
  })
  writeFiles(folder, files)
  return folder
}

/** A temporary ES module project in which `millrace`, and the checkout's `packages`, can be imported. */
export function tempProject(files = {}, packages = ["effect", "@effect", "zod", "drizzle-orm", "pino", "@sentry"]) {
  const folder = tempFolder({ "package.json": '{ "type": "module" }\n', ...files })
  const modules = join(folder, "node_modules")
  mkdirSync(modules, { recursive: true })
  symlinkSync(root, join(modules, "millrace"))
  for (const name of packages) symlinkSync(join(root, "node_modules", name), join(modules, name))
  return folder
}

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    writeFileSync(join(folder, name), content)
  }
}
