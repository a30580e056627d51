// `node --import` this to have the URL of each module that is imported added to the file named by IMPORT_LOG.
import { appendFileSync } from "node:fs"
import { register } from "node:module"

if (!import.meta.url.endsWith("?hooks")) register(`${import.meta.url}?hooks`)

export function load(url, context, nextLoad) {
  appendFileSync(process.env.IMPORT_LOG, `${url}\n`)
  return nextLoad(url, context)
}
