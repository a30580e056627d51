import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Store } from "../store/Store.ts"
import type { Behaviour } from "./behaviour.ts"
import type { Sender } from "./sender.ts"

/** The service that `Actor.layer` and `TestJobs.layer` provide. Its members are internal: use `Actor`. */
export class Actors extends Context.Service<
  Actors,
  Sender & {
    readonly store: Store
    /** Handles an actor's messages until the scope closes. */
    readonly register: (behaviour: Behaviour) => Effect.Effect<void, never, Scope.Scope>
  }
>()("millrace/Actors") {}
