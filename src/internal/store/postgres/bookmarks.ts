/**
 * Where each name's last claim left off. Claimed rows stay in the ready index until they are vacuumed, which an old
 * snapshot can put off for hours, so a claim that always began at the start would get ever slower.
 *
 * A job can still appear behind the bookmark, as when its transaction commits late. So claims do begin at the start
 * again, as often as that stays a small part of their time: on a healthy database, nearly every one.
 */

/** The fields of the SQL type `lane` that one claim hands to the next. */
export interface Bookmark {
  readonly head_priority: number
  readonly head_run_at: string
  readonly head_id: number
  readonly last_key: string | null
  readonly last_gate: string | null
  readonly low_token: number
}

const start = { head_priority: -(2 ** 31), head_run_at: "-infinity", head_id: 0, low_token: 0 }

/** After a search from the start, the next one waits this many times as long as that one took. */
const restFactor = 30

/** A search quicker than this many milliseconds needs no rest. */
const negligible = 0.4

/** The longest rest, in milliseconds, in case a search was slow only because the server was. */
const longestRest = 2_000

export interface Reading {
  readonly bookmark: Bookmark
  /** How long until a claim begins at the start again; 0 if this one does. */
  readonly rewindsIn: number
  readonly update: (found: Bookmark, searched: number) => void
}

export const makeBookmarks = (): ((queue: string, name: string) => Reading) => {
  const stored = new Map<string, { bookmark: Bookmark; rewindAt: number; searched: number }>()
  return (queue, name) => {
    const key = `${queue}\n${name}`
    const last = stored.get(key) ?? {
      bookmark: { ...start, last_key: null, last_gate: null },
      rewindAt: 0,
      searched: 0
    }
    stored.set(key, last)
    const rewindsIn = Math.max(last.rewindAt - performance.now(), 0)
    return {
      bookmark: rewindsIn === 0 ? { ...last.bookmark, ...start } : last.bookmark,
      rewindsIn,
      update: ({ head_priority, head_run_at, head_id, last_key, last_gate, low_token }, searched) => {
        // A search that finds nothing must not leave the bookmark at the start.
        const head = head_id === 0 ? last.bookmark : { head_priority, head_run_at, head_id }
        last.bookmark = { ...head, last_key, last_gate, low_token }
        if (rewindsIn > 0) return
        // One slow search may be a cold plan or a busy server. Two in a row are not.
        const cost = Math.min(searched, last.searched)
        last.searched = searched
        last.rewindAt = cost < negligible ? 0 : performance.now() + Math.min(cost * restFactor, longestRest)
      }
    }
  }
}
