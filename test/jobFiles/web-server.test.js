import { join } from "node:path"
import { expect, it } from "vitest"
import { freshDatabase, needs, root, startNode } from "../support/index.js"
import { cleanEnv } from "./support.js"

it.runIf(needs("postgres"))(
  "the example web server pushes from a route, and works the job in its own process",
  async () => {
    const env = { ...cleanEnv, DATABASE_URL: await freshDatabase(), PORT: "0" }
    const server = startNode(join(root, "examples/web-server/server.js"), [], { ipc: false, env })
    const [origin] = /http:[^"]+/.exec(await server.waitForLine("Listening on"))
    const { id } = await (await fetch(`${origin}/primes`, { method: "POST" })).json()
    expect((await (await fetch(`${origin}/primes/${id}`)).json()).primes).toBeGreaterThan(0)
    expect((await fetch(`${origin}/primes/none`)).status).toBe(404)
    expect(await server.kill("SIGTERM")).toMatchObject({ code: 0, stderr: "" })
  }
)
