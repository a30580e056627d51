import { type App, defineJob } from "millrace/app"

declare const app: App

defineJob({
  perKey: { key: () => "order", ordered: true, onFailure: "continue" },
  handler: ({ job, stopping }): [string, AbortSignal] => [job.idempotencyKey, stopping]
})

// @ts-expect-error there is no such policy
defineJob({ perKey: { key: () => "order", ordered: true, onFailure: "skip" }, handler() {} })

void app.queue.push("report", undefined, { after: ["1"], onFailure: "continue" })

// @ts-expect-error there is no such policy
void app.queue.push("report", undefined, { after: ["1"], onFailure: "skip" })

// @ts-expect-error only a handler is told of a shutdown
void app.stopping
