import { expect, it } from "vitest"
import { fate, loadBackoff, place } from "#internal/threads/host/rules.js"
import { shareOf } from "#internal/threads/share.js"

const limits = { size: 2, tasksPerThread: 3, connections: 3 }
const load = (tasks, more) => ({ tasks, heldConnections: 0, kind: "shared", busy: false, ...more })
const reserved = load(1, { kind: "alone" })

it.for([
  ["to an idle thread before a new one", [load(0)], {}, 0],
  ["to a new thread before sharing one", [load(1)], {}, "new"],
  ["to the least loaded thread", [load(2), load(1)], {}, 1],
  ["past a blocked thread", [load(2), load(1, { busy: true })], {}, 0],
  ["nowhere when the threads are full", [load(3), load(3)], {}, "wait"],
  [
    "past a thread down to its last connection",
    [load(2, { heldConnections: 2 }), load(2)],
    { holdsConnection: true },
    1
  ],
  ["to a new thread in place of a reserved one", [reserved, load(1)], {}, "new"],
  ["that runs again apart from new ones", [load(1), load(1)], { kind: "rerun" }, "new"],
  ["past a thread whose tasks are running again", [load(1, { kind: "rerun" }), load(3), load(2)], {}, 2],
  ["past an idle extra thread when the others are in use", [load(0), load(2), load(1)], {}, 2],
  ["that runs alone to an extra thread", [load(1), load(1)], { kind: "alone" }, "new"],
  ["that runs alone nowhere when enough are reserved", [reserved, reserved, load(0)], { kind: "alone" }, "wait"]
])("sends a task %s", ([, threads, needs, expected]) => {
  expect(place(threads, { kind: "shared", ...needs }, limits)).toBe(threads[expected] ?? expected)
})

it.for([
  [{ taken: true }, "died", 2, "crashed"],
  [{ taken: false }, "died", 1, "again"],
  [{ taken: false }, "died", 0, "loadFailed"],
  [{ taken: true, stop: "timeout" }, "dismissed", 2, "timedOut"],
  [{ taken: true, stop: "timeout" }, "silent", 1, "timedOut"],
  [{ taken: true, stop: "timeout" }, "silent", 2, "againAlone"],
  [{ taken: true }, "dismissed", 2, "rerun"],
  [{ taken: true }, "silent", 2, "rerun"],
  [{ taken: true, kind: "rerun" }, "silent", 2, "againAlone"],
  [{ taken: true, stop: "interrupt" }, "silent", 2, "stopped"]
])("a task %j whose thread ended as %s with %i running is %s", ([task, end, running, expected]) => {
  expect(fate(task, end, running)).toBe(expected)
})

it("doubles the wait after each failure to load, up to a minute", () => {
  expect([1, 2, 3, 7, 2000].map(loadBackoff)).toEqual([1000, 2000, 4000, 60_000, 60_000])
})

it("splits the connection budget, leaving each thread at least two", () => {
  expect([1, 3, 40].map((size) => shareOf(20, size).connections)).toEqual([20, 6, 2])
})
