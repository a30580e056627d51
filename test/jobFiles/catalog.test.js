import { loadJobFiles } from "#internal/jobFiles/catalog.js"
import { Effect } from "effect"
import { symlinkSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { tempProject } from "../support/index.js"
import { jobFiles, projectAt } from "./support.js"

const job = "export default { handler: () => 1 }"
const namesIn = async (folder) => (await Effect.runPromise(loadJobFiles(projectAt(folder)))).map(({ name }) => name)
const problemsOf = async (files) =>
  (await Effect.runPromise(Effect.flip(loadJobFiles(projectAt(tempProject(files)))))).problems

describe("discovery", () => {
  it("names a job by its path without the extension, unless it names itself", async () => {
    const folder = tempProject({
      "jobs/send-receipt.js": job,
      "jobs/billing/close-month.ts": job,
      "jobs/cafe\u0301.v2.mjs": job,
      "jobs/digest.tsx": job,
      "jobs/x.js": 'export default { name: "own", handler: () => 1 }'
    })
    expect(await namesIn(folder)).toEqual(["billing/close-month", "caf\u00e9.v2", "digest", "send-receipt", "own"])
  })

  it("leaves out hidden files, tests, declarations and what is not a script", async () => {
    const names = [
      "_util.js",
      ".a.js",
      "_lib/a.js",
      "a.test.js",
      "a.spec.ts",
      "a.d.ts",
      "a.js.map",
      "a.js~",
      "README.md"
    ]
    const files = Object.fromEntries(names.map((name) => [`jobs/${name}`, "throw new Error('loaded')"]))
    expect(await namesIn(tempProject({ ...files, "jobs/latest.js": job }))).toEqual(["latest"])
  })

  it("follows a linked folder, but not round in a circle", async () => {
    const folder = tempProject({ "jobs/a.js": job, "shared/b.js": job })
    symlinkSync("../shared", join(folder, "jobs/shared"))
    symlinkSync("../jobs", join(folder, "shared/again"))
    expect(await namesIn(folder)).toEqual(["a", "shared/b"])
  })
})

describe("bad job files", () => {
  it("are all listed at once, each with its file and the mend", async () => {
    const problems = await problemsOf({
      "jobs/a-syntax.js": "export default {\n  handler: () => {,\n}",
      "jobs/b-import.js": `import "no-such-package"\n${job}`,
      "jobs/c-throws.js": `\n\nthrow new Error("API_KEY is not set")\n${job}`,
      "jobs/d-helper.js": "export const add = (a, b) => a + b",
      "jobs/e-function.js": "export default async () => {}",
      "jobs/f-options.js": 'export default { handle() {}, retrys: 3, backoffMs: "1s", schedule: "61 * * * *" }',
      "jobs/g.js": job,
      "jobs/g.ts": "export default { retries: -1, handler: () => 1 }"
    })
    expect(problems).toEqual([
      expect.stringMatching(/^jobs\/a-syntax.js:2 does not load: .*Unexpected token/),
      expect.stringMatching(/^jobs\/b-import.js(:1)? does not load: Cannot find .*no-such-package/),
      "jobs/c-throws.js:3 does not load: API_KEY is not set",
      expect.stringMatching(/^jobs\/d-helper.js exports no job.*start its name with "_"/),
      expect.stringMatching(/^jobs\/e-function.js exports no job. Write export default { handler/),
      "jobs/f-options.js: handle is not an option. Did you mean handler?",
      "jobs/f-options.js: retrys is not an option. Did you mean retries?",
      expect.stringMatching(/^jobs\/f-options.js: handler is missing: it must be a function/),
      expect.stringMatching(/^jobs\/f-options.js: backoffMs must be a number of milliseconds.*but is '1s'/),
      expect.stringMatching(/^jobs\/f-options.js: schedule '61 \* \* \* \*'/),
      expect.stringMatching(/^jobs\/g.ts: retries must be a whole number from 0/),
      "jobs/g.ts: the name 'g' is also that of jobs/g.js. Rename one."
    ])
  })

  it.each([
    ["throughput: { perSecond: 1 }", "throughput.perSecond is not an option. Did you mean throughput.maxPerSecond?"],
    ["throughput: 5", "throughput must be an object: { maxPerSecond, maxPerMinute }"],
    ["concurrency: 5", "is jobs.concurrency in the config. maxConcurrency here is different"],
    ["attempts: 3", "Use retries, which is one less"],
    ["catchUp: 'all'", "catchUp is for a cron schedule"],
    ["schedule: '@daily', overlap: 'never'", "overlap must be"],
    ["maxConcurrency: 0", "maxConcurrency must be a whole number from 1"],
    ["staleTimeout: 0", "staleTimeout must be a number of milliseconds, 1 or more"],
    ["staleTimeout: Infinity", "staleTimeout must be at most 24 days"],
    ["cooldownMs: NaN", "cooldownMs must be a number of milliseconds, 0 or more"],
    ["perKey: { ordered: true }", "perKey.key is missing"],
    ["on: ['a', 1]", "on must be an event's name"],
    ["payload: { type: 'object' }", "payload must be a Standard Schema"],
    ["queue: 'a,b'", "queue must be a name with no comma"],
    ["name: 7", "name must be a string"],
    ["schedule: 'continous'", 'Did you mean "continuous"?'],
    ["schedule: '0 0 30 2 *'", "never comes round"],
    ["schedule: '0 9 * * *', timeZone: 'Oslo'", "timeZone 'Oslo' is not known"],
    ["timeZone: 'UTC'", "timeZone is the zone of a cron schedule"],
    ["schedule: 'continuous', on: 'a'", "on does not apply to a continuous job"],
    ["schedule: '0 9 * * *', perKey: { key: (p) => p.tenant }", "a scheduled run has no payload"]
  ])("refuses %s", async (options, message) => {
    expect(await problemsOf(jobFiles({ a: `{ ${options}, handler() {} }` }))).toEqual([
      expect.stringContaining(message)
    ])
  })
})
