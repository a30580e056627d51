// The benchmark's command line. bench/README.md has the options and the method.
import { execFileSync, spawnSync } from "node:child_process"
import { copyFileSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs"
import { availableParallelism, cpus, machine as architecture } from "node:os"
import { basename, delimiter, dirname, join } from "node:path"
import { parseArgs } from "node:util"
import { scoped } from "../test/support/cleanup.js"
import { root } from "../test/support/folders.js"
import { query, startPostgres } from "../test/support/postgres.js"
import { chart } from "./chart.js"
import { measure } from "./measure.js"
import { cells } from "./plan.js"
import { format, markdown } from "./report.js"

const resultsFolder = join(root, "bench/results")
const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { type: "string", default: "3" },
    scale: { type: "string", default: "1" },
    chart: { type: "boolean" },
    profile: { type: "boolean" }
  }
})
const [rounds, scale] = [Number(options.rounds), Number(options.scale)]

if (!(rounds >= 1 && scale > 0)) fail("--rounds takes a whole number from 1, and --scale a number above 0.")
if (Number.parseInt(process.versions.node) < 24) restartOnNode24()

const known = [...cells, ...(await findScenarios())]
const chosen = known.filter(({ id }) => new RegExp(positionals.join("|") || "^(?!scenario/)").test(id))
if (chosen.length === 0) fail(`Nothing matches. The measurements are:\n${known.map(({ id }) => id).join("\n")}`)
if (chosen.some(({ adapter, peers }) => peers || adapter?.includes("peers"))) installPeers()
mkdirSync(resultsFolder, { recursive: true })
save(await scoped(measureAll))

function fail(message) {
  console.error(message)
  process.exit(1)
}

function restartOnNode24() {
  const node = execFileSync(join(root, ".ci/node24"), { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] }).trim()
  const env = { ...process.env, PATH: dirname(node) + delimiter + process.env.PATH }
  process.exit(spawnSync(node, process.argv.slice(1), { env, stdio: "inherit" }).status ?? 1)
}

function installPeers() {
  const cwd = join(root, "bench/peers")
  if (spawnSync("npm", ["ls"], { cwd }).status === 0) return
  execFileSync("npm", ["ci", "--no-audit", "--no-fund"], { cwd, stdio: ["ignore", process.stderr, process.stderr] })
}

function findScenarios() {
  const folder = new URL("scenarios/", import.meta.url)
  const files = existsSync(folder) ? readdirSync(folder).filter((name) => /^[^_].*\.js$/.test(name)) : []
  const load = async (file) => {
    const module = new URL(file, folder).href
    const { default: scenario } = await import(module)
    const id = `scenario/${basename(file, ".js")}`
    return { id, module, workload: "scenario", label: scenario.title, rounds: scenario.rounds, peers: scenario.peers }
  }
  return Promise.all(files.map(load))
}

/** A server that has been running reuses its log files. A new one would make whoever is measured first wait for them. */
async function createLogFiles(url) {
  for (let file = 0; file < 64 * Math.min(scale, 1); file++)
    await query(url, "select pg_current_xact_id(), pg_logical_emit_message(false, '', ''), pg_switch_wal()")
  await query(url, "checkpoint")
}

async function measureAll() {
  // Sized as for a small server. Durability is PostgreSQL's default.
  const postgres = await startPostgres({
    max_connections: 200,
    shared_buffers: "1GB",
    max_wal_size: "8GB",
    min_wal_size: "2GB"
  })
  await createLogFiles(postgres.url)
  process.env.MILLRACE_TEST_DATABASE_URL = postgres.url
  const setting = { postgres, scale, profileFolder: options.profile ? resultsFolder : undefined }
  const results = chosen.map(({ id, label }) => ({ id, label, rounds: [] }))
  // Rounds are the outer loop, so that a slow spell of the machine falls on every queue alike.
  for (let round = 1; round <= rounds; round++) {
    for (const [index, cell] of chosen.entries()) {
      if (round > (cell.rounds ?? rounds)) continue
      const figures = await measureAndLog(cell, round, setting)
      if (figures) results[index].rounds.push(figures)
    }
  }
  return { machine: await describeMachine(postgres), results: results.filter((result) => result.rounds.length > 0) }
}

async function measureAndLog(cell, round, setting) {
  const start = performance.now()
  const log = (text) => console.error(`${round} ${cell.id} (${format((performance.now() - start) / 1000)} s): ${text}`)
  try {
    const figures = await measure(cell, setting)
    const shown = Object.entries(figures).map(([name, value]) => `${name} ${format(value ?? NaN)}`)
    log(shown.join(", "))
    return figures
  } catch (error) {
    log(`FAILED. ${error.message}`)
    process.exitCode = 1
    return undefined
  }
}

async function describeMachine(postgres) {
  const [{ server_version: version }] = await query(postgres.url, "show server_version")
  const processor = `${availableParallelism()} ${architecture()} cores (${cpus()[0].model})`.replace(" (unknown)", "")
  const software = `Node ${process.versions.node}, PostgreSQL ${version.split(" ")[0]}`
  return `${processor}, ${software}. Medians of ${rounds}${scale === 1 ? "" : `, at ${scale} of the full size`}.`
}

function save(report) {
  writeFileSync(join(resultsFolder, "results.json"), JSON.stringify(report, null, 2))
  writeFileSync(join(resultsFolder, "results.md"), markdown(report))
  writeFileSync(join(resultsFolder, "chart.svg"), chart(report))
  if (options.chart) copyFileSync(join(resultsFolder, "chart.svg"), join(root, "docs/performance.svg"))
  console.log(`\n${markdown(report)}`)
}
