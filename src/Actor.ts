/** An actor has an id and durable state, and handles its messages one at a time, each in a transaction. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Rpc from "effect/rpc/Rpc"
import type * as Schedule from "effect/Schedule"
import type { ForeignTransaction, InvalidPayload, StoreError } from "./Errors.ts"
import { Actors, inMemory, makeActors } from "./internal/actors/Actors.ts"
import * as client from "./internal/actors/client.ts"
import { prepareHosting } from "./internal/actors/cluster.ts"
import { define } from "./internal/actors/definition.ts"
import type { MessageFailed } from "./internal/actors/message.ts"
import { toRole } from "./internal/actors/role.ts"
import { inRealTime } from "./internal/util/time.ts"
import type { Codec, EnqueueOptions } from "./Job.ts"
import { JobStore } from "./JobStore.ts"
import type { Needs } from "./WorkerConfig.ts"

export { Actors }

/** A handler's access to its actor: the id and the state. */
export interface Self<State> {
  readonly id: string
  /** The state as last set, by this handler or an earlier one. */
  readonly state: State
  /** Replaces the state, which takes effect if the handler succeeds. At most 1 MiB as JSON. */
  readonly set: (next: State) => Effect.Effect<void>
}

/** An `Rpc.make(...)` whose schemas need no service, since a message must decode in any process. */
export interface Message extends Rpc.Any {
  readonly payloadSchema: Codec
  readonly successSchema: Codec
  readonly errorSchema: Codec
}

/** One handler for each message. One that fails with anything but its message's declared error is retried. */
export type Handlers<State, Messages extends Message> = {
  readonly [One in Messages as One["_tag"]]: (
    payload: Rpc.Payload<One>,
    self: Self<State>
  ) => Effect.Effect<Rpc.Success<One>, unknown, unknown>
}

type ServicesOf<Given> = {
  [Tag in keyof Given]: Given[Tag] extends (...args: never) => Effect.Effect<unknown, unknown, infer R> ? R : never
}[keyof Given]

type Tagged<Messages extends Message, Tag> = Extract<Messages, { readonly _tag: Tag }>

/** A message that has no payload can be sent without one. */
type PayloadOf<One> =
  void extends Rpc.PayloadConstructor<One>
    ? [payload?: Rpc.PayloadConstructor<One>]
    : [payload: Rpc.PayloadConstructor<One>]

/** Delays a message. It joins the end of the mailbox when it is due. Default: no delay. */
export interface TellOptions extends Pick<EnqueueOptions, "delay" | "runAt"> {
  /** Names the delayed message. It replaces the actor's timer of that name, and `cancelTimer` calls it off. */
  readonly timer?: string | undefined
}

/** The options of a message that has no payload can take the payload's place. */
type TellArguments<One> =
  | [...PayloadOf<One>, options?: TellOptions]
  | ([Rpc.Payload<One>] extends [void] ? [options: TellOptions] : never)

/** An actor's definition, with the methods that send it messages and give it handlers. */
export interface Actor<State, Messages extends Message> {
  readonly name: string
  /** Stores a message and returns. Inside a transaction, the message commits or rolls back with it. */
  readonly tell: <Tag extends Messages["_tag"]>(
    id: string,
    tag: Tag,
    ...rest: TellArguments<Tagged<Messages, Tag>>
  ) => Effect.Effect<void, InvalidPayload | ForeignTransaction | StoreError, Actors>
  /** Stores a message and waits for its reply. Interrupting the wait does not take the message back. */
  readonly ask: <Tag extends Messages["_tag"]>(
    id: string,
    tag: Tag,
    ...rest: PayloadOf<Tagged<Messages, Tag>>
  ) => Effect.Effect<
    Rpc.Success<Tagged<Messages, Tag>>,
    Rpc.Error<Tagged<Messages, Tag>> | MessageFailed | InvalidPayload | StoreError,
    Actors
  >
  /** Returns the state as last committed. It does not wait for the messages in the mailbox. */
  readonly state: (id: string) => Effect.Effect<State, InvalidPayload | StoreError, Actors>
  /** Calls off a named timer, even one that is due and waits in the mailbox. Joins an open transaction. */
  readonly cancelTimer: (
    id: string,
    timer: string
  ) => Effect.Effect<void, InvalidPayload | ForeignTransaction | StoreError, Actors>
  /** Deletes the actor's state, waiting messages and timers. Later messages see `initial`. Joins an open transaction. */
  readonly delete: (id: string) => Effect.Effect<void, InvalidPayload | ForeignTransaction | StoreError, Actors>
  /**
   * Returns a layer that handles the actor's messages in this process. Throws `InvalidDefinition` if a message has no
   * handler.
   */
  readonly toLayer: <Given extends Handlers<State, Messages>>(
    handlers: Given
  ) => Layer.Layer<never, never, Actors | Needs<ServicesOf<Given>>>
}

