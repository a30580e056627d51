/** The event loop of one simulated run: one clock, one queue of tasks, and the timeline of what happened. */
import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { Scheduler, SchedulerDispatcher } from "effect/Scheduler"
import { SortedList } from "../store/memory/sortedList.ts"
import type { AnyFiber } from "./process.ts"
import { makeQuiescence, yieldToEventLoop } from "./quiescence.ts"

/** One line of a run's timeline. */
export interface Moment {
  /** Milliseconds since the run began. */
  readonly at: number
  readonly event: string
  readonly isFault: boolean
}

interface Timer {
  at: number
  readonly order: number
  /** It belongs to a loop that only polls, so it may fire late when nothing is happening. */
  readonly isPolling: boolean
  readonly task: () => void
}

/** Each name has its own sequence of numbers, so that a change in one place does not shift those of another. */
export const randomFor = (seed: number, name: string): Random.Random =>
  Effect.runSync(Random.withSeed(Random.Random, `${seed} ${name}`))

/** A whole number from `least` to `most`. */
export const between = (random: Random.Random, least: number, most: number): number =>
  Math.floor(least + random.nextDoubleUnsafe() * (most - least + 1))

/** After this many tasks it yields to the real event loop, so that a test's timeout can end an endless run. */
const tasksBetweenYields = 20_000

/** A skip ends this long before anything is due, which leaves the pollers time to catch up. */
const runUp = 500

export class World implements Scheduler, SchedulerDispatcher {
  readonly executionMode = "async"
  readonly timeline: Array<Moment> = []
  readonly quiescence = makeQuiescence()
  now = 0
  /** When anything but polling last happened, and where the last skip ended. */
  activeAt = 0
  skippedTo = -1
  private readonly patience: number
  /** Until when nothing will happen but polling. */
  private readonly idleUntil: () => number
  private readonly timers = new SortedList<Timer>((a, b) => a.at - b.at || a.order - b.order)
  private tasks: Array<() => void> = []
  private timersMade = 0

  constructor(patience: number, idleUntil: () => number) {
    this.patience = patience
    this.idleUntil = idleUntil
  }

  /** Far later than Effect would, since a transition of the store must not be cut in two. */
  shouldYield(fiber: AnyFiber): boolean {
    return fiber.currentOpCount >= 1_000_000
  }

  makeDispatcher(): SchedulerDispatcher {
    return this
  }

  scheduleTask(task: () => void): void {
    this.tasks.push(task)
  }

  flush(): void {
    const { tasks } = this
    this.tasks = []
    for (const task of tasks) task()
  }

  note(event: string, isFault = false): void {
    this.activeAt = this.now
    this.timeline.push({ at: this.now, event, isFault })
  }

  after(millis: number, task: () => void, isPolling = false): Timer {
    const timer = { at: this.now + Math.ceil(millis), order: this.timersMade++, isPolling, task }
    this.timers.add(timer)
    return timer
  }

  sleep(millis: number, isPolling = false): Effect.Effect<void> {
    if (millis <= 0) return Effect.yieldNow
    if (millis === Infinity) return Effect.never
    return Effect.callback(
      (resume) => {
        const timer = this.after(millis, () => resume(Effect.void), isPolling)
        return Effect.sync(() => void this.timers.delete(timer))
      },
      { blockedOn: this }
    )
  }

  makeClock(isPolling: (fiber: AnyFiber) => boolean): Clock.Clock {
    const nanos = () => BigInt(this.now) * 1_000_000n
    return {
      currentTimeMillisUnsafe: () => this.now,
      currentTimeMillis: Effect.sync(() => this.now),
      currentTimeNanosUnsafe: nanos,
      currentTimeNanos: Effect.sync(nanos),
      monotonicTimeNanosUnsafe: nanos,
      monotonicTimeNanos: Effect.sync(nanos),
      sleep: (duration) => Effect.withFiber((fiber) => this.sleep(Duration.toMillis(duration), isPolling(fiber)))
    }
  }

  /** Runs until `end`, or until `isDone`. The clock stands still while a fiber waits for a promise or for I/O. */
  readonly runUntil = Effect.fnUntraced({ self: this }, function* (this: World, end: number, isDone: () => boolean) {
    for (let waits = 0; ;) {
      const { now } = this
      if (this.work(end, isDone)) return
      waits = this.now === now && this.tasks.length === 0 ? waits + 1 : 0
      yield* yieldToEventLoop(waits > 50 ? 1 : 0)
    }
  })

  /** Returns whether the run has ended. If not, it must yield to the real event loop. */
  private work(end: number, isDone: () => boolean): boolean {
    for (let budget = tasksBetweenYields; budget > 0; budget--) {
      if (this.tasks.length > 0) {
        this.flush()
        continue
      }
      if (this.quiescence.isOutside(this.patience)) return false
      if (isDone()) return true
      const timer = this.timers.at(0)
      if (timer === undefined || timer.at > end) {
        this.now = end
        return true
      }
      if (timer.at > this.now) this.now = Math.max(timer.at, this.skipTarget(timer, end))
      if (!timer.isPolling) this.activeAt = this.now
      this.timers.delete(timer)
      timer.task()
    }
    return false
  }

  /** Days of polling that finds nothing would take minutes to simulate, so the clock jumps over them. */
  private skipTarget(next: Timer, end: number): number {
    const idleUntil = next.isPolling ? Math.min(this.idleUntil(), end) : 0
    if (idleUntil - runUp <= next.at) return 0
    const [exact] = this.timers.take(1, ({ isPolling }) => !isPolling)
    const target = Math.floor(Math.min(idleUntil, exact?.at ?? Infinity)) - runUp
    if (target <= next.at) return 0
    this.activeAt = this.skippedTo = target
    return target
  }
}
