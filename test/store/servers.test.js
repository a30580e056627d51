// Servers and databases as people have them set up. Job files are the way in, since they use the most kinds of connection.
import { chownSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { start } from "millrace/app"
import { beforeAll, describe, expect, it } from "vitest"
import { call, openApp, projectWith } from "../jobFiles/support.js"
import { needs, query, run, startPostgres, tempFolder } from "../support/index.js"
import { unprivileged } from "../support/programs.js"

const jobs = {
  日本: `{ handler: async ({ payload, db, cache }) => {
    await cache.set("payload", payload)
    await db.raw("select 1")
    return cache.get("payload") } }`,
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
  let server, certificate
  beforeAll(async () => {
    const made = await makeCertificate()
    certificate = made.certificate
    server = await startPostgres({ ssl: "on", ssl_cert_file: certificate, ssl_key_file: made.key, fsync: "off" })
  })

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

  describe("behind TLS", () => {
    const at = (url, search) => Object.assign(url, { hostname: "localhost", search }).href

    it.for([
      ["in the URL", (url) => at(url, `sslmode=verify-full&sslrootcert=${certificate}`)],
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
