import type { Config } from "millrace/app"
import { db } from "@/db"

const { WORKER_POOL_SIZE } = process.env

export default {
  // Try WORKER_POOL_SIZE=0: jobs then run on the thread that serves requests.
  jobs: { dir: "src/jobs", workerPoolSize: WORKER_POOL_SIZE ? Number(WORKER_POOL_SIZE) : undefined },
  // Each thread has its own copy of the module, and so its own pool.
  teardown: () => db.$client.end()
} satisfies Config
