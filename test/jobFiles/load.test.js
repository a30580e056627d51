/* What tsx runs loads as a job, and what cannot work is refused at the start. */
import { makeCatalog } from "#internal/jobFiles/catalog.js"
import { scan } from "#internal/threads/load/scan.js"
import { Effect } from "effect"
import { build } from "esbuild"
import { readdirSync, statSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { needs, tempFolder, tempProject } from "../support/index.js"
import { configFile, makeProject, projectAt, projectWith } from "./support.js"

const quiet = { MILLRACE_LOG_LEVEL: "none" }

const inMemory = (workerPoolSize) => configFile({ jobs: { driver: "memory", workerPoolSize } })

describe("a TypeScript application", () => {
  const compilerOptions = { paths: { "@/*": ["./src/*"] }, experimentalDecorators: true, jsx: "react", jsxFactory: "h" }
  const files = {
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "millrace.config.ts": `import { n } from "@/n"
      export default { jobs: { dir: "src/jobs", driver: "memory", workerPoolSize: Number(process.env.THREADS) * n } }`,
    "src/n.ts": "export const n: number = 1",
    "src/db.js": "globalThis.pools = (globalThis.pools ?? 0) + 1\nexport const db = {}",
    "src/shop.json": '{ "name": "Shop" }',
    "src/entities/index.ts": `export enum Kind { Post = "post" }
      export const columns: Array<string> = []
      const Column = () => (_: object, name: string) => void columns.push(name)
      export class Post { @Column() title!: string }`,
    "src/mail.tsx": `export const h = (tag: string, _: null, ...text: Array<string>) => \`<\${tag}>\${text.join("")}</\${tag}>\`
      export const greeting = (name: string) => <p>Hello, {name}</p>`,
    "src/jobs/digest.tsx": `import { Nack, defineJob } from "millrace/app"
      import { isMainThread } from "node:worker_threads"
      import { db } from "@/db"
      import { columns, Kind } from "../entities"
      import { greeting, h } from "../mail.js"
      import shop from "../shop.json"
      export default defineJob({
        handler: () => {
          if (!globalThis.nacked && (globalThis.nacked = db)) throw new Nack({ delayMs: 0 })
          return { html: <b>{greeting(shop.name)}</b>, columns, kind: Kind.Post, pools: globalThis.pools, isMainThread }
        }
      })`,
    "main.js": `import "./src/db.js"
      import { start } from "millrace/app"
      start().then(async (app) => {
        console.log(JSON.stringify(await app.queue.wait((await app.queue.push("digest")).id)))
        await app.stop()
      })`
  }
  const result = { html: "<b><p>Hello, Shop</p></b>", columns: ["title"], kind: "post", pools: 1 }

  it.each([
    ["module", "node", 1],
    ["module", "tsx", 0],
    [undefined, "node", 0],
    ["commonjs", "tsx", 1]
  ])("loads under the type %s, started by %s, with %i threads", async (type, host, threads) => {
    const project = makeProject({ ...files, "package.json": JSON.stringify({ type }) }, quiet)
    const { stdout, stderr } = await project[host]("main.js", { env: { THREADS: `${threads}` } })
    expect(stdout, stderr).toBe(`${JSON.stringify({ ...result, isMainThread: threads === 0 })}\n`)
  })

  it("works in a thread under node --watch, and leaves nothing that another user can read", async () => {
    const TMPDIR = tempFolder()
    const server = makeProject(files, quiet).startNode("main.js", {
      execArgv: ["--watch"],
      env: { THREADS: "1", TMPDIR }
    })
    expect(await server.waitForLine(/Hello|Failed running/)).toContain(result.html)
    expect(await server.waitForLine(/(Completed|Failed) running/)).toContain("Completed")
    expect(readdirSync(TMPDIR).filter((name) => statSync(join(TMPDIR, name)).mode & 0o077)).toEqual([])
  })
})

it.each([
  ['import "./b.js"; import "node:fs"; import "zod"; import "millrace/app"', true],
  ['const data = require("./c.json"), b = require("./b")', true],
  ['import "./b"', false],
  ['import "./c.json"', false],
  ['import "./d.js"', false],
  ['import "./e.js"', false],
  ["await import(process.env.PLUGIN)", false]
])("knows whether Node can load %s with no compiler", (source, isPlain) => {
  const folder = tempProject({
    "a.js": source,
    "b.js": "",
    "c.json": "1",
    "d.ts": "",
    "e.js": 'export * from "./d.ts"'
  })
  expect(scan(join(folder, "a.js")).isPlain).toBe(isPlain)
})

it("gives a load error whole, with the file that is at fault", async () => {
  const importing = (file) => `import "../lib/${file}"\nexport default { handler() {} }`
  const { cli } = makeProject({
    "lib/env.ts": 'import { z } from "zod"\n\nexport const env = z.object({ STRIPE_KEY: z.string() }).parse({})',
    "lib/syntax.js": "\nexport const a = {,}",
    "lib/types.ts": "\n\n\nexport const a: = 1",
    "jobs/a.ts": importing("env.ts"),
    "jobs/b.js": importing("syntax.js"),
    "jobs/c.ts": importing("types.ts")
  })
  expect((await cli(["types"])).stderr.trim().split("\n  - ").slice(1)).toEqual([
    expect.stringMatching(/^jobs\/a.ts does not load, because of lib\/env.ts:3: .*STRIPE_KEY.*expected string/s),
    "jobs/b.js does not load, because of lib/syntax.js:2: Unexpected token ','",
    'jobs/c.ts does not load, because of lib/types.ts:4: Unexpected "="'
  ])
})

it.each([
  ["js", "module"],
  ["ts", "module"],
  ["ts", "commonjs"]
])("runs the code that it started with in a thread that starts after an edit (%s, %s)", async (extension, type) => {
  const { node } = makeProject(
    {
      "package.json": JSON.stringify({ type }),
      "millrace.config.mjs": inMemory(1),
      [`lib.${extension}`]: 'export const lib = "old"',
      [`jobs/a.${extension}`]: 'import { lib } from "../lib.js"\nexport default { handler: () => ["old", lib] }',
      "main.mjs": `import { start } from "millrace/app"
        import { readFileSync, writeFileSync } from "node:fs"
        const app = await start()
        for (const file of ["lib.${extension}", "jobs/a.${extension}"])
          writeFileSync(file, readFileSync(file, "utf8").replace("old", "new"))
        console.log(...(await app.queue.wait((await app.queue.push("a")).id)))
        await app.stop()`
    },
    quiet
  )
  expect(await node("main.mjs")).toMatchObject({ stdout: "old old\n", stderr: "" })
})

it("refuses at the start a native addon that loads in one thread only", async () => {
  // Node's answer to an addon that is not context-aware, with no compiler needed to make one.
  const { cli } = makeProject({
    "millrace.config.mjs": inMemory(1),
    "native.node": "",
    "native.cjs": `const { isMainThread } = require("node:worker_threads")
      process.dlopen = () => { if (!isMainThread) throw new Error("Module did not self-register") }
      require("./native.node")`,
    "jobs/a.js": "export default { handler() {} }",
    "jobs/resize.js": 'import "../native.cjs"\nexport default { handler() {} }'
  })
  const { code, stderr } = await cli(["run", "--drain"])
  expect(code).toBe(1)
  expect(stderr).toMatch(
    /jobs\/resize.js .* not in a worker thread: Module did not self-register.*workerPoolSize: 0 } in millrace.config.mjs/s
  )
})

