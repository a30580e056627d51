import type { Jiti } from "jiti"

let loader: Promise<Jiti> | undefined

/**
 * Imports a module as people write it: ES module or CommonJS under any `"type"`, JavaScript or TypeScript.
 * `default` is the module's `export default`, or else its `module.exports`.
 */
export const loadModule = async (pathOrUrl: string): Promise<Record<string, unknown>> => {
  loader ??= import("jiti").then(({ createJiti }) => createJiti(import.meta.url))
  const jiti = await loader
  return jiti.import(pathOrUrl)
}
