import type { Jiti } from "jiti"

type Module = Record<string, unknown>

let loader: Promise<Jiti> | undefined

/** jiti evaluates a module anew each time it is asked for one that has not finished. */
const loading = new Map<string, Promise<Module>>()

/**
 * Imports a module as people write it: ES module or CommonJS under any `"type"`, JavaScript or TypeScript.
 * `default` is the module's `export default`, or else its `module.exports`.
 */
export const loadModule = (pathOrUrl: string): Promise<Module> => {
  // jiti's cache is a shared temporary folder, where any user could read a config's passwords or plant code.
  loader ??= import("jiti").then(({ createJiti }) => createJiti(import.meta.url, { fsCache: false }))
  const module =
    loading.get(pathOrUrl) ??
    loader.then((jiti) => jiti.import<Module>(pathOrUrl)).finally(() => loading.delete(pathOrUrl))
  loading.set(pathOrUrl, module)
  return module
}
