import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { tempFolder, until } from "../support/index.js"
import { configFile, makeProject } from "../jobFiles/support.js"

const loop = `import { once } from "node:events"
import { word } from "../word.js"
export default {
  schedule: "continuous",
  handler: async ({ log, stopping }) => {
    log.info(\`began \${word}\`)
    if (!stopping.aborted) await once(stopping, "abort")
    log.info(\`finished \${word}\`)
  }
}`

it("run --watch drains, reloads, survives a file that does not load, and keeps the types current", async () => {
  const { folder, spawn, write } = makeProject({
    "millrace.config.js": configFile({ jobs: { driver: "memory", dir: "src/jobs" } }),
    "src/word.js": 'export const word = "one"',
    "src/jobs/loop.js": loop
  })
  const watcher = spawn(["run", "--watch", "--root", folder], { cwd: tempFolder() })
  await watcher.waitForLine("began one")

  write({ "src/word.js": "export const word = {," })
  await watcher.waitForLine("finished one")
  await watcher.waitForLine("src/jobs/loop.js does not load, because of src/word.js:1")

  write({ "src/jobs/new/added.js": "export default { handler() {} }", "src/word.js": 'export const word = "two"' })
  await watcher.waitForLine("began two")
  const types = () => readFileSync(join(folder, "src/jobs/millrace-jobs.d.ts"), "utf8")
  await until(() => types().includes('"new/added": typeof import("./new/added.js")'))

  expect(await watcher.kill("SIGTERM")).toMatchObject({ code: 0, stdout: expect.stringContaining("finished two") })
})
