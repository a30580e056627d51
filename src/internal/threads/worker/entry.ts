/** The first module of every worker thread. */
import * as NodeWorkerRunner from "@effect/platform-node/NodeWorkerRunner"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { WorkerRunnerPlatform } from "effect/workers/WorkerRunner"
import { workerData } from "node:worker_threads"
import * as Link from "../link.ts"
import { packCause } from "../portable.ts"
import { HostRpcs, type Note, type Offered, type Setup, ThreadRpcs } from "../protocol.ts"
import { ThreadShare } from "../share.ts"
import { forwarding } from "../telemetry.ts"
import { forwardConsole, watchChildren } from "./process.ts"
import * as Runner from "./runner.ts"

const mainThread = 0

/** How long a child process that was sent a signal gets to exit, in a thread that closes in good order. */
const childPatience = 2_000

const main = Effect.gen(function* () {
  const { seats, share }: Setup = workerData
  const port = yield* (yield* WorkerRunnerPlatform).start<Link.Message | Note, Link.Message | Offered>()
  const note = (message: Note) => port.sendUnsafe(mainThread, message)
  forwardConsole(note)
  const reap = watchChildren()

  // Node's own report of the error travels by another port, and could overtake the outcomes sent before it.
  process.on("uncaughtException", (error) => {
    note({ _tag: "Dying", cause: packCause(Cause.die(error)) })
    process.exit(1)
  })

  const context = Context.add(forwarding(note), ThreadShare, share)
  const runner = Runner.make({
    seats,
    context,
    send: note,
    hostFor: (from): Runner.Host => ({
      ask: (question) => link.client.Ask({ from, question }),
      tell: (news) => note({ _tag: "Told", from, news })
    })
  })
  const handlers = ThreadRpcs.toLayer({
    Abort: runner.abort,
    Drain: runner.drain,
    Ping: () => Effect.void,
    Reap: () => reap(0),
    Close: () => Effect.andThen(Effect.provideContext(runner.close, context), reap(childPatience))
  })
  const link = yield* Link.make({
    calls: HostRpcs,
    serves: ThreadRpcs,
    send: (message) => port.send(mainThread, message)
  }).pipe(Effect.provide(handlers))

  yield* port.run((_, message) => (message._tag === "Offered" ? runner.offer(message.offers) : link.receive(message)))
})

await Effect.runPromise(main.pipe(Effect.scoped, Effect.provide(NodeWorkerRunner.layer)))
