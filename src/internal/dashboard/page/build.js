// Bundles the page into one module of two strings, so that serving it reads no file and needs no route for assets.
import { build } from "esbuild"
import { readFileSync, writeFileSync } from "node:fs"
import { fileURLToPath } from "node:url"

const root = new URL("../../../../", import.meta.url)

const bundle = async (entry) => {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL(entry, import.meta.url))],
    bundle: true,
    minify: true,
    write: false,
    target: ["es2022", "chrome123", "firefox120", "safari17.5"]
  })
  return outputFiles[0].text
}

// A browser turns CRLF into LF before it checks a script's hash.
const licence = (name) => readFileSync(new URL(`node_modules/${name}/LICENSE`, root), "utf8").replaceAll("\r", "")

const notices = ["preact", "uplot"].map((name) => `/*! ${name}\n${licence(name)}*/\n`).join("")
const [script, style] = await Promise.all([bundle("main.tsx"), bundle("styles/index.css")])

writeFileSync(
  new URL("dist/internal/dashboard/bundle.js", root),
  `export const script = ${JSON.stringify(notices + script)}\nexport const style = ${JSON.stringify(style)}\n`
)
