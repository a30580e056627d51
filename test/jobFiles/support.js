import { join } from "node:path"
import { vi } from "vitest"
import {
  defer,
  embeddedFolder,
  migratedDatabase,
  query,
  root,
  runNode,
  startNode,
  tempProject,
  writeFiles
} from "../support/index.js"

export const tsx = join(root, "node_modules/tsx/dist/cli.mjs")

export const bin = join(root, "dist/bin.js")

/** Whatever the machine has set, a test's project starts from none of these. */
export const cleanEnv = {
  DATABASE_URL: undefined,
  NODE_ENV: undefined,
  MILLRACE_ENABLED_QUEUES: undefined,
  MILLRACE_LOG_LEVEL: undefined,
  PGSSLMODE: undefined,
  OTEL_EXPORTER_OTLP_ENDPOINT: undefined
}

/** A project in a temporary folder. `env` applies to all its commands. */
export function makeProject(files = {}, env = {}) {
  const folder = tempProject(files)
  const optionsOf = (options = {}) => ({ cwd: folder, ...options, env: { ...cleanEnv, ...env, ...options.env } })
  return {
    folder,
    write: (more) => writeFiles(folder, more),
    /** Runs a command to its end. Gives `{ code, stdout, stderr }`. */
    cli: (args, options) => runNode(bin, args, optionsOf(options)),
    spawn: (args, options) => startNode(bin, args, { ipc: false, ...optionsOf(options) }),
    /** Runs one of the project's own scripts to its end. */
    node: (script, options) => runNode(join(folder, script), [], optionsOf(options)),
    tsx: (script, options) => runNode(tsx, [script], optionsOf(options)),
    startNode: (script, options) => startNode(join(folder, script), [], { ipc: false, ...optionsOf(options) })
  }
}

/** What loading job files needs of a project's settings, for a folder with no config. */
export const projectAt = (folder) => ({ root: folder, jobsDir: "jobs", limits: {}, configName: "millrace.config.js" })

export const jsonLines = (text) =>
  text
    .split("\n")
    .filter((line) => line !== "")
    .map((line) => JSON.parse(line))

/** The text of a config file. */
export const configFile = (config) => `export default ${JSON.stringify(config)}`

/** Job files from their options as source text: `{ a: "{ handler: () => 1 }" }`. They may throw the three outcomes. */
export const jobFiles = (jobs) =>
  Object.fromEntries(
    Object.entries(jobs).map(([name, options]) => [`jobs/${name}.js`, `${preamble}\nexport default ${options}\n`])
  )

const preamble = `import { DeadLetter, Nack, Retry } from "millrace/app"
import { once } from "node:events"
import { setTimeout as sleep } from "node:timers/promises"
import { isMainThread, threadId } from "node:worker_threads"`

/** A project on a database of its own, unless `config` names one. Also gives its `url`, and its jobs' `rows()`. */
export async function projectWith(jobs, config = {}, files = {}) {
  const embedded = config.database?.embedded
  const url = embedded ? undefined : await migratedDatabase()
  const database = { connection: url, ...config.database }
  const project = makeProject({
    ...jobFiles(jobs),
    "millrace.config.js": configFile({ ...config, database }),
    ...files
  })
  if (embedded) embeddedFolder(join(project.folder, embedded))
  return { ...project, url, rows: () => query(url, "select * from millrace.jobs order by id") }
}

/** Opens the project in this process, silently, with `start` or `connect`. It is stopped at clean-up. */
export async function openApp(open, { folder }) {
  vi.stubEnv("MILLRACE_LOG_LEVEL", "none")
  const app = await open({ root: folder })
  defer(() => app.stop())
  return app
}

/** Pushes a job and gives its result. */
export const call = async (app, ...push) => app.queue.wait((await app.queue.push(...push)).id)
