import { availableParallelism } from "node:os"
import { setTimeout as sleep } from "node:timers/promises"
import { startNode } from "../../test/support/processes.js"

const server = new URL("../../examples/web-server/src/server.ts", import.meta.url)
const threads = Math.max(1, availableParallelism() - 1)
const intervalMs = 10

export default {
  title: "A web server's response time while 2 s CPU-bound jobs run in its process",
  async run({ url, scale }) {
    const turns = Math.max(1, Math.round(5 * scale))
    const threaded = await measure(url, threads, turns * threads)
    const inline = await measure(url, 0, turns)
    return {
      "threads p50 ms": threaded.p50,
      "threads p99 ms": threaded.p99,
      "workerPoolSize 0 p50 ms": inline.p50,
      "workerPoolSize 0 p99 ms": inline.p99
    }
  }
}

/** Requests leave on a fixed beat whether or not earlier ones were answered, so a stall counts for all that it delays. */
async function measure(url, workerPoolSize, jobs) {
  const child = startNode(server, [], {
    ipc: false,
    cwd: new URL("..", server),
    execArgv: ["--import", "tsx"],
    env: { DATABASE_URL: url, PORT: "0", WORKER_POOL_SIZE: `${workerPoolSize}` }
  })
  const [origin] = /http:[^"]+/.exec(await child.waitForLine("Listening on"))
  const call = async (method, path) => {
    const response = await fetch(origin + path, { method })
    if (!response.ok) throw new Error(`${method} ${path} answered ${response.status}:\n${child.output}`)
    return response.json()
  }
  const timed = async () => {
    const start = performance.now()
    await call("GET", "/")
    return performance.now() - start
  }
  for (let i = 0; i < 100; i++) await timed()

  const runOne = async () => call("GET", `/primes/${(await call("POST", "/primes")).id}`)
  const finished = Promise.all(Array.from({ length: jobs }, runOne))
  const requests = []
  do requests.push(timed())
  while (!(await Promise.race([finished, sleep(intervalMs)])))
  const times = (await Promise.all(requests)).toSorted((a, b) => a - b)
  await child.kill("SIGTERM")
  return { p50: times[Math.floor(times.length * 0.5)], p99: times[Math.floor(times.length * 0.99)] }
}
