/**
 * Dead jobs are grouped by the start of the first line of their reason, with ids and numbers masked. PostgreSQL and
 * JavaScript read these patterns alike. It imports nothing, because the dashboard's page bundles it.
 */
export const groupLength = 200

/** Matches a first line that only introduces the next, as in indented JSON. The lines are then joined. */
export const openEnded = "(^|[\\[{(:])[ \\t]*$"
export const joinedLengths = { before: 1000, after: 400 }

/** What comes just before an error's code. */
export const beforeCode = `((SQLSTATE|[Ss]ql[Ss]tate|CODE|[Cc]ode|[Ee]rrno|[Ss]tatus|[Ss]ignal)[ :="'(]{1,4}|(ERROR|[Ee]rror) )`

/** A word that holds a digit is masked, unless it is a code or could be the status of an HTTP error. */
export const varyingWord = `(?<![A-Za-z0-9_-])(?<!${beforeCode})(?![45][0-9]{2}(?![A-Za-z0-9_-]))[A-Za-z_-]*[0-9][A-Za-z0-9_-]*`

/** The start of a text. It counts characters as PostgreSQL's `left` does. */
export const left = (text: string, length: number): string =>
  Array.from(text.slice(0, 2 * length))
    .slice(0, length)
    .join("")

const varying = new RegExp(varyingWord, "g")

const introduces = new RegExp(openEnded)

/** Returns the group of a dead job. `postgres/admin/filters.ts` has the same rule in SQL. */
export const groupOf = ({ reason = "" }: { readonly reason: string | undefined }): string => {
  const [line] = left(reason, groupLength).split(/[\r\n]/)
  const joined = () => left(left(reason, joinedLengths.before).replace(/[ \t\r\n]+/g, " "), joinedLengths.after)
  return (introduces.test(line) ? joined() : line).replace(varying, "#")
}
