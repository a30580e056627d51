import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import * as Scope from "effect/Scope"
import { setTimeout as sleep } from "node:timers/promises"
import { describe, expect, it } from "vitest"
import { Drain, PoolTerms } from "#internal/engine/pool/terms.js"
import * as Pool from "#internal/threads/host/pool.js"
import { defer, until } from "../support/index.js"
import { ABORTED, GATE, RUNS, THREAD } from "./fixtures/program.js"

const cells = (count) => new Int32Array(new SharedArrayBuffer(count * 4))
const module = new URL("fixtures/program.js", import.meta.url).href
const run = (effect) => Effect.runPromise(Effect.provide(effect, Logger.layer([])))

async function makePool({ grace = Infinity, ...limits } = {}) {
  const terms = { concurrency: 10, grace, drain: new Drain() }
  const scope = Scope.makeUnsafe()
  const close = defer(() => run(Scope.close(scope, Exit.void)))
  const pool = await run(Scope.provide(Pool.make({ size: 1, tasksPerThread: 10, connections: 20, ...limits }), scope))
  const closed = cells(1)

  const source = { key: "test", module, args: closed }
  const requestFor = (act, state) => ({ source, input: () => ({ act, state }), makeProgramPeer: () => ({}) })

  async function submit(act, { grace = terms.grace, ...options } = {}) {
    const state = cells(4)
    const submitting = pool.submit({ ...requestFor(act, state), ...options })
    const { ending, interrupt } = await run(Effect.provideService(submitting, PoolTerms, { ...terms, grace }))
    const task = {
      ended: false,
      ending: run(ending).finally(() => (task.ended = true)),
      interrupt: () => run(interrupt),
      runs: () => Atomics.load(state, RUNS),
      thread: () => Atomics.load(state, THREAD),
      aborted: () => Atomics.load(state, ABORTED) === 1,
      release() {
        Atomics.store(state, GATE, 1)
        Atomics.notify(state, GATE)
        return task.ending
      }
    }
    return task
  }

  async function start(act, options) {
    const task = await submit(act, options)
    await until(task.runs)
    return task
  }

  return { source, room: pool.room, requestFor, submit, start, close, closedThreads: () => Atomics.load(closed, 0) }
}

describe.concurrent("taking tasks", () => {
  it("overlaps waiting tasks up to tasksPerThread, and keeps the thread for later ones", async () => {
    const pool = await makePool({ tasksPerThread: 2 })
    const [first, second] = [await pool.start("wait"), await pool.start("wait")]
    const third = await pool.submit("return")
    await sleep(100)
    expect(third.runs()).toBe(0)
    await first.release()
    expect(await third.ending).toEqual({ _tag: "Returned", value: first.thread() })
    expect(second.thread()).toBe(first.thread())
  })

  it("moves a task that a blocked thread has not taken to one that is free", async () => {
    const pool = await makePool({ size: 2 })
    const blocker = await pool.start("block")
    const waiter = await pool.start("wait")
    const tasks = await Promise.all(Array.from({ length: 6 }, () => pool.submit("return")))
    for (const task of tasks) expect(await task.ending).toEqual({ _tag: "Returned", value: waiter.thread() })
    await blocker.release()
    await pool.close()
    expect(tasks.map((task) => task.runs())).toEqual([1, 1, 1, 1, 1, 1])
  })

  it("gives a prompt task to the first thread that has its program and is free, and has another load it", async () => {
    const pool = await makePool({ size: 2, tasksPerThread: 1 })
    const warming = cells(4)
    const prompt = { warmUp: pool.requestFor("wait", warming) }
    await (
      await pool.submit("return")
    ).ending
    const first = await pool.start("wait", prompt)
    const second = await pool.submit("return", prompt)
    await until(() => Atomics.load(warming, RUNS) === 1)
    expect(Atomics.load(warming, THREAD)).not.toBe(first.thread())
    await first.release()
    expect(await second.ending).toEqual({ _tag: "Returned", value: first.thread() })
    Atomics.store(warming, GATE, 1)
    Atomics.notify(warming, GATE)
  })

  it("counts a task's time from when a thread takes it", async () => {
    const pool = await makePool()
    const [blocker, next] = await Promise.all([pool.submit("block"), pool.submit("return", { timeLimit: 500 })])
    await until(blocker.runs)
    await sleep(700)
    expect(next.runs()).toBe(0)
    await blocker.release()
    expect(await next.ending).toEqual({ _tag: "Returned", value: blocker.thread() })
  })

  it("runs a task that must be alone on a thread of its own, without holding up the rest", async () => {
    const pool = await makePool()
    const alone = await pool.start("wait", { alone: true })
    const other = await pool.start("wait")
    expect(other.thread()).not.toBe(alone.thread())
    await alone.release()
    await until(() => pool.closedThreads() === 1)
    expect(await other.release()).toMatchObject({ _tag: "Returned" })
  })

  it("fails a task whose input cannot be cloned, and only that task", async () => {
    const pool = await makePool()
    const other = await pool.start("wait")
    const { cause } = await (await pool.submit("return", { input: () => () => {} })).ending
    expect(Cause.pretty(cause)).toContain("could not be cloned")
    expect(await other.release()).toMatchObject({ _tag: "Returned" })
  })
})

