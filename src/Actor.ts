/** An actor has an id and durable state, and handles its messages one at a time, each in a transaction. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Rpc from "effect/rpc/Rpc"
import type * as Schedule from "effect/Schedule"
import type { ForeignTransaction, InvalidPayload, StoreError } from "./Errors.ts"
import { Actors } from "./internal/actors/Actors.ts"
import * as client from "./internal/actors/client.ts"
import { makeClusteredActors } from "./internal/actors/cluster/clustered.ts"
import { define } from "./internal/actors/definition.ts"
import { makeMemoryActors } from "./internal/actors/memory.ts"
import type { MessageFailed } from "./internal/actors/message.ts"
import { toRole } from "./internal/actors/role.ts"
import type { Codec, EnqueueOptions } from "./Job.ts"
import { JobStore } from "./JobStore.ts"
import type { Needs } from "./WorkerConfig.ts"

export { Actors }

/** What a handler has of its actor. */
export interface Self<State> {
  readonly id: string
  /** As last set, by this handler or an earlier one. */
  readonly state: State
  /** Takes effect if the handler succeeds. At most 1 MiB as JSON. */
  readonly set: (next: State) => Effect.Effect<void>
}

/** An `Rpc.make(...)` whose schemas need no service, since a message must decode in any process. */
export interface Message extends Rpc.Any {
  readonly payloadSchema: Codec
  readonly successSchema: Codec
  readonly errorSchema: Codec
}

/** A handler that fails with anything but its message's declared error is retried. */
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

/** A delayed message joins the end of the mailbox when it is due. */
export type TellOptions = Pick<EnqueueOptions, "delay" | "runAt">

export interface Actor<State, Messages extends Message> {
  readonly name: string
  /** Stores a message and returns. Inside a transaction, the message commits or rolls back with it. */
  readonly tell: <Tag extends Messages["_tag"]>(
    id: string,
    tag: Tag,
    ...rest: [...PayloadOf<Tagged<Messages, Tag>>, options?: TellOptions]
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
  /** The state as last committed. It does not wait for the messages in the mailbox. */
  readonly state: (id: string) => Effect.Effect<State, InvalidPayload | StoreError, Actors>
  /** Has this process handle the actor's messages. Throws `InvalidDefinition` unless each has a handler. */
  readonly toLayer: <Given extends Handlers<State, Messages>>(
    handlers: Given
  ) => Layer.Layer<never, never, Actors | Needs<ServicesOf<Given>>>
}

export interface Options<State extends Codec, Messages extends Message> {
  readonly state: State
  /** The state of an actor that has never set one. */
  readonly initial: NoInfer<State["Type"]>
  readonly messages: ReadonlyArray<Messages>
  /** Attempts at a message after the first. Default 5. The actor's later messages wait for them all. */
  readonly retries?: number | undefined
  /** Default 1 s, 2 s, 4 s and so on. When the schedule ends, so do the retries. */
  readonly backoff?: Schedule.Schedule<unknown> | undefined
  /** A handler that runs longer is interrupted, which uses a retry. Default 1 minute. It holds a connection meanwhile. */
  readonly maxDuration?: Duration.Input | undefined
}

/** Holds no handler, so senders import no runner's code. Throws `InvalidDefinition` if an option is bad. */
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
    toLayer: client.toLayer.bind(undefined, definition)
  }
  // Every value that goes in or comes out passes through the schema that gives it its type here.
  return actor as unknown as Actor<State["Type"], Messages>
}

interface HostOptions {
  /** How many handlers run at once here, each holding a connection. Default: half of the client's pool. */
  readonly concurrency?: number | undefined
}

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

/** Keeps actors in the job store's database. On the memory store they are in memory too, whatever the mode. */
export const layer = (options: LayerOptions): Layer.Layer<Actors, StoreError, JobStore> =>
  Layer.effect(
    Actors,
    Effect.gen(function* () {
      const role = yield* toRole(options)
      const store = yield* JobStore
      return yield* store.sql === undefined ? makeMemoryActors(store) : makeClusteredActors(store, store.sql, role)
    })
  )
