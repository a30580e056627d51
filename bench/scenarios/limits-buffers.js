import { backlog, kinds, obstacles, oldSnapshot, startMeter } from "../../test/store/costs.js"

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
      // A keyed claim's cost grows with what has passed, so the whole takes time in the square of that.
      const passed = sized(name === "keyed" ? 20_000 : 300_000)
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
    return figures
  }
}
