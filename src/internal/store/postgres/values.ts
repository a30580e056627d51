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