/** The state, messages and retry policy of an actor. */
export interface Options<State extends Codec, Messages extends Message> {
  /** The state's schema. */
  readonly state: State
  /** The state of an actor that has never set one. */
  readonly initial: NoInfer<State["Type"]>
  /** The version of the state's schema, stored with each state. Default 1. A process leaves a newer state alone. */
  readonly version?: number | undefined
  /** For an older version, a function from a state's JSON in it to the JSON of the next. Default: no change. */
  readonly upgrade?: { readonly [from: number]: (old: never) => unknown } | undefined
  /** The messages that it accepts, each made with `Rpc.make`. */
  readonly messages: ReadonlyArray<Messages>
  /** How many attempts at a message may follow the first. Default 5. The actor's later messages wait for them all. */
  readonly retries?: number | undefined
  /** The wait before each retry. Default 1 s, 2 s, 4 s and so on. When the schedule ends, so do the retries. */
  readonly backoff?: Schedule.Schedule<unknown> | undefined
  /**
   * How long a handler may run before it is interrupted, which uses a retry. Default 1 minute. The wait for a
   * connection does not count.
   */
  readonly maxDuration?: Duration.Input | undefined
}

/**
 * Defines an actor: its name, state and messages. The definition has no handlers, so a sender does not import their
 * code.
 *
 * **Example**
 *
 * ```ts
 * import { Schema } from "effect"
 * import { Rpc } from "effect/rpc"
 * import { Actor } from "millrace/cluster"
 *
 * export const Counter = Actor.make("counter", {
 *   state: Schema.Int,
 *   initial: 0,
 *   messages: [Rpc.make("Add", { payload: { amount: Schema.Int } })]
 * })
 *
 * export const CounterLive = Counter.toLayer({ Add: ({ amount }, self) => self.set(self.state + amount) })
 * ```
 *
 * Throws `InvalidDefinition` if an option is bad.
 */
export const make = <State extends Codec, Messages extends Message>(
  name: string,
  options: Options<State, Messages>
): Actor<State["Type"], Messages> => {
  const definition = define(name, options)
  const actor = {
    name,
    tell: client.tell.bind(undefined, definition),
    ask: client.ask.bind(undefined, definition),
    state: client.state.bind(undefined, definition),
    cancelTimer: client.cancelTimer.bind(undefined, definition),
    delete: client.remove.bind(undefined, definition),
    toLayer: client.toLayer.bind(undefined, definition)
  }
  // Every value that goes in or comes out passes through the schema that gives it its type here.
  return actor as unknown as Actor<State["Type"], Messages>
}

interface HostOptions {
  /** How many handlers may hold a connection at once, for SQL of their own. Default: half of the client's pool. */
  readonly concurrency?: number | undefined
}

/** Which actors this process handles: none, all, or a share. */
export type LayerOptions =
  /** Sends messages, and handles none. */
  | { readonly mode: "client" }
  /** Handles every actor, and opens no port. */
  | ({ readonly mode: "single" } & HostOptions)
  /** Handles a share of the actors. Its port has no authentication: keep it on a private network. */
  | ({
      readonly mode: "runner"
      readonly port: number
      /** Where the other processes reach this one. Default 127.0.0.1. */
      readonly host?: string | undefined
      /** The address to listen on, if this machine does not have `host` itself. Default: `host`. */
      readonly listenHost?: string | undefined
    } & HostOptions)

/**
 * Provides `Actors`, which keeps actors in the job store's database. On the memory store they are in memory too,
 * whatever the mode.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer, Schema } from "effect"
 * import { Rpc } from "effect/rpc"
 * import { MemoryStore } from "millrace"
 * import { Actor } from "millrace/cluster"
 *
 * const Counter = Actor.make("counter", { state: Schema.Int, initial: 0, messages: [Rpc.make("Increment")] })
 *
 * const Live = Counter.toLayer({ Increment: (_, self) => self.set(self.state + 1) }).pipe(
 *   Layer.provideMerge(Actor.layer({ mode: "single" })),
 *   Layer.provide(MemoryStore.layer)
 * )
 *
 * const program = Effect.andThen(Counter.ask("visits", "Increment"), Counter.state("visits"))
 * console.log(await Effect.runPromise(Effect.provide(program, Live)))
 * ```
 */
export const layer = (options: LayerOptions): Layer.Layer<Actors, StoreError, JobStore> =>
  Layer.effect(
    Actors,
    Effect.gen(function* () {
      const role = yield* toRole(options)
      const store = yield* JobStore
      if (store.sql === undefined) return yield* makeActors(store, inMemory)
      return yield* inRealTime(Effect.flatMap(prepareHosting(store.sql, role), (hosting) => makeActors(store, hosting)))
    })
  )
