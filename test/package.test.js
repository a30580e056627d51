// What can be checked without the registry. test/install.js installs the package for real.
import { cpSync, existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { beforeAll, describe, expect, it } from "vitest"
import { root, run, tempFolder } from "./support/index.js"

const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
const tool = (name) => join(root, "node_modules/.bin", name)

const entries = Object.keys(manifest.exports).filter((entry) => entry !== "./package.json")

it.for(entries)("%s exports only what the reference lists", async (entry) => {
  const reference = readFileSync(join(root, "docs/reference.md"), "utf8").split("\n")
  const isListed = (...names) =>
    reference.some((line) => names.every((name) => new RegExp(`[\`.]${name}[\`.]`).test(line)))
  const exported = Object.entries(await import(`millrace${entry.slice(1)}`)).flatMap(([name, value]) =>
    typeof value === "object" ? Object.keys(value).map((member) => [name, member]) : [[name]]
  )
  expect(exported).not.toEqual([])
  expect(exported.filter((names) => !isListed(...names))).toEqual([])
})

describe("the packed package", () => {
  let tarball, files
  beforeAll(async () => {
    // A copy without scripts: packing the checkout would rebuild dist/ under the other tests.
    const cwd = tempFolder({ "package.json": JSON.stringify({ ...manifest, scripts: {} }) })
    for (const name of [...manifest.files, "README.md", "LICENSE"]) {
      if (existsSync(join(root, name))) cpSync(join(root, name), join(cwd, name), { recursive: true })
    }
    const [packed] = JSON.parse(await run("npm", ["pack", "--json"], { cwd }))
    tarball = join(cwd, packed.filename)
    files = packed.files.map(({ path }) => path)
  })

  it("holds every entry with its declarations, the bin and the licence", () => {
    const modules = entries.map((entry) => manifest.exports[entry])
    const declarations = modules.map((path) => path.replace(/\.js$/, ".d.ts"))
    const expected = [...modules, ...declarations, manifest.bin.millrace, "./LICENSE"]
    expect(expected.filter((path) => !files.includes(path.slice(2)))).toEqual([])
  })

  it("passes publint", async () => {
    expect(await run(tool("publint"), ["run", tarball, "--strict"])).toContain("All good")
  })

  it("has types that resolve for ES modules and bundlers", async () => {
    expect(await run(tool("attw"), [tarball, "--profile", "esm-only", "--no-definitely-typed"])).toContain("millrace")
  })
})

describe("importing an entry", () => {
  /** Each costly part, as a path from the root, and the only entries that may load it on import. */
  const parts = {
    "node_modules/@effect/sql-pg/": ["./postgres", "./embedded", "./cluster", "./app", "./app/testing"],
    "dist/internal/embedded/": ["./embedded", "./app", "./app/testing"],
    "node_modules/effect/dist/cluster/": ["./cluster", "./workflow"],
    "node_modules/effect/dist/workflow/": ["./cluster", "./workflow"],
    "dist/internal/actors/": ["./cluster", "./testing"],
    "node_modules/effect/dist/testing/": ["./testing"],
    "dist/internal/dashboard/": ["./dashboard"],
    "dist/internal/jobFiles/": ["./app", "./app/testing"],
    // These wait until something uses them, or belong to another process.
    "node_modules/tsx/": [],
    "node_modules/knex/": [],
    "node_modules/pg/": [],
    "node_modules/nodemailer/": [],
    "node_modules/redis/": [],
    "node_modules/@electric-sql/": [],
    "node_modules/effect/dist/cli/": [],
    "node_modules/effect/dist/index.js": [],
    "dist/internal/cli/": []
  }

  it("checks parts that exist", () => {
    // In src/, since a build leaves the output of a folder that has been renamed.
    const paths = Object.keys(parts).map((part) => part.replace(/^dist\//, "src/"))
    expect(paths.filter((path) => !existsSync(join(root, path)))).toEqual([])
  })

  it.for(entries)("%s loads nothing that only another needs", async (entry) => {
    const log = join(tempFolder(), "imports")
    const source = `await import("millrace${entry.slice(1)}")`
    const args = ["--import", "./test/support/imports.js", "--input-type=module", "--eval", source]
    await run(process.execPath, args, { cwd: root, env: { IMPORT_LOG: log } })
    const loaded = readFileSync(log, "utf8").split("\n")
    const forbidden = Object.entries(parts).filter(([, allowed]) => !allowed.includes(entry))
    expect(loaded).toContainEqual(expect.stringContaining(manifest.exports[entry].slice(1)))
    expect(forbidden.flatMap(([part]) => loaded.find((url) => url.includes(`/${part}`)) ?? [])).toEqual([])
  })
})
