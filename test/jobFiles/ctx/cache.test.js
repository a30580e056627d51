import { connect, start } from "millrace/app"
import { setImmediate } from "node:timers/promises"
import { beforeAll, describe, expect, it } from "vitest"
import { defer, needs, query, startRedis, until } from "../../support/index.js"
import { call, openApp, projectWith } from "../support.js"

const jobs = {
  remember: "{ handler: ({ cache, payload }) => cache.set('from a thread', payload) }",
  count: "{ handler: ({ redis }) => redis.incr('visits') }"
}

describe.runIf(needs("postgres", "redis")).each(["the database", "Redis"])("cache, in %s", (place) => {
  let app, cache, project
  beforeAll(async () => {
    const redis = place === "Redis" ? { url: (await startRedis()).url } : undefined
    const reader = `import { connect } from "millrace/app"
      const app = await connect()
      console.log(await app.cache.get("from a thread"))`
    project = await projectWith(jobs, { redis }, { "reader.js": reader })
    app = await openApp(start, project)
    cache = app.cache
  })

  it("keeps values as JSON until they are deleted", async () => {
    for (const value of [null, 0, false, "", "\0'", { a: [1, "😀"] }]) {
      await cache.set("it's a key", value)
      expect(await cache.get("it's a key")).toStrictEqual(value)
    }
    expect([await cache.delete("it's a key"), await cache.delete("it's a key")]).toEqual([true, false])
    expect(await cache.get("it's a key")).toBeUndefined()
  })

  it("forgets a value after ttlMs, unless it is set again without", async () => {
    await cache.set("kept", 1, { ttlMs: 30 })
    await cache.set("kept", 2)
    await cache.set("long", 3, { ttlMs: 60_000.5 })
    await cache.set("short", 4, { ttlMs: 30 })
    await until(async () => (await cache.get("short")) === undefined)
    expect([await cache.get("kept"), await cache.get("long"), await cache.delete("short")]).toEqual([2, 3, false])
  })

  it("is shared by threads and processes, in that place alone", async () => {
    await call(app, "remember", "seen")
    expect((await project.node("reader.js")).stdout).toBe("seen\n")
    const rows = await query(project.url, "select value from millrace.cache where key = 'from a thread'")
    expect(rows).toEqual(place === "Redis" ? [] : [{ value: "seen" }])
  })

  it("refuses a bad key, option or value", async () => {
    await expect(cache.get(7)).rejects.toThrow("a key must be a string of at most 1,024 bytes")
    await expect(cache.set("a", 1, { ttl: 5 })).rejects.toThrow("ttl is not an option")
    await expect(cache.set("a", 1, 5)).rejects.toThrow("the options must be an object")
    await expect(cache.set("a", "x".repeat(2 ** 23))).rejects.toThrow("over the limit of 8 MiB")
  })

  it.runIf(place === "Redis")("comes with a client for handlers and the app", async () => {
    expect([await call(app, "count"), await app.redis.incr("visits")]).toEqual([1, 2])
  })
})

it.runIf(needs("postgres", "redis"))("the cache works again when Redis is back", async () => {
  const redis = await startRedis()
  const app = await openApp(connect, await projectWith({}, { redis: { url: redis.url } }))
  await app.cache.set("a", 1)
  await redis.stop()
  await until(() => !app.redis.isReady)
  await redis.start()
  await app.cache.set("a", 2)
  expect(await app.cache.get("a")).toBe(2)
})

it.runIf(needs("postgres", "redis"))(
  "closing the shared Redis client does nothing, and a duplicate closes",
  async () => {
    const app = await openApp(connect, await projectWith({}, { redis: { url: (await startRedis()).url } }))
    for (const method of ["quit", "close", "disconnect", "destroy"]) {
      await app.redis[method]()
      await app.cache.set("last", method)
      expect([await app.cache.get("last"), await app.redis.ping()]).toEqual([method, "PONG"])
    }
    const own = await app.redis.duplicate().connect()
    await own.close()
    expect(own.isOpen).toBe(false)
    const { redis } = app
    await app.stop()
    expect(redis.isOpen).toBe(false)
  }
)

it.runIf(needs("postgres", "redis"))("calls fail while Redis is frozen, and get their own replies after", async () => {
  const redis = await startRedis()
  const { cache, redis: client } = await openApp(connect, await projectWith({}, { redis: { url: redis.url } }))
  await Promise.all([cache.set("a", 1), cache.set("b", 2)])
  const { pid } = redis
  process.kill(pid, "SIGSTOP")
  defer(() => process.kill(pid, "SIGCONT"))
  const calls = [cache.get("a"), cache.set("c", 3), cache.delete("d"), client.ping()]
  const noReply = expect.stringContaining("does not reply")
  expect(await Promise.all(calls.map((made) => made.catch(({ message }) => message)))).toEqual([
    noReply,
    noReply,
    noReply,
    expect.stringContaining("timed out")
  ])
  process.kill(pid, "SIGCONT")
  expect(await cache.get("b")).toBe(2)
})

it.runIf(needs("postgres", "redis"))("a blocked event loop is not taken for a frozen Redis", async () => {
  const { cache } = await openApp(connect, await projectWith({}, { redis: { url: (await startRedis()).url } }))
  await cache.set("a", 1)
  const got = cache.get("a")
  await setImmediate()
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5200)
  expect(await got).toBe(1)
})
