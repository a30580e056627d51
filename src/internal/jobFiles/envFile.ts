/** A project's `.env` file. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { parseEnv } from "node:util"
import { messageOf, type ProjectError, refusal } from "./error.ts"
import { findRoot, isFolder } from "./loader.ts"

/** A folder of that name is a Python environment. */
const read = (path: string): NodeJS.Dict<string> =>
  existsSync(path) && !isFolder(path)
    ? parseEnv(new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path)))
    : {}

const unreadable = (path: string, error: unknown) => refusal(`${path} cannot be read: ${messageOf(error)}.`)

export const readEnvFile = (root: string): Effect.Effect<NodeJS.Dict<string>, ProjectError> => {
  const path = join(root, ".env")
  return Effect.try({ try: () => read(path), catch: (error) => unreadable(path, error) })
}

/** Adds the variables of the project around `folder` to `process.env`. Those that are already set win. */
export const loadEnvFile = (folder: string): Effect.Effect<void, ProjectError> =>
  Effect.suspend(() => {
    const path = join(findRoot(folder) ?? folder, ".env")
    try {
      for (const [name, value] of Object.entries(read(path))) process.env[name] ??= value
      return Effect.void
    } catch (error) {
      // A service manager may have read it for a user who cannot. If no database is named, the config is refused.
      const denied = Predicate.hasProperty(error, "code") && error.code === "EACCES"
      return denied ? Effect.void : Effect.fail(unreadable(path, error))
    }
  })
