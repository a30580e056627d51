import { message, stringAt, sync, typeOf } from "./wire.ts"

interface Statement {
  readonly sql: string
  readonly parse: Buffer
}

/** SQL that a request runs, with the Bind message that holds its parameters, if it has any. */
export interface Executed {
  readonly sql: string
  readonly bind?: Buffer
}

/**
 * PGlite crashes if COPY FROM STDIN has to wait for data, so this follows everything that might be one. It makes the
 * COPY an ordinary error, and at any other time PostgreSQL ignores it.
 */
const refuseCopy = message("f", "the embedded database does not support it; use INSERT")

const statementKind = Buffer.from("S")

/** One connection's prepared statements, under names that no other connection's can have. */
export class Statements {
  readonly #prefix: string
  readonly #byAlias = new Map<string, Statement>()
  readonly #aliases = new Map<string, string>()
  #count = 0

  constructor(connectionId: number) {
    this.#prefix = `connection ${connectionId} statement`
  }

  /** Rewrites a client's request for the shared session, and says what it will run. */
  translate(request: ReadonlyArray<Buffer>): { messages: Array<Buffer>; executed: Array<Executed> } {
    const executed: Array<Executed> = []
    const messages = request.flatMap((bytes) => {
      switch (typeOf(bytes)) {
        case "Q":
          executed.push({ sql: stringAt(bytes)[0] })
          return [bytes, refuseCopy]
        case "E":
          return [bytes, refuseCopy]
        case "P":
          return this.#parse(bytes)
        case "B":
          return this.#bind(bytes, executed)
        case "C":
        case "D":
          return bytes[5] === statementKind[0] ? this.#closeOrDescribe(bytes) : bytes
        default:
          return bytes
      }
    })
    return { messages, executed }
  }

  /** Prepares them all again, for a session that has lost them. One that no longer parses fails when it is next used. */
  prepareAll(): Array<Buffer> {
    return [...this.#byAlias].flatMap(([alias, { parse }]) => (alias === "" ? [] : [parse, sync]))
  }

  closeAll(): Array<Buffer> {
    return [...this.#aliases.values()].map((alias) => message("C", statementKind, alias))
  }

  /** A prefix alone would not do: PostgreSQL reads only the first 63 bytes of a name. */
  #alias(name: string): string {
    if (name === "") return name
    const alias = this.#aliases.get(name) ?? `${this.#prefix} ${++this.#count}`
    this.#aliases.set(name, alias)
    return alias
  }

  #parse(bytes: Buffer): Buffer {
    const [name, rest] = stringAt(bytes)
    const alias = this.#alias(name)
    const parse = message("P", alias, bytes.subarray(rest))
    this.#byAlias.set(alias, { sql: stringAt(bytes, rest)[0], parse })
    return parse
  }

  #bind(bytes: Buffer, executed: Array<Executed>): Buffer {
    const [portal, next] = stringAt(bytes)
    const [name, rest] = stringAt(bytes, next)
    const alias = this.#alias(name)
    executed.push({ sql: this.#byAlias.get(alias)?.sql ?? "", bind: bytes })
    return name === "" ? bytes : message("B", portal, alias, bytes.subarray(rest))
  }

  #closeOrDescribe(bytes: Buffer): Buffer {
    const [name] = stringAt(bytes, 6)
    const alias = this.#alias(name)
    if (typeOf(bytes) === "C") {
      this.#aliases.delete(name)
      this.#byAlias.delete(alias)
    }
    return message(typeOf(bytes), statementKind, alias)
  }
}
