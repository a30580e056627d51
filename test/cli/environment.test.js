// Which database a command or a program ends up in, and what a forgotten variable does.
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { configFile, jobFiles, makeProject, projectWith } from "../jobFiles/support.js"
import { embeddedFolder, freshDatabase, needs, query } from "../support/index.js"

const hello = jobFiles({ hello: "{ handler() {} }" })

const script = (open, body = "") => `import { ${open} } from "millrace/app"
  const app = await ${open}()
  try { ${body} } finally { await app.stop() }`

const hasEmbedded = ({ folder }) => existsSync(join(folder, ".millrace"))
const jobsIn = async (url) => (await query(url, "select from millrace.jobs")).length

describe.runIf(needs("postgres"))(".env", () => {
  it("is loaded by the command line before the config, and the real environment wins", async () => {
    const [inFile, real] = [await freshDatabase(), await freshDatabase()]
    const project = makeProject({
      ...hello,
      ".env": `\uFEFFDATABASE_URL="${inFile}" # local\r\nexport JOBS_SCHEMA=millrace\r\n`,
      "millrace.config.js": "export default { database: { schema: process.env.JOBS_SCHEMA ?? 'wrong' } }"
    })
    expect(await project.cli(["push", "hello"], { cwd: join(project.folder, "jobs") })).toMatchObject({ stderr: "" })
    await project.cli(["push", "hello"], { env: { DATABASE_URL: real } })
    expect([await jobsIn(inFile), await jobsIn(real), hasEmbedded(project)]).toEqual([1, 1, false])
    const alone = makeProject({ ".env": `DATABASE_URL=${inFile}` })
    expect(await alone.cli(["status"])).toMatchObject({ code: 0, stdout: expect.stringContaining("hello") })
  })

  it("is refused in UTF-16", async () => {
    const project = makeProject(hello)
    writeFileSync(join(project.folder, ".env"), "\uFEFFDATABASE_URL=postgres://db/app", "utf16le")
    expect((await project.cli(["push", "hello"])).stderr).toMatch(/\.env cannot be read.*utf-8/)
  })

  it.for(["connect", "start"])("that names a database stops %s() from using the embedded one", async (open) => {
    const project = makeProject({ ...hello, ".env": "DATABASE_URL=postgres://a:hunter2@db/app", "a.mjs": script(open) })
    const { code, stderr } = await project.node("a.mjs")
    expect(stderr).toMatch(/\.env sets DATABASE_URL.*--env-file/)
    expect([code, stderr.includes("hunter2"), hasEmbedded(project)]).toEqual([1, false, false])
  })
})

it.runIf(needs("postgres"))("the implicit embedded database is named, and jobs left in it are reported", async () => {
  const project = makeProject({
    ...hello,
    ".env": "OTHER=1",
    "connect.mjs": script("connect", `await app.queue.push("hello"); console.log(process.env.OTHER)`),
    "start.mjs": script("start")
  })
  embeddedFolder(join(project.folder, ".millrace"))
  const named = expect.stringMatching(/Using the embedded database in .*\.millrace/)
  expect(await project.cli(["push", "hello"])).toMatchObject({ stdout: "1\n", stderr: named })
  expect(await project.node("connect.mjs")).toMatchObject({ stdout: "undefined\n", stderr: named })
  expect(await project.cli(["status"])).toMatchObject({ code: 0, stderr: named })

  const env = { DATABASE_URL: await freshDatabase() }
  expect((await project.cli(["run", "--drain"], { env })).stdout).toContain("holds 2 unfinished jobs")
  expect((await project.node("start.mjs", { env })).stdout).toContain("holds 2 unfinished jobs")
  await project.cli(["run", "--drain"])
  expect((await project.cli(["run", "--drain"], { env })).stdout).not.toContain("embedded")
})

describe.runIf(needs("postgres"))("outside development", () => {
  const env = { NODE_ENV: "staging" }

  it("a mail or Redis URL that is named but empty stops a worker, and not a migration", async () => {
    const config = "export default { mail: { url: process.env.NO_SUCH, outbox: 'outbox' }, redis: { url: '' } }"
    const project = makeProject({ ...hello, "millrace.config.js": config }, { DATABASE_URL: await freshDatabase() })
    expect(await project.cli(["migrate"], { env })).toMatchObject({ code: 0 })
    expect(await project.cli(["run", "--drain"], { env })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/mail\.url is empty[^]*redis\.url is empty/)
    })
    expect(await project.cli(["run", "--drain"])).toMatchObject({ code: 0 })
  })

  it("files needs a root, and jobs that use none run", async () => {
    const project = await projectWith({
      plain: "{ handler: (ctx) => void { ...ctx } }",
      save: `{ handler: (ctx) => ctx.files.write("a", "b") }`
    })
    for (const name of ["plain", "save"]) await project.cli(["push", name], { env })
    expect((await project.cli(["run", "--drain"], { env })).stdout).toContain("has no files.root")
    expect((await project.rows()).map(({ state }) => state)).toEqual(["completed", "dead"])
    expect(existsSync(join(project.folder, "storage"))).toBe(false)

    project.write({
      "millrace.config.js": configFile({ database: { connection: project.url }, files: { root: "kept" } })
    })
    await project.cli(["push", "save"], { env })
    await project.cli(["run", "--drain"], { env })
    expect(existsSync(join(project.folder, "kept/a"))).toBe(true)
  })
})

describe("a command that only shows or steers", () => {
  it.runIf(needs("postgres")).for(["status", "pause default", "dashboard"])("%s creates no table", async (command) => {
    const DATABASE_URL = await freshDatabase()
    const { code, stderr } = await makeProject({}, { DATABASE_URL }).cli(command.split(" "))
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining("millrace migrate") })
    expect(await query(DATABASE_URL, "select from pg_namespace where nspname = 'millrace'")).toEqual([])
  })

  it.runIf(needs("postgres")).for(["status", "pause default"])("%s upgrades no schema", async (command) => {
    const DATABASE_URL = await freshDatabase()
    await query(DATABASE_URL, readFileSync(new URL("../stored/format-1/postgres.sql", import.meta.url), "utf8"))
    const { code, stderr } = await makeProject({}, { DATABASE_URL }).cli(command.split(" "))
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/has format 1.*millrace migrate/) })
    expect(await query(DATABASE_URL, "select migration_id from millrace.migrations")).toEqual([{ migration_id: 1 }])
  })

  it("creates no embedded database", async () => {
    const project = makeProject(hello)
    expect((await project.cli(["status"])).stderr).toContain("There is no embedded database")
    expect(hasEmbedded(project)).toBe(false)
  })
})
