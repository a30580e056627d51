import * as CliOutput from "effect/cli/CliOutput"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { numeral } from "../admin/words.ts"
import { printable } from "../util/printable.ts"

/** Ends a command with its message on standard error, and exit code 1. */
export class CommandError extends Schema.TaggedError<CommandError>()("CommandError", { message: Schema.String }) {}

/** Ends when the text has left the process, so a slow reader holds the command back instead of filling memory. */
const writeLine = (stream: NodeJS.WriteStream, text: string): Effect.Effect<void> =>
  Effect.callback((resume) => void stream.write(`${text}\n`, () => resume(Effect.void)))

export const print = (text: string): Effect.Effect<void> => writeLine(process.stdout, text)

export const note = (text: string): Effect.Effect<void> => writeLine(process.stderr, text)

export const printJson = (value: unknown): Effect.Effect<void> => print(JSON.stringify(value))

export const report = <A>(json: boolean, value: A, render: (value: A) => string): Effect.Effect<void> =>
  json ? printJson(value) : print(render(value))

/** Aligned columns; those that hold numbers are aligned right. */
export const table = (rows: ReadonlyArray<ReadonlyArray<string | number>>): string => {
  const cells = rows.map((row) => row.map((cell) => (typeof cell === "number" ? numeral(cell) : printable(cell))))
  const columns = (rows[0] ?? []).map((_, column) => ({
    width: cells.reduce((widest, row) => Math.max(widest, CliOutput.displayWidth(row[column])), 0),
    right: rows.some((row) => typeof row[column] === "number")
  }))
  const align = (cell: string, column: number) => {
    const padding = " ".repeat(columns[column].width - CliOutput.displayWidth(cell))
    return columns[column].right ? padding + cell : cell + padding
  }
  return cells.map((row) => row.map(align).join("  ").trimEnd()).join("\n")
}
