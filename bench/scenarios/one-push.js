import { rmSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { root, tempProject } from "../../test/support/folders.js"
import { query } from "../../test/support/postgres.js"
import { run } from "../../test/support/processes.js"
import { builtRelease } from "../../test/support/release.js"

const report = `process.on("exit", () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage()
  console.log(JSON.stringify({ cpu: (userCPUTime + systemCPUTime) / 1000, memory: maxRSS / 1024 }))
})`

// 0.1.0 does not end without `stop`.
const push = `import { connect } from "millrace/app"
const app = await connect()
await app.queue.push("job-0", { user: "ada" })
await app.stop()
${report}`

/** The pushed job, which is the first, imports only Zod. */
const twentyFiles = (othersImport) =>
  Object.fromEntries(
    Array.from({ length: 20 }, (_, n) => [
      `jobs/job-${n}.ts`,
      `import { defineJob } from "millrace/app"
      import { z } from "zod"
      ${n === 0 ? "" : othersImport.map((name) => `import "${name}"`).join("\n")}
      enum Kind { Job = ${n} }
      export default defineJob({ payload: z.object({ user: z.string() }), handler: (): number => Kind.Job })`
    ])
  )

const projects = {
  "1 JavaScript file": { "jobs/job-0.js": "export default { handler() {} }" },
  "20 TypeScript files": twentyFiles([]),
  "20 with Drizzle and Sentry": twentyFiles(["drizzle-orm/node-postgres", "@sentry/node"])
}

export default {
  title: "A script that pushes one job, beside release 0.1.0 and beside a script that does nothing",
  async run({ url, scale }) {
    const runs = Math.max(1, Math.round(7 * scale))
    const figures = {}
    const measure = async (label, script, cwd) => {
      const once = async () => JSON.parse(await run(process.execPath, [script], { cwd, env: { DATABASE_URL: url } }))
      // The first run makes the tables and fills the caches.
      await once()
      const all = []
      while (all.length < runs) all.push(await once())
      const median = (name) => all.map((each) => each[name]).toSorted((a, b) => a - b)[runs >> 1]
      figures[`${label}: CPU ms`] = median("cpu")
      figures[`${label}: peak MB`] = median("memory")
    }
    await measure("Node alone", "empty.js", tempProject({ "empty.js": report }))
    const driver = `import "effect/Schema"\nimport "@effect/sql-pg/PgClient"\n${report}`
    await measure("Importing Effect's Schema and PgClient", "driver.js", tempProject({ "driver.js": driver }))
    // The older one first, since it cannot open the newer one's tables.
    for (const [release, folder] of [
      ["0.1.0", await builtRelease("0.1.0")],
      ["now", root]
    ]) {
      for (const [name, files] of Object.entries(projects)) {
        const cwd = tempProject({ ...files, "push.js": push })
        rmSync(join(cwd, "node_modules/millrace"))
        symlinkSync(folder, join(cwd, "node_modules/millrace"))
        await measure(`${release}, ${name}`, "push.js", cwd)
      }
    }
    const [{ count }] = await query(url, "select count(*)::int from millrace.jobs")
    if (count !== 2 * Object.keys(projects).length * (runs + 1)) throw new Error(`${count} jobs were stored`)
    return figures
  }
}
