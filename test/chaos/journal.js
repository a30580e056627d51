// What each process of a chaos run did, in its own words: one file a thread, one JSON line an event.
import { openSync, readdirSync, readFileSync, writeSync } from "node:fs"
import { join } from "node:path"
import { threadId } from "node:worker_threads"

/** Milliseconds on a clock that all processes of one machine share. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000

let file

/** Returns once the system has the line, so a process that is killed next has still said it. */
export function note(event, fields) {
  file ??= openSync(join(process.env.CHAOS_JOURNAL, `${process.pid}-${threadId}`), "a")
  writeSync(file, `${JSON.stringify({ event, at: now(), ...fields })}\n`)
}

/** Every event, by its name and in order of time. */
export function readJournal(folder) {
  const events = new Map()
  for (const name of readdirSync(folder)) {
    const pid = parseInt(name)
    // What follows the last line break is nothing, or a line that a kill cut short.
    for (const line of readFileSync(join(folder, name), "utf8").split("\n").slice(0, -1)) {
      const entry = { pid, ...JSON.parse(line) }
      if (!events.has(entry.event)) events.set(entry.event, [])
      events.get(entry.event).push(entry)
    }
  }
  for (const entries of events.values()) entries.sort((a, b) => a.at - b.at)
  return (event) => events.get(event) ?? []
}
