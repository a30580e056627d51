import { setTimeout as sleep } from "node:timers/promises"

/** Polls `condition` until it gives something truthy, and returns that. For state that sends no signal, such as rows. */
export async function until(condition, { timeout = 30_000, interval = 20 } = {}) {
  const timedOut = new Error(`Still false after ${timeout} ms: ${condition}`)
  const deadline = performance.now() + timeout
  for (;;) {
    const value = await condition()
    if (value) return value
    if (performance.now() > deadline) throw timedOut
    await sleep(interval)
  }
}
