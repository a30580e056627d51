import { AsyncLocalStorage } from "node:async_hooks"
import { setTimeout as sleep } from "node:timers/promises"

const waits = new AsyncLocalStorage()

/** The `Wait` of the `until` whose condition is running, if one is. */
export const currentWait = () => waits.getStore()

/** Holds idle connections, one for each URL, from one poll to the next. */
class Wait {
  #idle = new Map()
  #isOver = false

  take(url) {
    const client = this.#idle.get(url)
    this.#idle.delete(url)
    return client
  }

  /** Returns whether it has taken the client, which it then ends. */
  keep(url, client) {
    if (this.#isOver || this.#idle.has(url)) return false
    this.#idle.set(url, client)
    return true
  }

  end() {
    this.#isOver = true
    return Promise.all([...this.#idle.keys()].map((url) => this.take(url).end()))
  }
}

/** Polls `condition` until it gives something truthy, and returns that. For state that sends no signal, such as rows. */
export async function until(condition, { timeout = 30_000, interval = 20 } = {}) {
  const timedOut = new Error(`Still false after ${timeout} ms: ${condition}`)
  const deadline = performance.now() + timeout
  const wait = new Wait()
  try {
    for (;;) {
      const value = await waits.run(wait, condition)
      if (value) return value
      if (performance.now() > deadline) throw timedOut
      await sleep(interval)
    }
  } finally {
    await wait.end()
  }
}
