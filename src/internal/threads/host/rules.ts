/** The pool's decisions. The fibers in `pool.ts` and `workerThread.ts` only carry them out. */
import { doubling } from "../../util/time.ts"

/**
 * How often a busy pool looks at its threads. Patience is counted in ticks, not read from a clock: while the main
 * thread is itself blocked no ticks pass, so it does not blame a thread for an answer that it has yet to read.
 */
export const tickMillis = 20

/** A thread that leaves a ping unanswered this long is busy, and what it has not taken goes to another. */
export const busyTicks = 1
/** A thread whose last ping has waited less than this is answering, so nothing blocks it. */
export const answeringTicks = 200 / tickMillis
/** A thread that leaves a ping unanswered this long, while a task in it should have stopped, is terminated. */
export const silentTicks = 1000 / tickMillis
/** What an interrupted task gets to stop. Less than a timed-out one, since a shutdown waits only 2 s for it. */
export const stopTicks = 1000 / tickMillis
/** What a timed-out task gets to see its signal and clean up. */
export const cleanupTicks = 2000 / tickMillis
export const loadLimitSeconds = 60
export const loadTicks = (loadLimitSeconds * 1000) / tickMillis

export interface Limits {
  readonly size: number
  readonly tasksPerThread: number
  /** Connections in each thread's pool. */
  readonly connections: number
}

/**
 * Tasks share a thread only with their own kind, and each kind has up to `size` threads.
 *
 * - `shared`: the ordinary kind.
 * - `alone`: has a thread to itself, since it may kill that thread or refuse to stop.
 * - `rerun`: lost its thread because of another task. It is kept from new tasks, which could do that to it again.
 */
export type Kind = "shared" | "alone" | "rerun"

export interface Needs {
  readonly kind: Kind
  /** The task keeps one of the thread's connections for as long as it runs. */
  readonly holdsConnection: boolean
}

export interface Load {
  readonly tasks: number
  readonly heldConnections: number
  /** That of its tasks, or `shared` if it has none. */
  readonly kind: Kind
  readonly busy: boolean
}

export const seatsOf = (kind: Kind, limits: Limits): number => (kind === "alone" ? 1 : limits.tasksPerThread)

const hasRoom = (load: Load, needs: Needs, limits: Limits): boolean =>
  load.kind === needs.kind &&
  !load.busy &&
  load.tasks < seatsOf(needs.kind, limits) &&
  // One connection stays free, or transactions that each want a second would wait on one another for ever.
  (!needs.holdsConnection || load.heldConnections < limits.connections - 1)

/** The least loaded of the threads that can take the task now. */
export const leastLoaded = <T extends Load>(threads: ReadonlyArray<T>, needs: Needs, limits: Limits): T | undefined =>
  threads.filter((thread) => hasRoom(thread, needs, limits)).toSorted((a, b) => a.tasks - b.tasks)[0]

/** Where a task goes: to an idle thread, else a new one, else the least loaded of its kind. */
export const place = <T extends Load>(threads: ReadonlyArray<T>, needs: Needs, limits: Limits): T | "new" | "wait" => {
  const inUse = threads.filter(({ kind, tasks }) => tasks > 0 && kind === needs.kind)
  if (inUse.length < limits.size) return threads.find(({ tasks }) => tasks === 0) ?? "new"
  return leastLoaded(inUse, needs, limits) ?? "wait"
}

/** Why a task has been told to stop. */
export type Stop = "timeout" | "interrupt"

/** Why a thread ended: the pool terminated it for one of two reasons, or it died by itself. */
export type End = "silent" | "dismissed" | "died"

export type Fate = "timedOut" | "stopped" | "crashed" | "loadFailed" | "again" | "rerun" | "againAlone"

/** What becomes of a task that was in a thread when that ended. `running` counts the tasks that had been taken. */
export const fate = (
  task: { readonly taken: boolean; readonly stop: Stop | undefined; readonly kind: Kind },
  end: End,
  running: number
): Fate => {
  if (task.stop === "interrupt") return "stopped"
  // With nothing running, only starting up or loading a module can have killed the thread.
  if (!task.taken) return end === "died" && running === 0 ? "loadFailed" : "again"
  // Nobody can tell which of several tasks blocked the thread, so none is charged.
  // One that is past its limit, or has been through this before, gets a thread to itself, which will show if it did.
  if (end === "silent" && running > 1) return task.stop === "timeout" || task.kind === "rerun" ? "againAlone" : "rerun"
  if (task.stop === "timeout") return "timedOut"
  return end === "died" ? "crashed" : "rerun"
}

/** Milliseconds before a module that has failed to load this many times in a row is tried again. */
export const loadBackoff = (failures: number): number => doubling(failures, 60_000)
