/** Imports an application's modules. Node's own loader takes those that it can, and tsx the rest. */
import { createRequire } from "node:module"
import { fileURLToPath, pathToFileURL } from "node:url"
import { pin, usePinned } from "./load/pinned.ts"
import { needsRequire, scan } from "./load/scan.ts"
import { loadedScripts, useTsx } from "./load/tsx.ts"

type Module = Record<string, unknown>

const scanned = new Set<string>()
let usesTsx = false

/**
 * Imports a module as people write it: ES module or CommonJS under any `"type"`, JavaScript or TypeScript.
 * `default` is the module's `export default`, or else its `module.exports`.
 */
export const loadModule = async (pathOrUrl: string): Promise<Module> => {
  const url = pathOrUrl.startsWith("file:") ? new URL(pathOrUrl) : pathToFileURL(pathOrUrl)
  const path = fileURLToPath(url)
  usePinned()
  const { files, isPlain } = scan(path)
  for (const file of files) scanned.add(file)
  const isRequired = needsRequire(path)
  if (!isPlain || isRequired) {
    usesTsx = true
    await useTsx(path)
  }
  const module: Module = isRequired
    ? { default: createRequire(url)(path) }
    : await withoutTypelessWarning(() => import(url.href))
  // CommonJS that was compiled from an ES module.
  const exports: Module = Object(module.default)
  return exports.__esModule === true ? { ...exports } : module
}

/** Makes threads that start later run the application's modules as they are now, whatever is edited meanwhile. */
export const pinLoaded = async (): Promise<void> =>
  pin([...scanned, ...(usesTsx ? await loadedScripts() : []).map(({ file }) => file)])

let importing = 0
let emitWarning = process.emitWarning

/** `export default` is allowed in a package with no `"type"`, and every thread would warn of it. */
const withoutTypelessWarning = async <A>(load: () => Promise<A>): Promise<A> => {
  if (importing++ === 0) {
    const original = (emitWarning = process.emitWarning)
    process.emitWarning = (...args: Array<unknown>) => {
      if (Object(args[1]).code !== "MODULE_TYPELESS_PACKAGE_JSON") Reflect.apply(original, process, args)
    }
  }
  try {
    return await load()
  } finally {
    if (--importing === 0) process.emitWarning = emitWarning
  }
}
