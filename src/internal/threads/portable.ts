/**
 * Carries any value to another thread. Structured cloning alone throws on a function, drops the name and fields of an
 * error, and ignores the `toJSON` by which a value hides its secrets.
 */
import * as Cause from "effect/Cause"
import * as Predicate from "effect/Predicate"
import * as Redactable from "effect/Redactable"
import { types } from "node:util"

export type PortableRecord = ReadonlyArray<readonly [key: string, value: Portable]>

export type Portable =
  | { readonly kind: "clone"; readonly value: unknown }
  | { readonly kind: "array" | "set"; readonly items: ReadonlyArray<Portable> }
  | { readonly kind: "map"; readonly entries: ReadonlyArray<readonly [Portable, Portable]> }
  | { readonly kind: "object"; readonly fields: PortableRecord }
  | { readonly kind: "error"; readonly hidden: PortableRecord; readonly fields: PortableRecord }

export type PortableCause = ReadonlyArray<readonly [tag: Cause.Reason<unknown>["_tag"], value: Portable]>

const maxDepth = 32
/** A logged socket or client reaches most of the heap, along more paths than could ever be walked. */
const maxObjects = 10_000
const hiddenErrorKeys = ["name", "message", "stack", "cause", "errors"]

const clone = (value: unknown): Portable => ({ kind: "clone", value })

const clonesWhole = (value: object) =>
  types.isDate(value) || types.isRegExp(value) || types.isAnyArrayBuffer(value) || ArrayBuffer.isView(value)

/** Never throws: what cannot be read or copied becomes a note that says so. `replace` sees each part first. */
export const pack = (root: unknown, replace = (value: unknown) => value): Portable => {
  const ancestors = new Set<unknown>()
  let objects = 0

  const visit = (read: () => unknown): Portable => {
    try {
      return packValue(replace(Redactable.redact(read())))
    } catch {
      return clone("[Unreadable]")
    }
  }

  const packValue = (value: unknown): Portable => {
    if (typeof value === "function") return clone(`[Function ${value.name}]`)
    if (typeof value === "symbol") return clone(value.toString())
    if (typeof value !== "object" || value === null || clonesWhole(value)) return clone(value)
    if (ancestors.has(value)) return clone("[Circular]")
    if (ancestors.size >= maxDepth || ++objects > maxObjects) return clone("[Truncated]")
    ancestors.add(value)
    try {
      return packObject(value)
    } finally {
      ancestors.delete(value)
    }
  }

  const item = (value: unknown) => visit(() => value)
  const fields = (value: object, keys: ReadonlyArray<string>): PortableRecord =>
    keys.map((key) => [key, visit(() => Reflect.get(value, key))])

  const packObject = (value: object): Portable => {
    if (value instanceof Error) {
      const own = Object.keys(value)
      const hidden = hiddenErrorKeys.filter((key) => key in value && !own.includes(key))
      return { kind: "error", hidden: fields(value, hidden), fields: fields(value, own) }
    }
    if (Predicate.hasProperty(value, "toJSON") && typeof value.toJSON === "function") return item(value.toJSON())
    if (Array.isArray(value)) return { kind: "array", items: Array.from(value, item) }
    if (value instanceof Set) return { kind: "set", items: Array.from(value, item) }
    if (value instanceof Map) return { kind: "map", entries: Array.from(value, ([k, v]) => [item(k), item(v)]) }
    return { kind: "object", fields: fields(value, Object.keys(value)) }
  }

  return item(root)
}

const define = <T extends object>(target: T, fields: PortableRecord, enumerable: boolean): T => {
  for (const [key, value] of fields) {
    Object.defineProperty(target, key, { value: unpack(value), enumerable, writable: true, configurable: true })
  }
  return target
}

/** An error comes back as a plain `Error` with its name, message, stack, cause and fields: classes do not cross. */
export const unpack = (portable: Portable): unknown => {
  switch (portable.kind) {
    case "clone":
      return portable.value
    case "array":
      return portable.items.map(unpack)
    case "set":
      return new Set(portable.items.map(unpack))
    case "map":
      return new Map(portable.entries.map(([key, value]) => [unpack(key), unpack(value)]))
    case "object":
      return define({}, portable.fields, true)
    case "error":
      return define(define(new Error(), portable.hidden, false), portable.fields, true)
  }
}

export const packRecord = (record: Readonly<Record<string, unknown>>): PortableRecord =>
  Object.entries(record).map(([key, value]) => [key, pack(value)])

export const unpackRecord = (fields: PortableRecord): Record<string, unknown> => define({}, fields, true)

export const packCause = (cause: Cause.Cause<unknown>): PortableCause =>
  cause.reasons.map((reason) => [
    reason._tag,
    pack(reason._tag === "Fail" ? reason.error : reason._tag === "Die" ? reason.defect : undefined)
  ])

export const unpackCause = (reasons: PortableCause): Cause.Cause<unknown> =>
  Cause.fromReasons(
    reasons.map(([tag, value]) => {
      if (tag === "Interrupt") return Cause.makeInterruptReason()
      return tag === "Fail" ? Cause.makeFailReason(unpack(value)) : Cause.makeDieReason(unpack(value))
    })
  )
