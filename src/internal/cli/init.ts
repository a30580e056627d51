import * as Effect from "effect/Effect"
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { messageOf } from "../jobFiles/error.ts"
import { configFilesIn, findJobFiles } from "../jobFiles/loader.ts"
import { CommandError, print } from "./output.ts"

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
  const lines = yield* Effect.try({
    try: () => [
      create(folder, "millrace.config.js", sampleConfig, configFilesIn(folder)),
      create(folder, "jobs/hello.js", sampleJob, findJobFiles(folder).filter(isHello))
    ],
    catch: (error) => new CommandError({ message: `Cannot create the project: ${messageOf(error)}` })
  })
  yield* print([...lines, nextSteps].join("\n"))
})

const isHello = (file: string) => file.startsWith("jobs/hello.")

/** `rivals` are files that already do this one's job under another extension. */
const create = (folder: string, file: string, content: string, rivals: ReadonlyArray<string>): string => {
  const path = join(folder, file)
  if (rivals.length > 0 || existsSync(path)) return `Kept     ${rivals[0] ?? file}`
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content, { flag: "wx" })
  return `Created  ${file}`
}
