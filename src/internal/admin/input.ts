import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { InvalidInput } from "./errors.ts"

/** Refuses unknown fields too: a misspelt filter, if it were dropped, would purge everything. */
export const checker =
  <A>(schema: Schema.Codec<A, unknown>) =>
  (input: A): Effect.Effect<A, InvalidInput> =>
    Effect.mapError(
      Schema.decodeUnknownEffect(Schema.toType(schema))(input, { onExcessProperty: "error" }),
      invalidInput
    )

/** On one line, where Schema gives the path a line of its own. */
export const invalidInput = ({ message }: Schema.SchemaError): InvalidInput =>
  new InvalidInput({ message: message.replace(/\n\s*/g, " ") })
