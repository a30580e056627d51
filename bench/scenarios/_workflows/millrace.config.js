const { INLINE_SLOTS } = process.env

export default { jobs: INLINE_SLOTS ? { workerPoolSize: 0, concurrency: Number(INLINE_SLOTS) } : {} }
