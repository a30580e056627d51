import { copyFileSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs"
import { basename, join } from "node:path"
import { fileURLToPath } from "node:url"
import { root } from "./folders.js"
import { run } from "./processes.js"

const commits = { "0.1.0": "6041858" }

/** The folder of an earlier release, built from this repository's history the first time that it is asked for. */
export async function builtRelease(version) {
  // Under node_modules, so that it finds this checkout's dependencies.
  const cache = join(root, "node_modules/.cache")
  const folder = join(cache, `millrace-${version}`)
  if (existsSync(folder)) return folder
  mkdirSync(cache, { recursive: true })
  const cwd = mkdtempSync(`${folder}-`)
  const paths = ["src", "examples", "package.json", "tsconfig.json"]
  await run("git", ["archive", "--output", join(cwd, "source.tar"), commits[version], ...paths], { cwd: root })
  await run("tar", ["-xf", "source.tar"], { cwd })
  await run(join(root, "node_modules/.bin/tsc"), ["-p", ".", "--noCheck", "--declaration", "false"], { cwd })
  if (existsSync(folder)) rmSync(cwd, { recursive: true })
  else renameSync(cwd, folder)
  return folder
}

/** A copy of a script, in which `millrace` is that release. It can import no file beside it. */
export async function underRelease(version, script) {
  const copy = join(await builtRelease(version), basename(fileURLToPath(script)))
  copyFileSync(script, copy)
  return copy
}
