/** Reads and writes an actor's state so that a host of another version loses nothing that is stored. */
import * as Arr from "effect/Array"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { toJson } from "../job/codec.ts"
import type { StoredState } from "../store/mailbox.ts"
import { markLike, missingKey } from "../store/secrets.ts"
import { describe } from "../util/failure.ts"
import type { Definition } from "./definition.ts"

export interface State extends StoredState {
  /** The handlers that wrote it, if their schema knows every field. An actor can stay in memory while they are replaced. */
  readonly knownTo?: number
}

/** The message needs a host with a newer definition or another key. The text is logged, so it has no id and no data. */
export class NotForThisHost extends Data.TaggedError("NotForThisHost")<{ readonly message: string }> {}

/** Returns the stored state as the JSON text of the definition's version. */
export const upgraded = (
  { initial, version, upgrade }: Definition,
  stored: StoredState | undefined
): Effect.Effect<string, string | NotForThisHost> => {
  const locked = missingKey(stored?.text)
  if (locked) return new NotForThisHost({ message: `A state cannot be read: ${locked}.` })
  if (stored === undefined || stored.version === version) return Effect.succeed(stored?.text ?? initial)
  if (stored.version > version) {
    return new NotForThisHost({ message: `A state has version ${stored.version}, and this process knows ${version}.` })
  }
  let json: unknown = JSON.parse(stored.text)
  for (let from = stored.version; from < version; from++) {
    try {
      const step = upgrade[from]
      if (step) json = step(json as never)
      if (Predicate.isPromiseLike(json))
        return Effect.fail(`upgrade[${from}] returned a promise, and must return the state`)
    } catch (error) {
      return Effect.fail(`upgrade[${from}] threw: ${describe(error).message}`)
    }
  }
  return Effect.map(toJson(json), (text) => markLike(text ?? "null", stored.text))
}

const isRecord = (value: unknown): value is Record<string, unknown> =>
  Predicate.isObject(value) && !Array.isArray(value)

const hasUnknown = (stored: unknown, known: unknown): boolean =>
  Predicate.isObjectKeyword(stored) &&
  Predicate.isObjectKeyword(known) &&
  Object.entries(stored).some(
    ([key, value]) => !Object.hasOwn(known, key) || hasUnknown(value, Reflect.get(known, key))
  )

/**
 * Adds to `next` the fields that `stored` has and `known`, the same value as the schema sees it, lacks. An element of
 * an array is recognised by being unchanged. `onDoubt` is called if one with such fields may have been edited.
 */
const keepUnknownFields = (stored: unknown, known: unknown, next: unknown, onDoubt: () => void): unknown => {
  if (!hasUnknown(stored, known)) return next
  if (Array.isArray(stored) && Array.isArray(known) && Array.isArray(next)) {
    const unmatched = Arr.groupBy([...known.keys()], (index) => JSON.stringify(known[index]))
    const matches = next.map((element) => unmatched[JSON.stringify(element)]?.shift())
    const gone = Object.values(unmatched).flat()
    if (matches.includes(undefined) && gone.some((index) => hasUnknown(stored[index], known[index]))) onDoubt()
    return matches.map((index, at) =>
      index === undefined ? next[at] : keepUnknownFields(stored[index], known[index], next[at], onDoubt)
    )
  }
  // Another member of a union is another value, not this one changed.
  if (!isRecord(stored) || !isRecord(known) || !isRecord(next) || known._tag !== next._tag) return next
  return Object.fromEntries([
    ...Object.entries(stored).filter(([key]) => !Object.hasOwn(known, key)),
    ...Object.entries(next).map(([key, value]) => [key, keepUnknownFields(stored[key], known[key], value, onDoubt)])
  ])
}

/** Encodes a new state, with the fields of the one before that the schema does not know. */
export const toStored = Effect.fnUntraced(function* (
  { state: codec, version }: Definition,
  value: unknown,
  before: string | undefined,
  writer: number
): Effect.fn.Return<State, string | NotForThisHost> {
  const text = yield* codec.encode(value)
  const plain = { text, version, knownTo: writer }
  const asKnown = (json: string) => Effect.flatMap(codec.decode(json), codec.encode)
  if (!before?.includes("{")) return plain
  const known = yield* asKnown(before)
  if (known === before) return plain
  let isInDoubt = false
  const whole = (yield* toJson(
    keepUnknownFields(JSON.parse(before), JSON.parse(known), JSON.parse(text), () => (isInDoubt = true))
  ))!
  if (isInDoubt) {
    return yield* new NotForThisHost({
      message:
        "A handler changed an element of an array whose stored form has fields that this process does not know. If they were removed on purpose, raise the actor's version and drop them in its upgrade."
    })
  }
  // If they change what it decodes to, the schema does read them: they are an old form, which the new state replaces.
  const decodesAlike = (yield* Effect.orElseSucceed(asKnown(whole), () => undefined)) === text
  // Any of the unknown fields may be a secret.
  return whole !== JSON.stringify(JSON.parse(text)) && decodesAlike
    ? { text: markLike(whole, before, text), version }
    : plain
})