describe.concurrent("a timeout", () => {
  it("aborts the signal, replaces the thread at once, and terminates it when its other tasks have finished", async () => {
    const pool = await makePool()
    const neighbour = await pool.start("wait")
    const late = await pool.start("wait", { timeLimit: 50 })
    await until(late.aborted)
    const next = await pool.start("return")
    expect(next.thread()).not.toBe(late.thread())
    expect([late.ended, neighbour.aborted()]).toEqual([false, false])
    expect(await neighbour.release()).toMatchObject({ _tag: "Returned" })
    expect(await late.ending).toEqual({ _tag: "TimedOut" })
  })

  it("terminates the thread after the grace period, and each neighbour runs again only once", async () => {
    const pool = await makePool({ grace: 100 })
    const limited = (key, timeLimit) => ({ timeLimit, source: { ...pool.source, key } })
    const neighbours = [await pool.start("wait"), await pool.start("wait")]
    for (const key of ["first", "second"]) {
      const late = await pool.start("wait", limited(key, 50))
      expect(await late.ending).toEqual({ _tag: "TimedOut" })
      await until(() => neighbours.every((task) => task.runs() >= 2))
    }
    for (const task of neighbours) expect([(await task.release())._tag, task.runs()]).toEqual(["Returned", 2])
  })

  it("gives a neighbour's hook a grace period of its own before it terminates the thread", async () => {
    const pool = await makePool({ grace: 0 })
    const other = { source: { ...pool.source, key: "other" } }
    const hook = await pool.start("windUp", { ...other, grace: Infinity })
    const late = await pool.start("wait", { timeLimit: 50 })
    // It has only the one seat of a program that runs alone, so the pool has given up on it.
    await until(() => pool.room({ source: pool.source }, () => {}) === 1)
    await pool.start("return", other)
    expect([late.ended, (await hook.release())._tag, hook.runs()]).toEqual([false, "Returned", 1])
    expect(await late.ending).toEqual({ _tag: "TimedOut" })
  })

  it("that was ignored makes the program run alone, on no more extra threads than the size", async () => {
    const pool = await makePool()
    const demand = { source: pool.source }
    await (
      await pool.start("wait", { timeLimit: 50 })
    ).ending
    const neighbour = await pool.start("wait", { source: { ...pool.source, key: "other" } })
    expect(pool.room(demand, () => {})).toBe(1)
    const late = await pool.start("wait", { timeLimit: 50 })
    expect(late.thread()).not.toBe(neighbour.thread())
    expect(await late.ending).toEqual({ _tag: "TimedOut" })
    const next = await pool.start("wait", { timeLimit: 600_000 })
    let woken = false
    expect(pool.room(demand, () => (woken = true))).toBe(0)
    await next.release()
    await until(() => woken)
    expect((await pool.start("return", { timeLimit: 600_000 })).thread()).toBe(next.thread())
    expect([(await neighbour.release())._tag, neighbour.runs()]).toEqual(["Returned", 1])
  })

  it("does not run a task again that was interrupted after it", async () => {
    const pool = await makePool()
    const neighbour = await pool.start("wait")
    const blocker = await pool.start("block", { timeLimit: 50 })
    await until(() => pool.room({ source: pool.source }, () => {}) === 10)
    await blocker.interrupt()
    expect([await blocker.ending, blocker.runs()]).toEqual([{ _tag: "Stopped" }, 1])
    await neighbour.release()
  })

  it("ends a task that obeys its signal without waiting for its neighbours", async () => {
    const pool = await makePool()
    const neighbour = await pool.start("wait")
    const late = await pool.start("obey", { timeLimit: 50 })
    expect(await late.ending).toEqual({ _tag: "TimedOut" })
    expect(await neighbour.release()).toMatchObject({ _tag: "Returned" })
    await until(() => pool.closedThreads() === 1)
  })

  it("runs each task of a thread that stopped answering again, and charges only the one that blocks", async () => {
    const pool = await makePool()
    const innocent = await pool.start("wait")
    const blocker = await pool.start("block", { timeLimit: 100 })
    const shared = innocent.thread()
    await until(() => innocent.runs() === 2)
    expect(innocent.thread()).not.toBe(shared)
    expect(await innocent.release()).toMatchObject({ _tag: "Returned" })
    expect(await blocker.ending).toEqual({ _tag: "TimedOut" })
    expect(blocker.runs()).toBe(2)
  })

  it("gives every task its own thread when tasksPerThread is 1, and terminates it", async () => {
    const pool = await makePool({ size: 2, tasksPerThread: 1 })
    const [neighbour, blocker] = await Promise.all([pool.start("wait"), pool.start("block", { timeLimit: 50 })])
    expect(await blocker.ending).toEqual({ _tag: "TimedOut" })
    expect(blocker.thread()).not.toBe(neighbour.thread())
    expect([neighbour.runs(), blocker.runs()]).toEqual([1, 1])
  })
})

