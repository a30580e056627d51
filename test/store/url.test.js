import { readServer, toClientConfig } from "#internal/store/postgres/url.js"
import { Effect } from "effect"
import { PgStore } from "millrace/postgres"
import { describe, expect, it } from "vitest"

const read = (given, env = {}) =>
  Effect.runSync(readServer(typeof given === "string" ? { connectionString: given } : given, env))
const problem = (connectionString, env = {}) =>
  Effect.runSync(Effect.flip(readServer({ connectionString }, env))).message

const base = "postgres://app:hunter2@db/shop"

describe("a URL", () => {
  it.for([
    [
      "postgresql://a%40b:p%2F%3F@[::1]:6/d%20b",
      { user: "a@b", password: "p/?", host: "::1", port: 6, database: "d b" }
    ],
    ["postgres://u:50% o@f:f@db", { user: "u", password: "50% o@f:f", host: "db", port: 5432, database: "u" }],
    ["postgres://u@%2Frun%2Fpg/d", { host: "/run/pg" }],
    ["postgres://u@db/d?host=other&port=7&dbname=e&user=v", { host: "other", port: 7, database: "e", user: "v" }],
    [`${base}?sslmode=&channel_binding=prefer`, { tls: false }],
    [`${base}?sslmode=allow`, { tls: { rejectUnauthorized: true }, tlsOptional: true }],
    [`${base}?sslmode=prefer&ssl=true`, { tlsOptional: false }],
    [`${base}?sslmode=prefer&sslrootcert=system`, { tls: { rejectUnauthorized: true }, tlsOptional: false }],
    [`${base}?statement_timeout=50&keepalives_idle=9`, { timeouts: { statement_timeout: "50" }, keepAliveMs: 9000 }]
  ])("%s is read", ([url, expected]) => expect(read(url)).toMatchObject(expected))

  it("wins over fields, and they over variables", () => {
    const env = { PGHOST: "c", PGPORT: "3", PGUSER: "c", PGPASSWORD: "c", PGSSLMODE: "disable" }
    expect(read({ connectionString: "postgres://a", host: "b", port: 2, sslmode: "require" }, env)).toMatchObject({
      host: "a",
      port: 2,
      user: "c",
      password: "c",
      tls: { rejectUnauthorized: true }
    })
  })

  it("that asks for a check gets one, whatever the config's ssl says", () => {
    const ssl = { rejectUnauthorized: false }
    expect(read({ connectionString: base, ssl }).tls).toEqual(ssl)
    expect(read({ connectionString: `${base}?sslmode=require`, ssl }).tls).toEqual({ rejectUnauthorized: true })
  })

  it("gives the store's client its connect_timeout", () => {
    const timeout = (seconds) => toClientConfig(read(`${base}?connect_timeout=${seconds}`)).connectTimeout
    expect([timeout(20), timeout(0)]).toEqual([20_000, Infinity])
  })

  it.for([
    [`${base}?schema=app`, /schema must be "public"/],
    [`${base}?channel_binding=require`, /channel_binding.*not supported/],
    [base, /PGCHANNELBINDING.*not supported/, { PGCHANNELBINDING: "require" }],
    [`${base}?sslmod=require`, /remove sslmod\./],
    [`${base}?sslmode=required`, /sslmode must be/],
    [base, /PGSSLMODE must be/, { PGSSLMODE: "on" }],
    [`${base}?sslrootcert=/no/such.pem`, /sslrootcert cannot be read.*such\.pem/],
    [`${base}?connect_timeout=soon`, /connect_timeout must be a whole number/],
    [`${base}?target_session_attrs=standby`, /target_session_attrs/],
    ["postgres://app:hunter2@a:5432,b:5432/shop", /several hosts/],
    ["postgres://app:hunter2@a,b/shop", /several hosts/],
    [`${base}?host=a,b`, /several hosts/],
    ["postgres://app:hunter2@db:99999/shop", /port must be/],
    ["postgres://app:42?hunter2=x@db/shop", /percent-encoded/],
    ["postgres://app:4,2/hunter2@db/shop", /percent-encoded/],
    ["postgres://app:a@b?hunter2=x@db/shop", /percent-encoded/],
    ["host=db password=hunter2", /must be a postgres:\/\/ URL/]
  ])("%s is refused by name, without its password", ([url, message, env]) => {
    expect(problem(url, env)).toMatch(message)
    expect(problem(url, env)).not.toContain("hunter2")
  })
})

it.for([
  [undefined, {}, /needs a postgres:\/\/ URL/],
  ["", {}, /needs a postgres:\/\/ URL/],
  ["postgres:///d?host=/no/such&schema=app", {}, /schema must be "public"/],
  ["postgres:///d?host=/no/such", { client: { host: "/other" } }, /client cannot set host/],
  ["postgres:///d?host=/no/such", { maxConnections: 3 }, /maxConnections is not an option/]
])("PgStore.layerUrl(%j, %j) fails", async ([url, options, message]) => {
  const error = await Effect.runPromise(Effect.flip(Effect.provide(Effect.void, PgStore.layerUrl(url, options))))
  expect(error).toMatchObject({ _tag: "StoreError", retryable: false, message: expect.stringMatching(message) })
})
