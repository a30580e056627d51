export default { jobs: { workerPoolSize: 1, concurrency: 4, shutdownTimeoutMs: 1000, pollIntervalMs: 1000 } }
