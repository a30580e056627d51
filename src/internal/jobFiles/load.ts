import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import { join } from "node:path"
import { stripVTControlCharacters } from "node:util"
import { loadModule } from "../threads/load.ts"
import { messageOf, refusal } from "./error.ts"

/** The default export of one of the project's files. */
export const loadDefault = (root: string, file: string) => {
  const path = join(root, file)
  const load = Effect.tryPromise({
    try: async () => (await loadModule(path)).default,
    catch: (error) => refusal(`${file}${lineIn(path, error)} does not load: ${firstLine(messageOf(error))}`)
  })
  const hint = Effect.logWarning(
    `${file} is still loading. If it imports the module that awaits start(), each waits for the other for ever: ` +
      "use ctx in the job instead."
  )
  return Effect.acquireUseRelease(
    Effect.forkChild(Effect.interruptible(Effect.delay(hint, "10 seconds"))),
    () => load,
    Fiber.interrupt
  )
}

/** Both a stack trace and the loader's syntax errors give a place as `path:line:column`. */
const lineIn = (path: string, error: unknown): string => {
  const stack = Predicate.isError(error) ? (error.stack ?? "") : ""
  const line = /^\d+/.exec(stack.split(`${path}:`)[1] ?? "")
  return line === null ? "" : `:${line[0]}`
}

const firstLine = (message: string): string => stripVTControlCharacters(message).trim().split("\n")[0].trim()
