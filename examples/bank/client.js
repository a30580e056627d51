import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Effect, Layer } from "effect"
import { Actor } from "millrace/cluster"
import { customers } from "./customers.js"
import { Database } from "./database.js"

customers.pipe(Effect.provide(Layer.provide(Actor.layer({ mode: "client" }), Database)), NodeRuntime.runMain)