describe.concurrent("an interruption", () => {
  it("keeps the thread if the task stops, and never starts a task that was not yet taken", async () => {
    const pool = await makePool()
    const obedient = await pool.start("obey")
    await obedient.interrupt()
    expect(await obedient.ending).toEqual({ _tag: "Stopped" })
    const blocker = await pool.start("block")
    const untaken = await pool.submit("return")
    await untaken.interrupt()
    expect(await untaken.ending).toEqual({ _tag: "Stopped" })
    await blocker.release()
    expect((await pool.start("return")).thread()).toBe(obedient.thread())
    expect(untaken.runs()).toBe(0)
  })

  it("terminates the thread of a task that does not stop", async () => {
    const pool = await makePool()
    const blocker = await pool.start("block")
    await blocker.interrupt()
    expect(await blocker.ending).toEqual({ _tag: "Stopped" })
  })
})

describe.concurrent("a thread that dies", () => {
  it.for([
    ["exit", /exited with code 3/],
    ["stray", /RangeError: nobody catches this\n.*program\.js/]
  ])("by %s crashes the tasks that it had taken, naming the cause", async ([act, cause]) => {
    const pool = await makePool({ tasksPerThread: 2 })
    const neighbour = await pool.start("wait")
    const [killer, queued] = [await pool.submit(act), await pool.submit("return")]
    for (const task of [neighbour, killer]) {
      const ending = await task.ending
      expect(ending._tag).toBe("Crashed")
      expect(Cause.pretty(ending.cause)).toMatch(cause)
    }
    expect(await queued.ending).toMatchObject({ _tag: "Returned" })
  })
})

it("stops its tasks and runs each thread's finalizers when it closes", async () => {
  const pool = await makePool({ size: 2, tasksPerThread: 1 })
  const tasks = [...(await Promise.all([pool.start("obey"), pool.start("obey")])), await pool.submit("return")]
  await pool.close()
  for (const task of tasks) expect(await task.ending).toEqual({ _tag: "Stopped" })
  expect(pool.closedThreads()).toBe(2)
})
