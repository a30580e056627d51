import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Effect, Layer } from "effect"
import { Actor } from "millrace/cluster"
import { EmbeddedStore } from "millrace/embedded"
import { Bank } from "./bank.js"
import { customers } from "./customers.js"

const Everything = Bank.pipe(
  Layer.provideMerge(Actor.layer({ mode: "single" })),
  Layer.provide(EmbeddedStore.layer({ directory: ".millrace/bank" }))
)

customers.pipe(Effect.provide(Everything), NodeRuntime.runMain)
