export default {
  queue: "files",
  retries: 100,
  backoffMs: 50,
  // Its lease is then that of the other jobs.
  staleTimeout: 2500,
  handler: (ctx) =>
    ctx.db.transaction(async (trx) => {
      await trx("effects").insert({ kind: "file", n: ctx.payload.n })
      await ctx.complete(undefined, { trx })
    })
}
