/** `run --watch`. A process cannot unload a module, so the worker is a child process, replaced after each change. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { fork } from "node:child_process"
import { type FSWatcher, readdirSync, watch as watchFolder } from "node:fs"
import { join, relative } from "node:path"
import { messageOf } from "../jobFiles/error.ts"
import { findRoot, isFolder, notAJob, script } from "../jobFiles/loader.ts"
import { CommandError } from "./output.ts"
import { startedWith } from "./root.ts"
import { Signals } from "./signals.ts"

const variable = "MILLRACE_WATCHED"

/** Whether this process is the worker of a `run --watch`. */
export const isWatched = process.env[variable] !== undefined

// The watcher stops its worker by closing their channel. That works on Windows too, and when the watcher is killed.
if (isWatched) {
  delete process.env[variable]
  const stop = () => process.emit("SIGTERM", "SIGTERM")
  if (process.connected) process.once("disconnect", stop)
  else setImmediate(stop)
}

/** An editor or a checkout writes in several steps. */
const quietPeriod = "150 millis"

const settingsFiles = /^(\.env|package\.json|tsconfig.*\.json)$/

const isSource = (name: string): boolean =>
  settingsFiles.test(name) || (script.test(name) && !notAJob.test(name) && !name.startsWith("."))

const isSkipped = (name: string): boolean => name === "node_modules" || name.startsWith(".")

/** One watcher for each folder. Node's `recursive` cannot leave out node_modules, and would hit the system's limit. */
const watchSources = (root: string, onChange: (path: string) => void) => {
  const watchers = new Map<string, FSWatcher>()
  const hasSources = new Set<string>()

  const add = (folder: string, isNew: boolean): void => {
    const watcher = watchFolder(folder, (_, name) => name && onEvent(folder, name))
    watchers.set(
      folder,
      watcher.on("error", () => remove(folder))
    )
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      if (entry.isDirectory() && !isSkipped(entry.name)) add(join(folder, entry.name), isNew)
      else if (isSource(entry.name) && hasSources.add(folder) && isNew) onChange(join(folder, entry.name))
    }
  }
  const remove = (folder: string): void => {
    for (const [path, watcher] of watchers) {
      if (relative(folder, path).startsWith("..")) continue
      watcher.close()
      watchers.delete(path)
      if (hasSources.delete(path)) onChange(path)
    }
  }
  const onEvent = (folder: string, name: string): void => {
    const path = join(folder, name)
    if (isSource(name) && hasSources.add(folder)) onChange(path)
    try {
      if (!isFolder(path)) return watchers.has(path) ? remove(path) : undefined
      if (!watchers.has(path) && !isSkipped(name)) add(path, true)
    } catch {
      // It was removed again at once.
      remove(path)
    }
  }

  return Effect.acquireRelease(
    Effect.try({
      try: () => add(root, false),
      catch: (error) => new CommandError({ message: `Cannot watch ${root}: ${messageOf(error)}` })
    }),
    () => Effect.sync(() => watchers.forEach((watcher) => watcher.close()))
  )
}

/** Runs a worker until it exits. On interruption it tells the worker to stop, and waits until it has. */
const runWorker = Effect.callback<void>((resume) => {
  const { cwd, env } = startedWith
  const child = fork(process.argv[1], process.argv.slice(2), { cwd, env: { ...env, [variable]: "1" } })
  const ended = new Promise((resolve) => child.once("exit", resolve).once("error", resolve))
  void ended.then(() => resume(Effect.void))
  return Effect.promise(() => (child.connected && child.disconnect(), ended))
})

export const watch = Effect.fnUntraced(function* ({ drain }: { readonly drain: boolean }) {
  if (drain) return yield* new CommandError({ message: "--drain ends and --watch goes on. Give one of them." })
  const root = findRoot(process.cwd()) ?? process.cwd()
  const changed = yield* Latch.make()
  let latest = ""
  yield* watchSources(root, (path) => ((latest = path), changed.openUnsafe()))
  const signalled = yield* (yield* Signals).take

  // Ctrl-C reaches the worker too, and its exit may be seen before the signal.
  const waiting = Effect.delay(Effect.logWarning("The worker has stopped. It starts again after a change"), quietPeriod)
  const once = Effect.gen(function* () {
    yield* Effect.raceFirst(
      runWorker.pipe(Effect.andThen(waiting), Effect.andThen(Effect.never)),
      Effect.andThen(changed.await, () => Effect.logInfo(`${relative(root, latest)} has changed: reloading`))
    )
    while (changed.isOpen()) yield* Effect.andThen(changed.close, Effect.sleep(quietPeriod))
  })
  yield* Effect.raceFirst(Effect.forever(once), signalled)
}, Effect.scoped)
