import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { setFlagsFromString } from "node:v8"
import type { EnqueueOptions } from "../../Job.ts"
import { JobStore, withTransaction } from "../../JobStore.ts"
import { plural } from "../admin/words.ts"
import { fromDefinition } from "../job/client.ts"
import type { Definition } from "../job/definition.ts"
import { toNewJob, toPlacement } from "../job/enqueue.ts"
import { lazyCatalog, listJobFiles } from "../jobFiles/catalog.ts"
import { findSettings, type Settings } from "../jobFiles/config.ts"
import { awaitResult } from "../jobFiles/ctx/queue.ts"
import { messageOf } from "../jobFiles/error.ts"
import type { Enqueued, NewJob } from "../store/model.ts"
import { parseJson } from "../util/parseJson.ts"
import { badLine, type Line, readJsonLines } from "./jsonLines.ts"
import { CommandError, note, print, printJson } from "./output.ts"
import { makeSpool } from "./spool.ts"
import { withStoreOf } from "./store.ts"

interface PushInput {
  readonly name: string
  readonly payload: string | undefined
  readonly delayMs: number | undefined
  readonly priority: number | undefined
  readonly tags: ReadonlyArray<string>
  readonly after: ReadonlyArray<string>
  readonly onFailure: EnqueueOptions["onFailure"]
  readonly wait: boolean
  readonly json: boolean
}

export const push = Effect.fnUntraced(function* (input: PushInput) {
  if (input.wait && input.payload === "-") {
    return yield* new CommandError({
      message: '--wait is for one job, and "-" pushes many. Use "millrace run --drain".'
    })
  }
  const settings = yield* findSettings(process.cwd())
  const definition = yield* lazyCatalog(settings, yield* listJobFiles(settings)).definitionOf(input.name)
  const { delayMs: delay, priority, tags, after, onFailure } = input
  const options = { delay, priority, tags, after: after.length > 0 ? after : undefined, onFailure }
  yield* (input.payload === "-" ? pushLines : pushOne)(settings, definition, options, input)
})

const line = (json: boolean) => (pushed: Enqueued) => (json ? JSON.stringify(pushed) : pushed.id)

const quoting = `Put it in single quotes, as in '{"name":"Ada"}'; a string needs its double quotes too.`

type Push = (
  settings: Settings,
  definition: Definition,
  options: EnqueueOptions,
  input: PushInput
) => Effect.Effect<void, Error>

const pushOne: Push = Effect.fnUntraced(function* (settings, definition, options, { payload: text, wait, json }) {
  const payload = yield* Effect.try({
    try: () => (text === undefined ? undefined : parseJson(text.trim(), quoting)),
    catch: (error) => new CommandError({ message: `Nothing was pushed, because of the payload: ${messageOf(error)}` })
  })
  const pushAndWait = Effect.gen(function* () {
    const pushed = yield* fromDefinition(definition).enqueue(payload, options)
    if (!wait) return yield* print(line(json)(pushed))
    yield* note(`Pushed job ${pushed.id}; waiting for a worker to finish it.`)
    const result = yield* awaitResult(pushed.id)
    yield* printJson(json ? { ...pushed, result } : (result ?? null))
  })
  yield* withStoreOf(settings, pushAndWait)
})

/**
 * Reads and checks all the input before the transaction opens. A slow producer then holds no transaction, which on
 * the embedded database would stop every worker.
 */
const pushLines: Push = Effect.fnUntraced(function* (settings, definition, options, { json }) {
  // Few objects are live at once, but a long input would still grow V8's young generation to 130 MB.
  setFlagsFromString("--semi-space-growth-factor=1")
  const placement = yield* toPlacement(definition, options)
  const toJob = ({ number, value }: Line) =>
    Effect.mapErrorEager(toNewJob(definition, value, placement), ({ message }) =>
      badLine(number, message.replace(/^.*? was not enqueued: /, ""))
    )
  const jobs = yield* makeSpool<ReadonlyArray<NewJob>>()
  const output = yield* makeSpool<string>()
  let total = 0

  const read = Stream.fromAsyncIterable(readJsonLines(process.stdin), toCommandError).pipe(
    Stream.filter((lines) => lines.length > 0),
    Stream.runForEach((lines) => Effect.flatMap(Effect.forEach(lines, toJob), jobs.add))
  )
  const enqueue = Effect.fnUntraced(function* (batch: ReadonlyArray<NewJob>) {
    const pushed = yield* (yield* JobStore).producer.enqueue(batch)
    total += pushed.length
    yield* output.add(pushed.map(line(json)).join("\n"))
  })

  if (process.stdin.isTTY) yield* note("Type one JSON payload a line, then Ctrl-D.")
  yield* withStoreOf(settings, Effect.andThen(read, withTransaction(Stream.runForEach(jobs.all, enqueue))))
  yield* Stream.runForEach(output.all, print)
  yield* note(`Pushed ${plural(total, "job")}.`)
}, Effect.scoped)

const toCommandError = (error: unknown) => new CommandError({ message: messageOf(error) })
