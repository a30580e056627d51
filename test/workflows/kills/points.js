// The points that a run passes are noted in files, which outlive its process. A run can be held at one of them.
import { appendFileSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"

export const note = (folder, id, text) => appendFileSync(join(folder, id), `${text}\n`)

export const notesOf = (folder, id) =>
  readFileSync(join(folder, id), { encoding: "utf8", flag: "a+" }).split("\n").slice(0, -1)

/** The first time that a run comes to the point `at`, it stays there until the test notes `release`. */
export async function pass({ folder, id, at }, point) {
  const isHeld = point === at && !notesOf(folder, id).includes(point)
  note(folder, id, point)
  if (!isHeld) return point
  while (!notesOf(folder, id).includes("release")) await sleep(20)
  note(folder, id, "released")
  return point
}
