const { WORKER_POOL_SIZE } = process.env

/** @type {import("millrace/app").Config} */
export default {
  // Try WORKER_POOL_SIZE=0: jobs then run on the thread that serves requests.
  jobs: { workerPoolSize: WORKER_POOL_SIZE ? Number(WORKER_POOL_SIZE) : undefined }
}
