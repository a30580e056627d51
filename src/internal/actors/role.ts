/** What a process does for actors, from the options of `Actor.layer`. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { LayerOptions } from "../../Actor.ts"
import type { StoreError } from "../../Errors.ts"
import { must, oneOf, problemsOf, required, wholeFrom } from "../util/options.ts"
import { permanentError } from "../util/problems.ts"

export interface RunnerRole {
  readonly mode: "runner"
  readonly host: string
  readonly port: number
  readonly listenHost: string
}

export type Role = { readonly concurrency?: number | undefined } & ({ readonly mode: "single" | "client" } | RunnerRole)

// Node listens on every interface when it is given an empty host.
const isHost = (host: unknown): boolean => Predicate.isString(host) && /^[\w.:%-]+$/.test(host)

const client = { mode: required(oneOf("single", "client", "runner")) }
const single = { ...client, concurrency: wholeFrom(1) }
const runner = {
  ...single,
  port: required(wholeFrom(1, 65_535)),
  host: must(
    "the name or address that other runners reach this one by (0.0.0.0 and :: are for listenHost)",
    (host) => isHost(host) && host !== "0.0.0.0" && host !== "::"
  ),
  listenHost: must("a name or an address", isHost)
}

export const toRole = (options: LayerOptions): Effect.Effect<Role, StoreError> => {
  const problems = problemsOf({ client, single, runner }[options?.mode] ?? client, options)
  if (problems.length > 0) return Effect.fail(permanentError(`Actor.layer: ${problems.join("; ")}.`))
  if (options.mode !== "runner") return Effect.succeed(options)
  const host = options.host ?? "127.0.0.1"
  return Effect.succeed({ ...options, host, listenHost: options.listenHost ?? host })
}
