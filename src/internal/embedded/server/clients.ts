import type * as Net from "node:net"
import type { Limits } from "../protocol.ts"
import { Connection } from "./connection.ts"
import { Guest, type Session } from "./session.ts"
import { type Opening, readOpening, type Startup, welcome } from "./startup.ts"
import { errorResponse, Inbox, Refusal } from "./wire.ts"

interface Keeper {
  readonly user: string
  heardAt: number
}

/** Everyone who is connected, and the limits that keep one of them from holding up the rest. */
export class Clients {
  readonly #connections = new Map<number, Connection>()
  readonly #keepers = new Set<Keeper>()
  readonly #session: Session
  readonly #announced: ReadonlyArray<ReadonlyArray<string>>
  readonly #limits: Limits
  #lastId = 0

  constructor(session: Session, announced: ReadonlyArray<ReadonlyArray<string>>, limits: Limits) {
    this.#session = session
    this.#announced = announced
    this.#limits = limits
  }

  accept(socket: Net.Socket): void {
    const inbox = new Inbox()
    const collect = (chunk: Buffer) => inbox.push(chunk)
    const open = () => {
      const opening = this.#readOpening(socket, inbox)
      if (opening === undefined) return
      if (opening.kind === "encryption") return void socket.write("N")
      socket.off("data", open)
      if (opening.kind === "startup") return void this.#serve(socket, inbox, opening)
      socket.off("data", collect)
      if (opening.kind === "keeper") return this.#keep(socket, opening.user)
      const target = this.#connections.get(opening.id)
      if (target?.secret === opening.secret) target.cancel()
      socket.destroy()
    }
    socket.on("data", collect).on("data", open).resume()
  }

  /** To be called a few times a second. */
  enforceLimits(): void {
    const { turns } = this.#session
    const holder = this.#connectionOf(turns.holder)
    if (holder === undefined) return
    turns.refuseOverdue(this.#limits.wait)
    void holder.closeIfIdleTooLong()
    const holdsUpAnother = () =>
      turns.waiting.some((who) => (this.#connectionOf(who)?.user ?? holder.user) !== holder.user)
    if (this.#isFrozen(holder.user) && holdsUpAnother()) {
      const message =
        `The embedded database rolled back this transaction: its process was stopped or blocked for ` +
        `${this.#limits.silence / 1000} s while other processes waited.`
      holder.close(new Refusal("25P03", message))
    }
  }

  #connectionOf(who: Guest | symbol | undefined): Connection | undefined {
    return who instanceof Guest ? this.#connections.get(who.id) : undefined
  }

  /** A client with no keeper, such as psql, sends no heartbeats and so cannot be judged. */
  #isFrozen(user: string): boolean {
    const keepers = [...this.#keepers].filter((keeper) => keeper.user === user)
    return keepers.length > 0 && keepers.every((keeper) => performance.now() - keeper.heardAt > this.#limits.silence)
  }

  #readOpening(socket: Net.Socket, inbox: Inbox): Opening | undefined {
    try {
      const packet = inbox.takePacket()
      return packet && readOpening(packet)
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      socket.removeAllListeners("data").write(errorResponse("FATAL", error))
      socket.destroySoon()
      return undefined
    }
  }

  #keep(socket: Net.Socket, user: string): void {
    const keeper = { user, heardAt: performance.now() }
    this.#keepers.add(keeper)
    socket.on("data", () => (keeper.heardAt = performance.now())).once("close", () => this.#keepers.delete(keeper))
    socket.write(".")
  }

  async #serve(socket: Net.Socket, inbox: Inbox, startup: Startup): Promise<void> {
    const id = ++this.#lastId
    const connection = new Connection(id, socket, inbox, startup, this.#session, this.#limits)
    this.#connections.set(id, connection)
    socket.write(welcome(this.#announced, id, connection.secret))
    await connection.serve()
    this.#connections.delete(id)
  }
}
