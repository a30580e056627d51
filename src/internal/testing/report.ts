/** The report of a simulated run that failed. */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import { describe } from "../util/failure.ts"
import { printableLines } from "../util/printable.ts"
import type { Moment } from "./world.ts"

export const inSeconds = (millis: number): string => `${(millis / 1000).toFixed(1)} s`

/** The first line of a log message or an error. The rest can have paths, which differ between machines. */
export const toLine = (parts: unknown): string =>
  printableLines(
    [parts]
      .flat()
      .map((part) => describe(Cause.isCause(part) ? Cause.squash(part) : part).message.split("\n")[0])
      .join(" ")
  ).slice(0, 200)

const toTime = (millis: number): string =>
  `${Math.floor(millis / 3_600_000)}:${new Date(millis).toISOString().slice(14, 23)}`

/** A longer timeline is cut to what surrounds its faults, and its end. */
const wholeUpTo = 40
const around = { before: 4, after: 8 }

const timelineLines = (timeline: ReadonlyArray<Moment>): Array<string> => {
  const marks = [...timeline.flatMap(({ isFault }, index) => (isFault ? [index] : [])), timeline.length - around.after]
  const isShown = (index: number): boolean =>
    timeline.length <= wholeUpTo || marks.some((mark) => index >= mark - around.before && index <= mark + around.after)
  return timeline.flatMap(({ at, event, isFault }, index) => {
    if (isShown(index)) return `${isFault ? "!" : " "} ${toTime(at)}  ${event}`
    return index === 0 || isShown(index - 1) ? "  …" : []
  })
}

/** A simulated run has failed. The message tells what happened in it. */
export class SimulationFailed extends Data.TaggedError("SimulationFailed")<{
  /** With `runs: 1`, this seed fails in the same way. 0 is the run without faults, which always comes first. */
  readonly seed: number
  /** Everything that happened, with the fewest faults that still fail. */
  readonly timeline: ReadonlyArray<Moment>
  /** What `check`, `setup`, a layer or a pool failed with. */
  readonly cause: unknown
  readonly message: string
}> {}

export const failureOf = (seed: number, timeline: ReadonlyArray<Moment>, cause: unknown): SimulationFailed => {
  const faults = timeline.filter(({ isFault }) => isFault).length
  const message = [
    `Seed ${seed} fails with ${faults === 1 ? "1 fault" : `${faults || "no"} faults`}: ${toLine(cause)}`,
    ...timelineLines(timeline),
    `To repeat it, give simulate { seed: ${seed}, runs: 1 }.`
  ].join("\n")
  return new SimulationFailed({ seed, timeline, cause, message })
}
