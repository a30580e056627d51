// Installs the last commit outside the checkout as users do, from a tarball and from a git URL, and runs what they run
// first. It needs the npm registry, so `.ci/run` calls it and `npm test` does not.
import assert from "node:assert/strict"
import { readdirSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { scoped } from "./support/cleanup.js"
import { expectToEnd, readExamples, startExample } from "./support/examples.js"
import { root, tempFolder } from "./support/folders.js"
import { run } from "./support/processes.js"

// With no database named, everything below runs on the embedded one.
const env = { DATABASE_URL: undefined, NODE_ENV: undefined, NO_COLOR: "1" }
const npm = (cwd, ...args) => run("npm", [...args, "--no-audit", "--no-fund"], { cwd, env })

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

async function runReadmeExample(cwd) {
  const example = readExamples("README.md").find(({ language }) => language === "ts")
  assert.ok(example, "README.md has no ts example")
  await expectToEnd(example, await startExample(example, { cwd, env }))
}

async function runNewProject(cwd) {
  const millrace = (...args) => run(join(cwd, "node_modules/.bin/millrace"), args, { cwd, env })
  await millrace("init")
  await millrace("push", "hello", '{"name":"installer"}')
  assert.match(await millrace("run", "--drain"), /Hello, installer/)
}

await scoped(async () => {
  const clone = await cloneLastCommit()
  for (const source of [await pack(clone), `git+${pathToFileURL(clone)}`]) {
    const project = tempFolder({ "package.json": '{ "type": "module" }\n' })
    await npm(project, "install", source)
    await runReadmeExample(project)
    await runNewProject(project)
    console.log(`Installed from ${source}: the README's example and a new project ran.`)
  }
})
