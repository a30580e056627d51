// The lint's layer rules name folders and modules, so a rename or a new one could leave a rule matching nothing.
import { readdirSync, readFileSync } from "node:fs"
import { dirname, join, relative } from "node:path"
import { beforeAll, expect, it } from "vitest"
import { root, runNode, tempFolder } from "./support/index.js"

const folders = readdirSync(join(root, "src/internal")).map((name) => `internal/${name}`)
const modules = readdirSync(join(root, "src")).filter((name) => /^[A-Z]/.test(name))
const internal = (...names) => names.map((name) => `internal/${name}`)

/** From the top down, as in CONTRIBUTING.md. No part may import one from an earlier line. */
const layers = [
  internal("cli", "dashboard"),
  internal("jobFiles"),
  modules.filter((name) => name !== "JobStore.ts" && name !== "Errors.ts"),
  internal("engine", "threads", "actors", "workflows", "job", "admin", "testing"),
  ["JobStore.ts"],
  internal("store"),
  internal("embedded"),
  internal("util")
]

const parts = layers.flat()
const upward = layers.flatMap((layer, index) =>
  layer.flatMap((from) => layers.slice(0, index).flatMap((above) => above.map((to) => [from, to])))
)
const downward = [...upward.map(([from, to]) => [to, from]), ...parts.map((from) => [from, "Errors.ts"])]
const barrels = parts.map((from) => [from, "effect"])

const fileOf = (part) => join("src", part.endsWith(".ts") ? part : `${part}/file.ts`)

const importOf = ([from, to]) => {
  if (to === "effect") return `export * from "effect"`
  return `export * from "${relative(dirname(fileOf(from)), fileOf(to)).replace(/^(?!\.)/, "./")}"`
}

let isRefused
beforeAll(async () => {
  const linesOf = (part) => [...upward, ...downward, ...barrels].filter(([from]) => from === part).map(importOf)
  const cwd = tempFolder({
    ".oxlintrc.json": readFileSync(join(root, ".oxlintrc.json"), "utf8"),
    ...Object.fromEntries(parts.map((part) => [fileOf(part), linesOf(part).join("\n")]))
  })
  const { stdout } = await runNode(join(root, "node_modules/oxlint/bin/oxlint"), ["--format", "json"], { cwd })
  const refused = JSON.parse(stdout)
    .diagnostics.filter(({ code }) => code.includes("no-restricted-imports"))
    .map(({ filename, labels }) => `${filename}:${labels[0].span.line}`)
  isRefused = (pair) => refused.includes(`${fileOf(pair[0])}:${linesOf(pair[0]).indexOf(importOf(pair)) + 1}`)
})

it("has a layer for every folder of src/internal", () => {
  expect(folders.filter((folder) => !parts.includes(folder))).toEqual([])
})

it("refuses every import from a higher layer", () => {
  expect(upward.filter((pair) => !isRefused(pair))).toEqual([])
})

it("allows every import from a lower layer", () => {
  expect(downward.filter(isRefused)).toEqual([])
})

it("refuses Effect's barrel in every layer", () => {
  expect(barrels.filter((pair) => !isRefused(pair))).toEqual([])
})
