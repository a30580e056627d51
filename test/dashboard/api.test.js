import { it } from "@effect/vitest"
import { DateTime, Effect, Fiber, Layer, Redacted } from "effect"
import { FetchHttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { HttpApiClient } from "effect/http-api"
import { TestClock } from "effect/testing"
import { MemoryStore } from "millrace"
import { Dashboard } from "millrace/dashboard"
import { json } from "node:stream/consumers"
import { describe, expect } from "vitest"
import { makeReadCache } from "#internal/dashboard/readCache.js"
import { completed, dead, onPostgres } from "../admin/support.js"
import { defer, migratedDatabase, needs, startProxy, until } from "../support/index.js"
import { serve, token } from "./support.js"

/** Every operation that the OpenAPI document lists, with a body that it would accept. */
async function operations({ call }, id) {
  const { paths } = (await call("GET", "/openapi.json")).body
  const bodyOf = (path) =>
    path.includes("dead") ? {} : { name: "default", ...(path.includes("limits") && { override: {} }) }
  return Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { requestBody }]) => ({
      method: method.toUpperCase(),
      path: path.replace("/api", "").replace("{id}", id),
      body: requestBody && bodyOf(path)
    }))
  )
}

describe("the HTTP API", () => {
  it("shows actors", async () => {
    const { call, store } = await serve()
    await Effect.runPromise(store.mailbox.send({ key: "cart/a/b", tag: "Add", payload: "7" }))
    expect((await call("GET", "/queues")).body.actors).toMatchObject([{ name: "cart", waiting: 1, hosts: 0 }])
    expect((await call("GET", "/actors/show?name=cart&id=a%2Fb")).body).toMatchObject({
      messages: [{ tag: "Add", preview: "7", sentAt: expect.stringMatching(/Z$/) }],
      lastError: null
    })
    expect((await call("GET", "/actors/show?name=cart&id=a")).status).toBe(404)
    expect((await call("GET", "/actors/hosts")).body).toEqual({ hosts: [] })
  })

  it("reads and steers the queue", async () => {
    const { call, add, addEnded, admin } = await serve()
    const name = `billing/${"x".repeat(190)}`
    const [done, died] = [await addEnded(name, completed({ ok: true })), await addEnded(name, dead("no"))]
    const later = await add(name, { delay: 3_600_000 })

    const { body, headers } = await call("GET", "/queues")
    expect(body.queues).toMatchObject([{ name: "default", waiting: 1, running: 0, completed: 1, dead: 1 }])
    expect(headers.get("cache-control")).toBe("no-store")
    expect((await call("GET", `/jobs/${done}`)).body).toMatchObject({
      result: { ok: true },
      at: expect.stringMatching(/Z$/)
    })
    const { next } = (await call("GET", "/jobs?limit=1")).body
    expect((await call("GET", `/jobs?limit=1&cursor=${next}`)).body.jobs).toMatchObject([{ id: died }])

    await call("POST", "/queues/pause", { body: { name: "default" } })
    await call("PUT", "/limits", { body: { name, override: { maxConcurrency: null } } })
    await call("POST", `/jobs/${later}/promote`)
    expect((await call("POST", "/dead/retry", { body: { name } })).body).toEqual({ retried: 1, conflicts: 0 })
    expect((await call("POST", `/jobs/${died}/cancel`)).status).toBe(204)
    expect((await admin.status()).queues).toMatchObject([
      { paused: true, ready: 1, cancelled: 1, jobs: [{ override: { maxConcurrency: null } }] }
    ])
  })

  it("answers a mistake with its status and a message, and purges nothing on a bad filter", async () => {
    const { call, addEnded, admin } = await serve()
    const id = await addEnded("a", dead("no"))
    for (const [method, path, body, status, message] of [
      ["GET", "/jobs/999", undefined, 404, "no job"],
      ["POST", `/jobs/${id}/cancel`, undefined, 409, "is dead"],
      ["GET", "/jobs?state=stuck", undefined, 400, "state"],
      ["GET", "/jobs?cursor=x", undefined, 400, "cursor"],
      ["POST", "/dead/purge", { qeueu: "other" }, 400, "qeueu"],
      ["POST", "/dead/purge", undefined, 400, "object"],
      ["POST", "/dead/purge?queue=other", {}, 400, "queue"],
      ["POST", "/dead/purge", { name: "x".repeat(70_000) }, 400, "64 KiB"]
    ]) {
      expect(await call(method, path, { body }), path).toMatchObject({
        status,
        body: { message: expect.stringContaining(message) }
      })
    }
    expect(await admin.countDead()).toBe(1)
  })

  it("shows a payload as it was stored, however odd", async () => {
    const { call, add } = await serve()
    const deep = JSON.parse("[".repeat(1500) + "]".repeat(1500))
    for (const payload of [deep, "\0\ud800", JSON.parse('{"__proto__": {"a": 1}}'), null]) {
      const { body } = await call("GET", `/jobs/${await add("a", { payload })}`)
      expect(JSON.stringify(body.payload)).toBe(JSON.stringify(payload))
    }
  })

  it("gives a typed client", async () => {
    const { url, add } = await serve({ auth: "none", prefix: "/ops" })
    const id = await add("a")
    const ask = Effect.flatMap(HttpApiClient.make(Dashboard.Api, { baseUrl: url }), (client) =>
      client.job({ params: { id } })
    )
    expect(await Effect.runPromise(Effect.provide(ask, FetchHttpClient.layer))).toMatchObject({
      id,
      enqueuedAt: expect.toSatisfy(DateTime.isUtc)
    })
  })

  it("takes a body that middleware has already parsed", async () => {
    const wrap = (handler) => async (request, response) => {
      request.body = await json(request)
      handler(request, response)
    }
    const { call, addEnded } = await serve({ wrap })
    for (const name of ["a", "b"]) await addEnded(name, dead("no"))
    expect((await call("POST", "/dead/purge", { body: { name: "a" } })).body).toEqual({ purged: 1 })
  })

  it.runIf(needs("postgres"))("answers 503 while the database is away, and recovers", async () => {
    const proxy = await startProxy(await migratedDatabase())
    const { call } = await serve({ store: onPostgres(proxy.url) })
    proxy.refuse()
    proxy.drop()
    expect(await call("GET", "/queues")).toMatchObject({ status: 503, body: { _tag: "Unavailable" } })
    proxy.resume()
    await until(async () => (await call("GET", "/queues")).status === 200)
  })

  it.effect("shares a slow read among viewers until it is old or something changes", () =>
    Effect.gen(function* () {
      const { share, changing } = yield* makeReadCache()
      let reads = 0
      const read = yield* share(({ takes }) => Effect.map(takes ? Effect.sleep(takes) : Effect.void, () => ++reads))
      const ask = Effect.fnUntraced(function* (takes) {
        const viewers = yield* Effect.forkChild(Effect.all([read({ takes }), read({ takes })], { concurrency: 2 }))
        yield* TestClock.adjust(takes)
        return yield* Fiber.join(viewers)
      })
      expect([yield* ask(100), yield* ask(100)].flat()).toEqual([1, 1, 1, 1])
      yield* TestClock.adjust("1 second")
      expect(yield* ask(100)).toEqual([2, 2])
      yield* changing(Effect.void)
      expect(yield* ask(100)).toEqual([3, 3])
      expect([yield* read({}), yield* read({})]).toEqual([4, 5])
    })
  )
})

