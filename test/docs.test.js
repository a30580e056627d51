/*
 * Every ```ts and ```js block in README.md and docs/ is run against the build, and every ```ts block is type-checked.
 * No block can opt out. One page: `npx vitest run test/docs -t docs/jobs.md`.
 *
 * A page is one project: a temporary folder, a fresh DATABASE_URL, a free PORT, and a REDIS_URL if it mentions one.
 * Its blocks run in order, each as a program of its own, which must exit with 0.
 *
 *   // jobs/send.js             As a block's first line: saves it under that name too, for later blocks to import or
 *                               load. A name that ends in .test.ts or .test.js is run by vitest.
 *   <!-- until: TEXT -->        Above a block that runs until it is signalled: it gets SIGTERM once it prints TEXT.
 *   <!-- background: TEXT -->   The same, but it runs on beside the later blocks, and gets SIGTERM at the page's end.
 *   <!-- run -->                Above a ```sh block: runs it too, with `millrace` on PATH. So do the other two.
 *   ```output                   What the example before it prints: these lines, in order, among others. … is any text.
 *
 * The blocks in the doc comments of src/*.ts are run and checked in the same way, but a module's share one process.
 */
import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs"
import { delimiter, dirname, join } from "node:path"
import { beforeAll, describe, expect, it, vi } from "vitest"
import { expectToEnd, inOneProgram, missingLine, readExamples, startExample } from "./support/examples.js"
import * as support from "./support/index.js"

const { needs, root, tempProject } = support

const packages = ["effect", "@effect", "@types", "@sentry", "drizzle-orm", "knex", "pg", "pino", "vitest", "zod"]
const docs = existsSync(join(root, "docs")) ? readdirSync(join(root, "docs")).map((name) => `docs/${name}`) : []
const modules = readdirSync(join(root, "src"))
  .filter((name) => name.endsWith(".ts"))
  .map((name) => `src/${name}`)
const pages = ["README.md", ...docs]
  .filter((page) => page.endsWith(".md") && existsSync(join(root, page)))
  .concat(modules)
  .map((page) => ({ page, examples: readExamples(page) }))
  .filter(({ examples }) => examples.length > 0)

vi.setConfig({ maxConcurrency: 2 })

let typeErrors
beforeAll(async () => {
  typeErrors = await typeCheck()
})

describe.concurrent.for(pages.map(({ page, examples }) => [page, examples]))("%s", ([page, examples]) => {
  const usesRedis = examples.some(({ code }) => code.includes("REDIS_URL"))

  it("compiles", () => {
    expect(typeErrors.filter((error) => error.startsWith(page))).toEqual([])
  })

  it.runIf(needs("postgres", ...(usesRedis ? ["redis"] : [])))("runs", { timeout: 180_000 }, async () => {
    const project = await makeProject(examples, usesRedis)
    await runInTurn(modules.includes(page) ? [inOneProgram(examples, project)] : examples, project)
  })
})

it.for(modules)("finds a block under each **Example** in %s", (module) => {
  const headings = readFileSync(join(root, module), "utf8").match(/\*\*Example\*\*/g) ?? []
  expect(readExamples(module).length).toBeGreaterThanOrEqual(headings.length)
})

it("finds the expected lines of output in order, among others", () => {
  expect(missingLine("sent … to a\ndone\n", "start\nINFO sent 7  to a\ndone")).toBeUndefined()
  expect(missingLine("done\nstart", "start\ndone")).toBe("start")
})

async function runInTurn(examples, project) {
  const background = []
  for (const example of examples) {
    const child = await startExample(example, project)
    if (example.mode === "background") background.push([example, child])
    else await expectToEnd(example, child)
  }
  for (const [example, child] of background) await expectToEnd(example, child)
}

/** Checks all pages in one run of tsc. Each block gets a folder that holds the page's files as they stand by then. */
async function typeCheck() {
  const files = {}
  const entries = []
  for (const { page, examples } of pages) {
    for (const [index, { language, line, file }] of examples.entries()) {
      if (language !== "ts") continue
      entries.push(`${page}/${line}/${file}`)
      for (const earlier of examples.slice(0, index + 1)) {
        // The padding makes tsc's line numbers those of the page.
        files[`${page}/${line}/${earlier.file}`] = "\n".repeat(earlier.line - 1) + earlier.code
      }
    }
  }
  if (entries.length === 0) return []
  const compilerOptions = {
    module: "nodenext",
    types: ["node"],
    strict: true,
    exactOptionalPropertyTypes: true,
    erasableSyntaxOnly: true,
    verbatimModuleSyntax: true,
    allowImportingTsExtensions: true,
    allowJs: true,
    skipLibCheck: true,
    noEmit: true
  }
  const cwd = tempProject({ ...files, "tsconfig.json": JSON.stringify({ compilerOptions, files: entries }) }, packages)
  const tsc = await support.runNode(join(root, "node_modules/typescript/bin/tsc"), ["--pretty", "false"], { cwd })
  const errors = tsc.stdout.split(/\n(?! )/).filter((error) => error !== "")
  const elsewhere = errors.filter((error) => !pages.some(({ page }) => error.startsWith(page)))
  if (elsewhere.length > 0 || (tsc.code !== 0 && errors.length === 0)) throw new Error(tsc.stdout + tsc.stderr)
  return [...new Set(errors.map((error) => error.replace(/(\.md|\.ts)\/\d+\/[^(]+\((\d+),(\d+)\)/, "$1:$2:$3")))]
}

async function makeProject(examples, usesRedis) {
  const bin = "node_modules/.bin/millrace"
  const cwd = tempProject({ [bin]: `#!/bin/sh\nexec node "${join(root, "dist/bin.js")}" "$@"\n` }, packages)
  chmodSync(join(cwd, bin), 0o755)
  // To create an embedded database takes seconds. test/install.js runs the README's example without this help.
  const embedded = /EmbeddedStore\.layer\(\{ directory: "([^"]+)"/.exec(examples.map(({ code }) => code).join(""))
  if (embedded) support.embeddedFolder(join(cwd, embedded[1]))
  const env = {
    DATABASE_URL: await support.freshDatabase(),
    REDIS_URL: usesRedis ? (await support.startRedis()).url : undefined,
    PORT: String(await support.freePort()),
    PATH: [join(cwd, dirname(bin)), dirname(process.execPath), process.env.PATH].join(delimiter),
    NODE_ENV: undefined,
    NO_COLOR: "1"
  }
  return { cwd, env }
}
