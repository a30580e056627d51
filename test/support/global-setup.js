import { cleanUp } from "./cleanup.js"
import { startPostgres } from "./postgres.js"
import { findPostgres } from "./programs.js"

// vitest prints failures with Map.groupBy, which Node 20 lacks.
Map.groupBy ??= (items, keyOf) => {
  const groups = new Map()
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item])
  return groups
}

/** Starts the server that the whole run shares. Test files learn of it through the environment. */
export async function setup() {
  // Millrace reads these, and a developer's own must never reach a test.
  for (const name of ["DATABASE_URL", "MILLRACE_ENABLED_QUEUES", "ARBITER_ENABLED_QUEUES"]) delete process.env[name]
  if (process.env.MILLRACE_TEST_DATABASE_URL || !findPostgres()) return
  // Nothing crashes this server, so it need not wait for the disk.
  const server = await startPostgres({ max_connections: 500, fsync: "off", full_page_writes: "off" })
  process.env.MILLRACE_TEST_DATABASE_URL = server.url
}

export const teardown = cleanUp
