import { Worker } from "node:worker_threads"
import { message, readError, readRow, Refusal, split, typeOf } from "./wire.ts"

interface Pending {
  readonly resolve: (response: Array<Buffer>) => void
  readonly reject: (error: unknown) => void
}

/**
 * PostgreSQL's one session. It runs in a thread, so that connections, cancels and heartbeats are heard during a
 * statement, and so that a statement which never ends can be stopped.
 */
export class Backend {
  readonly #thread: Worker
  readonly #pending: Array<Pending> = []
  readonly #exited: Promise<void>
  #failure: unknown

  static async start(): Promise<Backend> {
    const backend = new Backend()
    await backend.#response()
    return backend
  }

  private constructor() {
    this.#thread = new Worker(new URL("./thread.js", import.meta.url), {
      execArgv: [],
      // Room for PostgreSQL to reach its own limit on recursion, which is an ordinary error, before V8's.
      resourceLimits: { stackSizeMb: 64 }
    })
    this.#thread.on("message", (bytes: Uint8Array) => {
      this.#pending.shift()?.resolve(split(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)))
    })
    this.#thread.on("error", (error) => (this.#failure ??= error))
    this.#exited = new Promise((resolve) => {
      this.#thread.once("exit", () => {
        this.#failure ??= new Refusal("57P02", "The embedded database crashed in this statement: see its server.log.")
        for (const pending of this.#pending.splice(0)) pending.reject(this.#failure)
        resolve()
      })
    })
  }

  get isAlive(): boolean {
    return this.#failure === undefined
  }

  /** Runs protocol messages, after those sent before, and answers the messages that they produce. */
  send(messages: ReadonlyArray<Buffer>): Promise<Array<Buffer>> {
    if (!this.isAlive) return Promise.reject(this.#failure)
    const bytes = new Uint8Array(Buffer.concat(messages))
    this.#thread.postMessage(bytes, [bytes.buffer])
    return this.#response()
  }

  /** Runs the server's own SQL and answers its rows. */
  async query(sql: string): Promise<Array<Array<string>>> {
    const response = await this.send([message("Q", sql)])
    const error = response.find((bytes) => typeOf(bytes) === "E")
    if (error !== undefined) throw readError(error)
    return response.filter((bytes) => typeOf(bytes) === "D").map(readRow)
  }

  /** Stops as in a crash. The next start recovers from the write-ahead log. */
  kill(): Promise<void> {
    this.#failure ??= new Refusal("57014", "The statement was cancelled.")
    void this.#thread.terminate()
    return this.#exited
  }

  close(): Promise<void> {
    this.#thread.postMessage(null)
    return this.#exited
  }

  #response(): Promise<Array<Buffer>> {
    return new Promise((resolve, reject) => this.#pending.push({ resolve, reject }))
  }
}
