/** The few parts of PostgreSQL's wire protocol that the server reads or writes itself. A message is its whole frame. */

/** An error for a client, with its SQLSTATE. */
export class Refusal extends Error {
  readonly code: string
  constructor(code: string, message: string) {
    super(message)
    this.code = code
  }
}

export const int32 = (value: number): Buffer => {
  const bytes = Buffer.allocUnsafe(4)
  bytes.writeInt32BE(value)
  return bytes
}

/** Builds a message. Strings are written with their closing NUL. */
export const message = (type: string, ...parts: ReadonlyArray<string | Uint8Array>): Buffer => {
  const fields = parts.map((part) => (typeof part === "string" ? Buffer.from(`${part}\0`) : part))
  const bytes = Buffer.concat([Buffer.from(`${type}\0\0\0\0`), ...fields])
  bytes.writeInt32BE(bytes.length - 1, 1)
  return bytes
}

export const typeOf = (bytes: Buffer): string => String.fromCharCode(bytes[0])

/** Reads the string at an offset, by default a message's first field, and answers it with the offset after it. */
export const stringAt = (bytes: Buffer, offset = 5): readonly [text: string, next: number] => {
  const end = bytes.indexOf(0, offset)
  if (end < 0) throw new Refusal("08P01", "The embedded database received a malformed message.")
  return [bytes.toString("utf8", offset, end), end + 1]
}

export const sync = message("S")

export const readyAndIdle = message("Z", Buffer.from("I"))

export const errorResponse = (severity: "ERROR" | "FATAL", refusal: Refusal): Buffer =>
  message("E", `S${severity}`, `V${severity}`, `C${refusal.code}`, `M${refusal.message}`, "")

export const readError = (bytes: Buffer): Refusal => {
  const fields = bytes.toString("utf8", 5).split("\0")
  const field = (name: string) => fields.find((text) => text.startsWith(name))?.slice(1) ?? ""
  return new Refusal(field("C"), field("M"))
}

/** The columns of a row in text format. A null is read as the empty string. */
export const readRow = (bytes: Buffer): Array<string> => {
  let offset = 7
  return Array.from({ length: bytes.readInt16BE(5) }, () => {
    const start = offset + 4
    offset = start + Math.max(0, bytes.readInt32BE(offset))
    return bytes.toString("utf8", start, offset)
  })
}

export const split = (bytes: Buffer): Array<Buffer> => {
  const messages: Array<Buffer> = []
  for (let start = 0; start < bytes.length;) {
    const end = start + 1 + bytes.readInt32BE(start + 1)
    messages.push(bytes.subarray(start, end))
    start = end
  }
  return messages
}

export const quoteLiteral = (text: string): string => `E'${text.replace(/['\\]/g, "$&$&")}'`

export const quoteIdentifier = (name: string): string => `"${name.replaceAll('"', '""')}"`

/** PGlite's whole memory is 2 GiB, and it copies a message several times. */
const maxMessageMebibytes = 256

/** Cuts a client's bytes into messages, joining the chunks of a large one only once. */
export class Inbox {
  #chunks: Array<Buffer> = []
  #size = 0

  push(chunk: Buffer): void {
    this.#chunks.push(chunk)
    this.#size += chunk.length
  }

  /** The next packet of the kind that opens a connection, which has no type. */
  takePacket(): Buffer | undefined {
    return this.#take(0)
  }

  takeMessage(): Buffer | undefined {
    return this.#take(1)
  }

  #take(lengthOffset: number): Buffer | undefined {
    const length = this.#peek(lengthOffset + 4)?.readUInt32BE(lengthOffset)
    if (length === undefined) return undefined
    if (length < 4 || length > maxMessageMebibytes * 2 ** 20) {
      throw new Refusal("54000", `The embedded database takes messages of 4 bytes to ${maxMessageMebibytes} MiB.`)
    }
    const size = lengthOffset + length
    const head = this.#peek(size)
    if (head === undefined) return undefined
    this.#size -= size
    if (head.length === size) this.#chunks.shift()
    else this.#chunks[0] = head.subarray(size)
    return head.subarray(0, size)
  }

  #peek(size: number): Buffer | undefined {
    if (this.#size < size) return undefined
    if (this.#chunks[0].length < size) this.#chunks = [Buffer.concat(this.#chunks)]
    return this.#chunks[0]
  }
}
