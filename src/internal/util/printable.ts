const unprintable = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu

const named: Readonly<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" }

/** Spells out the characters with which a user's text could move the cursor, forge a line or reverse one. */
export const printable = (text: string): string =>
  text.replace(unprintable, (found) => named[found] ?? `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`)

/** The same for text whose line breaks are meant. */
export const printableLines = (text: string): string => text.split(/\r?\n/).map(printable).join("\n")
