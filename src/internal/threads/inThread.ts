/** Marks a worker config as one whose attempts the `Threads` service runs. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type * as SqlClient from "effect/sql/SqlClient"
import { PoolError } from "../../Errors.ts"
import { JobStore } from "../../JobStore.ts"
import type { WorkerConfig } from "../../WorkerConfig.ts"
import type { Executor } from "../engine/attempt/execute.ts"
import { type Handler, type PoolEntry, PoolEntryTypeId, toConfig } from "../engine/poolEntry.ts"
import { show } from "../util/options.ts"

/** Where a thread finds its own copy of a config. */
export interface Locator {
  readonly module: string
  /** Given to the module's default export, a function that returns an effect of the config. */
  readonly args?: unknown
  /** The module exports the config itself instead. */
  readonly exported?: boolean
}

export interface Placement {
  readonly locator: Locator
  /** What `WorkerConfig.provide` gave the config. It is built where the handler runs. */
  readonly layer: PoolEntry["layer"]
  /** Used in a thread in place of a copy of the application's client. */
  readonly client: Layer.Layer<SqlClient.SqlClient, unknown> | undefined
}

export type MakeExecutor = (
  handler: Handler,
  placement: Placement
) => Effect.Effect<Executor, unknown, Scope.Scope | JobStore>

/** The pool of worker threads. `Threads.layer` provides it. */
export class Threads extends Context.Service<Threads, { readonly makeExecutor: MakeExecutor }>()("millrace/Threads") {}

type PlacedEntry = PoolEntry & { readonly placement?: Placement }

export const placementOf = (entry: PlacedEntry): Placement | undefined => entry.placement

export const refuse = ({ definition }: Handler, problem: string): Effect.Effect<never, PoolError> =>
  Effect.fail(new PoolError({ problems: [`Job ${show(definition.name)} runs in a thread, but ${problem}`] }))

export const inThread = <R, E>(
  config: WorkerConfig<R, E>,
  locator: Locator,
  client?: Placement["client"]
): WorkerConfig<Threads | Exclude<R, SqlClient.SqlClient>, E> => {
  const { layer, ...entry } = config[PoolEntryTypeId]
  const placement: Placement = { locator, layer, client }
  const original: Partial<Pick<Handler, "handler" | "hooks">> & object = config

  const makeExecutor = Effect.fnUntraced(function* (handler: Handler) {
    const context = yield* Effect.context<never>()
    const threads = Context.getOrUndefined(context, Threads)
    if (threads === undefined) return yield* refuse(handler, "there are no threads: provide Threads.layer().")
    if (handler.handler !== original.handler || handler.hooks !== original.hooks) {
      return yield* refuse(handler, "its handler or hooks were replaced afterwards. Set them inside Threads.make.")
    }
    // Every pool runs with the store in its context.
    const store = Context.getUnsafe(context, JobStore)
    return yield* Effect.provideService(threads.makeExecutor(handler, placement), JobStore, store)
  })

  const placed: PlacedEntry = entry.kind === "handler" ? { ...entry, placement, makeExecutor } : config[PoolEntryTypeId]
  return toConfig(placed, config)
}