describe("access", () => {
  it("reads and changes nothing without the token", async () => {
    const served = await serve()
    const id = await served.addEnded("a", dead("no"))
    const before = await served.admin.list()
    const all = await operations(served, id)
    expect(all).toHaveLength(33)
    for (const { method, path, body } of all) {
      for (const headers of [{}, { authorization: "Bearer wrong" }, { authorization: token }]) {
        expect((await served.call(method, path, { body, headers })).status, `${method} ${path}`).toBe(401)
      }
    }
    expect(await served.admin.list()).toEqual(before)
    expect((await served.admin.status()).queues[0].paused).toBe(false)
  })

  it("refuses every change from another origin, even for a signed-in user", async () => {
    const served = await serve({ auth: "none" })
    const id = await served.addEnded("a", dead("no"))
    const foreign = [{ "sec-fetch-site": "same-site" }, { origin: "http://127.0.0.1:1" }, { origin: "null" }]
    for (const { method, path, body } of await operations(served, id)) {
      for (const headers of method === "GET" ? [] : foreign) {
        expect((await served.call(method, path, { body, headers })).status, `${method} ${path}`).toBe(403)
      }
    }
    expect((await served.call("POST", `/jobs/${id}/retry`, { headers: { origin: served.origin } })).status).toBe(204)
  })

  it("admits only those for whom the application's own check gives true", async () => {
    const answers = { plain: true, promise: Promise.resolve(true), effect: Effect.succeed(true) }
    const refusals = { no: Promise.resolve(false), truthy: "yes", absent: undefined }
    const authorize = ({ cookies }) => ({ ...answers, ...refusals })[cookies.session]
    const { call } = await serve({ auth: { authorize } })
    for (const session of Object.keys({ ...answers, ...refusals })) {
      const { status } = await call("GET", "/queues", { headers: { cookie: `session=${session}` } })
      expect(status, session).toBe(session in answers ? 200 : 401)
    }
  })

  it("cannot be mounted without a sound choice of authentication", () => {
    for (const options of [undefined, {}, { auth: false }, { auth: {} }]) {
      expect(() => Dashboard.layer(options)).toThrow("needs `auth`")
    }
    for (const weak of [undefined, "", "secret", Redacted.make("secret")]) {
      expect(() => Dashboard.layer({ auth: { token: weak } })).toThrow("at least 16")
    }
    expect(() => Dashboard.layer({ auth: "none", prefix: "admin" })).toThrow("prefix must be")
  })

  it("guards each dashboard of a router on its own, and leaves the application's routes alone", async () => {
    const routes = Layer.mergeAll(
      Dashboard.layer({ prefix: "/open", auth: "none" }),
      Dashboard.layer({ prefix: "/admin/jobs/", auth: { token: Redacted.make(token) } }),
      Dashboard.layerHealth,
      HttpRouter.add("GET", "/", HttpServerResponse.text("home"))
    )
    const { handler, dispose } = HttpRouter.toWebHandler(Layer.provide(routes, MemoryStore.layer), {
      disableLogger: true
    })
    defer(dispose)
    const paths = [
      "/",
      "/admin/jobs",
      "/admin/jobs/",
      "/open/api/queues",
      "/admin/jobs/api/queues",
      "/api/queues",
      "/health/live"
    ]
    const statuses = await Promise.all(
      paths.map(async (path) => (await handler(new Request(`http://127.0.0.1${path}`))).status)
    )
    expect(statuses).toEqual([200, 200, 200, 200, 401, 404, 503])
  })
})
