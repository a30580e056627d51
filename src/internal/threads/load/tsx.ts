/**
 * Registers tsx for the whole thread. A namespace of its own would evaluate the host's modules a second time. Its cache
 * may hold a config's passwords, so we require a version of tsx that keeps it in a folder only its user can read.
 */
import { createRequire } from "node:module"
import { isAbsolute } from "node:path"
import { fileURLToPath } from "node:url"
import { hasType, isLibrary, tsconfigOf } from "./scan.ts"

const require = createRequire(import.meta.url)

interface Registration {
  readonly tsconfig: string | undefined
  readonly unregister: () => Promise<void>
}

let current: Promise<Registration> | undefined

/** tsx reads one tsconfig at a time, so it is registered again for a module that has a different one. */
export const useTsx = async (path: string): Promise<void> => {
  const tsconfig = tsconfigOf(path)
  const next = async (last: Registration | undefined) => {
    if (last !== undefined && (tsconfig === undefined || tsconfig === last.tsconfig)) return last
    await last?.unregister()
    return register(tsconfig, hasType(path, "module") ? [] : await loadedScripts())
  }
  await (current = Promise.resolve(current).then(next, () => next(undefined)))
}

const register = async (tsconfig: string | undefined, loaded: ReadonlyArray<Script>): Promise<Registration> => {
  const [commonJs, modules] = await Promise.all([import("tsx/cjs/api"), import("tsx/esm/api")])
  const { extensions } = require
  const before = { ...extensions }
  const unregisterCommonJs = withTsconfig(tsconfig, () => commonJs.register())
  // tsx would compile an ES module into a second copy for `require`. Node gives the one that `import` has.
  const imported = new Set(loaded.flatMap(({ file, isModule }) => (isModule ? file : [])))
  const isNative = (file: string) => imported.has(file) || (isLibrary(file) && /\.m?js$/.test(file))
  for (const extension of [".js", ".mjs", ".ts", ".mts"]) {
    const [native, compiling] = [before[extension] ?? before[".js"], extensions[extension] ?? extensions[".js"]]
    extensions[extension] = (module, file) => (isNative(file) ? native : compiling)?.(module, file)
  }
  const unregisterModules = modules.register({ tsconfig: tsconfig ?? false })
  const unregister = () => {
    unregisterCommonJs()
    for (const extension of Object.keys(extensions)) delete extensions[extension]
    Object.assign(extensions, before)
    return unregisterModules()
  }
  return { tsconfig, unregister }
}

/** tsx's CommonJS half has no option for it. */
const withTsconfig = <A>(tsconfig: string | undefined, run: () => A): A => {
  if (tsconfig === undefined || process.env.TSX_TSCONFIG_PATH !== undefined) return run()
  process.env.TSX_TSCONFIG_PATH = tsconfig
  try {
    return run()
  } finally {
    delete process.env.TSX_TSCONFIG_PATH
  }
}

interface Script {
  readonly file: string
  readonly isModule: boolean
}

/** The application's modules in this thread. Unlike a loader's hook, V8 also knows those that the host has imported. */
export const loadedScripts = async (): Promise<Array<Script>> => {
  const scripts = Object.keys(require.cache).map((file) => ({ file, isModule: false }))
  if (process.features.inspector) {
    const session = new (await import("node:inspector")).Session()
    session.connect()
    session.on("Debugger.scriptParsed", ({ params: { url, isModule = false } }) =>
      scripts.push({ file: url.startsWith("file:") ? fileURLToPath(url) : url, isModule })
    )
    // It reports every script before it returns.
    session.post("Debugger.enable")
    session.disconnect()
  }
  return scripts.filter(({ file }) => isAbsolute(file) && !isLibrary(file) && !file.endsWith(".node"))
}
