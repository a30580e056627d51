import { eq } from "drizzle-orm"
import { defineJob } from "millrace/app"
import { z } from "zod"
import { counts, db } from "@/db"

const parts = 10

export default defineJob({
  payload: z.object({ countId: z.number(), ms: z.number() }),
  handler: async ({ payload, progress, complete }) => {
    const count = { primes: 0, below: 2 }
    // Keeps a core busy without ever yielding, as resizing an image or rendering a PDF does.
    for (let done = 1; done <= parts; done++) {
      const deadline = performance.now() + payload.ms / parts
      do if (isPrime(count.below++)) count.primes++
      while (performance.now() < deadline)
      progress({ done, of: parts })
    }
    // The row and the job's completion commit together, once.
    await db.transaction(async (tx) => {
      await tx.update(counts).set(count).where(eq(counts.id, payload.countId))
      await complete(count, { trx: tx })
    })
    return count
  }
})

function isPrime(n: number): boolean {
  for (let divisor = 2; divisor * divisor <= n; divisor++) if (n % divisor === 0) return false
  return true
}
