// `node --import` this to run .ts files on a Node that does not strip types by itself.
import { readFile } from "node:fs/promises"
import { register } from "node:module"

if (!import.meta.url.endsWith("?hooks")) register(`${import.meta.url}?hooks`)

export async function load(url, context, nextLoad) {
  if (!/\.m?ts$/.test(new URL(url).pathname)) return nextLoad(url, context)
  const { transform } = await import("esbuild")
  const { code } = await transform(await readFile(new URL(url), "utf8"), { loader: "ts" })
  return { format: "module", source: code, shortCircuit: true }
}
