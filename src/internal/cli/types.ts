/** `millrace types`: the declarations that give `push`, `wait` and the rest the types of a project's jobs. */
import * as Effect from "effect/Effect"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { loadJobFiles, type Project } from "../jobFiles/catalog.ts"
import { findSettings } from "../jobFiles/config.ts"
import { messageOf } from "../jobFiles/error.ts"
import type { JobFile } from "../jobFiles/jobFile.ts"
import { printable } from "../util/printable.ts"
import { CommandError, print } from "./output.ts"

const header = '// Written by "millrace types". Run that again when a job is added, removed or renamed.'

/** An import names a TypeScript file by the extension that it compiles to, which every `moduleResolution` accepts. */
const entryOf = ({ jobsDir }: Project, { name, file }: JobFile): string => {
  const path = `.${file.slice(jobsDir.length)}`.replace(/\.([cm]?)tsx?$/, ".$1js")
  return `    ${JSON.stringify(name)}: typeof import(${JSON.stringify(path)})`
}

const declarationsOf = (project: Project, jobs: ReadonlyArray<JobFile>): string =>
  [
    header,
    "export {}",
    "",
    'declare module "millrace/app" {',
    "  interface Jobs {",
    ...jobs.filter(({ continuous }) => !continuous).map((job) => entryOf(project, job)),
    "  }",
    "}",
    ""
  ].join("\n")

/** The file is among the jobs, so a tsconfig that includes them includes it. Returns its path from the root. */
export const writeTypes = (project: Project, jobs: ReadonlyArray<JobFile>): Effect.Effect<string, CommandError> => {
  const file = `${project.jobsDir}/millrace-jobs.d.ts`
  const write = () => {
    const [path, text] = [join(project.root, file), declarationsOf(project, jobs)]
    const old = existsSync(path) ? readFileSync(path, "utf8") : undefined
    if (old !== undefined && !old.includes(header)) throw new Error("Millrace did not write the file that is there.")
    if (old !== text) writeFileSync(path, text)
    return file
  }
  return Effect.try({
    try: write,
    catch: (error) => new CommandError({ message: `Cannot write ${file}: ${messageOf(error)}` })
  })
}

export const types = Effect.fnUntraced(function* () {
  const settings = yield* findSettings(process.cwd())
  yield* print(`Wrote ${printable(yield* writeTypes(settings, yield* loadJobFiles(settings)))}`)
})
