/** Everything that the main thread and a worker thread say to each other. */
import * as Rpc from "effect/rpc/Rpc"
import * as RpcGroup from "effect/rpc/RpcGroup"
import * as Schema from "effect/Schema"
import type { Terms } from "../engine/pool/terms.ts"
import type { ClaimedJob, Outcome } from "../store/model.ts"
import type { ClientSettings } from "./clientSettings.ts"
import type { Locator } from "./inThread.ts"
import type { PortableCause } from "./portable.ts"
import type * as RemoteStore from "./remoteStore.ts"
import type { Reservation, Seats } from "./seats.ts"
import type { Share } from "./share.ts"
import type { Origin, Telemetry } from "./telemetry.ts"

/** What a thread is started with. */
export interface Setup {
  readonly millrace: true
  readonly seats: Seats
  readonly share: Share
}

/** Where a thread finds a program: a module whose default export is a `Program`, and the arguments to give it. */
export interface Source {
  /** A thread starts the program once for each key. */
  readonly key: string
  readonly module: string
  readonly args: unknown
}

export interface Offer extends Reservation {
  /** Only its key, once the thread has loaded the program. */
  readonly source: Source | string
  readonly input: unknown
  readonly origin: Origin
  readonly terms: Omit<Terms, "drain">
}

export type Answer =
  | { readonly _tag: "Returned"; readonly value: unknown }
  | { readonly _tag: "Failed" | "LoadFailed"; readonly cause: PortableCause }
  | { readonly _tag: "Withdrawn" }

/** Tasks for a thread. They and their answers are plain messages, since a call would cost more than a short task does. */
export interface Offered {
  readonly _tag: "Offered"
  readonly offers: ReadonlyArray<Offer>
}

/** Who in a thread is speaking: a program by its key, or a task by its offer's id. */
export type Address = string | number

/** A write to a thread's console. */
export interface Printed {
  readonly _tag: "Printed"
  readonly stream: "stdout" | "stderr"
  readonly chunk: string | Uint8Array
  readonly encoding: BufferEncoding
}

/** Sent by a thread, with no answer. */
export type Note =
  | Telemetry
  | Printed
  | { readonly _tag: "Told"; readonly from: Address; readonly news: unknown }
  /** Sent once the task has really stopped. */
  | { readonly _tag: "Answered"; readonly id: number; readonly answer: Answer }
  | { readonly _tag: "Dying"; readonly cause: PortableCause }

/** Both ends are this package and the values are structured clones, so there is nothing to check or encode. */
const cloned = <T>() => Schema.declare((_value): _value is T => true)

/** Served by each thread. */
export const ThreadRpcs = RpcGroup.make(
  Rpc.make("Abort", { payload: cloned<number>() }),
  // The task's pool has begun to drain.
  Rpc.make("Drain", { payload: cloned<number>() }),
  Rpc.make("Ping"),
  // Ends the child processes that have been sent a signal, before the thread is terminated.
  Rpc.make("Reap"),
  Rpc.make("Close")
)

/** Served by the main thread. */
export const HostRpcs = RpcGroup.make(
  Rpc.make("Ask", {
    payload: cloned<{ readonly from: Address; readonly question: unknown }>(),
    success: cloned<unknown>(),
    error: cloned<unknown>()
  })
)

/** How a thread builds its own `SqlClient` and `JobStore`. */
export interface StoreRecipe {
  /** The same for every config on one store, so that a thread builds it once. */
  readonly id: number
  readonly client: ClientSettings | undefined
  readonly store:
    | { readonly via: "host"; readonly operations: RemoteStore.Operations }
    | {
        readonly via: "sql"
        readonly schema: string
        readonly retention: number | undefined
        readonly directory: string | undefined
        readonly encryption: { readonly keys: ReadonlyArray<string> } | undefined
      }
}

export interface Args {
  readonly name: string
  readonly locator: Locator
  readonly recipe: StoreRecipe
}

export type ProgramQuestion = "password" | RemoteStore.Call

export interface Input {
  readonly jobs: ReadonlyArray<ClaimedJob>
  readonly lease: number
  readonly maxDuration: number | undefined
  /** The jobs have failed at their time limit, and only their hooks are left to run. */
  readonly hooksOnly: boolean
  /** The main thread wants to hear when the task starts. */
  readonly announce: boolean
}

/** What a task tells, or returns as it ends: its start, and each call on its sink. Its one question is a job's id, for `settledAs`. */
export type Entry =
  | { readonly _tag: "started" }
  | { readonly _tag: "report"; readonly id: string; readonly outcome: Outcome }
  | { readonly _tag: "acking" | "acked"; readonly id: string }
