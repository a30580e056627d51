import { readFileSync } from "node:fs"
import { join } from "node:path"
import { transformSync } from "esbuild"
import { root, writeFiles } from "./folders.js"
import { startProcess } from "./processes.js"
import { until } from "./until.js"

const languages = { ts: "ts", typescript: "ts", js: "js", javascript: "js", sh: "sh" }
const fencedBlock =
  /^(?:[ \t]*<!-- *(?<note>(?:until|background|run)\b.*?) *-->\s*?\n)?(?<indent>[ \t]*)```(?<tag>\w*).*\n(?<body>[^]*?)^\k<indent>```[ \t]*$/gm
const fileComment = /^\/\/ ([\w./-]+\.[cm]?[jt]s)\n/

/** The text of a module's doc comments without their stars, each line at its own line number. */
const docComments = (source) => source.replaceAll(/^[ \t]*\*(?: |$)(.*)|.+/gm, (_, commentLine) => commentLine ?? "")

/** The examples of a Markdown page or of a module's doc comments, in order. test/docs.test.js describes them. */
export function readExamples(page) {
  const source = readFileSync(join(root, page), "utf8")
  const text = page.endsWith(".ts") ? docComments(source) : source
  const examples = []
  for (const match of text.matchAll(fencedBlock)) {
    const { note, indent, tag, body } = match.groups
    const line = text.slice(0, match.index + match[0].length).split("\n").length - body.split("\n").length + 1
    const code = body.replaceAll(new RegExp(`^${indent}`, "gm"), "")
    const language = languages[tag]
    if (tag === "output") {
      if (examples.length === 0) throw new Error(`${page}:${line}: an output block needs an example before it`)
      examples.at(-1).output = code
    } else if (language && (language !== "sh" || note)) {
      const [, mode, readyText] = /^(until|background): *(.+)/.exec(note ?? "") ?? []
      const file = fileComment.exec(code)?.[1] ?? `example-${line}.${language}`
      examples.push({ where: `${page}:${line}`, line, language, file, code, mode, readyText })
    }
  }
  return examples
}

/** Starts an example in a project (`{ cwd, env }`) and, if it runs until signalled, waits until it is ready. */
export async function startExample(example, project) {
  const child = launch(example, project)
  if (example.mode) await child.waitForLine(example.readyText).catch(() => fail(example, child, "was never ready"))
  return child
}

/** Saves the examples in a project, and returns one that runs them in turn. */
export function inOneProgram(examples, project) {
  const code = examples.map((example) => `await import("./${save(example, project)}")\n`).join("")
  return { where: examples.map(({ where }) => where).join(" or "), language: "js", file: "examples.js", code }
}

function launch(example, project) {
  const node = (...args) => startProcess(process.execPath, args, project)
  if (example.language === "sh") return startProcess("/bin/sh", ["-ec", example.code], project)
  const runnable = save(example, project)
  if (!/\.test\.[jt]s$/.test(example.file)) return node(runnable)
  // The default of 5 s is too short beside tests that keep every core busy.
  return node(join(root, "node_modules/vitest/vitest.mjs"), "run", "--testTimeout=30000", example.file)
}

/** Returns the name of the file that Node can run. */
function save({ language, file, code }, { cwd }) {
  writeFiles(cwd, { [file]: code })
  if (process.features.typescript || language === "js") return file
  writeFiles(cwd, { [stripped(file)]: stripTypes(code) })
  return stripped(file)
}

/** A Node that cannot run `a.ts` runs `.a.ts.mjs` beside it. The dot keeps that from counting as a job file. */
const stripped = (path) => path.replace(/[^/]+$/, ".$&.mjs")

const stripTypes = (code) =>
  transformSync(code, { loader: "ts" }).code.replaceAll(/(?<=(?:from |import ?\(?)")\.[^"]+\.m?ts(?=")/g, stripped)

/** Signals the example if it waits for that, and fails unless it ends well, having printed its output block. */
export async function expectToEnd(example, child) {
  const { mode, output = "" } = example
  const missing = () => missingLine(output, child.output)
  const failForOutput = () => fail(example, child, `did not print "${missing()}"`)
  if (mode) {
    await until(() => !child.running || !missing()).catch(failForOutput)
    child.killGroup("SIGTERM")
  }
  await until(() => !child.running, { timeout: 40_000 }).catch(() => fail(example, child, "did not end"))
  const { code, signal } = await child.exited
  // Effect's runMain answers SIGTERM with 130.
  const goodEnds = mode ? [0, 130, 143, "SIGTERM"] : [0]
  if (!goodEnds.includes(code ?? signal)) fail(example, child, `ended with ${code ?? signal}`)
  if (missing()) failForOutput()
}

function fail(example, child, problem) {
  throw new Error(`The example at ${example.where} ${problem}. It printed:\n${child.output}`)
}

/** The first line of `expected` that `actual` lacks, taking them in order. "…" stands for any text. */
export function missingLine(expected, actual) {
  const lines = actual.split("\n")
  let next = 0
  return expected.split("\n").find((line) => {
    if (line.trim() === "") return false
    const parts = line.trim().split("…")
    const pattern = new RegExp(parts.map((part) => escapeRegExp(part).replaceAll(/\s+/g, "\\s+")).join(".*"))
    next = lines.findIndex((candidate, index) => index >= next && pattern.test(candidate)) + 1
    return next === 0
  })
}

const escapeRegExp = (text) => text.replaceAll(/[$()*+.?[\\\]^{|}]/g, "\\$&")
