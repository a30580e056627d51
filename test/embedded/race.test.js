import { expect, it } from "vitest"
import { tempFolder, until } from "../support/index.js"
import { connect, killServer, openDatabase, startFixture } from "./support.js"

const acknowledgedBy = (racer) => racer.messages.flatMap(({ name }) => name ?? [])

it("loses no acknowledged job, and commits none twice, with eight processes on a new folder and its server killed", async () => {
  const folder = tempFolder()
  const racers = Array.from({ length: 8 }, () => startFixture("racer", folder))
  const allMakeProgress = () =>
    Promise.all(
      racers.map((racer) => {
        const target = racer.messages.length + 5
        return racer.waitForMessage(() => racer.messages.length >= target, { timeout: 90_000 })
      })
    )

  // Fewer kills than the five crashes that would rightly dead-letter a job.
  for (let kills = 0; kills < 3; kills++) {
    await allMakeProgress()
    await killServer(folder)
  }
  await allMakeProgress()
  for (const racer of racers) racer.send("stop")
  await Promise.all(racers.map((racer) => racer.waitForMessage("stopped")))

  const client = await connect(await openDatabase(folder))
  const live = "select from millrace.jobs where state in ('waiting', 'running')"
  await until(async () => (await client.rows(live)).length === 0, { interval: 100 })
  const recorded = await client.value("select array_agg(name order by name) from recorded")
  const jobs = await client.rows("select payload, state from millrace.jobs order by payload #>> '{}'")

  expect(jobs).toEqual(recorded.map((name) => ({ payload: name, state: "completed" })))
  expect(racers.flatMap(acknowledgedBy).filter((name) => !recorded.includes(name))).toEqual([])
  expect(racers.filter((racer) => !racer.running).map((racer) => racer.output)).toEqual([])
})
