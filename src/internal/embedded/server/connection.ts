import { randomInt } from "node:crypto"
import type * as Net from "node:net"
import type { Limits } from "../protocol.ts"
import { answerEmptyRollback } from "./emptyRollback.ts"
import { Guest, type Session } from "./session.ts"
import type { Startup } from "./startup.ts"
import { errorResponse, type Inbox, readyAndIdle, Refusal, typeOf } from "./wire.ts"

/** Sync, a simple query, a function call, and Flush: the messages after which a client waits for an answer. */
const requestEnds = "SQFH"

/** COPY data, for a COPY that has been refused. */
const ignored = "dcf"

const cancelled = new Refusal("57014", "canceling statement due to user request")

const asRefusal = (error: unknown): Refusal =>
  error instanceof Refusal ? error : new Refusal("XX000", `The embedded database failed: ${error}`)

/** One client. It has the session from a request until PostgreSQL is idle again, so for a whole transaction. */
export class Connection {
  readonly guest: Guest
  readonly user: string
  readonly secret = randomInt(2 ** 31)
  readonly #socket: Net.Socket
  readonly #inbox: Inbox
  readonly #session: Session
  readonly #limits: Limits
  #wake: (() => void) | undefined
  #closed = false
  #running = false
  /** Armed while a statement runs that nobody wants any more. */
  #abort: NodeJS.Timeout | undefined
  /** Set while the client is in a sound transaction and has sent nothing more. */
  #idle: { readonly since: number; limit?: Promise<number> } | undefined

  constructor(id: number, socket: Net.Socket, inbox: Inbox, startup: Startup, session: Session, limits: Limits) {
    this.guest = new Guest(id, startup.settings, (notification) => this.#write([notification]))
    this.user = startup.user
    this.#socket = socket
    this.#inbox = inbox
    this.#session = session
    this.#limits = limits
  }

  /** Answers requests until the connection is closed. */
  async serve(): Promise<void> {
    this.#socket.on("data", () => this.#wake?.()).once("close", () => this.close())
    this.#session.join(this.guest)
    for (let request; (request = await this.#nextRequest());) {
      const answer = answerEmptyRollback(request)
      if (answer !== undefined) this.#write(answer)
      else if (await this.#waitForTurn(request)) await this.#useTurn(request)
    }
    this.#session.leave(this.guest)
  }

  /** Reaches this connection's own request and no other, whether that is waiting or running. */
  cancel(): void {
    this.#session.turns.refuse(this.guest, cancelled)
    if (this.#running) this.#abort ??= setTimeout(() => this.#session.abortStatement(), this.#limits.abandoned)
  }

  close(reason?: Refusal): void {
    if (this.#closed) return
    if (reason !== undefined) this.#write([errorResponse("FATAL", reason)])
    this.#closed = true
    this.#socket.destroySoon()
    this.cancel()
    this.#wake?.()
  }

  /** Applies `idle_in_transaction_session_timeout` as PostgreSQL would. */
  async closeIfIdleTooLong(): Promise<void> {
    const idle = this.#idle
    if (idle === undefined) return
    const limit = await (idle.limit ??= this.#session.idleLimitMillis().catch(() => Infinity))
    if (this.#idle === idle && performance.now() - idle.since >= limit) {
      this.close(new Refusal("25P03", "terminating connection due to idle-in-transaction timeout"))
    }
  }

  async #waitForTurn(request: Array<Buffer>): Promise<boolean> {
    try {
      await this.#session.turns.take(this.guest)
      return true
    } catch (error) {
      this.#write([errorResponse("ERROR", asRefusal(error))])
      // After an error PostgreSQL skips everything up to the next Sync.
      let skipped: Array<Buffer> | undefined = request
      while (skipped !== undefined && typeOf(skipped[skipped.length - 1]) === "H") skipped = await this.#nextRequest()
      this.#write([readyAndIdle])
      return false
    }
  }

  async #useTurn(first: Array<Buffer>): Promise<void> {
    let status: string | undefined
    try {
      for (let request: Array<Buffer> | undefined = first; request && !this.#closed;) {
        status = await this.#run(request)
        if (status === "I") break
        this.#idle = status === "T" ? { since: performance.now() } : undefined
        request = await this.#nextRequest()
        this.#idle = undefined
      }
    } catch (error) {
      this.close(asRefusal(error))
    }
    await this.#session.endTurn(this.guest, status === "I")
  }

  /** Answers the transaction's status afterwards, or nothing if the request ended short of a Sync. */
  async #run(request: Array<Buffer>): Promise<string | undefined> {
    this.#running = true
    try {
      const response = await this.#session.run(this.guest, request)
      this.#write(response)
      const ready = response.findLast((bytes) => typeOf(bytes) === "Z")
      return ready?.toString("latin1", 5)
    } finally {
      this.#running = false
      clearTimeout(this.#abort)
      this.#abort = undefined
    }
  }

  /** Waits for a whole request, so that a client that stalls halfway through one holds up nobody. */
  async #nextRequest(): Promise<Array<Buffer> | undefined> {
    const request: Array<Buffer> = []
    while (!this.#closed) {
      const bytes = this.#takeMessage()
      if (bytes === undefined) {
        if (!this.#closed) await new Promise<void>((resolve) => (this.#wake = resolve))
      } else if (typeOf(bytes) === "X") this.close()
      else if (!ignored.includes(typeOf(bytes))) {
        request.push(bytes)
        if (requestEnds.includes(typeOf(bytes))) return request
      }
    }
    return undefined
  }

  #takeMessage(): Buffer | undefined {
    try {
      return this.#inbox.takeMessage()
    } catch (error) {
      this.close(asRefusal(error))
      return undefined
    }
  }

  #write(messages: ReadonlyArray<Buffer>): void {
    if (!this.#closed) this.#socket.write(Buffer.concat(messages))
  }
}