it("in a bundle, runs the jobs that it is given, and refuses threads at the start", async () => {
  const { folder, node } = makeProject(
    {
      "millrace.config.js": inMemory(1),
      "jobs/a.js": 'export default { handler: () => "bundled" }',
      "main.js": `import { start } from "millrace/app"
        import a from "./jobs/a.js"
        await start().catch(({ message }) => console.log(message))
        const app = await start({ jobs: { a }, config: { jobs: { driver: "memory" } } })
        console.log(await app.queue.wait((await app.queue.push("a")).id))
        await app.stop()`
    },
    quiet
  )
  await build({
    absWorkingDir: folder,
    entryPoints: ["main.js"],
    outfile: "bundle.js",
    bundle: true,
    platform: "node",
    format: "esm",
    external: ["knex", "tsx"]
  })
  const { stdout, stderr } = await node("bundle.js")
  expect(stdout, stderr).toMatch(/Mark "millrace" as external.*\nbundled\n$/s)
})

it("evaluates a TypeScript module once when two job files that share it are asked for together", async () => {
  const job = `import { token } from "./_models.ts"\nexport default { handler: (): symbol => token }`
  const { folder } = makeProject({
    "jobs/_models.ts": "await new Promise((done) => setTimeout(done, 50))\nexport const token: symbol = Symbol()",
    "jobs/a.ts": job,
    "jobs/b.ts": job
  })
  const listings = ["a", "b"].map((name) => ({ file: `jobs/${name}.ts`, name, events: [], continuous: false }))
  const { named } = makeCatalog(projectAt(folder), listings, [])
  const [a, b] = await Effect.runPromise(Effect.forEach(["a", "b"], named, { concurrency: 2 }))
  expect(a.options.handler()).toBe(b.options.handler())
})

it.runIf(needs("postgres"))("stops connecting when a TypeScript job imports the module that connects", async () => {
  const { node } = await projectWith(
    {},
    {},
    {
      "lib/app.ts": `import { connect } from "millrace/app"
      globalThis.connects = (globalThis.connects ?? 0) + 1
      export const app: unknown = await connect()
      await new Promise((done) => setTimeout(done, 300))`,
      "jobs/a.ts": `import { app } from "../lib/app.ts"\nexport default { handler: (): string => typeof app }`,
      "main.js": `import { connect } from "millrace/app"
      await (await connect()).queue.push("a")
      console.log("connects:", globalThis.connects)
      process.exit()`
    }
  )
  expect((await node("main.js")).stdout).toContain("connects: 1\n")
})
