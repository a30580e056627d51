import { join } from "node:path"
import { describe, expect, it } from "vitest"
import {
  embeddedFolder,
  freePort,
  freshDatabase,
  needs,
  root,
  runNode,
  startNode,
  tempFolder,
  until
} from "../support/index.js"

const script = (name) => join(root, "examples/bank", name)
const balances = "rent: 1300\nfood: 900\ntravel: 900\nsavings: 900\nTotal: 4000"
const withoutLogs = (text) => text.replaceAll(/^\[.*\n/gm, "")

describe("the bank example", () => {
  it("runs as one process", async () => {
    const cwd = tempFolder()
    embeddedFolder(join(cwd, ".millrace/bank"))
    const { code, stdout } = await runNode(script("main.js"), [], { cwd })
    expect(withoutLogs(stdout)).toBe(`Refused: rent has only 1300\n${balances}\n`)
    expect(stdout).toContain("Receipt: ")
    expect(code).toBe(0)
  })

  it.runIf(needs("postgres"))("runs as three runners and a client", async () => {
    const options = { env: { DATABASE_URL: await freshDatabase() } }
    const ports = await Promise.all([freePort(), freePort(), freePort()])
    const runners = ports.map((port) => startNode(script("runner.js"), [String(port)], options))
    await Promise.all(runners.map((runner) => runner.waitForLine("Listening on")))
    const { code, stdout } = await runNode(script("client.js"), [], options)
    expect(stdout).toContain(balances)
    expect(code).toBe(0)
    await until(() => runners.flatMap(({ lines }) => lines).filter((line) => line.includes("Receipt: ")).length === 4)
    const exits = await Promise.all(runners.map((runner) => runner.kill("SIGTERM")))
    expect(exits.map(({ signal }) => signal)).toEqual([null, null, null])
  })
})
