import type * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import { Admin } from "../../../Admin.ts"
import type { Worker } from "../../store/adminModel.ts"
import { report, table } from "../output.ts"
import { fromNow } from "./format.ts"

const workerRow = (worker: Worker, now: DateTime.Utc) => [
  worker.host,
  String(worker.pid),
  worker.queue,
  worker.concurrency,
  fromNow(worker.startedAt, now),
  worker.jobs.map(({ name }) => name).join(", ")
]

export const workers = Effect.fnUntraced(function* ({ json }: { json: boolean }) {
  const admin = yield* Admin
  const [workers, lost, now] = yield* Effect.all([admin.workers, admin.lostWorkers, admin.now])
  const headings = ["HOST", "PID", "QUEUE", "SLOTS", "STARTED", "JOBS"]
  const lostRows = lost.map(({ host, pid, queue, seenAt }) => [host, String(pid), queue, fromNow(seenAt, now)])
  yield* report(json, { workers, lost }, () =>
    [
      workers.length === 0 ? "No live workers." : table([headings, ...workers.map((each) => workerRow(each, now))]),
      ...(lost.length === 0 ? [] : [table([["LOST", "PID", "QUEUE", "LAST SEEN"], ...lostRows])])
    ].join("\n\n")
  )
})
