/** Turns a driver's errors into `StoreError`, and tells temporary ones from permanent ones. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { isSqlError } from "effect/sql/SqlError"
import { StoreError } from "../../Errors.ts"
import { permanentError } from "../util/problems.ts"

/**
 * SQLSTATEs of temporary failures: a lost or refused connection (08, 28, 57, 25P03), a conflict (40, 55P03), a server short of
 * resources (53, 58), and a primary that has just become a standby (25006). The driver counts only some of these.
 */
const temporary = /^(08|28|40|53|57|58|55P03|25P03|25006)/

const textOf = (value: unknown, field: string): string | undefined =>
  Predicate.hasProperty(value, field) && Predicate.isString(value[field]) ? value[field] : undefined

/** Takes Effect's `SqlError`, or another driver's error that has `message` and `code`. */
export const toStoreError = (error: unknown): StoreError => {
  if (error instanceof StoreError) return error
  const reason = isSqlError(error) ? error.reason : undefined
  const source = reason?.cause ?? reason ?? error
  const code = textOf(source, "code")?.match(/^[0-9A-Z][0-9A-Z]\w\d\d$|^[0-9]{2}\w{3}$/)?.[0]
  return new StoreError({
    message: textOf(source, "message") || textOf(source, "code") || reason?.message || String(error),
    retryable: code === undefined ? reason?._tag === "ConnectionError" : temporary.test(code),
    code,
    cause: error
  })
}

/** A serialization failure or a deadlock. The transaction wrote nothing, and its connection is sound. */
export const lostConflict = ({ code }: StoreError): boolean => code === "40001" || code === "40P01"

export const isOutage = (error: unknown): error is StoreError & { readonly retryable: true } =>
  error instanceof StoreError && error.retryable && !lostConflict(error)

/** Whether a read-only server refused a write. Looks through causes, since a handler may have wrapped the error. */
export const isReadOnly = (error: unknown, depth = 0): boolean =>
  Predicate.isObject(error) && depth < 8 && (error.code === "25006" || isReadOnly(error.cause, depth + 1))

export const storeClosed: Effect.Effect<never, StoreError> = Effect.failSync(() =>
  permanentError("The job store has been closed.")
)
