/**
 * Where the last claims left off. Deleted rows stay in their indexes until they are vacuumed, which an old snapshot can put
 * off for hours, so a claim that always began at the start would get ever slower. There are two kinds of bookmark.
 *
 * - Those among ready and delayed jobs are guesses. A job can appear behind one, as when its transaction commits late. So
 *   claims do begin at the start again, as often as that stays a small part of their time: on a healthy database, nearly all.
 * - Horizons (`routines/horizons.ts`) and the lowest tokens are exact, but only on a server that has run without a break
 *   since. So the server ignores them in a session that this process has not seen before, and they are then all dropped.
 */

/** A ready job's position in its index. */
interface Head {
  readonly priority: number
  readonly run_at: string
  readonly id: number
}

/** The SQL type `span`. */
interface Span extends Head {
  readonly last_priority: number
}

/** The fields of the SQL type `lane` that say where a name's keys, gates and running jobs begin. */
interface Guess {
  readonly last_key: string | null
  readonly last_gate: string | null
  readonly low_token: number | null
}

interface Exact {
  readonly turns: object | null
  readonly gates: object | null
  readonly key_token: number | null
  readonly shared_token: number | null
}

export interface ReachedByName extends Guess, Exact {
  readonly name: string
  readonly head_priority: number
  readonly head_run_at: string
  /** Null if no job was ready. */
  readonly head_id: number | null
  readonly searched: number
}

/** The bookmarks in the report of `exchange`, with the milliseconds that each search took. */
export interface Reached {
  readonly server: string
  readonly session: number
  readonly notes: string
  readonly queue: { readonly dueFrom: string; readonly dueSearched: number; readonly busySearched?: number } | null
  readonly lanes: ReadonlyArray<ReachedByName>
}

const start: Head = { priority: -(2 ** 31), run_at: "-infinity", id: 0 }

/** How many of a name's priorities have a bookmark: those that were seen last. */
const maxHeads = 16

/** After a search from the start, the next one waits this many times as long as that one took. */
const restFactor = 30

/** A search quicker than this many milliseconds needs no rest. */
const negligible = 0.4

/** The longest rest, in milliseconds, in case a search was slow only because the server was. */
const longestRest = 2_000

/** Exact bookmarks are dropped after this many milliseconds, in case rows were restored behind them by hand. */
const exactLasts = 60_000

const maxSessions = 200

/** With more names than this, a claim first finds those that have work. */
const fewNames = 3

/** About how many milliseconds it takes to look at one name that has no work. */
const idleNameCost = 0.1

/** Says when a search from the start may be made again. */
class Rest {
  private until = 0
  private searched = 0

  left(): number {
    return Math.max(this.until - performance.now(), 0)
  }

  after(searched: number, tolerated = negligible): void {
    // One slow search may be a cold plan or a busy server. Two in a row are not.
    const cost = Math.min(searched, this.searched)
    this.searched = searched
    this.until = cost < tolerated ? 0 : performance.now() + Math.min(cost * restFactor, longestRest)
  }
}

class NameBookmark {
  guess: Guess = { last_key: null, last_gate: null, low_token: null }
  readonly rest = new Rest()
  private heads: ReadonlyArray<Head> = []

  noteHead(head: Head): void {
    this.heads = [head, ...this.heads.filter(({ priority }) => priority !== head.priority)].slice(0, maxHeads)
  }

  /** The whole index, but for what lies before the bookmark of each priority. */
  spans(): Array<Span> {
    const sorted = this.heads.toSorted((a, b) => a.priority - b.priority)
    return [start, ...sorted].map((head, n) => ({ ...head, last_priority: (sorted.at(n)?.priority ?? 2 ** 31) - 1 }))
  }
}

class QueueBookmark {
  dueFrom: string | undefined
  readonly dueRest = new Rest()
  readonly busyRest = new Rest()
  readonly names = new Map<string, NameBookmark>()
}

class ExactBookmarks {
  readonly until = performance.now() + exactLasts
  readonly names = new Map<NameBookmark, Exact>()
  notes: string | undefined
}

const entryOf = <A>(map: Map<string, A>, key: string, Entry: new () => A): A => {
  const entry = map.get(key) ?? new Entry()
  map.set(key, entry)
  return entry
}

export interface Reading {
  /** For the parameter `p_resume`. */
  readonly resume: object
  /** For each name's lane. */
  readonly bookmarks: ReadonlyArray<Guess & Partial<Exact> & { readonly spans?: ReadonlyArray<Span> }>
  /** How long until a claim begins at the start again; `Infinity` if this one does. */
  readonly rewindsIn: number
  readonly update: (reached: Reached) => void
}

export const makeBookmarks = (): ((queue: string, names: ReadonlyArray<{ readonly name: string }>) => Reading) => {
  const queues = new Map<string, QueueBookmark>()
  let latest = new ExactBookmarks()
  let server = ""
  let sessions: ReadonlyArray<number> = []

  const noteSession = (reached: Reached): void => {
    if (reached.server === server && sessions.includes(reached.session)) return
    sessions = [reached.session, ...(reached.server === server ? sessions.slice(0, maxSessions) : [])]
    server = reached.server
    latest = new ExactBookmarks()
  }

  return (queue, names) => {
    if (latest.until <= performance.now()) latest = new ExactBookmarks()
    // If these are dropped while the claim is under way, its own go with them.
    const exact = latest
    const own = entryOf(queues, queue, QueueBookmark)
    const dueRest = names.length > 0 ? own.dueRest.left() : 0
    const resting = new Set<NameBookmark>()
    let rewindsIn = dueRest || Infinity

    const bookmarks = names.map(({ name }) => {
      const last = entryOf(own.names, name, NameBookmark)
      const rest = last.rest.left()
      if (rest > 0) resting.add(last)
      rewindsIn = Math.min(rewindsIn, rest || Infinity)
      return {
        ...last.guess,
        ...(rest > 0 ? { spans: last.spans() } : { low_token: null }),
        ...exact.names.get(last)
      }
    })

    const updateName = (lane: ReachedByName): void => {
      const last = entryOf(own.names, lane.name, NameBookmark)
      const { head_priority, head_run_at, head_id, last_key, last_gate, low_token } = lane
      const { turns, gates, key_token, shared_token } = lane
      if (head_id !== null) last.noteHead({ priority: head_priority, run_at: head_run_at, id: head_id })
      last.guess = { last_key, last_gate, low_token }
      exact.names.set(last, { turns, gates, key_token, shared_token })
      if (!resting.has(last)) last.rest.after(lane.searched)
    }

    return {
      resume: {
        server,
        sessions,
        notes: exact.notes,
        skipIdle: names.length > fewNames && own.busyRest.left() === 0,
        // What comes due after the rest is left for the claim that ends it.
        ...(dueRest > 0 && { dueFrom: own.dueFrom, dueWithin: dueRest })
      },
      bookmarks,
      rewindsIn,
      update: (reached) => {
        noteSession(reached)
        exact.notes = reached.notes
        reached.lanes.forEach(updateName)
        if (reached.queue === null) return
        const { dueFrom, dueSearched, busySearched } = reached.queue
        own.dueFrom = dueFrom
        if (dueRest === 0) own.dueRest.after(dueSearched)
        if (busySearched !== undefined) own.busyRest.after(busySearched, names.length * idleNameCost)
      }
    }
  }
}
