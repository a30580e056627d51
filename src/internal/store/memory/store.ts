/** The store in one process's memory. It is written for plainness, and is the model that the SQL is tested against. */
import type * as Clock from "effect/Clock"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Store } from "../Store.ts"
import { makeAdmin } from "./admin.ts"
import { makeProducer } from "./producer.ts"
import { makeRecurring } from "./schedules.ts"
import { makeState } from "./state.ts"
import { makeTransactions } from "./transactions.ts"
import { makeWorker } from "./worker.ts"

export const makeMemoryStore = (clock: Clock.Clock, retention: number, sql?: SqlClient): Store => {
  const state = makeState(clock, retention, makeTransactions(sql))
  return {
    origin: { kind: "memory", clock },
    transactions: state.transactions,
    signals: state.signals,
    producer: makeProducer(state),
    worker: makeWorker(state),
    recurring: makeRecurring(state),
    admin: makeAdmin(state)
  }
}
