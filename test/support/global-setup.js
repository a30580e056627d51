import * as Effect from "effect/Effect"
import { PgStore } from "millrace/postgres"
import { cleanUp } from "./cleanup.js"
import { tempFolder } from "./folders.js"
import { freshDatabase, startPostgres } from "./postgres.js"
import { findPostgres } from "./programs.js"

// vitest prints failures with Map.groupBy, which Node 20 lacks.
Map.groupBy ??= (items, keyOf) => {
  const groups = new Map()
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item])
  return groups
}

/** Prepares what the whole run shares. Test files learn of it through the environment. */
export async function setup() {
  // Millrace reads these, and a developer's own must never reach a test.
  for (const name of ["DATABASE_URL", "MILLRACE_ENABLED_QUEUES", "ARBITER_ENABLED_QUEUES"]) delete process.env[name]
  // Tests reach no host that needs it, and with it every Node process parses all root certificates as it starts.
  delete process.env.NODE_EXTRA_CA_CERTS
  process.env.MILLRACE_TEST_SHARED_FOLDER = tempFolder()

  if (!process.env.MILLRACE_TEST_DATABASE_URL) {
    if (!findPostgres()) return
    // Nothing crashes this server, so it need not wait for the disk.
    const server = await startPostgres({ max_connections: 500, fsync: "off", full_page_writes: "off" })
    process.env.MILLRACE_TEST_DATABASE_URL = server.url
  }
  const template = await freshDatabase()
  await Effect.runPromise(Effect.provide(Effect.void, PgStore.layerUrl(template)))
  process.env.MILLRACE_TEST_TEMPLATE = new URL(template).pathname.slice(1)
}

export const teardown = cleanUp
