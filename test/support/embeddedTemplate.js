// Makes an embedded database with the store's schema in the current folder, and ends once its server has shut down.
import * as Effect from "effect/Effect"
import { EmbeddedStore } from "millrace/embedded"
import { open } from "#internal/embedded/database.js"
import { isRunning, serverPid } from "./embedded.js"
import { until } from "./until.js"

const directory = process.cwd()
const database = await open(directory, { limits: { linger: 200 } })
await Effect.runPromise(Effect.provide(Effect.void, EmbeddedStore.layer({ directory })))
const pid = serverPid(directory)
database.close()
await until(() => !isRunning(pid))
