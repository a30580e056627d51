/** One worker thread, as the main thread holds it. */
import * as NodeWorker from "@effect/platform-node/NodeWorker"
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as RpcClient from "effect/rpc/RpcClient"
import { CloseTimeout, WorkerPlatform } from "effect/workers/Worker"
import type { WorkerError } from "effect/workers/WorkerError"
import { Worker } from "node:worker_threads"
import * as Link from "../link.ts"
import { unpackCause } from "../portable.ts"
import { type Address, type Answer, HostRpcs, type Note, type Offered, type Setup, ThreadRpcs } from "../protocol.ts"
import { makeMirror } from "../telemetry.ts"
import type { Peer } from "./task.ts"

export interface Thread {
  /** A call that is unanswered when the thread ends is interrupted. */
  readonly client: RpcClient.FromGroup<typeof ThreadRpcs>
  readonly send: (offered: Offered) => Effect.Effect<void, WorkerError>
  /** Waits until the thread has ended and all that it sent has been read, and says why it ended. */
  readonly ended: Effect.Effect<Error>
  readonly terminate: Effect.Effect<void>
}

export interface Options {
  readonly setup: Setup
  readonly contextOf: (task: number | undefined) => Context.Context<never>
  /** `undefined` for a task that has ended. */
  readonly peerOf: (address: Address) => Peer | undefined
  readonly onAnswer: (id: number, answer: Answer) => void
}

// A thread inherits the process's flags, and under `--input-type` Node refuses a file as its entry.
const entryModule = new URL(
  `data:text/javascript,${encodeURIComponent(`import ${JSON.stringify(new URL("../worker/entry.js", import.meta.url))}`)}`
)

/** Left to itself, V8 keeps up to 128 MB of room for new objects in each busy thread. The heap's limit is unchanged. */
const resourceLimits = { maxYoungGenerationSizeMb: 24 }

const asError = (cause: Cause.Cause<unknown>): Error => Cause.prettyErrors(cause)[0] ?? new Error("It was interrupted")

export const spawn = Effect.fnUntraced(function* (options: Options) {
  const mirror = makeMirror(options.contextOf, yield* Clock.Clock)
  const ended = yield* Deferred.make<Error>()
  let worker: Worker | undefined
  let exitReason: Error | undefined

  const start = () => {
    worker = new Worker(entryModule, { name: "millrace", resourceLimits, workerData: options.setup })
    worker.once("error", (error) => (exitReason ??= asError(Cause.die(error))))
    worker.once("exit", (code) => (exitReason ??= new Error(`It exited with code ${code}`)))
    return worker
  }
  const port = yield* WorkerPlatform.use((platform) =>
    platform.spawn<Link.Message | Note, Link.Message | Offered>(0)
  ).pipe(Effect.provide(NodeWorker.layer(start)))
  // What a thread says is typed by the program that says it, and heard by the peer that was made for that program.
  const handlers = HostRpcs.toLayer({
    Ask: ({ from, question }) => options.peerOf(from)?.answer(question as never) ?? Effect.fail("The task has ended")
  })
  const link = yield* Link.make({
    calls: ThreadRpcs,
    serves: HostRpcs,
    send: (message) => Effect.catch(port.send(message), (error) => Effect.die(error.reason.cause))
  }).pipe(Effect.provide(handlers))

  const receive = (message: Link.Message | Note | undefined): Effect.Effect<void> => {
    // Others write to the thread's port too: under `--watch`, Node reports each import there.
    if (message?._tag === undefined) return Effect.void
    switch (message._tag) {
      case "Logged":
      case "SpanStarted":
      case "SpanEnded":
      case "Measured":
        return Effect.sync(() => mirror.replay(message))
      case "Printed":
        return Effect.sync(() => void process[message.stream].write(message.chunk, message.encoding))
      case "Told":
        return Effect.sync(() => options.peerOf(message.from)?.hear(message.news as never))
      case "Answered":
        return Effect.sync(() => options.onAnswer(message.id, message.answer))
      case "Dying":
        return Effect.sync(() => void (exitReason ??= asError(unpackCause(message.cause))))
      default:
        return link.receive(message)
    }
  }

  yield* port.run(receive).pipe(
    Effect.onError((cause) => {
      const error = exitReason ?? asError(cause)
      mirror.abandon(`The thread ended. ${error.message}`)
      return Deferred.succeed(ended, error)
    }),
    // Closing gracefully is the `Close` call; whatever is left after it is terminated.
    Effect.provideService(CloseTimeout, Duration.zero),
    Effect.forkScoped({ startImmediately: true })
  )

  const thread: Thread = {
    client: link.client,
    send: port.send,
    ended: Deferred.await(ended),
    terminate: Effect.sync(() => void worker?.terminate())
  }
  return thread
})
