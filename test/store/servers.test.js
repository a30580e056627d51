// Servers and databases as people have them set up. Job files are the way in, since they use the most kinds of connection.
import { chownSync, readFileSync } from "node:fs"
import { createServer } from "node:net"
import { dirname, join } from "node:path"
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted } from "effect"
import { SqlClient } from "effect/sql"
import { start } from "millrace/app"
import { PgStore } from "millrace/postgres"
import { afterEach, beforeAll, describe, expect, it, vi } from "vitest"
import { call, openApp, projectWith } from "../jobFiles/support.js"
import { defer, needs, query, run, startPostgres, tempFolder } from "../support/index.js"
import { unprivileged } from "../support/programs.js"

const session = `select ssl, current_database() as database, inet_server_port() is null as socket
  from pg_stat_ssl where pid = pg_backend_pid()`

const jobs = {
  日本: `{ handler: async ({ payload, db, cache }) => {
    await cache.set("payload", payload)
    await db.raw("select 1")
    return cache.get("payload") } }`,
  session: `{ handler: async ({ db, cache }) => {
    await cache.set("from a thread", 1)
    return (await db.raw(${JSON.stringify(session)})).rows[0] } }`,
  fail: "{ handler: ({ payload }) => { throw new Error(payload) } }"
}

/** A self-signed certificate for localhost, which the server's user can read. */
async function makeCertificate() {
  const folder = tempFolder()
  const [key, certificate] = ["key.pem", "certificate.pem"].map((name) => join(folder, name))
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost".split(" ")
  await run("openssl", [...request, "-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate])
  const { uid, gid } = unprivileged()
  for (const path of uid === undefined ? [] : [folder, key, certificate]) chownSync(path, uid, gid)
  return { key, certificate }
}

describe.runIf(needs("postgres", "postgres-server", "openssl"))("a database", () => {
  let server, certificate, key
  beforeAll(async () => {
    const made = await makeCertificate()
    certificate = made.certificate
    key = made.key
    server = await startPostgres({
      ssl: "on",
      ssl_cert_file: certificate,
      ssl_key_file: key,
      ssl_ca_file: certificate,
      unix_socket_directories: dirname(key),
      fsync: "off"
    })
  })
  afterEach(() => vi.unstubAllEnvs())

  let count = 0
  /** A project on a new database, made with these `options` and `settings`. */
  async function projectOn({ options = "", settings = {}, connect = (url) => url.href }) {
    const url = new URL(`database_${++count}`, server.url)
    await query(server.url, `create database database_${count} template template0 ${options}`)
    for (const [name, value] of Object.entries(settings)) {
      await query(server.url, `alter database database_${count} set ${name} = '${value}'`)
    }
    return { ...(await projectWith(jobs, { database: { connection: connect(new URL(url)) } })), url: url.href }
  }

  const unusual = {
    standard_conforming_strings: "off",
    datestyle: "SQL, DMY",
    intervalstyle: "iso_8601",
    timezone: "Asia/Kathmandu",
    search_path: ""
  }

  it.for([
    ["in SQL_ASCII, as initdb makes it with no locale", { options: "encoding 'SQL_ASCII'" }],
    ["with unusual settings", { settings: unusual }]
  ])("%s keeps and shows any text", async ([, setup]) => {
    const project = await projectOn(setup)
    const app = await openApp(start, project)
    // Wherever a preview or an error group ends, it is in the middle of a character's bytes.
    const text = `\\ ${"😀".repeat(300)}`
    expect(await call(app, "日本", text)).toBe(text)
    await expect(call(app, "fail", text)).rejects.toMatchObject({ state: "dead", reason: text })
    const [{ id }] = await query(project.url, "select millrace.enqueue('日本', '1')::text as id")
    expect(await app.queue.wait(id)).toBe(1)

    const report = async (...command) => JSON.parse((await project.cli([...command, "--json"])).stdout)
    expect((await report("jobs", "list", "--state", "dead")).jobs).toMatchObject([
      { preview: expect.stringMatching(/^"\\\\ 😀+$/u) }
    ])
    expect((await report("dlq", "groups")).groups).toMatchObject([{ group: expect.stringMatching(/^\\ 😀+$/u) }])
  })

  it("whose encoding could not hold every error is refused", async () => {
    const project = await projectOn({ options: "encoding 'LATIN1'" })
    await expect(openApp(start, project)).rejects.toThrow("encoding is UTF8, and this one's is LATIN1")
  })

  it("in which the role may not create the schema says what to do", async () => {
    await query(server.url, "create role guest login")
    const project = await projectOn({ connect: (url) => Object.assign(url, { username: "guest" }).href })
    await expect(openApp(start, project)).rejects.toThrow(/permission denied.*run "millrace migrate" as one that may/)
  })

  it("is enough for a role that has only the documented grants", async () => {
    const page = readFileSync(new URL("../../docs/deployment.md", import.meta.url), "utf8")
    const [, grants] = /```sql\n([^`]*)```/.exec(page)
    const connect = (url) => Object.assign(url, { username: "worker" }).href
    const { url } = await projectOn({})
    const owner = await projectWith({}, { database: { connection: url } })
    const project = await projectWith(jobs, { database: { connection: connect(new URL(url)), migrate: false } })
    await query(url, "create role worker login; alter default privileges revoke execute on functions from public")
    expect(await owner.cli(["migrate"])).toMatchObject({ code: 0 })
    await expect(openApp(start, project)).rejects.toThrow(/permission denied/)

    await query(url, grants)
    const app = await openApp(start, project)
    expect(await call(app, "日本", "granted")).toBe("granted")
    await expect(call(app, "fail", "no")).rejects.toMatchObject({ state: "dead" })
    for (const command of ["status", "pause default", "dlq retry --all"]) {
      expect(await project.cli(command.split(" "))).toMatchObject({ code: 0 })
    }
    await query(url, "create table millrace.later (id serial)")
    await query(connect(new URL(url)), "insert into millrace.later default values")
    expect(server.log).not.toMatch(/permission denied for (table|function|sequence|view)/)
  })

  const at = (url, search) => Object.assign(url, { hostname: "localhost", search }).href

  const askSession = (layer) =>
    SqlClient.SqlClient.use((sql) => sql.unsafe(session)).pipe(
      Effect.map(([row]) => row),
      Effect.provide(layer),
      Effect.runPromise
    )

  /** Expects the typed client, and `db` on the main thread and in a thread, all to have such a session. */
  async function expectEverywhere(project, connection, expected) {
    expect(await askSession(PgStore.layerUrl(connection))).toEqual(expected)
    const app = await openApp(start, project)
    expect((await app.db.raw(session)).rows).toEqual([expected])
    expect(await call(app, "session")).toEqual(expected)
  }

  describe("has one meaning for the typed store and for job files", () => {
    const socket = (url) => `postgres://postgres@${url.pathname}?host=${dirname(key)}&port=${url.port}`
    const withDbname = (url) => at(new URL("postgres", url), `dbname=${url.pathname.slice(1)}&schema=public`)
    const tls = { ssl: true }

    it.for([
      ["sslrootcert alone", (url) => at(url, `sslrootcert=${certificate}`), tls],
      ["require and a private authority", (url) => at(url, `sslmode=require&sslrootcert=${certificate}`), tls],
      ["verify-full and a private authority", (url) => at(url, `sslmode=verify-full&sslrootcert=${certificate}`), tls],
      ["no-verify", (url) => at(url, "sslmode=no-verify"), tls],
      ["ssl=true", (url) => at(url, "ssl=true"), tls, () => ({ PGSSLROOTCERT: certificate })],
      ["PGSSLMODE", (url) => at(url, ""), tls, () => ({ PGSSLMODE: "require", PGSSLROOTCERT: certificate })],
      ["a socket's folder", socket, { socket: true }, () => ({ PGSSLMODE: "require" })],
      ["dbname", withDbname, {}]
    ])("with %s", async ([, connect, expected, env = () => ({})]) => {
      let connection
      const project = await projectOn({ connect: (url) => (connection = connect(url)) })
      for (const [name, value] of Object.entries(env())) vi.stubEnv(name, value)
      const all = { ssl: false, socket: false, database: `database_${count}`, ...expected }
      await expectEverywhere(project, connection, all)
      const engine = await query(
        `${server.url}?sslmode=disable`,
        `select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid)
         where datname = $1 and application_name = 'millrace'`,
        [all.database]
      )
      expect(engine).toEqual([{ ssl: all.ssl }])
    })

    it.for([
      ["schema", (url) => `${url}?schema=app`],
      ["channel_binding", (url) => `${url}?channel_binding=require`],
      ["several hosts", (url) => url.replace(/@[^/]*/, (host) => `${host},${host.slice(1)}`)]
    ])("with %s, which is refused by name", async ([name, change]) => {
      const connection = change(server.url)
      await expect(openApp(start, await projectWith(jobs, { database: { connection } }))).rejects.toThrow(name)
      await expect(askSession(PgStore.layerUrl(connection))).rejects.toThrow(name)
    })

    it("with prefer, on a server that has no TLS", async () => {
      const connection = `${(await startPostgres({ fsync: "off" })).url}?sslmode=prefer`
      const project = await projectWith(jobs, { database: { connection } })
      await expectEverywhere(project, connection, { ssl: false, socket: false, database: "postgres" })
      await expect(askSession(PgStore.layerUrl(connection.replace("prefer", "require")))).rejects.toThrow(/TLS/)
    })

    it("with prefer, on a server that has TLS", async () => {
      const project = await projectOn({ connect: (url) => at(url, "sslmode=prefer") })
      const env = { NODE_EXTRA_CA_CERTS: certificate }
      await project.cli(["push", "session"], { env })
      await project.cli(["run", "--drain"], { env })
      expect(await query(project.url, "select result from millrace.jobs")).toMatchObject([{ result: { ssl: true } }])
    })

    it.for(["ssl=true", "sslmode=prefer", "sslmode=require", "sslmode=verify-ca"])(
      "with %s, which checks the certificate",
      async (search) => {
        const project = await projectOn({ connect: (url) => at(url, search) })
        const advice = /self.signed certificate.*sslrootcert.*no-verify/
        await expect(openApp(start, project)).rejects.toThrow(advice)
        await expect(askSession(PgStore.layerUrl(at(new URL(project.url), search)))).rejects.toThrow(advice)
      }
    )

    it("with a certificate of another host", async () => {
      const url = `${server.url}?sslmode=require&sslrootcert=${certificate}`
      await expect(askSession(PgStore.layerUrl(url))).rejects.toThrow(/does not match certificate.*no-verify/)
    })

    it("with a client certificate", async () => {
      const search = `sslrootcert=${certificate}&sslcert=${certificate}&sslkey=${key}`
      const project = await projectOn({ connect: (url) => at(url, search) })
      await call(await openApp(start, project), "session")
      const names = await query(
        server.url,
        "select distinct client_dn from pg_stat_ssl join pg_stat_activity using (pid) where datname = $1 and ssl",
        [`database_${count}`]
      )
      expect(names).toEqual([{ client_dn: "/CN=localhost" }])
    })

    it("with connect_timeout", async () => {
      const sockets = []
      const silent = createServer((socket) => sockets.push(socket.on("error", () => {})))
      await new Promise((resolve) => silent.listen(0, "127.0.0.1", resolve))
      defer(() => [silent.close(), ...sockets.map((socket) => socket.destroy())])
      const connection = `postgres://app@127.0.0.1:${silent.address().port}/app?connect_timeout=1`
      const project = await projectWith(jobs, { database: { connection }, jobs: { driver: "memory" } })
      await expect((await openApp(start, project)).db.raw("select 1")).rejects.toThrow("timeout expired")
      await expect(askSession(PgStore.layerUrl(connection))).rejects.toThrow(/timed out/i)
    })
  })

  it("is reached through the config's stream, by the store as by db, in every thread", async () => {
    const project = await projectOn({})
    project.write({
      "millrace.config.js": `import { Socket } from "node:net"
        const stream = () => {
          const socket = new Socket()
          return Object.assign(socket, { connect: () => Socket.prototype.connect.call(socket, ${server.port}, "127.0.0.1") })
        }
        const connection = { host: "/no/such/folder", user: "postgres", database: "database_${count}", stream }
        export default { database: { connection } }`
    })
    expect(await call(await openApp(start, project), "session")).toMatchObject({ database: `database_${count}` })
  })

  it.for([["ssl=true"], ["sslrootcert=ca.pem"], ["", "require"]])(
    "is not reached in plain text by a client that ignores the request for TLS in %j",
    async ([search, mode]) => {
      vi.stubEnv("PGSSLMODE", mode)
      const client = PgClient.layer({ url: Redacted.make(`${server.url}?${search}`) })
      await expect(askSession(Layer.provideMerge(PgStore.layer(), client))).rejects.toThrow(/asks for TLS.*layerUrl/)
    }
  )

  describe("behind TLS", () => {
    it.for([
      ["in the URL", (url) => at(url, `sslmode=verify-full&sslrootcert=${certificate}`)],
      [
        "in the config, and require in the URL",
        (url) => ({ connectionString: at(url, "sslmode=require"), ssl: { ca: readFileSync(certificate, "utf8") } })
      ],
      ["in the config", (url) => ({ connectionString: at(url, ""), ssl: { ca: readFileSync(certificate, "utf8") } })]
    ])("is reached only through it, with the authority named %s", async ([, connect]) => {
      const project = await projectOn({ connect })
      expect(await call(await openApp(start, project), "日本", "secret")).toBe("secret")
      const connections = await query(
        project.url,
        `select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid)
         where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()`
      )
      expect(connections).toEqual([{ ssl: true }])
    })

    it("is refused if its certificate is not trusted", async () => {
      const project = await projectOn({ connect: (url) => at(url, "sslmode=verify-full") })
      await expect(openApp(start, project)).rejects.toThrow(/self.signed certificate/)
    })
  })
})
