/** The known name that is fewest edits from `name`, and how many. */
const closest = (name: string, known: Iterable<string>) => {
  const typed = name.slice(0, 200).toLowerCase()
  let best: { name: string; edits: number } | undefined
  for (const candidate of known) {
    const edits = editDistance(typed, candidate.toLowerCase())
    if (best === undefined || edits < best.edits) best = { name: candidate, edits }
  }
  return best
}

export const nearest = (name: string, known: Iterable<string>): string | undefined => closest(name, known)?.name

/** The known name of which `name` is probably a misspelling. */
export const misspelt = (name: string, known: Iterable<string>): string | undefined => {
  const best = closest(name, known)
  return best !== undefined && best.edits <= Math.max(1, Math.floor(best.name.length / 3)) ? best.name : undefined
}

const letters = (name: string): string =>
  name
    .normalize()
    .toLowerCase()
    .replace(/[\s\p{P}|]/gu, "")

/** The known name that differs from `name` only in case or separators. */
export const respelt = (name: string, known: ReadonlyArray<string>): string | undefined => {
  const wanted = letters(name)
  return known.find((candidate) => letters(candidate) === wanted)
}

const editDistance = (a: string, b: string): number => {
  let above = Array.from({ length: b.length + 1 }, (_, j) => j)
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1]
    for (let j = 0; j < b.length; j++) {
      row.push(Math.min(above[j + 1] + 1, row[j] + 1, above[j] + (a[i] === b[j] ? 0 : 1)))
    }
    above = row
  }
  return above[b.length]
}
