import { Refusal } from "./wire.ts"

interface Waiter<A> {
  readonly since: number
  readonly resolve: () => void
  readonly reject: (refusal: Refusal) => void
  readonly who: A
}

/** Gives the one session to one user at a time, first come, first served. */
export class Turns<A> {
  readonly #waiting = new Map<A, Waiter<A>>()
  #holder: A | undefined
  #heldSince = 0

  get holder(): A | undefined {
    return this.#holder
  }

  get waiting(): Array<A> {
    return [...this.#waiting.keys()]
  }

  /** Resolves when it is this user's turn, and rejects if the wait is refused. */
  take(who: A): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#waiting.set(who, { who, since: performance.now(), resolve, reject })
      if (this.#holder === undefined) this.pass()
    })
  }

  /** Ends the holder's turn. */
  pass(): void {
    const [next] = this.#waiting.values()
    this.#holder = next?.who
    this.#heldSince = performance.now()
    if (next === undefined) return
    this.#waiting.delete(next.who)
    next.resolve()
  }

  /** Ends a user's wait, if it is waiting. */
  refuse(who: A, refusal: Refusal): void {
    this.#waiting.get(who)?.reject(refusal)
    this.#waiting.delete(who)
  }

  /** Refuses those who have waited too long behind the present holder. A long line that moves is not a fault. */
  refuseOverdue(limit: number): void {
    for (const { who, since } of this.#waiting.values()) {
      if (performance.now() - Math.max(since, this.#heldSince) < limit) return
      const message =
        `Waited ${limit / 1000} s for another connection's transaction to end. The embedded database runs one ` +
        "transaction at a time: code that holds one must not wait on a second connection. Shorten the transaction, " +
        "or move to PostgreSQL."
      this.refuse(who, new Refusal("55P03", message))
    }
  }
}
