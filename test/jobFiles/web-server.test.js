import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { freshDatabase, needs, query, root, runNode, startNode } from "../support/index.js"
import { cleanEnv } from "./support.js"

const inExample = async () => ({
  cwd: join(root, "examples/web-server"),
  execArgv: ["--import", "tsx"],
  ipc: false,
  env: { ...cleanEnv, DATABASE_URL: await freshDatabase(), PORT: "0" }
})

describe.runIf(needs("postgres"))("the example web server", () => {
  it("pushes from a route, and works the job in its own process", async () => {
    const options = await inExample()
    const server = startNode("src/server.ts", [], options)
    const [origin] = /http:[^"]+/.exec(await server.waitForLine("Listening on"))
    const json = async (path, method) => (await fetch(origin + path, { method })).json()
    const { id } = await json("/primes", "POST")
    const result = await json(`/primes/${id}`)
    expect(await query(options.env.DATABASE_URL, "select primes, below from counts")).toEqual([result])
    expect(await json(`/primes/${id}/status`)).toMatchObject({ state: "completed" })
    expect((await fetch(`${origin}/primes/none`)).status).toBe(404)
    expect(await server.kill("SIGTERM")).toMatchObject({ code: 0, stderr: "" })
  })

  it("passes its own test", async () => {
    const { code, stdout } = await runNode("src/jobs/count-primes.test.ts", [], await inExample())
    expect(stdout).toMatch(/pass 1$/m)
    expect(code).toBe(0)
  })
})
