// Measures one engine, in a process of its own: `node rate.js ENGINE URL SCALE`.
import { strictEqual } from "node:assert"
import { randomUUID } from "node:crypto"
import { now } from "../../meters.js"
import { engines } from "./engines.js"

const [engine, url, scale] = process.argv.slice(2)
const steps = 10
const { run } = await engines[engine](url)

/** Each caller starts a run as soon as its last has ended. The clock stops when the last of them has its result. */
async function rate(callers, seconds) {
  const start = now()
  let done = 0
  async function caller() {
    do {
      strictEqual(await run(randomUUID(), steps), steps)
      done++
    } while (now() - start < seconds * 1000 * Number(scale))
  }
  await Promise.all(Array.from({ length: callers }, caller))
  return (done * 1000) / (now() - start)
}

// Opens the connections and warms the compiler.
await rate(100, 3)
const rates = { "one at a time": await rate(1, 2), "100 at once": await rate(100, 3) }
process.send({ type: "result", rates }, () => process.exit())
