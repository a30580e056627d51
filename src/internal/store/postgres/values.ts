/** Parameters go to the server as text, whatever the driver. */

/** Ids are opaque to users, so any string may be offered as one. What cannot be an id becomes one that no job has. */
export const toId = (id: string): string => (typeof id === "string" && /^[1-9]\d{0,17}$/.test(id) ? id : "0")

/** An array of values that need no quoting: numbers, and ids. */
export const arrayOf = (values: ReadonlyArray<string | number>): string => `{${values.join()}}`

/** One column of many rows as an array, or null if no row has a value in it. */
export const columnOf = <A>(rows: ReadonlyArray<A>, get: (row: A) => string | number | undefined): string | null => {
  if (rows.every((row) => get(row) === undefined)) return null
  return arrayOf(
    rows.map((row) => {
      const value = get(row)
      return typeof value === "string" ? `"${value.replace(/["\\]/g, "\\$&")}"` : (value ?? "NULL")
    })
  )
}

/** The most that one statement carries. */
const maxRows = 1_000
const maxCharacters = 4_000_000

/** Returns a function that counts how many of the items, from the first, go in one statement. */
export const fitting =
  <A>(charactersOf: (item: A) => number, rowsOf: (item: A) => number = () => 1) =>
  (items: ReadonlyArray<A>): number => {
    let count = 0
    for (let rows = 0, characters = 0; count < items.length && rows < maxRows && characters < maxCharacters; count++) {
      rows += rowsOf(items[count])
      characters += charactersOf(items[count])
    }
    return count
  }
