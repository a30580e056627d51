/**
 * RPC in both directions over one port. Effect's own worker protocol goes one way only, and brings a pool and a respawn
 * policy that leave no say in which thread gets a task or when one is terminated.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Rpc from "effect/rpc/Rpc"
import * as RpcClient from "effect/rpc/RpcClient"
import type * as RpcGroup from "effect/rpc/RpcGroup"
import type * as RpcMessage from "effect/rpc/RpcMessage"
import * as RpcServer from "effect/rpc/RpcServer"
import { packCause, type PortableCause, unpackCause } from "./portable.ts"

export type Message =
  | RpcMessage.FromClient<Rpc.Any>
  | { readonly _tag: "Success"; readonly requestId: RpcMessage.RequestId; readonly value: unknown }
  | { readonly _tag: "Failure"; readonly requestId: RpcMessage.RequestId; readonly cause: PortableCause }

const onlyClient = 0

export const make = Effect.fnUntraced(function* <Calls extends Rpc.Any, Serves extends Rpc.Any>(options: {
  readonly calls: RpcGroup.RpcGroup<Calls>
  readonly serves: RpcGroup.RpcGroup<Serves>
  readonly send: (message: Message) => Effect.Effect<void>
}) {
  const answer = (requestId: RpcMessage.RequestId, exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> =>
    Exit.isFailure(exit)
      ? options.send({ _tag: "Failure", requestId, cause: packCause(exit.cause) })
      : options
          .send({ _tag: "Success", requestId, value: exit.value })
          // A value that cannot be cloned must not leave the caller waiting.
          .pipe(Effect.catchDefect((defect) => answer(requestId, Exit.die(defect))))

  const server = yield* RpcServer.makeNoSerialization(options.serves, {
    onFromServer: (response) => (response._tag === "Exit" ? answer(response.requestId, response.exit) : Effect.void),
    disableTracing: true,
    // Otherwise a defect in one request fails every other in flight.
    disableFatalDefects: true
  })
  const { client, write } = yield* RpcClient.makeNoSerialization(options.calls, {
    onFromClient: ({ message }) => options.send(message as Message),
    disableTracing: true
  })

  // The casts hold because the other end is a link with the same two groups, swapped.
  const receive = (message: Message): Effect.Effect<void> => {
    if (message._tag !== "Success" && message._tag !== "Failure") {
      return server.write(onlyClient, message as RpcMessage.FromClient<Serves>)
    }
    const exit = message._tag === "Success" ? Exit.succeed(message.value) : Exit.failCause(unpackCause(message.cause))
    return write({ _tag: "Exit", clientId: onlyClient, requestId: message.requestId, exit: exit as Rpc.Exit<Calls> })
  }

  return { client, receive }
})
