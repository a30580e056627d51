/**
 * What a handler throws to choose its outcome. The engine knows these by their tags, as it does the typed API's, so
 * they can be plain errors that load nothing.
 */

/** Milliseconds, or words such as `"5 seconds"`. */
export type Delay = number | `${number} ${"milli" | "second" | "minute" | "hour" | "day" | "week"}${"" | "s"}`

interface Reason {
  readonly reason?: string | undefined
  readonly cause?: unknown
}

interface Delayed {
  readonly delayMs?: number | undefined
  /** The same as `delayMs`, under its name in the typed API. */
  readonly delay?: Delay | undefined
}

class Explained extends Error {
  readonly reason: string

  constructor(given: string | Error | Reason, fallback: string) {
    const { reason: stated, cause }: Reason =
      typeof given === "string" ? { reason: given } : given instanceof Error ? { cause: given } : given
    const reason = stated ?? ((cause instanceof Error && cause.message) || fallback)
    super(reason, cause === undefined ? {} : { cause })
    this.reason = reason
  }
}

/** Fails the attempt. It uses a retry, and the job runs again after the delay, or else after its backoff. */
export class Retry extends Explained {
  readonly _tag = "Retry"
  override readonly name = "Retry"
  readonly delay: Delay | undefined

  constructor(options: string | Error | (Reason & Delayed) = {}) {
    super(options, "The handler asked for a retry.")
    this.delay =
      typeof options === "string" || options instanceof Error ? undefined : (options.delayMs ?? options.delay)
  }
}

/** Puts the job back, by default for a second, without using a retry or recording an error. */
export class Nack extends Error {
  readonly _tag = "Nack"
  override readonly name = "Nack"
  readonly delay: Delay | undefined
  readonly hold: "key" | "job" | undefined

  /** `hold` also keeps every job of the same key, or of the same name, from starting for that long. */
  constructor(options: Delayed & { readonly hold?: "key" | "job" | undefined } = {}) {
    super("The handler put the job back.")
    this.delay = options.delayMs ?? options.delay
    this.hold = options.hold
  }
}

/** Sends the job to the dead-letter queue now, whatever retries it has left. */
export class DeadLetter extends Explained {
  readonly _tag = "DeadLetter"
  override readonly name = "DeadLetter"

  constructor(options: string | Error | Reason = {}) {
    super(options, "The handler gave the job up.")
  }
}
