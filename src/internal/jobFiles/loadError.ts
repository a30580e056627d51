/** Says why a file does not load, and which file is at fault. */
import * as Predicate from "effect/Predicate"
import { spawnSync } from "node:child_process"
import { readFileSync, realpathSync } from "node:fs"
import { join, sep } from "node:path"
import { pathToFileURL } from "node:url"
import { stripVTControlCharacters } from "node:util"
import { isLibrary, moduleSyntax, scan } from "../threads/load/scan.ts"
import { messageOf } from "./error.ts"

const longestMessage = 4_000

export const loadProblem = (root: string, file: string, error: unknown): string => {
  const folder = realpathSync(root)
  const stack = Predicate.isError(error) ? (error.stack ?? "") : ""
  const place = placeIn(folder, stack) ?? (error instanceof SyntaxError ? placeOfBadSyntax(folder, file) : undefined)
  const subject =
    place === undefined
      ? `${file} does not load`
      : place.startsWith(`${file}:`)
        ? `${place} does not load`
        : `${file} does not load, because of ${place}`
  const message = stripVTControlCharacters(messageOf(error))
    .replace(/^Transform failed with 1 error:\n.*?: ERROR: /, "")
    .replace(/Top-level await is currently not supported with the "cjs" output format/, topLevelAwait)
    .trim()
    .slice(0, longestMessage)
  return `${subject}: ${message.replaceAll("\n", "\n    ")}`
}

const topLevelAwait =
  'top-level await needs an ES module. Put "type": "module" in package.json, or use the extension .mts or .mjs.'

/** The first of the project's files that the text names with a line, as a stack trace and a compiler's error both do. */
const placeIn = (folder: string, text: string): string | undefined => {
  const [url, path] = [`${pathToFileURL(folder).href}/`, folder + sep]
  for (const line of text.split("\n")) {
    const prefix = line.includes(url) ? url : path
    const [, name, number] = /^([^:?]+)[^:]*:(\d+)/.exec(line.split(prefix)[1] ?? "") ?? []
    if (name === undefined) continue
    const file = prefix === url ? decodeURIComponent(name) : name.replaceAll(sep, "/")
    if (!isLibrary(join(folder, file))) return `${file}:${number}`
  }
  return undefined
}

/** Node gives the place of an ES module's syntax error only when it prints the error itself. */
const placeOfBadSyntax = (folder: string, file: string): string | undefined => {
  for (const path of scan(join(folder, file)).files) {
    const input = readFileSync(path, "utf8")
    const args = ["--check", `--input-type=${moduleSyntax.test(input) ? "module" : "commonjs"}`]
    const { stderr } = spawnSync(process.execPath, args, { input, encoding: "utf8", env: {} })
    const line = /^\[stdin\]:(\d+)/m.exec(stderr ?? "")?.[1]
    if (line !== undefined) return placeIn(folder, `${path}:${line}`)
  }
  return undefined
}
