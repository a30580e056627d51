import type { Executed } from "./statements.ts"

const command = /\b(un)?listen\b\s*(?:"((?:[^"]|"")+)"|(\*|[\p{L}_][\p{L}\p{N}_$]*))/giu

interface Change {
  readonly listen: boolean
  /** None means all. */
  readonly channel: string | undefined
}

const changesIn = (sql: string): Array<Change> =>
  [...sql.matchAll(command)].map(([, un, quoted, bare]) => ({
    listen: un === undefined,
    channel:
      bare === "*" ? undefined : (quoted?.replaceAll('""', '"') ?? bare.replace(/[A-Z]/g, (c) => c.toLowerCase()))
  }))

/** The channels that one connection listens on. The shared session listens on everyone's. */
export class Channels {
  readonly names = new Set<string>()
  #uncommitted: Array<Change> = []
  #touched = false

  /** A failed statement has the tag "ERROR". */
  observe(executed: ReadonlyArray<Executed>, tags: ReadonlyArray<string>): void {
    const changes = tags.some((tag) => tag.endsWith("LISTEN")) ? executed.flatMap(({ sql }) => changesIn(sql)) : []
    for (const tag of tags) {
      if (tag.endsWith("LISTEN")) this.#change(changes.splice(0, 1))
      else if (tag === "DISCARD ALL") this.#change([{ listen: false, channel: undefined }])
      else if (tag === "COMMIT") this.#commit()
      else if (tag === "ROLLBACK" || tag === "ERROR") this.#uncommitted = []
    }
  }

  /** Ends the connection's turn. Answers whether the turn may have changed what the session listens on. */
  settle(): boolean {
    this.#commit()
    const touched = this.#touched
    this.#touched = false
    return touched
  }

  #change(changes: ReadonlyArray<Change>): void {
    this.#uncommitted.push(...changes)
    this.#touched = true
  }

  #commit(): void {
    for (const { listen, channel } of this.#uncommitted.splice(0)) {
      if (channel === undefined) this.names.clear()
      else if (listen) this.names.add(channel)
      else this.names.delete(channel)
    }
  }
}
