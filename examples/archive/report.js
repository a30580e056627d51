// What the example prints.
import { relative } from "node:path"
import { Logger } from "effect"

/** A file's name may hold newlines, escape sequences and marks that reverse text. Shows them instead of obeying them. */
const printable = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`)

const count = (number) => `${number} ${number === 1 ? "file" : "files"}`

const size = (bytes) => (bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`)

export const opening = ({ folder, total, fresh }) =>
  `Found ${count(total)} in ${printable(folder)}, ${total - fresh} known from an earlier run`

/** Gives a function that shows how many are done: in place on a terminal, and elsewhere as a line for each tenth. */
export function progressBar(total) {
  let shown
  return (done) => {
    const share = total === 0 ? 1 : done / total
    const step = process.stdout.isTTY ? done : Math.floor(share * 10)
    if (step === shown) return
    shown = step
    const bar = `[${"#".repeat(Math.floor(share * 30)).padEnd(30, ".")}] ${done}/${total}`
    process.stdout.write(process.stdout.isTTY && done < total ? `${bar}\r` : `${bar}\n`)
  }
}

export function summary({ folder, output, archived, dead }) {
  const total = (column) => size(archived.reduce((sum, row) => sum + Number(row[column]), 0))
  return [
    `Archived ${count(archived.length)}: ${total("bytes")} compressed to ${total("compressed_bytes")}`,
    `  The copies are in ${printable(output)}, and the checksums in the table archived_files`,
    `${count(dead.length)} in the dead-letter queue`,
    ...dead.map(({ path, reason }) => `  ${printable(relative(folder, path))}: ${printable(reason)}`)
  ].join("\n")
}

/** Millrace's own warnings, one line each: without their stack traces, and with any file name in them made safe. */
export const logger = Logger.make(({ logLevel, message }) => {
  console.error(`${logLevel}: ${printable(String(message).split("\n    at ")[0])}`)
})

export function failure(error) {
  console.error(`Cannot archive: ${printable(error.message)}`)
  process.exitCode = 1
}
