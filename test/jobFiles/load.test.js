import { makeCatalog } from "#internal/jobFiles/catalog.js"
import { Effect } from "effect"
import { expect, it } from "vitest"
import { needs } from "../support/index.js"
import { makeProject, projectWith } from "./support.js"

it("evaluates a TypeScript module once when two job files that share it are asked for together", async () => {
  const job = `import { token } from "./_models.ts"\nexport default { handler: (): symbol => token }`
  const { folder } = makeProject({
    "jobs/_models.ts": "await new Promise((done) => setTimeout(done, 50))\nexport const token: symbol = Symbol()",
    "jobs/a.ts": job,
    "jobs/b.ts": job
  })
  const listings = ["a", "b"].map((name) => ({ file: `jobs/${name}.ts`, name, events: [], continuous: false }))
  const { named } = makeCatalog(folder, listings, [])
  const [a, b] = await Effect.runPromise(Effect.forEach(["a", "b"], named, { concurrency: 2 }))
  expect(a.options.handler()).toBe(b.options.handler())
})

it.runIf(needs("postgres"))("stops connecting when a TypeScript job imports the module that connects", async () => {
  const { node } = await projectWith(
    {},
    {},
    {
      "lib/app.ts": `import { connect } from "millrace/app"
      globalThis.connects = (globalThis.connects ?? 0) + 1
      export const app: unknown = await connect()
      await new Promise((done) => setTimeout(done, 300))`,
      "jobs/a.ts": `import { app } from "../lib/app.ts"\nexport default { handler: (): string => typeof app }`,
      "main.js": `import { connect } from "millrace/app"
      await (await connect()).queue.push("a")
      console.log("connects:", globalThis.connects)
      process.exit()`
    }
  )
  expect((await node("main.js")).stdout).toContain("connects: 1\n")
})
