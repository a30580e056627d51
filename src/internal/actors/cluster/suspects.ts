/**
 * Finds a message that kills or freezes the process that handles it, which would otherwise bring down every runner in
 * turn. Counting costs nothing until a message has been left unfinished twice, and so become a suspect.
 */
import * as Cause from "effect/Cause"
import { PersistenceError } from "effect/cluster/ClusterError"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { SqlClient } from "effect/sql/SqlClient"
import { isSqlError } from "effect/sql/SqlError"
import { StoreError } from "../../../Errors.ts"
import { suspectAt } from "../../store/constants.ts"
import type { Mailbox, Turn } from "../turn.ts"

class Suspect {
  readonly id: string
  constructor(id: string) {
    this.id = id
  }
}

/** A handler that froze its process for long enough comes back to find its transaction gone. */
const mayHaveFrozen = (cause: Cause.Cause<unknown>): boolean => {
  const error = Cause.squash(cause)
  return isSqlError(error) || error instanceof StoreError || error instanceof PersistenceError
}

export const makeSuspects = (sql: SqlClient, prefix: string) => {
  const table = sql(`${prefix}_messages`)
  const oneAtATime = Semaphore.makeUnsafe(1)

  const count = (id: string, change: 1 | -1) =>
    sql`update ${table} set crashes = crashes + ${change} where id = ${id}::bigint`

  /** For shards that this process takes over: notes the message that each actor's last runner had got to. */
  const noteUnfinished = (shards: ReadonlyArray<string>) => sql`
    update ${table} set crashes = crashes + 1
    where id in (
      select id from ${table}
      where crashes < ${suspectAt} and id in (
        select distinct on (entity_id) id from ${table}
        where not processed and last_read is not null and shard_id = any(${shards}::text[])
        order by entity_id, rowid)
      for update skip locked)`

  // A crash is written down beforehand and taken back if there was none. One at a time, so it is the right message's.
  const alone = <A>(id: string, turn: Effect.Effect<A, unknown>) =>
    oneAtATime.withPermit(
      Effect.andThen(
        count(id, 1),
        Effect.tapCause(turn, (cause) => (mayHaveFrozen(cause) ? Effect.void : Effect.ignore(count(id, -1))))
      )
    )

  const watch =
    (mailbox: Mailbox): Mailbox =>
    <A>(take: (turn: Turn) => Effect.Effect<A, unknown>) =>
      Effect.flatMap(
        mailbox<A | Suspect>((turn) => (turn.crashes < suspectAt ? take(turn) : Effect.succeed(new Suspect(turn.id)))),
        (result) => (result instanceof Suspect ? alone(result.id, mailbox(take)) : Effect.succeed(result))
      )

  return { noteUnfinished, watch }
}

export type Suspects = ReturnType<typeof makeSuspects>
