import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { ForeignTransaction, StoreError } from "../../Errors.ts"
import type { Store } from "../store/Store.ts"
import type { Behaviour } from "./behaviour.ts"
import type { Address, Message, Reply } from "./message.ts"

/** What `Actor.layer` and `TestJobs.layer` provide. Its members are Millrace's own business: use `Actor`. */
export class Actors extends Context.Service<
  Actors,
  {
    readonly store: Store
    /** Joins the open transaction. */
    readonly tell: (message: Message) => Effect.Effect<void, ForeignTransaction | StoreError>
    readonly ask: (message: Message) => Effect.Effect<Reply, StoreError>
    /** As JSON text, or `undefined` if it has never been set. */
    readonly state: (address: Address) => Effect.Effect<string | undefined, StoreError>
    readonly register: (actor: string, behaviour: Behaviour) => Effect.Effect<void, never, Scope.Scope>
  }
>()("millrace/Actors") {}
