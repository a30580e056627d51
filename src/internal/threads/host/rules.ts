/** The pool's decisions. The fibers in `pool.ts` and `member.ts` only carry them out. */
import { doubling } from "../../util/time.ts"

/**
 * How often a busy pool looks at its threads. Patience is counted in ticks, not read from a clock: while the main
 * thread is itself blocked no ticks pass, so it does not blame a thread for an answer that it has yet to read.
 */
export const tickMillis = 20

/** A thread that leaves a ping unanswered this long is busy, and what it has not taken goes to another. */
export const busyTicks = 1
/** A thread that leaves a ping unanswered this long, while it should be stopping a task, is terminated. */
export const silentTicks = 1000 / tickMillis
/** An interrupted task that has not stopped after this long gets its thread retired, as a timeout does at once. */
export const stopTicks = 1000 / tickMillis
/** What a timed-out task gets to see its signal and run its finalizers when nothing else keeps its thread alive. */
export const cleanupTicks = 200 / tickMillis
export const loadLimitSeconds = 60
export const loadTicks = (loadLimitSeconds * 1000) / tickMillis

export interface Limits {
  readonly size: number
  readonly tasksPerThread: number
  /** Connections in each thread's pool. */
  readonly connections: number
}

export interface Needs {
  /** No other task may share the thread. */
  readonly alone: boolean
  /** The task keeps one of the thread's connections for as long as it runs. */
  readonly holdsConnection: boolean
}

export interface Load {
  readonly tasks: number
  readonly heldConnections: number
  /** Given over to a task that runs alone. */
  readonly reserved: boolean
  readonly busy: boolean
}

const hasRoom = (load: Load, needs: Needs, limits: Limits): boolean =>
  !load.reserved &&
  !load.busy &&
  load.tasks < limits.tasksPerThread &&
  // One connection stays free, or transactions that each want a second would wait on one another for ever.
  (!needs.holdsConnection || load.heldConnections < limits.connections - 1)

/** The least loaded of the threads that can take the task now. */
export const leastLoaded = <T extends Load>(threads: ReadonlyArray<T>, needs: Needs, limits: Limits): T | undefined =>
  threads.filter((thread) => hasRoom(thread, needs, limits)).toSorted((a, b) => a.tasks - b.tasks)[0]

/**
 * Where a task goes: to an idle thread, else a new one, else the least loaded. A reserved thread does not count
 * towards `size`, so that a suspect job cannot hold up the others; at most `size` are reserved.
 */
export const place = <T extends Load>(threads: ReadonlyArray<T>, needs: Needs, limits: Limits): T | "new" | "wait" => {
  const reserved = threads.filter((thread) => thread.reserved).length
  if (needs.alone && reserved >= limits.size) return "wait"
  const idle = threads.find((thread) => thread.tasks === 0)
  if (idle !== undefined) return idle
  if (needs.alone || threads.length - reserved < limits.size) return "new"
  return leastLoaded(threads, needs, limits) ?? "wait"
}

/** Why a task has been told to stop. */
export type Stop = "timeout" | "interrupt"

/** Why a thread ended: the pool terminated it for one of two reasons, or it died by itself. */
export type End = "silent" | "dismissed" | "died"

export type Fate = "timedOut" | "stopped" | "crashed" | "loadFailed" | "again" | "againAlone"

/** What becomes of a task that was aboard when its thread ended. `running` counts the tasks that had been taken. */
export const fate = (
  task: { readonly taken: boolean; readonly stop: Stop | undefined },
  end: End,
  running: number
): Fate => {
  if (task.stop === "interrupt") return "stopped"
  // With nothing running, only starting up or loading a module can have killed the thread.
  if (!task.taken) return end === "died" && running === 0 ? "loadFailed" : "again"
  // Nobody can tell which of several tasks blocked the thread, so none is charged.
  if (end === "silent" && running > 1) return "againAlone"
  if (task.stop === "timeout") return "timedOut"
  return end === "died" ? "crashed" : "againAlone"
}

/** Milliseconds before a module that has failed to load this many times in a row is tried again. */
export const loadBackoff = (failures: number): number => doubling(failures, 60_000)
