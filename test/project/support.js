import { join } from "node:path"
import { root, runNode, startNode, tempProject } from "../support/index.js"

export const bin = join(root, "dist/bin.js")

/** Whatever the machine has set, a test's project starts from none of these. */
export const cleanEnv = {
  DATABASE_URL: undefined,
  NODE_ENV: undefined,
  MILLRACE_ENABLED_QUEUES: undefined,
  MILLRACE_LOG_LEVEL: undefined,
  OTEL_EXPORTER_OTLP_ENDPOINT: undefined
}

/** A project in a temporary folder. `env` applies to all its commands. */
export function makeProject(files = {}, env = {}) {
  const folder = tempProject(files)
  const optionsOf = (options = {}) => ({ cwd: folder, ...options, env: { ...cleanEnv, ...env, ...options.env } })
  return {
    folder,
    /** Runs a command to its end. Gives `{ code, stdout, stderr }`. */
    cli: (args, options) => runNode(bin, args, optionsOf(options)),
    spawn: (args, options) => startNode(bin, args, { ipc: false, ...optionsOf(options) }),
    /** Runs one of the project's own scripts to its end. */
    node: (script, options) => runNode(join(folder, script), [], optionsOf(options))
  }
}

export const jsonLines = (text) =>
  text
    .split("\n")
    .filter((line) => line !== "")
    .map((line) => JSON.parse(line))
