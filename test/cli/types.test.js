import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { bin, cleanEnv } from "../jobFiles/support.js"
import { root, runNode, tempProject } from "../support/index.js"

const compilerOptions = {
  module: "nodenext",
  types: ["node"],
  strict: true,
  allowJs: true,
  skipLibCheck: true,
  noEmit: true
}

const files = {
  "tsconfig.json": JSON.stringify({ compilerOptions }),
  "jobs/billing/receipt.ts": `import { defineJob } from "millrace/app"
    import { z } from "zod"
    export default defineJob({
      payload: z.object({ order: z.number(), due: z.iso.date().transform((text) => new Date(text)) }),
      handler: async ({ payload, queue }) => {
        await queue.push("typed", { user: "ada" })
        return { total: payload.order, at: payload.due }
      }
    })`,
  "jobs/typed.mts": `import type { JobContext } from "millrace/app"
    export default { handler: ({ payload }: JobContext<{ user: string }>) => payload.user.length }`,
  "jobs/fan-in.ts": `import { defineJob } from "millrace/app"
    export default defineJob({
      name: "report",
      handler: async ({ outcomes, services }) => {
        let sum = services.start
        for await (const each of outcomes("billing/receipt")) if (each.state === "completed") sum += each.result.total
        return sum
      }
    })`,
  "jobs/plain.js": "export default { handler: () => true }",
  "jobs/loop.js": 'export default { schedule: "continuous", handler() {} }',
  "main.ts": `import { type Config, connect, start } from "millrace/app"
    import { runJob } from "millrace/app/testing"
    import receipt from "./jobs/billing/receipt.js"
    import typed from "./jobs/typed.mjs"

    declare module "millrace/app" { interface JobServices { start: number } }
    const config: Config = { setup: async () => ({ start: 0 }), teardown: ({ start }) => start.toFixed() }
    await start({ jobs: { receipt, typed }, config })

    const { queue } = await connect()
    const good = { order: 1, due: "2030-01-01" }
    const { id } = await queue.push("billing/receipt", good)
    const result: { total: number; at: string } = await queue.wait(id)
    const total: number | undefined = (await queue.get(id))?.result?.total
    const sum: number = await queue.wait((await queue.push("report")).id)
    const done: boolean = await queue.wait((await queue.push("plain")).id)
    const tested: number | undefined = (await runJob(receipt, { payload: good })).result?.total
    await queue.pushAll("typed", [{ user: "ada" }], ({ user }) => ({ tags: [user] }))
    await queue.schedule("typed", "key", { cron: "@daily", payload: { user: "ada" } })
    await queue.wait("17")

    await queue.push("billing/reciept", good) // wrong
    await queue.push("fan-in") // wrong
    await queue.push("loop") // wrong
    await queue.push("billing/receipt", { ...good, order: "1" }) // wrong
    await queue.push("billing/receipt", { ...good, due: new Date() }) // wrong
    await queue.push("billing/receipt") // wrong
    await queue.push("typed", { name: "ada" }) // wrong
    await queue.pushAll("typed", [1]) // wrong
    await queue.schedule("typed", "key", { cron: "@daily" }) // wrong
    await queue.schedule("typed", "key", { cron: "@daily", payload: 1 }) // wrong
    await queue.unschedule("tpyed", "key") // wrong
    const date: Date = (await queue.wait(id)).at // wrong
    await runJob(receipt, { payload: { order: 1 } }) // wrong
    const setup: Config["setup"] = () => ({ start: "0" }) // wrong`
}

it("writes types with which a misspelt name, a wrong payload or a wrong result does not compile", async () => {
  const cwd = tempProject(files, ["zod", "@types"])
  expect(await runNode(bin, ["types"], { cwd, env: cleanEnv })).toMatchObject({
    stdout: "Wrote jobs/millrace-jobs.d.ts\n"
  })
  expect(readFileSync(join(cwd, "jobs/millrace-jobs.d.ts"), "utf8")).not.toMatch(/^import (?!type)/m)

  const { stdout } = await runNode(join(root, "node_modules/typescript/bin/tsc"), ["--pretty", "false"], { cwd })
  const wrong = files["main.ts"]
    .split("\n")
    .flatMap((line, at) => (line.endsWith("// wrong") ? `main.ts(${at + 1}` : []))
  expect(stdout.match(/^\S+\(\d+/gm), stdout).toEqual(wrong)
})
