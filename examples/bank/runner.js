import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Layer } from "effect"
import { Actor } from "millrace/cluster"
import { Bank } from "./bank.js"
import { Database } from "./database.js"

const port = Number(process.argv[2])

Bank.pipe(
  Layer.provide(Actor.layer({ mode: "runner", port })),
  Layer.provide(Database),
  Layer.launch,
  NodeRuntime.runMain
)
