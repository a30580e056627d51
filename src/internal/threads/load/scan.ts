/**
 * Tells whether Node can load a module by itself, which saves each thread a compiler. That has to be known beforehand,
 * since Node remembers an import that has failed. It reads text and not syntax, and in doubt says no.
 */
// Not named imports: `usePinned` replaces `readFileSync`.
import fs from "node:fs"
import { createRequire, isBuiltin } from "node:module"
import { dirname, join, sep } from "node:path"
import { fileURLToPath } from "node:url"

/** With a separator at its end. */
const ownFolder = fileURLToPath(new URL("../../../", import.meta.url))

/** Whether Millrace is part of an application's bundle, so that its modules are no longer files. */
export const isBundled = (): boolean => !import.meta.url.endsWith("/internal/threads/load/scan.js")

export const isLibrary = (path: string): boolean =>
  (path.startsWith(ownFolder) && !isBundled()) || path.includes(`${sep}node_modules${sep}`)

/** The nearest file of this name, in the folder of `path` or above it. */
const nearestFile = (name: string, path: string): string | undefined => {
  const folder = dirname(path)
  if (folder === path) return undefined
  return fs.existsSync(join(folder, name)) ? join(folder, name) : nearestFile(name, folder)
}

export const tsconfigOf = (path: string): string | undefined =>
  process.env.TSX_TSCONFIG_PATH ?? nearestFile("tsconfig.json", path)

const mentions = (file: string | undefined, pattern: RegExp): boolean =>
  file !== undefined && pattern.test(fs.readFileSync(file, "utf8"))

const javaScript = /\.[cm]?js$/
export const moduleSyntax = /^\s*(import\s*[\w{*"']|export\b)/m
/** The first group is the keyword, and the third is the specifier. That is missing if it is computed. */
const imports = /(?<![\w.$])(from|import|require)\s*(?:\(?\s*(["'])([^"'\n]+)\2(?!\s*\+)|(?<=import\s*|require\s*)\()/g

/** Whether the nearest package.json has this `"type"`. */
export const hasType = (file: string, type: "module" | "commonjs"): boolean =>
  mentions(nearestFile("package.json", file), new RegExp(`"type"\\s*:\\s*"${type}"`))

const isCommonJs = (file: string): boolean =>
  file.endsWith(".cjs") || (file.endsWith(".js") && hasType(file, "commonjs"))

/** Whether it has `module.exports` in a package of ES modules, so that `import` would fail. */
export const needsRequire = (file: string): boolean =>
  /\.[jt]s$/.test(file) &&
  !isLibrary(file) &&
  mentions(file, /^\s*(module\.exports\b|exports\.)/m) &&
  !mentions(file, moduleSyntax) &&
  hasType(file, "module")

/** Whether `require` has found it by adding an extension or `/index.js`, which `import` does not do. */
const isCompleted = (specifier: string, found: string): boolean => {
  if (/^[./]/.test(specifier)) return !javaScript.test(specifier)
  const isSubpath = /^(@[^/]+\/)?[^@/]+\/./.test(specifier)
  return isSubpath && [`${specifier}.js`, `${specifier}/index.js`].some((end) => found.endsWith(join(end)))
}

interface Scan {
  /** The application's JavaScript files that it has reached. If `isPlain`, they are all that the module imports. */
  readonly files: ReadonlySet<string>
  readonly isPlain: boolean
}

export const scan = (entry: string): Scan => {
  const files = new Set<string>()

  const isPlainImport = (importer: string, keyword: string, specifier: string | undefined): boolean => {
    if (specifier === undefined) return false
    if (isBuiltin(specifier)) return true
    const found = createRequire(importer).resolve(specifier)
    if (keyword === "require" ? /\.(json|node)$/.test(found) : isCompleted(specifier, found))
      return keyword === "require"
    return isPlainFile(found)
  }

  const isPlainFile = (file: string): boolean => {
    if (!javaScript.test(file)) return false
    if (isLibrary(file) || files.has(file)) return true
    files.add(file)
    const source = fs.readFileSync(file, "utf8")
    if (moduleSyntax.test(source) && isCommonJs(file)) return false
    return [...source.matchAll(imports)].every(([, keyword, , specifier]) => isPlainImport(file, keyword, specifier))
  }

  try {
    const real = fs.realpathSync(entry)
    // An alias may hide a package of the same name.
    const hasAliases = () => !isLibrary(real) && mentions(tsconfigOf(real), /"(paths|baseUrl|extends)"/)
    return { files, isPlain: isPlainFile(real) && !hasAliases() }
  } catch {
    // An import that Node cannot find.
    return { files, isPlain: false }
  }
}
