/**
 * How a secret is marked in stored JSON. The marks are white space, which `JSON.stringify` never writes and every reader of
 * JSON ignores. So the text says by itself what to mask or encrypt, in every copy of it, and SQL can still query it.
 */
export const mark = (json: string): string => `\t \t${json}\t`

/** Matches a marked secret, even one that a preview has cut short. PostgreSQL and JavaScript read this pattern alike. */
export const marked = "\\t \\t([^\\t]*)\\t?"

export const hidden = '"<redacted>"'

export const hasSecret = (json: string | undefined): json is string => json?.includes("\t \t") === true

export const replaceSecrets = (json: string, replace: (secret: string) => string): string =>
  hasSecret(json) ? json.replace(new RegExp(marked, "g"), (_, secret) => replace(secret)) : json

export const masked = (json: string): string => replaceSecrets(json, () => hidden)

/** Marks the whole of a text that was made from others, if any of those had a secret. */
export const markLike = (json: string, ...sources: ReadonlyArray<string | undefined>): string =>
  sources.some(hasSecret) ? mark(json) : json

/** The start of an encrypted secret, which its key's id follows. */
export const sealedPrefix = '{"$encrypted":"'

/** Returns a message if the text has a secret that none of the store's keys could decrypt. */
export const missingKey = (json: string | undefined): string | undefined => {
  const at = hasSecret(json) ? json.indexOf(`\t \t${sealedPrefix}`) : -1
  const id = at < 0 ? undefined : json?.slice(at + 3 + sealedPrefix.length).split(".", 1)[0]
  return id && `it has a secret that none of the keys in the store's encryption can decrypt (key id ${id})`
}
