/** Encrypts the marked secrets in all that goes to a store, and decrypts those in all that comes back. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto"
import type { Check } from "../util/options.ts"
import { maxJournalBytes } from "./journal.ts"
import { hasSecret, mark, replaceSecrets, sealedPrefix } from "./secrets.ts"
import type { Store } from "./Store.ts"

/** Encrypts each `Schema.Redacted` field before it is stored, with AES-256-GCM. */
export interface Encryption {
  /** Random strings of at least 32 characters. The first encrypts, and all of them decrypt. */
  readonly keys: ReadonlyArray<string | Redacted.Redacted<string>>
}

const textOf = (key: unknown): unknown => (Redacted.isRedacted(key) ? Redacted.value(key) : key)

const isKey = (key: unknown): boolean => Predicate.isString(key) && key.trim().length >= 32

/** Checks the option `encryption`. Its message never shows the value, which may be a key. */
export const anEncryption: Check = (value) => {
  const { keys, ...others } = Object(value)
  const isValid =
    Array.isArray(keys) && keys.length > 0 && keys.map(textOf).every(isKey) && Object.keys(others).length === 0
  return value === undefined || isValid
    ? undefined
    : "must be { keys }, where each key is a random string of at least 32 characters, as `openssl rand -base64 32` makes"
}

/** Returns the keys as text, trimmed, since a key that is read from a file ends with a line break. */
export const keysOf = ({ keys }: Encryption): Array<string> => keys.map((key) => String(textOf(key)).trim())

const [algorithm, nonceBytes, authTagLength] = ["aes-256-gcm", 12, 16] as const

const makeCipher = (given: ReadonlyArray<string>) => {
  const keys = given.map((key) => {
    const derived = Buffer.from(hkdfSync("sha256", key, "", "millrace", 36))
    return { id: derived.toString("hex", 32), key: derived.subarray(0, 32) }
  })

  const encrypt = (secret: string): string => {
    if (secret.startsWith(sealedPrefix)) return secret
    const [{ id, key }, nonce] = [keys[0], randomBytes(nonceBytes)]
    const cipher = createCipheriv(algorithm, key, nonce, { authTagLength })
    const sealed = Buffer.concat([nonce, cipher.update(secret), cipher.final(), cipher.getAuthTag()])
    return `${sealedPrefix}${id}.${sealed.toString("base64")}"}`
  }

  /** What it cannot decrypt stays as it is, for `missingKey` to find. */
  const decrypt = (secret: string): string => {
    const [id, data] = secret.startsWith(sealedPrefix) ? secret.slice(sealedPrefix.length, -2).split(".") : []
    const key = keys.find((each) => each.id === id)?.key
    if (key === undefined) return secret
    try {
      const sealed = Buffer.from(data, "base64")
      const decipher = createDecipheriv(algorithm, key, sealed.subarray(0, nonceBytes), { authTagLength })
      decipher.setAuthTag(sealed.subarray(-authTagLength))
      return Buffer.concat([decipher.update(sealed.subarray(nonceBytes, -authTagLength)), decipher.final()]).toString()
    } catch {
      return secret
    }
  }

  return { encrypt, decrypt, isCurrent: (secret: string) => secret.startsWith(sealedPrefix + keys[0].id) }
}

/** The fields of the store's values that hold JSON text. */
const jsonFields = new Set(["payload", "result", "value", "text", "reply"])

/** Returns a function that changes each secret in the JSON text among a value's plain objects and arrays. */
const changing = (change: (secret: string) => string) => {
  const visit = (value: unknown, field = ""): unknown => {
    if (Predicate.isString(value))
      return jsonFields.has(field) ? replaceSecrets(value, (secret) => mark(change(secret))) : value
    if (Array.isArray(value)) return value.map((element) => visit(element))
    return Predicate.isObject(value) && Object.getPrototypeOf(value) === Object.prototype
      ? Record.map(value, visit)
      : value
  }
  return <A>(value: A): A => visit(value) as A
}

export const encrypting = (store: Store, keys: ReadonlyArray<string> | undefined): Store => {
  if (keys === undefined) return store
  const cipher = makeCipher(keys)
  const [seal, open] = [changing(cipher.encrypt), changing(cipher.decrypt)]
  const wrap = <Group extends object>(group: Group): Group =>
    Record.map(group as Record<string, unknown>, (call) =>
      Predicate.isFunction(call)
        ? (...args: Array<unknown>) => Effect.map(call(...args.map((arg) => seal(arg))), open)
        : call
    ) as Group

  const isStale = (json: string | undefined): boolean =>
    hasSecret(json) && replaceSecrets(json, (secret) => (cipher.isCurrent(secret) ? "" : "\0")).includes("\0")

  return {
    ...store,
    producer: wrap(store.producer),
    recurring: wrap(store.recurring),
    worker: {
      ...wrap(store.worker),
      settleAndClaim: (queue, settlements, request) =>
        Effect.map(
          store.worker.settleAndClaim(
            queue,
            settlements.map(({ id, token, name, outcome }) => ({ id, token, name, outcome: seal(outcome) })),
            request
          ),
          ({ batches, ...answer }) => ({
            ...answer,
            batches: batches.map((batch) => ({
              ...batch,
              jobs: batch.jobs.map((job) => open({ ...job, exposed: isStale(job.payload) }))
            }))
          })
        )
    },
    journal: {
      ...wrap(store.journal),
      // A read stops at the limit of stored bytes. Decrypted, such a journal would seem to be whole.
      read: (id) =>
        Effect.map(store.journal.read(id), (journal) =>
          journal.entries.reduce((bytes, { value }) => bytes + Buffer.byteLength(value), 0) > maxJournalBytes
            ? journal
            : open(journal)
        )
    },
    mailbox: {
      ...wrap(store.mailbox),
      replies: (asks, received) =>
        Effect.map(store.mailbox.replies(asks, received), (found) =>
          found.map(([ask, reply]) => [ask, open({ reply }).reply])
        ),
      turn: (turn, handler) =>
        store.mailbox.turn(
          {
            ...turn,
            group: (handled) => turn.group(open(handled)),
            committed: (handled, stamp) => turn.committed(open(handled), stamp)
          },
          Effect.map(handler, seal)
        )
    }
  }
}
