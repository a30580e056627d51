/** Writes an attempt's progress and kept log lines: at once, then a few times a second, and before its outcome. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Logger from "effect/Logger"
import { CurrentLogAnnotations } from "effect/References"
import * as Semaphore from "effect/Semaphore"
import { formatWithOptions } from "node:util"
import { InvalidPayload } from "../../../Errors.ts"
import { toPlainJson } from "../../job/plainJson.ts"
import { reportEvery } from "../../job/status.ts"
import { logsKept } from "../../store/constants.ts"
import type { Fence, Json, LogLine } from "../../store/model.ts"
import type { Store } from "../../store/Store.ts"
import { describe, storable } from "../../util/failure.ts"

const maxProgress = 16 * 1024

/** How long an outcome waits for the last report. */
const patience = 1000

export class Reporter {
  private readonly store: Store
  private readonly fence: Fence
  private readonly writing = Semaphore.makeUnsafe(1)
  private progress: Json
  private logs: Array<LogLine> = []
  private writer: Fiber.Fiber<void> | undefined

  constructor(store: Store, { id, token }: Fence) {
    this.store = store
    this.fence = { id, token }
  }

  setProgress(value: unknown): Effect.Effect<void, InvalidPayload> {
    return toPlainJson(value ?? null).pipe(
      Effect.filterOrFail(
        (json = "") => Buffer.byteLength(json) <= maxProgress,
        () => "it is over the limit of 16 KiB as JSON"
      ),
      Effect.mapBoth({
        onFailure: (problem) => new InvalidPayload({ message: `The progress was not stored: ${problem}` }),
        onSuccess: (json) => {
          this.progress = json
          this.startWriter()
        }
      })
    )
  }

  log(line: LogLine): void {
    if (this.logs.push(line) > logsKept) this.logs.shift()
    this.startWriter()
  }

  /** On a single session, a write from inside a transaction would wait for that transaction. */
  readonly flush: Effect.Effect<void> = Effect.suspend(() =>
    Effect.flatMap(
      Effect.orElseSucceed(this.store.transactions.current, () => undefined),
      (transaction) =>
        transaction && this.store.capabilities.singleSession
          ? Effect.void
          : Effect.promise(() =>
              Effect.runPromise(Effect.ignore(Effect.timeout(Fiber.join(Effect.runFork(this.write)), patience)))
            )
    )
  )

  private get isDirty(): boolean {
    return this.progress !== undefined || this.logs.length > 0
  }

  /** What is not stored is kept for the next write. Returns whether there is reason to go on. */
  private readonly write: Effect.Effect<boolean> = this.writing.withPermit(
    Effect.suspend(() => {
      if (!this.isDirty) return Effect.succeed(false)
      const report = { progress: this.progress, logs: this.logs }
      this.progress = undefined
      this.logs = []
      return Effect.map(
        Effect.orElseSucceed(this.store.worker.report(this.fence, report), () => false),
        (stored) => {
          if (!stored) {
            this.progress ??= report.progress
            this.logs = [...report.logs, ...this.logs].slice(-logsKept)
          }
          return stored
        }
      )
    })
  )

  /** In a fiber with none of the handler's services, so it is outside any transaction, and in real time. */
  private startWriter(): void {
    if (this.writer !== undefined && this.writer.pollUnsafe() === undefined) return
    const paced = Effect.tap(this.write, () => Effect.sleep(reportEvery))
    this.writer = Effect.runFork(Effect.asVoid(Effect.repeat(paced, { while: (stored) => stored && this.isDirty })))
  }
}

const ownAnnotations = new Set(["queue", "job", "id", "attempt"])

/** A logger that gives each line to `keep`, with the id of the job that it is about, if it says. */
export const keepingLogger = (keep: (line: LogLine, id: unknown) => void): Logger.Logger<unknown, void> =>
  Logger.make(({ cause, date, fiber, logLevel, message }) => {
    const annotations = fiber.getRef(CurrentLogAnnotations)
    const fields = Object.entries(annotations).filter(([name]) => !ownAnnotations.has(name))
    const said: Array<unknown> = [message].flat()
    const failure = cause.reasons.length > 0 ? describe(Cause.squash(cause)).message : undefined
    const parts = [
      ...said,
      ...(fields.length > 0 ? [Object.fromEntries(fields)] : []),
      ...(failure === undefined || said.includes(failure) ? [] : [failure])
    ]
    const text = formatWithOptions({ breakLength: Infinity, maxStringLength: 1000 }, "%s", ...parts)
    keep({ at: date.getTime(), level: logLevel, message: storable(text, 1000) }, annotations.id)
  })
