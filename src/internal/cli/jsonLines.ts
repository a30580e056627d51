import { messageOf } from "../jobFiles/error.ts"
import { parseJson } from "../util/parseJson.ts"
import { CommandError } from "./output.ts"

export interface Line {
  /** Counted from 1, blank lines included. */
  readonly number: number
  readonly value: unknown
}

/** Room for the largest payload, even with much of it escaped or padded. */
const longestLine = 8 * 1024 * 1024

const newline = 0x0a

// Each call drops a leading byte-order mark, so files that were joined with `cat` read too.
const utf8 = new TextDecoder("utf-8", { fatal: true })

/** The values of a JSON Lines input, in one array for each chunk read. Throws at the first bad line. */
export async function* readJsonLines(input: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<Array<Line>> {
  let number = 1
  let pieces: Array<Buffer> = []
  let length = 0
  const append = (piece: Buffer) => {
    pieces.push(piece)
    length += piece.length
    if (length > longestLine) throw badLine(number, "it is over 8 MiB long. Put each payload on a line of its own.")
  }
  const endLine = (): Array<Line> => {
    const lines = parseLine(number++, Buffer.concat(pieces))
    pieces = []
    length = 0
    return lines
  }
  for await (const chunk of input) {
    const lines: Array<Line> = []
    let start = 0
    for (let end = chunk.indexOf(newline); end !== -1; end = chunk.indexOf(newline, start)) {
      append(chunk.subarray(start, end))
      lines.push(...endLine())
      start = end + 1
    }
    append(chunk.subarray(start))
    yield lines
  }
  yield endLine()
}

export const badLine = (number: number, why: string): CommandError =>
  new CommandError({ message: `Nothing was pushed, because of line ${number}: ${why}` })

const parseLine = (number: number, bytes: Buffer): Array<Line> => {
  try {
    const text = decode(bytes).trim()
    return text === "" ? [] : [{ number, value: parseJson(text, "Each line holds one whole JSON value.") }]
  } catch (error) {
    throw badLine(number, messageOf(error))
  }
}

const decode = (bytes: Buffer): string => {
  try {
    return utf8.decode(bytes)
  } catch {
    throw new Error("it is not UTF-8 text. Save the file as UTF-8.")
  }
}
