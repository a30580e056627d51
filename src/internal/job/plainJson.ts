/** The JSON of a value that has no schema. It follows `JSON.stringify` wherever that keeps the value. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { types } from "node:util"
import type { Json } from "../store/model.ts"
import { describe } from "../util/failure.ts"
import { toJson } from "./codec.ts"

/**
 * Returns a value's JSON text, which is `undefined` for `undefined`. Fails with what is wrong if JSON would lose part of
 * the value, or the text is over the limits. The failure names the path and never the value.
 */
export const toPlainJson = (value: unknown): Effect.Effect<Json, string> => {
  const problem = jsonProblem(value)
  return problem === undefined ? toJson(value) : Effect.fail(problem)
}

/** Names the first part of a value that `JSON.stringify` would drop, empty or fail on. */
export const jsonProblem = (root: unknown): string | undefined => {
  const path: Array<string | number> = []
  const ancestors = new Set<object>()

  const visit = (given: unknown, inInstance: boolean): string | undefined => {
    if (Predicate.isPromiseLike(given)) return "a promise"
    if (types.isDate(given) && Number.isNaN(given.getTime())) return "an invalid Date"
    const value = replaced(given, path.at(-1) ?? "")
    if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value)
    if (typeof value === "bigint") return "a BigInt"
    // In an instance of a class, such as the result of a Knex insert, these are internals and not data.
    if (typeof value === "function" || typeof value === "symbol") return inInstance ? undefined : `a ${typeof value}`
    if (typeof value !== "object" || value === null) return undefined
    if (ancestors.has(value)) return "a circular reference"
    const isInstance = !Array.isArray(value) && !isPlain(value)
    if (isInstance && hidesItsData(value)) return `an instance of ${value.constructor?.name || "a built-in class"}`
    ancestors.add(value)
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      path.push(key)
      const found = visit(Reflect.get(value, key), inInstance || isInstance)
      if (found !== undefined) return found
      path.pop()
    }
    ancestors.delete(value)
    return undefined
  }

  try {
    const found = visit(root, false)
    return found && `${path.length === 0 ? "it" : path.join(".")} is ${found}, which JSON cannot hold`
  } catch (error) {
    return error instanceof RangeError && path.length > 500 ? "it is nested too deeply" : describe(error).message
  }
}

/** What `JSON.stringify` writes in a value's place. */
const replaced = (value: unknown, key: string | number): unknown => {
  if (typeof value !== "bigint" && (typeof value !== "object" || value === null)) return value
  const { toJSON } = Object(value)
  if (typeof toJSON === "function") return toJSON.call(value, String(key))
  return types.isBoxedPrimitive(value) ? value.valueOf() : value
}

/** Also true for an object literal of another realm. */
const isPlain = (value: object): boolean => {
  const prototype: unknown = Object.getPrototypeOf(value)
  return prototype === null || Object.getPrototypeOf(prototype) === null
}

/** Errors, collections, and instances with no public field, such as a `RegExp` or a `Response`. */
const hidesItsData = (instance: object): boolean =>
  types.isNativeError(instance) ||
  instance instanceof Error ||
  Symbol.iterator in instance ||
  Symbol.asyncIterator in instance ||
  Object.keys(instance).length === 0
