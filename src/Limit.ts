/** A limit that several jobs share, across names, queues and processes. */
import * as Effect from "effect/Effect"
import { type ForeignTransaction, InvalidPayload, type StoreError } from "./Errors.ts"
import { limitsShape, LimitTypeId, setBucket, type Shared, toBucketLimits } from "./internal/job/limits.ts"
import { aName, problemsOf, required, show } from "./internal/util/options.ts"
import { invalidDefinition } from "./internal/util/problems.ts"
import type { Limits } from "./Job.ts"
import type { JobStore } from "./JobStore.ts"

type Change = Effect.Effect<void, InvalidPayload | ForeignTransaction | StoreError, JobStore>

/** A named limit. A job that names it with `by` counts against the limit of its key, and otherwise against the whole. */
export interface Limit extends Shared {
  readonly name: string
  /** Stores limits for one key, which replace the definition's one by one. Joins the open transaction. */
  readonly set: (key: string, limits: Limits) => Change
  /** Gives a key the definition's limits again. Joins the open transaction. */
  readonly clear: (key: string) => Change
}

/**
 * Defines a limit for jobs to name in their `limits`.
 *
 * **Example**
 *
 * ```ts
 * import { Schema } from "effect"
 * import { Job, Limit } from "millrace"
 *
 * const Crm = Limit.make("crm", { throughput: { maxPerSecond: 5 } })
 * const Tenant = Limit.make("tenant", { maxConcurrency: 2 })
 *
 * export const Sync = Job.make("sync", {
 *   payload: { tenant: Schema.String },
 *   limits: [Crm, { limit: Tenant, by: ({ tenant }) => tenant }]
 * })
 * ```
 *
 * Throws `InvalidDefinition` if an option is bad.
 */
export const make = (name: string, limits: Limits): Limit => {
  const problems = [...problemsOf({ name: required(aName) }, { name }), ...problemsOf(limitsShape, limits)]
  if (problems.length > 0) throw invalidDefinition(`Limit ${show(name)}`, problems)
  return {
    [LimitTypeId]: { name, limits: toBucketLimits(limits) },
    name,
    set: (key, given) => setBucket(name, key, given ?? null),
    clear: (key) => setBucket(name, key, undefined)
  }
}
