import * as Effect from "effect/Effect"
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { loadJobFiles } from "../jobFiles/catalog.ts"
import { loadSettings } from "../jobFiles/config.ts"
import { messageOf } from "../jobFiles/error.ts"
import { configFilesIn, defaultName, findJobFiles, jobsFolder } from "../jobFiles/loader.ts"
import { printableLines } from "../util/printable.ts"
import { CommandError, print } from "./output.ts"
import { writeTypes } from "./types.ts"

const sampleJob = `// Each file in jobs/ is a job, named after the file. Run this one with:
//   npx millrace push hello '{"name":"Ada"}'
export default {
  retries: 3,
  handler: async ({ payload, log }) => {
    const greeting = \`Hello, \${payload?.name ?? "world"}!\`
    log.info(greeting)
    return greeting
  }
}
`

const sampleConfig = `/** @type {import("millrace/app").Config} */
export default {
  // Until DATABASE_URL is set in .env or the environment, jobs are kept in .millrace/.
  database: { connection: process.env.DATABASE_URL },
  jobs: { concurrency: 10 },
  // mail: { url: "smtp://127.0.0.1:2525", from: "app@example.com" },
  // redis: { url: "redis://127.0.0.1:6379" },
  // files: { root: "storage" }
}
`

const nextSteps = `
Work the jobs:            npx millrace run
And in another terminal:  npx millrace push hello '{"name":"Ada"}'`

export const init = Effect.fnUntraced(function* () {
  const folder = process.cwd()
  const config = yield* creating(() => create(folder, "millrace.config.js", sampleConfig, configFilesIn(folder)))
  // A project that was here already may not load, and still gets its sample.
  const settings = yield* Effect.result(loadSettings(folder))
  const jobsDir = settings._tag === "Success" ? settings.success.jobsDir : jobsFolder
  const isHello = (file: string) => defaultName(jobsDir, file) === "hello"
  const job = yield* creating(() =>
    create(folder, `${jobsDir}/hello.js`, sampleJob, findJobFiles(folder, jobsDir).filter(isHello))
  )
  const types = yield* Effect.fromResult(settings).pipe(
    Effect.flatMap((project) => Effect.flatMap(loadJobFiles(project), (jobs) => writeTypes(project, jobs))),
    Effect.match({
      onSuccess: (file) => `Wrote    ${file}`,
      onFailure: ({ message }) => `Wrote no types: ${printableLines(message)}`
    })
  )
  yield* print([config, job, types, nextSteps].join("\n"))
})

const creating = (write: () => string) =>
  Effect.try({
    try: write,
    catch: (error) => new CommandError({ message: `Cannot create the project: ${messageOf(error)}` })
  })

/** Writes nothing if the file exists, or if there are `equivalents`: the same file under another extension. */
const create = (folder: string, file: string, content: string, equivalents: ReadonlyArray<string>): string => {
  const path = join(folder, file)
  if (equivalents.length > 0 || existsSync(path)) return `Kept     ${equivalents[0] ?? file}`
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content, { flag: "wx" })
  return `Created  ${file}`
}
