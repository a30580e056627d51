import { Backend } from "./backend.ts"
import { Channels } from "./channels.ts"
import { isLockNotice, type Lock, restoreLocks, saveLocks } from "./locks.ts"
import { idleLimitMillis, resetSql, Settings } from "./settings.ts"
import { Statements } from "./statements.ts"
import { Turns } from "./turns.ts"
import { int32, message, quoteIdentifier, stringAt, sync, typeOf } from "./wire.ts"

/** What a connection would have in a PostgreSQL session of its own. */
export class Guest {
  readonly id: number
  readonly notify: (notification: Buffer) => void
  readonly channels = new Channels()
  readonly settings: Settings
  readonly statements: Statements
  /** Its advisory locks, as of the end of its last turn. */
  locks: ReadonlyArray<Lock> = []
  /** Set when the session has lost this guest's prepared statements. */
  mustPrepare = false

  constructor(id: number, settings: ReadonlyMap<string, string>, notify: (notification: Buffer) => void) {
    this.id = id
    this.notify = notify
    this.settings = new Settings(settings)
    this.statements = new Statements(id)
  }
}

const tagsOf = (response: ReadonlyArray<Buffer>): Array<string> =>
  response.flatMap((bytes) => (typeOf(bytes) === "C" ? stringAt(bytes)[0] : typeOf(bytes) === "E" ? "ERROR" : []))

/** Ends whatever a guest left half done. A Sync alone would commit a statement that it had run but not confirmed. */
const abandon = [
  message("P", "", "rollback", Buffer.alloc(2)),
  message("B", "", "", Buffer.alloc(6)),
  message("E", "", int32(0)),
  sync,
  // After an error, everything up to the Sync was skipped.
  message("Q", "rollback")
]

/** The one PostgreSQL session, lent to each guest in turn as if it were the guest's own. */
export class Session {
  /** The server's own work takes its turns under a symbol. */
  readonly turns = new Turns<Guest | symbol>()
  readonly #guests = new Set<Guest>()
  #backend: Backend
  /** Whose settings are in force. */
  #furnishedFor: Guest | undefined
  #notifications: Array<Buffer> = []
  #closes: Array<Buffer> = []
  #channelsChanged = false
  /** Whether this turn has put locks, or the list of other guests' locks, into the session. */
  #hasLocks = false
  /** Grows with every request. */
  activity = 0

  constructor(backend: Backend) {
    this.#backend = backend
  }

  join(guest: Guest): void {
    this.#guests.add(guest)
  }

  /** What the guest leaves in the session is cleared away at the end of the next turn. */
  leave(guest: Guest): void {
    this.#guests.delete(guest)
    this.#closes = this.#closes.concat(guest.statements.closeAll())
    this.#channelsChanged ||= guest.channels.names.size > 0
  }

  /** Runs a request of the guest whose turn it is, and answers the messages for it. */
  async run(guest: Guest, request: ReadonlyArray<Buffer>): Promise<Array<Buffer>> {
    this.activity++
    if (this.#furnishedFor !== guest) await this.#furnish(guest)
    const { messages, executed } = guest.statements.translate(request)
    const response = await this.#backend.send(messages)

    const tags = tagsOf(response)
    guest.settings.observe(executed, tags)
    guest.channels.observe(executed, tags)
    if (tags.includes("DISCARD ALL") || tags.includes("DEALLOCATE ALL")) this.#statementsLost(guest)
    this.#notifications = this.#notifications.concat(response.filter((bytes) => typeOf(bytes) === "A"))
    this.#hasLocks ||= response.some(isLockNotice)
    // The invitation to send COPY data is dropped too: the COPY has already been refused.
    return response.filter((bytes) => typeOf(bytes) !== "A" && typeOf(bytes) !== "G" && !isLockNotice(bytes))
  }

  /** Ends a guest's turn, rolling back first if it has not finished. */
  endTurn(guest: Guest, finished: boolean): Promise<void> {
    return this.#passAfter(async () => {
      if (!finished) await this.#backend.send(abandon)
      this.#channelsChanged = guest.channels.settle() || this.#channelsChanged
      this.#deliver(guest)
      const hadLocks = this.#hasLocks
      this.#hasLocks = false
      if (hadLocks || guest.settings.mayHaveChanged) this.#furnishedFor = undefined
      if (guest.settings.mayHaveChanged) await guest.settings.save(this.#backend)
      if (hadLocks) guest.locks = await saveLocks(this.#backend)
    })
  }

  /** Runs the server's own work in a turn of its own, under default settings. */
  async own(work: (backend: Backend) => Promise<void>): Promise<void> {
    await this.turns.take(Symbol("server"))
    await this.#passAfter(async () => {
      this.#furnishedFor = undefined
      await this.#backend.query(resetSql)
      await work(this.#backend)
    })
  }

  idleLimitMillis(): Promise<number> {
    return idleLimitMillis(this.#backend)
  }

  /** Stops the running statement in the only way there is. No one else has a transaction to lose. */
  abortStatement(): void {
    void this.#backend.kill()
  }

  /** Waits for the last turn and shuts PostgreSQL down cleanly. */
  async close(): Promise<void> {
    await this.turns.take(Symbol("shutdown"))
    await this.#backend.close()
  }

  async #furnish(guest: Guest): Promise<void> {
    this.#furnishedFor = undefined
    const others = [...this.#guests].flatMap((other) => (other === guest ? [] : other.locks))
    this.#hasLocks = guest.locks.length + others.length > 0
    await guest.settings.apply(this.#backend)
    if (this.#hasLocks) await restoreLocks(this.#backend, guest.locks, others)
    if (guest.mustPrepare) await this.#backend.send([...guest.statements.prepareAll(), sync])
    guest.mustPrepare = false
    this.#furnishedFor = guest
  }

  #statementsLost(except?: Guest): void {
    for (const guest of this.#guests) guest.mustPrepare ||= guest !== except
  }

  #deliver(sender: Guest): void {
    for (const bytes of this.#notifications.splice(0)) {
      const [channel] = stringAt(bytes, 9)
      const notification = message("A", int32(sender.id), bytes.subarray(9))
      for (const guest of this.#guests) if (guest.channels.names.has(channel)) guest.notify(notification)
    }
  }

  async #passAfter(work: () => Promise<void>): Promise<void> {
    const logUnlessCrashed = (error: unknown) => this.#backend.isAlive && console.error(error)
    await work().catch(logUnlessCrashed)
    await this.#tidy().catch(logUnlessCrashed)
    if (!this.#backend.isAlive) await this.#restart()
    this.turns.pass()
  }

  async #tidy(): Promise<void> {
    if (this.#closes.length > 0) await this.#backend.send([...this.#closes.splice(0), sync])
    if (!this.#channelsChanged) return
    this.#channelsChanged = false
    const channels = new Set([...this.#guests].flatMap((guest) => [...guest.channels.names]))
    await this.#backend.query(
      ["unlisten *", ...[...channels].map((name) => `listen ${quoteIdentifier(name)}`)].join(";")
    )
  }

  /** If this fails the server exits, and its clients start another. */
  async #restart(): Promise<void> {
    await this.#backend.kill()
    this.#backend = await Backend.start()
    this.#furnishedFor = undefined
    this.#hasLocks = false
    this.#channelsChanged = true
    this.#statementsLost()
    await this.#tidy()
  }
}
