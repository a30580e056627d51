/** Turns anything that was thrown into an error that can be stored. Nothing here can fail. */
import * as Predicate from "effect/Predicate"
import { inspect } from "node:util"
import type { Failure } from "../store/model.ts"
import { printableLines } from "./printable.ts"

const maxMessage = 2_000
const maxStack = 8_000
const maxCauses = 4

export const storable = (text: string, most = maxMessage): string =>
  (text.length > most ? `${text.slice(0, most)}… (${text.length - most} more characters)` : text)
    .toWellFormed()
    .replaceAll("\0", "\uFFFD")

/** What a handler fails with on purpose, to choose its outcome. */
const isChosen = ({ name }: Error): boolean => name === "Retry" || name === "DeadLetter"

const headline = (error: unknown): string => {
  if (typeof error === "string") return error
  if (!(error instanceof Error)) return inspect(error, { depth: 2, breakLength: Infinity, maxStringLength: maxMessage })
  const isPlain = error.name === "Error" || isChosen(error)
  // A tagged error often has fields and no message. Those of other errors can hold a request with its credentials.
  const isShown = ([key]: [string, unknown]): boolean =>
    "_tag" in error ? key !== "_tag" && key !== "cause" : key === "code"
  const message = error.message || headline(Object.fromEntries(Object.entries(error).filter(isShown)))
  return isPlain && error.message ? message : `${error.name}: ${message}`
}

/** The error and its causes. A `StoreError` already includes its cause's message. */
const causesOf = (error: unknown, most = maxCauses): Array<unknown> =>
  most > 1 && Predicate.hasProperty(error, "cause") && error.cause && !Predicate.isTagged(error, "StoreError")
    ? [error, ...causesOf(error.cause, most - 1)]
    : [error]

const effectFrames = /\n {4}at .*[/\\]effect[/\\](dist|src)[/\\]internal[/\\].*/g

const traceOf = (error: unknown): string => {
  const frames = error instanceof Error ? /(\n {4}at .*)+$/.exec(String(error.stack).slice(-maxStack))?.[0] : undefined
  return storable(headline(error), 500) + (frames?.replace(effectFrames, "") ?? "")
}

export const describe = (error: unknown): Failure => {
  try {
    const chain = causesOf(error)
    // A wrapper's message is often of little use without that of its cause.
    const message = chain
      .map((link) => storable(headline(link)))
      .reduce((text, cause) => (text.includes(cause.replace(/^[\w/]+: /, "")) ? text : `${text}: ${cause}`))
    const hasTrace = error instanceof Error && (chain.length > 1 || !isChosen(error))
    const stack = hasTrace ? storable(chain.map(traceOf).join("\nCaused by: "), maxStack) : undefined
    return { message: storable(message, maxMessage + 50), stack }
  } catch {
    return { message: "The error could not be read" }
  }
}

/** With its stack, if it has one. An error can quote anything, and a log may be read in a terminal. */
export const forLog = ({ message, stack }: Failure): string => printableLines(stack ?? message)
