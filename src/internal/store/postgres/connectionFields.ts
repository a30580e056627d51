// Apart from url.ts, because the types of `millrace/app` include this and must not import Effect's.

/** A URL, separate fields, or both. The URL wins over a field, and a field over a `PG*` variable. */
export interface ConnectionFields {
  readonly connectionString?: string | undefined
  readonly host?: string | undefined
  readonly port?: number | string | undefined
  readonly user?: string | undefined
  readonly password?: string | (() => string | Promise<string>) | undefined
  readonly database?: string | undefined
}
