import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { freePort, freshDatabase, needs, query } from "../support/index.js"
import { configFile, jobFiles, makeProject } from "../jobFiles/support.js"

const hello = jobFiles({ hello: "{ handler() {} }" })

describe("init", () => {
  it("makes a project that runs its sample job with no database set up, kept out of git", async () => {
    const project = makeProject({ "package.json": "{}" })
    expect((await project.cli(["init"])).stdout).toMatch(/Created +millrace.config.js\nCreated +jobs\/hello.js/)
    const worker = project.spawn(["run"])
    expect(await worker.waitForLine("Jobs are kept in", { timeout: 50_000 })).toContain("the embedded database")
    const pushed = await project.cli(["push", "hello", '{"name":"Ada"}', "--wait"], {
      cwd: join(project.folder, "jobs")
    })
    expect(pushed).toMatchObject({ code: 0, stdout: '"Hello, Ada!"\n' })
    expect(readFileSync(join(project.folder, ".millrace/.gitignore"), "utf8")).toMatch(/^\*$/m)
    expect(await worker.kill("SIGTERM")).toMatchObject({ code: 0, stderr: "" })
  })

  it("overwrites nothing, and adds no rival to a file under another name", async () => {
    const project = makeProject({ "jobs/hello.js": "mine", "arcway.config.ts": "mine" })
    expect((await project.cli(["init"])).stdout).toMatch(/Kept +arcway.config.ts\nKept +jobs\/hello.js/)
    expect(readFileSync(join(project.folder, "jobs/hello.js"), "utf8")).toBe("mine")
    expect(existsSync(join(project.folder, "millrace.config.js"))).toBe(false)
  })
})

it.runIf(needs("postgres"))(
  "migrate needs only DATABASE_URL, and prepares a project that does not migrate itself",
  async () => {
    const env = { DATABASE_URL: await freshDatabase() }
    const project = makeProject({ ...hello, "millrace.config.js": configFile({ database: { migrate: false } }) }, env)
    expect((await project.cli(["push", "hello"])).stderr).toContain('Run "millrace migrate"')
    const migrated = await makeProject({}, env).cli(["migrate", "--json"])
    expect(JSON.parse(migrated.stdout)).toEqual({
      schema: "millrace",
      database: expect.stringMatching(/^PostgreSQL at /)
    })
    expect(await project.cli(["push", "hello"])).toMatchObject({ code: 0, stdout: "1\n" })
    expect(await query(env.DATABASE_URL, "select from pg_tables where tablename like '%actor%'")).not.toEqual([])
    expect(await query(env.DATABASE_URL, "select name from millrace.jobs")).toEqual([{ name: "hello" }])
  }
)

describe("a failure is one message, with no stack trace and no password", () => {
  const closed = async () => ({ DATABASE_URL: `postgres://app:hunter2@127.0.0.1:${await freePort()}/shop` })
  it.each([
    ["a mistyped command", {}, ["rnu"], {}, /Unknown subcommand "rnu"[^]*See "millrace --help"/],
    ["no project", {}, ["run"], {}, /There is no jobs folder.*millrace init/],
    ["no jobs", { "jobs/_a.js": "" }, ["run"], {}, /There is no job file in .*jobs/],
    [
      "bad job files",
      { "jobs/a.js": "(", "jobs/b.js": "" },
      ["run"],
      {},
      /2 problems:\n {2}- jobs\/a.js.*\n {2}- jobs\/b.js/
    ],
    ["production with no database", hello, ["run"], { NODE_ENV: "production" }, /no database is named/],
    ["a database that is down", hello, ["run"], closed, /Cannot use PostgreSQL at 127.0.0.1:\d+\/shop: .*ECONNREFUSED/],
    ["a bad log level", hello, ["run"], { MILLRACE_LOG_LEVEL: "loud" }, /MILLRACE_LOG_LEVEL must be "debug" or/]
  ])("for %s", async (_, files, args, env, message) => {
    const project = makeProject(files, typeof env === "function" ? await env() : env)
    const { code, stdout, stderr } = await project.cli(args)
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" })
    expect(stderr).toMatch(message)
    expect(stderr).not.toMatch(/^\s+at |hunter2/m)
    expect(existsSync(join(project.folder, ".millrace"))).toBe(false)
  })
})
