import { connect, start } from "millrace/app"
import { tempProject } from "../test/support/folders.js"

/** A project with one job file and no settings, so its jobs run in threads. */
export async function open({ url, backlog }) {
  // The handler is out of the measuring thread's reach, so it says when the end is near.
  const root = tempProject({
    "jobs/job.js": `export default {
      handler({ payload }) {
        if (payload.n === ${backlog - 1}) new BroadcastChannel("last").postMessage("started")
      }
    }`
  })
  process.env.DATABASE_URL = url
  process.env.MILLRACE_LOG_LEVEL = "warn"
  let producer
  return {
    enqueueAll: async (all) => (producer ??= await connect({ root })).queue.pushAll("job", all),
    work: () => start({ root }),
    lastStarted: new Promise((resolve) => new BroadcastChannel("last").addEventListener("message", resolve)),
    unacknowledged: (count) => count("millrace.jobs where state in ('waiting', 'running', 'dead')")
  }
}
