/** What `Admin` fails with, besides `StoreError`. */
import * as Schema from "effect/Schema"

const fields = { message: Schema.String }

/** There is no such job, queue or schedule. */
export class NotFound extends Schema.TaggedError<NotFound>()("NotFound", fields, { httpApiStatus: 404 }) {}

/** The change does not apply in the present state, such as retrying a job that is not dead. */
export class Refused extends Schema.TaggedError<Refused>()("Refused", fields, { httpApiStatus: 409 }) {}

/** A filter, cursor or limit is malformed. */
export class InvalidInput extends Schema.TaggedError<InvalidInput>()("InvalidInput", fields, { httpApiStatus: 400 }) {}
