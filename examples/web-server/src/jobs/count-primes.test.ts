import { eq } from "drizzle-orm"
import { runJob } from "millrace/app/testing"
import assert from "node:assert/strict"
import { after, test } from "node:test"
import { counts, db, migrate } from "@/db"
import countPrimes from "@/jobs/count-primes"

after(() => db.$client.end())

test("stores its count, and reports its progress", async () => {
  await migrate()
  const [{ id }] = await db.insert(counts).values({}).returning()

  const { state, result, progress } = await runJob(countPrimes, { payload: { countId: id, ms: 0 } })

  assert.deepEqual(
    { state, result, progress },
    { state: "completed", result: { primes: 5, below: 12 }, progress: { done: 10, of: 10 } }
  )
  assert.deepEqual(await db.select().from(counts).where(eq(counts.id, id)), [{ id, primes: 5, below: 12 }])
})
