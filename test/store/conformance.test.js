// What every store must do alike. Each file of conformance/ has the tests of one operation.
import { Effect, ManagedRuntime } from "effect"
import { beforeAll, describe, it } from "vitest"
import { defer, needs } from "../support/index.js"
import { backends, Controls } from "./backends.js"
import claim from "./conformance/claim.js"
import dedupe from "./conformance/dedupe.js"
import dependencies from "./conformance/dependencies.js"
import enqueue from "./conformance/enqueue.js"
import keys from "./conformance/keys.js"
import leases from "./conformance/leases.js"
import limits from "./conformance/limits.js"
import recurring from "./conformance/recurring.js"
import settle from "./conformance/settle.js"
import transactions from "./conformance/transactions.js"

const suites = { enqueue, claim, settle, leases, transactions, limits, keys, dedupe, dependencies, recurring }

for (const [name, backend] of Object.entries(backends)) {
  describe.runIf(needs(...backend.needs))(name, () => {
    let layerWith, shared
    beforeAll(async () => {
      layerWith = await backend.start()
      shared = ManagedRuntime.make(layerWith({}))
      defer(() => shared.dispose())
      await shared.runPromise(Effect.void)
    })

    /** With `options`, the test has a store of its own. So does every test in memory, where that costs nothing. */
    const test = (title, body, options = name.startsWith("memory") ? {} : undefined) =>
      it(title, ({ signal }) => {
        const effect = Effect.andThen(
          Controls.use(({ reset }) => reset),
          Effect.scoped(Effect.gen(body))
        )
        return options === undefined
          ? shared.runPromise(effect, { signal })
          : Effect.runPromise(Effect.provide(effect, layerWith(options)), { signal })
      })

    for (const operation of backend.only ?? Object.keys(suites)) describe(operation, () => suites[operation](test))
  })
}
