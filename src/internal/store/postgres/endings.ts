/** Waits for jobs to end. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { StoreError } from "../../../Errors.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { inRealTime } from "../../util/time.ts"
import type { Ending, JobState, Settlement } from "../model.ts"
import { idsIn, signalsAbout } from "../signals.ts"
import { storeClosed } from "../sqlError.ts"
import type { ProducerStore } from "../Store.ts"
import type { Database } from "./database.ts"
import { arrayOf, toId } from "./values.ts"

type Waiter = (ending: Effect.Effect<Ending | undefined, StoreError>) => void

/** The pauses between polls, in milliseconds. While signals arrive, polls only make up for those that are lost. */
const minPause = { withoutSignals: 4, withSignals: 50 }
const maxPause = 250

/** A process with no pool listens for endings while it awaits jobs, and for between one and two of these afterwards. */
const listenFor = 30_000

/** How long a job that is expected to end in this process gets to do so before the database is asked. */
const expectHereFor = 100

export interface Endings {
  readonly awaitEnd: ProducerStore["awaitEnd"]
  /** Tells those who wait in this process of the jobs that it has just ended itself. */
  readonly tell: (settlements: ReadonlyArray<Settlement>, mismatches: ReadonlyMap<number, unknown>) => void
}

const endingOf = ({ id, name, outcome }: Settlement): Ending | undefined => {
  if (name === undefined) return undefined
  if (outcome._tag === "Ended")
    return { id, name, state: outcome.state, result: outcome.result, reason: outcome.reason }
  if (outcome._tag !== "Completed") return undefined
  return { id, name, state: "completed", result: outcome.result, reason: outcome.unstored }
}

/**
 * One loop asks about the awaited jobs. It asks about a new one at once and, if that is live, announces it to the workers,
 * who signal its end (`engine/Awaited.ts`). It also asks about all of them together, often at first and then less so.
 */
export const makeEndings = Effect.fnUntraced(function* ({
  s,
  engine,
  signals
}: Database): Effect.fn.Return<Endings, never, Scope.Scope> {
  const waiters = new Map<string, Set<Waiter>>()
  /** Those who wait without the database being asked for them. */
  const expecting = new Map<string, Set<Waiter>>()
  const alarm = makeAlarm()
  const announced = makeAlarm()
  /** The ids to ask about now. */
  const due = new Set<string>()
  const unannounced = new Set<string>()
  let pause = maxPause
  let pollAt = Infinity
  let announcedAt = -Infinity

  const ask = Effect.fnUntraced(function* (ids: ReadonlyArray<string>) {
    // Only those who were waiting before the query: it may not show a job that was enqueued since.
    const asked = ids.map((id) => ({ id, waiting: [...(waiters.get(id) ?? [])] }))
    const rows = yield* Effect.result(
      engine<[string, string, JobState, string | null, string | null]>(
        `select id::text, name, state, result::text, reason
         from unnest($1::bigint[]) as asked, lateral (select * from ${s}.jobs where id = asked offset 0) as job`,
        [arrayOf(ids)]
      )
    )
    if (rows._tag === "Failure") {
      if (rows.failure.retryable) return yield* Effect.sleep("1 second")
      for (const { waiting } of asked) for (const resume of waiting) resume(Effect.fail(rows.failure))
      return
    }
    const found = new Map(rows.success.map((row) => [row[0], row]))
    for (const { id, waiting } of asked) {
      const [, name, state, result, reason] = found.get(id) ?? []
      if (state === "waiting" || state === "running") continue
      const ending =
        state && name ? { id, name, state, result: result ?? undefined, reason: reason ?? undefined } : undefined
      for (const resume of waiting) resume(Effect.succeed(ending))
    }
  })

  // However many jobs are awaited, polls stay a small part of the database's time.
  const nextPoll = (): number => performance.now() + pause + waiters.size / 20

  const announce = (ids: ReadonlyArray<string>): void => {
    const live = ids.filter((id) => unannounced.delete(id))
    if (live.length === 0) return
    signalsAbout("awaited", live).forEach(signals.send)
    announcedAt = performance.now()
    announced.ring()
    pause = signals.listeners.hearing > 0 ? minPause.withSignals : minPause.withoutSignals
    pollAt = Math.min(pollAt, nextPoll())
  }

  yield* Effect.gen(function* () {
    if (waiters.size === 0) pollAt = Infinity
    yield* alarm.wait(pollAt - performance.now())
    const isPoll = pollAt <= performance.now()
    const ids = isPoll ? [...waiters.keys()] : [...due].filter((id) => waiters.has(id))
    due.clear()
    if (ids.length === 0) return
    yield* ask(ids)
    if (isPoll) pause = Math.min(pause * 1.5, maxPause)
    if (isPoll || pollAt === Infinity) pollAt = nextPoll()
    announce(ids)
  }).pipe(Effect.forever, inRealTime, Effect.forkScoped)

  const askAbout = (id: string): void => {
    due.add(id)
    alarm.ring()
  }
  yield* signals.subscribe("ended", (signal) => {
    for (const id of signal.subject === undefined ? waiters.keys() : idsIn(signal)) if (waiters.has(id)) askAbout(id)
  })

  const untilUnneeded = Effect.repeat(Effect.delay(Effect.void, listenFor), {
    until: () => signals.listeners.started > 1 || (waiters.size === 0 && performance.now() - announcedAt > listenFor)
  })
  // After a failure, as behind a pooler, polls do the work for a while.
  const listen = Effect.catch(Effect.raceFirst(signals.listen(10_000, Effect.void), untilUnneeded), () =>
    Effect.sleep(listenFor)
  )
  yield* announced.wait().pipe(
    Effect.andThen(() => (signals.listeners.started === 0 && waiters.size > 0 ? listen : Effect.void)),
    Effect.forever,
    inRealTime,
    Effect.forkScoped
  )

  let closed = false
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      closed = true
      for (const waiter of [...waiters.values(), ...expecting.values()].flatMap((waiting) => [...waiting]))
        waiter(storeClosed)
    })
  )

  const waitIn = (list: typeof waiters, given: string) =>
    Effect.callback<Ending | undefined, StoreError>((resume) => {
      if (closed) return resume(storeClosed)
      const id = toId(given)
      const waiting = list.get(id) ?? new Set()
      const leave = (): void => {
        waiting.delete(waiter)
        if (waiting.size > 0 || list.get(id) !== waiting) return
        list.delete(id)
        if (list === waiters) unannounced.delete(id)
      }
      const waiter: Waiter = (ending) => {
        leave()
        resume(ending)
      }
      list.set(id, waiting.add(waiter))
      if (list === waiters) {
        unannounced.add(id)
        askAbout(id)
      }
      return Effect.sync(leave)
    })

  return {
    awaitEnd: (id, expectHere) =>
      expectHere
        ? inRealTime(
            Effect.timeoutOrElse(waitIn(expecting, id), { duration: expectHereFor, orElse: () => waitIn(waiters, id) })
          )
        : waitIn(waiters, id),
    tell: (settlements, mismatches) => {
      if (waiters.size + expecting.size === 0) return
      settlements.forEach((settlement, position) => {
        const waiting = [...(waiters.get(settlement.id) ?? []), ...(expecting.get(settlement.id) ?? [])]
        const ending = waiting.length === 0 || mismatches.has(position) ? undefined : endingOf(settlement)
        // After a yield, so that the pool handles the claim's result first.
        if (ending) for (const resume of waiting) resume(Effect.as(Effect.yieldNow, ending))
      })
    }
  }
})
