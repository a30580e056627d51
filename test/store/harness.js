import { Effect, ManagedRuntime } from "effect"
import { beforeAll, it } from "vitest"
import { defer } from "../support/index.js"
import { Controls } from "./backends.js"

/**
 * Starts a backend for the current suite, and gives `test(title, generator, options)`. Each test finds the store empty.
 * One with `options` has a store of its own over the same database.
 */
export function testsOn(backend) {
  let layerWith, shared
  beforeAll(async () => {
    layerWith = await backend.start()
    shared = ManagedRuntime.make(layerWith({}))
    defer(() => shared.dispose())
    await shared.runPromise(Effect.void)
  })

  return (title, body, options = backend.inMemory ? {} : undefined) =>
    it(title, ({ signal }) => {
      const effect = Effect.andThen(
        Controls.use(({ reset }) => reset),
        Effect.scoped(Effect.gen(body))
      )
      return options === undefined
        ? shared.runPromise(effect, { signal })
        : Effect.runPromise(Effect.provide(effect, layerWith(options)), { signal })
    })
}
