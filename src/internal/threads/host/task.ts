import type * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Source } from "../protocol.ts"
import type { Kind } from "./rules.ts"

/** The main thread's end of a `Host`. */
export interface Peer<Question = never, News = never> {
  readonly answer: (question: Question) => Effect.Effect<unknown, unknown>
  readonly hear: (news: News) => void
}

/** A piece of work for the pool. */
export interface Request {
  readonly source: Source
  /** No other task may share its thread. */
  readonly alone: boolean
  /** It keeps one of the thread's connections for as long as it runs. */
  readonly holdsConnection: boolean
  /** Read each time the task is offered, since a task that runs again may have less left to do. */
  readonly input: () => unknown
  /** Milliseconds, counted from when a thread takes the task. */
  readonly timeLimit: number | undefined
  readonly taskPeer: Peer
  /**
   * For a task that has to start promptly: one that does nothing but load the same program. The task itself then waits
   * for no thread's start-up, as long as any thread has the program.
   */
  readonly warmUp?: Request | undefined
  /** Called once for each thread that starts the program. */
  readonly makeProgramPeer: () => Peer
}

/** How a task ended. By then none of its code is running. */
export type Ending =
  | { readonly _tag: "Returned"; readonly value: unknown }
  | { readonly _tag: "Failed"; readonly cause: Cause.Cause<unknown> }
  | { readonly _tag: "TimedOut" }
  | { readonly _tag: "Stopped" }
  | { readonly _tag: "Crashed"; readonly cause: Cause.Cause<unknown> }
  | { readonly _tag: "LoadFailed"; readonly cause: Cause.Cause<unknown> }
  /** Not tried: its module failed to load a moment ago, and is not loaded again for `delay` milliseconds. */
  | { readonly _tag: "Postponed"; readonly delay: number }

export interface Task {
  readonly request: Request
  /** Of the fiber that submitted it, with the terms of that fiber's pool. */
  readonly context: Context.Context<never>
  readonly end: (ending: Ending) => void
  kind: Kind
}
