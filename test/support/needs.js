import { relative } from "node:path"
import { expect } from "vitest"
import { root } from "./folders.js"
import { findChromium, findPostgres, findProgram } from "./programs.js"

const requirements = {
  postgres: { find: () => process.env.MILLRACE_TEST_DATABASE_URL, install: "postgresql" },
  "postgres-server": { find: findPostgres, install: "postgresql" },
  redis: { find: () => findProgram("redis-server"), install: "redis-server" },
  pgbouncer: { find: () => findProgram("pgbouncer"), install: "pgbouncer" },
  openssl: { find: () => findProgram("openssl"), install: "openssl" },
  chromium: { find: findChromium, install: "chromium-headless-shell" }
}

/**
 * Whether all of these are on the machine, for `describe.runIf(needs("postgres"))`. If not, it says which file is
 * skipping tests and why; under CI it throws instead. "postgres" is the shared server, and "postgres-server" the
 * binaries that `startPostgres` runs.
 */
export function needs(...names) {
  const missing = names.filter((name) => !requirements[name].find())
  if (missing.length === 0) return true
  const file = relative(root, expect.getState().testPath)
  const packages = new Set(missing.map((name) => requirements[name].install))
  const reason = `tests in ${file} need ${missing.join(" and ")}: install ${[...packages].join(" and ")}`
  if (process.env.CI) throw new Error(`Nothing may be skipped under CI, and ${reason}`)
  process.stderr.write(`SKIPPED: ${reason}\n`)
  return false
}
