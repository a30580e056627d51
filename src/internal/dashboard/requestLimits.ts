import * as ByteSize from "effect/ByteSize"
import * as Effect from "effect/Effect"
import { HttpApiSchemaError } from "effect/http-api/HttpApiError"
import * as HttpIncomingMessage from "effect/http/HttpIncomingMessage"
import * as HttpServerError from "effect/http/HttpServerError"
import * as Layer from "effect/Layer"
import { InvalidInput } from "../admin/errors.ts"
import { invalidInput } from "../admin/input.ts"
import { RequestLimits } from "./api.ts"

/** An error of the kind "Body" is about the response, not the request. */
const isBadRequest = (error: unknown): error is HttpApiSchemaError =>
  HttpApiSchemaError.is(error) && error.kind !== "Body"

const explainUnreadBody = (defect: unknown) =>
  HttpServerError.isHttpServerError(defect) && defect.reason._tag === "RequestParseError"
    ? Effect.fail(new InvalidInput({ message: "The body was cut short, or is over the limit of 64 KiB." }))
    : Effect.die(defect)

export const layerRequestLimits = Layer.succeed(RequestLimits, (endpoint) =>
  endpoint.pipe(
    Effect.provideService(HttpIncomingMessage.MaxBodySize, ByteSize.kibibytes(64)),
    Effect.mapError((error) => (isBadRequest(error) ? invalidInput(error.cause) : error)),
    Effect.catchDefect(explainUnreadBody)
  )
)
