/** Checks how `Admin` was called. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { ForeignTransaction, StoreError } from "../../Errors.ts"
import { InvalidInput, Refused } from "./errors.ts"

/** Decodes input, and refuses unknown fields: a misspelt filter, if it were dropped, would purge everything. */
export const checker =
  <A>(schema: Schema.Codec<A, unknown>) =>
  (input: A): Effect.Effect<A, InvalidInput> =>
    Effect.mapError(
      Schema.decodeUnknownEffect(Schema.toType(schema))(input, { onExcessProperty: "error" }),
      invalidInput
    )

/** Formats a Schema error on one line. Schema itself puts the path on a second line. */
export const invalidInput = ({ message }: Schema.SchemaError): InvalidInput =>
  new InvalidInput({ message: message.replace(/\n\s*/g, " ") })

/** Reports a call that was made in another client's transaction as `Refused`, which `Admin`'s methods can fail with. */
export const refuseForeignTransaction = <A>(
  change: Effect.Effect<A, ForeignTransaction | StoreError>
): Effect.Effect<A, Refused | StoreError> =>
  Effect.catchTag(change, "ForeignTransaction", ({ message }) => Effect.fail(new Refused({ message })))
