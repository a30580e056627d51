/** Reads how jobs have ended. */
import * as Effect from "effect/Effect"
import type { Ending, JobState } from "../model.ts"
import type { ProducerStore } from "../Store.ts"
import type { Database } from "./database.ts"
import { toId } from "./values.ts"

export const makeResults = ({ s, app }: Database): Pick<ProducerStore, "outcomes" | "list"> => ({
  outcomes: (id, name, afterId) =>
    Effect.map(
      app<[string, Ending["state"], string | null, string | null, string | null, number | null, string]>(
        `select needs_id::text, state, payload::text, result::text, reason, version, name from ${s}.outcomes($1, $2, $3)`,
        [toId(id), name ?? null, afterId ?? "0"]
      ),
      (rows) =>
        rows.map(([id, state, payload, result, reason, version, name]) => ({
          id,
          name,
          state,
          payload: payload ?? undefined,
          version: version ?? undefined,
          result: result ?? undefined,
          reason: reason ?? undefined
        }))
    ),

  list: (name) =>
    Effect.map(
      app<[string, JobState, string | null, number, number | null]>(
        `select id::text, state, payload::text, attempts, nullif(version, 1) from ${s}.jobs where name = $1 order by jobs.id`,
        [name]
      ),
      (rows) =>
        rows.map(([id, state, payload, attempts, version]) => ({
          id,
          state,
          payload: payload ?? undefined,
          version: version ?? undefined,
          attempts
        }))
    )
})
