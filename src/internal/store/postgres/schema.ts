/** Everything that the job store keeps in its schema. */
import * as format1 from "./migrations/0001.ts"
import * as format2 from "./migrations/0002.ts"
import * as actors1 from "./migrations/actors0001.ts"
import * as actors2 from "./migrations/actors0002.ts"
import type { Series } from "./migrator.ts"
import { actorRoutines } from "./routines/actors.ts"
import { backlog } from "./routines/backlog.ts"
import { claimRoutines } from "./routines/claim.ts"
import { deadRoutines } from "./routines/dead.ts"
import { enqueueRoutines } from "./routines/enqueue.ts"
import { erase } from "./routines/erase.ts"
import { followUpRoutines } from "./routines/followUp.ts"
import { gateRoutines } from "./routines/gates.ts"
import { horizonRoutines } from "./routines/horizons.ts"
import { journalRoutines } from "./routines/journal.ts"
import { keyRoutines } from "./routines/keys.ts"
import { leaseRoutines } from "./routines/leases.ts"
import { limitRoutines } from "./routines/limits.ts"
import { presenceRoutines } from "./routines/presence.ts"
import { pruneRoutines } from "./routines/prune.ts"
import { publicEnqueue } from "./routines/publicEnqueue.ts"
import { report } from "./routines/report.ts"
import { scheduleRoutines } from "./routines/schedules.ts"
import { search } from "./routines/search.ts"
import { segmentRoutines } from "./routines/segments.ts"
import { settleRoutines } from "./routines/settle.ts"
import { viewRoutines } from "./routines/views.ts"

export const jobSchema: Series = {
  table: "migrations",
  title: "The schema",
  migrations: [format1, format2],
  revision: 1,
  routines: (s) =>
    [
      ...viewRoutines,
      ...horizonRoutines,
      ...gateRoutines,
      ...enqueueRoutines,
      ...settleRoutines,
      ...followUpRoutines,
      ...journalRoutines,
      ...limitRoutines,
      ...keyRoutines,
      ...claimRoutines,
      ...leaseRoutines,
      ...pruneRoutines,
      ...presenceRoutines,
      ...scheduleRoutines,
      ...deadRoutines,
      ...segmentRoutines,
      report,
      search,
      erase,
      backlog,
      publicEnqueue
    ].map((define) => define(s))
}

/** Installed by the first `Actor.layer`, after the tables in which `effect/cluster` keeps its runners. */
export const actorSchema: Series = {
  table: "actor_state_migrations",
  title: "The actors' part of the schema",
  migrations: [{ ...actors1, apply: actors2.beforeFormat1 + actors1.apply }, actors2],
  revision: 1,
  routines: (s) => actorRoutines.map((define) => define(s))
}
