/** Some native addons load in one thread only. Without this check a worker would start well and then fail every job. */
import * as Effect from "effect/Effect"
import { createRequire } from "node:module"
import { join } from "node:path"
import { Worker } from "node:worker_threads"
import type { Settings } from "./config.ts"
import { messageOf, type ProjectError, refusal } from "./error.ts"
import type { JobFile } from "./jobFile.ts"

const trial = `
  import { parentPort, workerData } from "node:worker_threads"
  const { loadModule } = await import(workerData.loader)
  for (const [index, path] of workerData.paths.entries()) {
    parentPort.postMessage(index)
    await loadModule(path)
  }
  parentPort.postMessage("loaded")`

/** Loads the files in a thread of its own, but only if this process has loaded an addon. */
export const checkAddons = (settings: Settings, jobs: ReadonlyArray<JobFile>): Effect.Effect<void, ProjectError> =>
  Effect.callback((resume) => {
    const hasAddon = Object.keys(createRequire(import.meta.url).cache).some((file) => file.endsWith(".node"))
    if (!hasAddon) return resume(Effect.void)
    const files = [settings.configFile ?? [], jobs.flatMap((job) => (job.continuous ? [] : job.file))].flat()
    const paths = files.map((file) => join(settings.root, file))
    const worker = new Worker(new URL(`data:text/javascript,${encodeURIComponent(trial)}`), {
      workerData: { loader: new URL("../threads/load.js", import.meta.url).href, paths },
      stdout: true,
      stderr: true
    })
    let loading = 0
    let result: Effect.Effect<void, ProjectError> | undefined
    const refuse = (reason: string) =>
      Effect.fail(
        refusal(
          `${files[loading]} loads on the main thread, but not in a worker thread: ${reason}\n` +
            "If it uses a native addon that supports only one thread, upgrade that, or run handlers inline with " +
            `jobs: { workerPoolSize: 0 } in ${settings.configName}.`
        )
      )
    worker.on("message", (message) => {
      if (typeof message === "number") loading = message
      if (message !== "loaded") return
      result = Effect.void
      void worker.terminate()
    })
    worker.on("error", (error) => (result ??= refuse(messageOf(error))))
    worker.on("exit", (code) => resume(result ?? refuse(`it exits with code ${code}.`)))
    return Effect.sync(() => void worker.terminate())
  })
