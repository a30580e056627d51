import { existsSync } from "node:fs"
import { join } from "node:path"
import { createClient } from "redis"
import { describe, expect, it } from "vitest"
import * as support from "./index.js"

const { connect, freshDatabase, needs, query, startNode, startProxy, tempFolder, until } = support

const script = (source) => join(tempFolder({ "main.mjs": source }), "main.mjs")
const moduleUrl = (name) => JSON.stringify(new URL(name, import.meta.url))

describe("child processes", () => {
  it("gives lines and messages, also those that came before the wait", async () => {
    const child = startNode(script(`console.log("up"); process.on("message", (n) => process.send(n + 1))`))
    child.send(1)
    expect(await child.waitForMessage()).toBe(2)
    expect(await child.waitForLine(/up/)).toBe("up")
    expect(await child.kill()).toMatchObject({ signal: "SIGKILL", stdout: "up\n" })
  })

  it("fails a wait with the output of a process that ends first", async () => {
    await expect(startNode(script(`throw new Error("broken")`)).waitForLine("never")).rejects.toThrow(/broken/)
  })

  it("ends a frozen process at clean-up", async () => {
    const child = await support.scoped(() => {
      const started = startNode(script("setInterval(() => {}, 1000)"))
      started.freeze()
      return started
    })
    expect(child.running).toBe(false)
  })
})

describe.runIf(needs("postgres-server"))("a private PostgreSQL", () => {
  it("keeps committed rows through a crash", async () => {
    const server = await support.startPostgres()
    await query(server.url, "create table kept as select 1 as n")
    await server.crash()
    await expect(query(server.url, "select 1")).rejects.toThrow(/ECONNREFUSED/)
    await server.start()
    expect(await query(server.url, "table kept")).toEqual([{ n: 1 }])
  })

  it("is gone, with its folder, after its owner is killed", async () => {
    const source = `import { startPostgres } from ${moduleUrl("postgres.js")}
      const { url, directory } = await startPostgres()
      process.send({ url, directory })`
    const owner = startNode(script(source))
    const { url, directory } = await owner.waitForMessage()
    await owner.kill()
    await until(() => !existsSync(directory))
    await expect(query(url, "select 1")).rejects.toThrow(/ECONNREFUSED/)
  })
})

describe.runIf(needs("postgres"))("the proxy", () => {
  it("drops the reply to a prepared statement that has committed", async () => {
    const url = await freshDatabase()
    await query(url, "create table rows (n int)")
    const proxy = await startProxy(url)
    const client = await connect(proxy.url)
    const insert = { name: "insert", text: "insert into rows values (1)" }
    await client.query(insert)
    const dropped = proxy.dropReplyAfter(/insert/)
    await expect(client.query(insert)).rejects.toThrow(/terminated/)
    expect(await dropped).toBe(insert.text)
    expect(await query(url, "table rows")).toHaveLength(2)
  })

  it("stalls listeners alone, and delivers what it held", async () => {
    const proxy = await startProxy(await freshDatabase())
    const [listener, other] = [await connect(proxy.url), await connect(proxy.url)]
    await listener.query("listen news")
    proxy.stallListeners()
    const held = listener.query("select 1").then(() => "listener")
    expect(await Promise.race([held, other.query("select pg_sleep(0.05)").then(() => "other")])).toBe("other")
    proxy.resume()
    expect(await held).toBe("listener")
  })

  it("refuses, resumes and delays", async () => {
    const proxy = await startProxy(await freshDatabase())
    proxy.refuse()
    await expect(query(proxy.url, "select 1")).rejects.toThrow(/ECONNRESET|EPIPE|terminated/)
    proxy.resume()
    const client = await connect(proxy.url)
    proxy.delay(20)
    const start = performance.now()
    await client.query("select 1")
    expect(performance.now() - start).toBeGreaterThanOrEqual(40)
  })
})

it.runIf(needs("postgres", "pgbouncer"))("reaches a database through PgBouncer", async () => {
  const bouncer = await support.startPgBouncer(await freshDatabase())
  expect(await query(bouncer.url, "select 1 as n")).toEqual([{ n: 1 }])
})

it.runIf(needs("redis"))("starts Redis", async () => {
  const client = await createClient({ url: (await support.startRedis()).url }).connect()
  support.defer(() => client.destroy())
  expect(await client.ping()).toBe("PONG")
})
