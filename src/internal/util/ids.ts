import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { createHash } from "node:crypto"
import { hostname } from "node:os"

/** 24 hex digits from `Random`. The host and process are mixed in, so two processes with one seed still differ. */
export const uniqueId: Effect.Effect<string> = Effect.map(Effect.all([Random.nextInt, Random.nextInt]), (drawn) =>
  createHash("sha256")
    .update([hostname(), process.pid, ...drawn].join())
    .digest("hex")
    .slice(0, 24)
)
