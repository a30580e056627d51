import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { StoreError } from "../../../../Errors.ts"
import type { Query } from "../../transactions.ts"

/** Runs a query and decodes each of its rows, whose columns are named as the schema's fields. */
export const readRows = <A>(
  query: Query,
  row: Schema.Codec<A, unknown>,
  text: string,
  params?: ReadonlyArray<string | null>
): Effect.Effect<Array<A>, StoreError> =>
  Effect.map(query<[string]>(`select to_json(found)::text from (${text}) as found`, params), (rows) => {
    const decode = Schema.decodeUnknownSync(row)
    return rows.map(([json]) => decode(JSON.parse(json)))
  })

/** Collects the parameters of a statement as its text is written. */
export const makeParams = () => {
  const values: Array<string | null> = []
  return { values, add: (value: string | number | undefined): string => `$${values.push(value?.toString() ?? null)}` }
}

export type Params = ReturnType<typeof makeParams>
