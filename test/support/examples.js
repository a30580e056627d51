import { readFileSync } from "node:fs"
import { join } from "node:path"
import { root } from "./folders.js"

const languages = { ts: "ts", typescript: "ts", js: "js", javascript: "js", sh: "sh" }
const fencedBlock =
  /^(?:[ \t]*<!-- *(?<note>(?:until|background|run)\b.*?) *-->\s*?\n)?(?<indent>[ \t]*)```(?<tag>\w*).*\n(?<body>[^]*?)^\k<indent>```[ \t]*$/gm
const fileComment = /^\/\/ ([\w./-]+\.[cm]?[jt]s)\n/

/** The examples of a Markdown page, in order. test/docs.test.js describes what they may say. */
export function readExamples(page) {
  const text = readFileSync(join(root, page), "utf8")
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
