/** The table behind `ctx.cache`. Values are JSON texts, and maintenance deletes those that have expired. */

const live = "(expires_at is null or expires_at > clock_timestamp())"

type Rows = (text: string, params: ReadonlyArray<string | null>) => Promise<ReadonlyArray<ReadonlyArray<unknown>>>

/** The store has checked that the schema's name is plain. */
export const cacheTable = (schema: string, rows: Rows) => ({
  get: async (key: string) =>
    (await rows(`select value::text from "${schema}".cache where key = $1 and ${live}`, [key]))[0]?.join(),
  set: async (key: string, json: string, ttlMs: number | undefined) => {
    await rows(
      `insert into "${schema}".cache (key, value, expires_at)
       values ($1, $2, clock_timestamp() + $3::float8 * interval '1 millisecond')
       on conflict (key) do update set value = excluded.value, expires_at = excluded.expires_at`,
      [key, json, ttlMs?.toString() ?? null]
    )
  },
  delete: async (key: string) =>
    (await rows(`delete from "${schema}".cache where key = $1 returning ${live}`, [key]))[0]?.[0] === true
})
