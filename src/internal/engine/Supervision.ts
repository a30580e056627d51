/** How the parts of a run report a failure to its supervisor, and learn that they should stop. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { PoolError, type StoreError } from "../../Errors.ts"

export class Supervision extends Context.Service<
  Supervision,
  {
    /** Opens when the pools should drain. */
    readonly stopping: Latch.Latch
    /** Called when the failure happens, which may be long before the pools have drained. */
    readonly fail: (cause: Cause.Cause<unknown>) => void
    /** What a `PoolError` names as the part that cannot go on. */
    readonly subject: string
  }
>()("millrace/engine/Supervision") {}

/** Reports the loop's failure to the supervisor, as a `PoolError`. */
export const reported = <A, R>(loop: Effect.Effect<A, StoreError, R>): Effect.Effect<A, StoreError, R | Supervision> =>
  Effect.tapCause(loop, (cause) =>
    Supervision.useSync(({ fail, subject }) =>
      fail(
        Cause.map(
          cause,
          (error) => new PoolError({ problems: [`${subject} cannot go on: ${error.message}`], cause: error })
        )
      )
    )
  )

/** Runs the loop until the scope closes. If it fails, the run ends. */
export const forkReported = <R>(
  loop: Effect.Effect<unknown, StoreError, R>
): Effect.Effect<void, never, R | Supervision | Scope.Scope> => Effect.asVoid(Effect.forkScoped(reported(loop)))
