/** The store in one process's memory. It is written for plainness, and is the model that the SQL is tested against. */
import type * as Clock from "effect/Clock"
import type { SqlClient } from "effect/sql/SqlClient"
import { defaultRetention } from "../constants.ts"
import type { Capabilities, Store } from "../Store.ts"
import { makeAdmin } from "./admin.ts"
import { makeEnqueue, makeInsertDead, makeSetBucket } from "./enqueue.ts"
import { makeJournal } from "./journal.ts"
import { makeMailbox } from "./mailbox.ts"
import { makeMaintenance } from "./maintenance.ts"
import { makeResults } from "./results.ts"
import { makeRecurring } from "./schedules.ts"
import { makeCancel, makeSettling } from "./settle.ts"
import { makeState, type State } from "./state.ts"
import { makeTransactions } from "./transactions.ts"

export const inProcess: Capabilities = { shared: false, remote: false, singleSession: false }

export interface Options {
  readonly retention?: number | undefined
  /** The client whose transactions it joins. */
  readonly sql?: SqlClient | undefined
  /** Default `inProcess`. With those of a database, the engine takes the paths that it takes on one. */
  readonly capabilities?: Capabilities | undefined
}

export const makeMemoryStore = (
  clock: Clock.Clock,
  { retention = defaultRetention, sql, capabilities = inProcess }: Options
): Store => storeOf(makeState(clock, retention, makeTransactions(sql), capabilities.shared), clock, capabilities)

export const storeOf = (state: State, clock: Clock.Clock, capabilities: Capabilities): Store => {
  const { retention } = state
  return {
    capabilities,
    clock,
    retention,
    mailbox: makeMailbox(state),
    transactions: state.transactions,
    signals: state.signals,
    producer: {
      enqueue: makeEnqueue(state),
      insertDead: makeInsertDead(state),
      cancel: makeCancel(state),
      setBucket: makeSetBucket(state),
      ...makeResults(state)
    },
    worker: { ...makeSettling(state), ...makeMaintenance(state) },
    recurring: makeRecurring(state),
    journal: makeJournal(state),
    admin: makeAdmin(state)
  }
}
