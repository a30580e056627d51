import { backlog, kinds, obstacles, oldSnapshot, startMeter } from "../../test/store/costs.js"
import { idleNames, oneUnderSnapshot, passing } from "../../test/store/costsUnderSnapshot.js"

export default {
  title: "Buffers to claim and complete a few jobs, with plans made on empty tables",
  rounds: 1,
  async run({ scale }) {
    const measure = await startMeter()
    const sized = (count) => Math.ceil((count * scale) / 500) * 500
    const figures = {}
    for (const [name, kind] of Object.entries(kinds)) {
      const line = await measure(() => backlog(kind, sized(500_000)))
      const blocked = await measure(() => obstacles(kind, sized(1_000_000)))
      const passed = sized(300_000)
      const held = await measure((snapshot) => oldSnapshot(kind, passed, snapshot))
      Object.assign(figures, {
        [`${name}: 5 of 100`]: line.few,
        [`${name}: 5 of 500,000`]: line.many,
        [`${name}: 10 behind 50 that cannot run`]: blocked.few,
        [`${name}: 10 behind 1,000,000`]: blocked.many,
        [`${name}: 10 before an old snapshot`]: held.before,
        [`${name}: 10 after ${passed.toLocaleString("en")} have passed under it`]: held.during,
        [`${name}: 10 once it has gone`]: held.after
      })
    }
    for (const [name, kind] of Object.entries(passing)) {
      const { before, during } = await measure((snapshot) => oneUnderSnapshot(kind, sized(40_000), snapshot))
      Object.assign(figures, { [`jobs ${name}: 1`]: before, [`jobs ${name}: 1 after 40,000 under a snapshot`]: during })
    }
    const { few, many } = await measure(() => idleNames(1_000))
    return { ...figures, "1 in a pool of one name": few, "1 beside 1,000 idle names": many }
  }
}
