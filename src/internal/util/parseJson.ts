import type { Json } from "effect/Schema"

/** Parses JSON that a person typed. Throws the reason, followed by `fix` if the text is not JSON. */
export const parseJson = (text: string, fix: string): Json => {
  let value: Json
  try {
    value = JSON.parse(text)
  } catch (cause) {
    throw new Error(`it is not JSON (${(cause as SyntaxError).message}). ${fix}`, { cause })
  }
  const rounded = /\d{16}/.test(text) ? text.match(stringOrNumber)?.find(isRounded) : undefined
  if (rounded === undefined) return value
  throw new Error(`the number ${rounded.slice(0, 40)} would be rounded by JavaScript. Write it as a string.`)
}

const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|[\d.eE+-]+/g

/** Whether it is an integer that a double cannot hold. Given such an id, the handler would work on the wrong row. */
const isRounded = (token: string): boolean => /^-?\d+$/.test(token) && String(Number(token)) !== token && token !== "-0"
