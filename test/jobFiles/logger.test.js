import { loggerLayer } from "#internal/jobFiles/logger.js"
import { makeLog } from "#internal/jobFiles/ctx/log.js"
import { Cause, Effect, References } from "effect"
import { EventEmitter } from "node:events"
import { describe, expect, it } from "vitest"
import { jsonLines } from "./support.js"

function logged(use, { isTTY = false, level = "Info" } = {}) {
  let text = ""
  const stream = Object.assign(new EventEmitter(), { isTTY, hasColors: () => false, write: (line) => (text += line) })
  Effect.map(Effect.context(), (context) => use(makeLog(context), Effect.runSyncWith(context))).pipe(
    Effect.annotateLogs({ job: "send", id: "7" }),
    Effect.provideService(References.MinimumLogLevel, level),
    Effect.provide(loggerLayer(stream)),
    Effect.runSync
  )
  return text
}

describe("log", () => {
  it("has four levels, and carries the job's name and id beside the fields", () => {
    const levels = ["debug", "info", "warn", "error"]
    const all = (log) => levels.forEach((level) => log[level]("sent", { to: "a" }))
    const entry = { time: expect.stringMatching(/Z$/), message: "sent", job: "send", id: "7", to: "a" }
    expect(jsonLines(logged(all, { level: "Debug" }))).toEqual(levels.map((level) => ({ ...entry, level })))
    expect(jsonLines(logged(all))).toHaveLength(3)
  })

  it("keeps a field that has a reserved name apart", () => {
    const [entry] = jsonLines(logged((log) => log.info("paid", { id: 99, level: "gold" })))
    expect(entry).toMatchObject({ id: "7", "fields.id": 99, level: "info", "fields.level": "gold" })
  })

  it("takes errors, cycles and BigInts", () => {
    const cycle = { n: 1n }
    cycle.self = cycle
    const entries = jsonLines(
      logged((log) => {
        log.error(new Error("first"))
        log.error("failed", new Error("second"))
        log.info({ a: 1 }, { cycle })
      })
    )
    expect(entries).toMatchObject([
      { message: "first", cause: expect.stringContaining("logger.test.js") },
      { error: { message: "second", stack: expect.stringContaining("logger.test.js") } },
      { message: "{ a: 1 }", cycle: { n: "1n" } }
    ])
  })

  it("keeps the entries of a collection, and further arguments", () => {
    const [entry] = jsonLines(logged((log) => log.info("sent", { tags: new Set(["a"]) }, "twice")))
    expect(entry).toMatchObject({ message: "sent twice", tags: ["a"] })
  })

  const fail = () => {
    throw new Error("no")
  }
  const revoked = Proxy.revocable({}, {})
  revoked.revoke()

  describe.each(
    [
      ["a getter that throws", Object.defineProperty({}, "a", { get: fail, enumerable: true })],
      ["a toJSON that throws", { toJSON: fail }],
      ["an inspect that throws", { [Symbol.for("nodejs.util.inspect.custom")]: fail }],
      ["an error whose message throws", Object.defineProperty(new Error(), "message", { get: fail })],
      ["a revoked proxy", revoked.proxy]
    ].map(([name, value]) => [name, () => value])
  )("given %s", (_, bad) => {
    it.each([false, true])("still writes each entry (terminal: %s)", (isTTY) => {
      const use = (log, run) => {
        log.info(bad())
        log.info("as fields", bad())
        log.info("in a field", { bad: bad(), good: "kept" })
        run(Effect.annotateLogs(Effect.logError("from the engine", Cause.fail(bad())), { bad: bad() }))
      }
      const text = logged(use, { isTTY })
      expect(text.match(/job\W+send/g)).toHaveLength(4)
      expect(text).toMatch(/as fields[^]*in a field.*kept[^]*from the engine/)
    })
  })

  const onTerminal = (use) => logged(use, { isTTY: true }).replace(/^.*?[\d:]{8}/s, "TIME")

  it("is readable on a terminal, where a user's text stays text", () => {
    expect(onTerminal((log) => log.warn("a\x1b[2J\nb", { name: "Ada\nL", tags: [1] }))).toBe(
      'TIME WARN  a\\u001b[2J job=send id=7 name="Ada\\nL" tags=[ 1 ]\n    b\n'
    )
  })

  it("shows the user's part of a stack on a terminal", () => {
    const text = onTerminal((log) => log.error(new Error("declined").stack))
    expect(text).toMatch(/^TIME ERROR Error: declined job=send id=7\n +at .*logger.test.js/)
    expect(text).not.toContain("node_modules/effect")
  })
})
