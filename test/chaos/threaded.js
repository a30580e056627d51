import { Threads, WorkerConfig } from "millrace"
import { jobs, timings, writeEffect } from "./jobs.js"

export default Threads.make(
  import.meta.url,
  WorkerConfig.transactional(jobs.threaded, (payload) => writeEffect("threaded", payload), timings)
)
