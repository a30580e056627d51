import * as Effect from "effect/Effect"
import { TestJobs } from "millrace/testing"
import { actor, job, order, step } from "../../test/simulation/cases.js"

export default {
  title: "TestJobs.simulate on small cases that pass",
  async run({ scale }) {
    const runs = Math.ceil(100 * scale)
    const figures = {}
    for (const [name, fixed] of Object.entries({ job, "ordered jobs": order, workflow: step, actor })) {
      const started = performance.now()
      await Effect.runPromise(TestJobs.simulate({ ...fixed(true), runs }))
      figures[`${name}, ms for 100 runs`] = Math.round(((performance.now() - started) * 100) / runs)
    }
    return figures
  }
}
