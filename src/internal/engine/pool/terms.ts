/** What a pool tells the code that runs its jobs, whether inline or in a thread. */
import * as Context from "effect/Context"
import { Roster } from "../../util/roster.ts"

export interface Terms {
  /** The pool's slots. */
  readonly concurrency: number
  /** Its shutdown grace period, in milliseconds. */
  readonly grace: number
  readonly drain: Drain
}

/** The start of a shutdown: nothing more is claimed, and running jobs have the grace period to finish. */
export class Drain {
  private begun = false
  private readonly watchers = new Roster<() => void, () => void>()

  begin(): void {
    if (this.begun) return
    this.begun = true
    for (const watcher of this.watchers.values()) watcher()
  }

  /** Calls `watcher` when the drain begins, or at once if it has. Returns a function that ends the watch. */
  watch(watcher: () => void): () => void {
    if (this.begun) watcher()
    else this.watchers.add(watcher, watcher)
    return () => void this.watchers.delete(watcher)
  }
}

/** Outside a pool, a drain never begins. */
export const PoolTerms = Context.Reference<Terms>("millrace/engine/PoolTerms", {
  defaultValue: () => ({ concurrency: 1, grace: Infinity, drain: new Drain() })
})
