// Installs the last commit outside the checkout as users do, from a tarball and from a git URL, and runs what they run
// first. It needs the npm registry, so `.ci/run` calls it and `npm test` does not.
import assert from "node:assert/strict"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { scoped } from "./support/cleanup.js"
import { readExamples } from "./support/examples.js"
import { root, tempFolder, writeFiles } from "./support/folders.js"
import { run } from "./support/processes.js"

// With no database named, everything below runs on the embedded one.
const env = { DATABASE_URL: undefined, NODE_ENV: undefined, NO_COLOR: "1" }
const npm = (cwd, ...args) => run("npm", [...args, "--no-audit", "--no-fund"], { cwd, env })

// npm installs the peers by itself, held to the versions in this checkout. Effect publishes its packages one by one,
// and until the last is out the newest versions cannot be installed together.
const manifest = (...folder) => JSON.parse(readFileSync(join(root, ...folder, "package.json"), "utf8"))
const peers = Object.keys(manifest().peerDependencies)
const overrides = Object.fromEntries(peers.map((name) => [name, manifest("node_modules", name).version]))

async function cloneLastCommit() {
  const clone = tempFolder()
  await run("git", ["init", "--quiet", "--initial-branch=main"], { cwd: clone })
  await run("git", ["pull", "--quiet", "--update-shallow", root, "HEAD"], { cwd: clone })
  return clone
}

async function pack(clone) {
  const destination = tempFolder()
  await npm(clone, "ci")
  await npm(clone, "pack", "--pack-destination", destination)
  return join(destination, readdirSync(destination)[0])
}

/** Both doors, step by step as the README gives them. */
async function followReadme(cwd) {
  const [program, jobFile, commands] = readExamples("README.md")
  writeFiles(cwd, { "main.mjs": program.code, [jobFile.file]: jobFile.code })
  assert.match(await run("node", ["main.mjs"], { cwd, env }), /Hello, world/)
  assert.match(await run("sh", ["-ec", commands.code], { cwd, env }), /Welcome, world/)
}

async function runNewProject(cwd) {
  const millrace = (...args) => run("npx", ["--no", "--", "millrace", ...args], { cwd, env })
  await millrace("init")
  await millrace("push", "hello", '{"name":"installer"}')
  assert.match(await millrace("run", "--drain"), /Hello, installer/)
}

/** tsx and its compiler have to be found from the installed package, on the main thread and in a worker. */
async function runTypeScript(cwd) {
  const millrace = (...args) => run("npx", ["--no", "--", "millrace", ...args], { cwd, env })
  writeFiles(cwd, {
    "tsconfig.json": JSON.stringify({ compilerOptions: { paths: { "@/*": ["./src/*"] } } }),
    "src/words.ts": 'export enum Word { Typed = "compiled" }',
    "jobs/typed.ts": `import { defineJob } from "millrace/app"
      import { Word } from "@/words"
      export default defineJob({ handler: ({ log }) => log.info(\`It was \${Word.Typed}\`) })`,
    "push.mjs": `import { connect } from "millrace/app"
      import { runJob } from "millrace/app/testing"
      await (await connect()).queue.push("typed")
      console.log((await runJob({ handler() {} })).state)`
  })
  assert.match(await run("node", ["push.mjs"], { cwd, env }), /completed/)
  assert.match(await millrace("run", "--drain"), /It was compiled/)
}

await scoped(async () => {
  const clone = await cloneLastCommit()
  for (const source of [await pack(clone), `git+${pathToFileURL(clone)}`]) {
    const project = tempFolder({ "package.json": JSON.stringify({ overrides }) })
    await npm(project, "install", source)
    await followReadme(project)
    await runNewProject(project)
    await runTypeScript(project)
    console.log(`Installed from ${source} on Node ${process.versions.node}: the README's steps and a new project ran.`)
  }
})
