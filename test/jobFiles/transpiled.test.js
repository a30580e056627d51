import { readdirSync } from "node:fs"
import { expect, it } from "vitest"
import { tempFolder } from "../support/index.js"
import { makeProject } from "./support.js"

it("leaves no copy of a TypeScript config or job in the temporary folder", async () => {
  const TMPDIR = tempFolder()
  const { node } = makeProject({
    "millrace.config.ts": `const driver: string = "memory"\nexport default { jobs: { driver, workerPoolSize: 1 } }`,
    "jobs/a.ts": `export default { handler: (): string => "loaded" }`,
    "main.js": `import { start } from "millrace/app"
      const app = await start()
      console.error(await app.queue.wait((await app.queue.push("a")).id))
      await app.stop()`
  })
  expect(await node("main.js", { env: { TMPDIR } })).toMatchObject({ code: 0, stderr: "loaded\n" })
  expect(readdirSync(TMPDIR)).toEqual([])
})
