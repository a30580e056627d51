import { busiest, inOrderOfStart, startFleet } from "../../test/limits/fleet.js"
import { makeJob } from "../../test/limits/jobs.js"
import { until } from "../../test/support/until.js"

const options = { throughput: { maxPerSecond: 10, maxPerMinute: 100 } }

export default {
  title: "10 a second and 100 a minute as handlers see them: three processes, a burst, a restart and batches",
  rounds: 1,
  async run({ url, scale }) {
    const fleet = await startFleet(3, url)
    const job = makeJob("rated", options)
    const pool = { name: "rated", job: options }
    const [first, ...others] = fleet.workers
    const stops = [first.run(pool), ...others.map((worker) => worker.run({ ...pool, mode: "batched" }))]
    await fleet.announced("rated", 3)

    const burst = Array.from({ length: Math.max(Math.ceil(120 * scale), 20) }, () => ({}))
    await fleet.produce(job.await((await fleet.produce(job.enqueue({}))).id))
    await fleet.produce(job.enqueueAll(burst, { delay: 900 }))
    await until(async () => (await fleet.count("rated", ["completed"])) >= 10)
    await stops[0]()
    stops.push(first.run(pool))
    await fleet.idle("rated", 150_000)

    const starts = inOrderOfStart(await Promise.all(stops.map((stop) => stop()))).map(({ start }) => start)
    const [second, minute] = [busiest(starts, 1_000), busiest(starts, 60_000)]
    if (second > 10 || minute > 100) throw new Error(`${second} started in one second, and ${minute} in one minute`)
    return { "most in a second": second, "most in a minute": minute }
  }
}
