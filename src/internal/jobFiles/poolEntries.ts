/** What a job file becomes in a pool: a handler, with its schedule if it has one, or a continuous loop. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { randomUUID } from "node:crypto"
import type { JobStore } from "../../JobStore.ts"
import * as Recurring from "../../Recurring.ts"
import * as WorkerConfig from "../../WorkerConfig.ts"
import { fromDefinition } from "../job/client.ts"
import { minuteWindow, secondWindow } from "../store/limits.ts"
import { stoppable } from "../threads/stoppable.ts"
import { endTransactions, type Holder } from "./ctx/db.ts"
import type { Resources } from "./ctx/resources.ts"
import { withServices } from "./ctx/services.ts"
import * as Transactions from "./ctx/transactions.ts"
import type { JobFile } from "./jobFile.ts"
import type { Payload } from "./payload.ts"
import type { JobContext } from "./types.ts"

const callHandler = (resources: Resources, { options }: JobFile, payload: unknown, job: JobContext["job"]) =>
  Effect.contextWith((context: Context.Context<JobStore>) =>
    stoppable(async (signal, stopping) => {
      const holder: Holder = { signal, transactions: new Set() }
      const own = {
        payload,
        job,
        signal,
        get stopping() {
          return stopping()
        }
      }
      const ctx = withServices(own, { resources, context, holder })
      try {
        const result = await Transactions.outside(() => options.handler(ctx))
        const errors = await endTransactions(holder)
        if (errors.length > 0) throw errors[0]
        return result
      } catch (error) {
        await endTransactions(holder)
        throw error
      }
    })
  )

const longestRecovery = 2 * 60_000

/** A dead process's job must be back within its `staleTimeout`, and noticing that a lease has run out takes a while. */
const leaseFor = (staleTimeout: number): number => {
  const recovery = Math.min(staleTimeout, longestRecovery)
  // Any shorter, and a pause for garbage collection would cost a healthy job its lease.
  return Math.max(recovery - Math.min(recovery / 5, 5_000), 1_000)
}

export const handlerOf = (resources: Resources, file: JobFile): WorkerConfig.WorkerConfig => {
  const staleTimeout = file.options.staleTimeout ?? resources.settings.staleTimeoutMs
  return WorkerConfig.make(
    fromDefinition(file.definition),
    // The engine passes what `payloadCodec` decoded.
    (payload, { id, idempotencyKey, number }) =>
      callHandler(resources, file, (payload as Payload).value, {
        id,
        idempotencyKey,
        name: file.name,
        attempt: number
      }),
    { maxJobDuration: staleTimeout, visibilityTimeout: leaseFor(staleTimeout) }
  )
}

/** Loops keep within a throughput by their pace: each gets an equal share of every window. */
const paceOf = ({ maxConcurrency = 1, cooldownMs = 1000, throughput }: JobFile["options"]) => {
  const { maxPerSecond = Infinity, maxPerMinute = Infinity } = throughput ?? {}
  const loops = Math.min(maxConcurrency, maxPerSecond, maxPerMinute, mostLoops)
  const gap = (window: number, most: number) => window / Math.floor(most / loops)
  return {
    maxConcurrency: loops,
    cooldown: Math.max(cooldownMs, gap(secondWindow, maxPerSecond), gap(minuteWindow, maxPerMinute))
  }
}

const mostLoops = 1000

export const loopOf = (resources: Resources, file: JobFile): WorkerConfig.WorkerConfig => {
  const iteration = Effect.suspend(() => {
    const id = randomUUID()
    const job = { id, idempotencyKey: id, name: file.name, attempt: 1 }
    return Effect.annotateLogs(callHandler(resources, file, undefined, job), { id })
  })
  return Recurring.continuous(file.name, iteration, {
    ...paceOf(file.options),
    maxJobDuration: file.options.staleTimeout
  })
}

export const scheduleOf = ({ definition, options }: JobFile, cron: string): WorkerConfig.WorkerConfig =>
  Recurring.cron(fromDefinition(definition), { cron, timeZone: options.timeZone })
