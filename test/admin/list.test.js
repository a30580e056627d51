import { expect, it } from "vitest"
import { completed, dead, onBothStores } from "./support.js"

const idsOf = ({ jobs }) => jobs.map(({ id }) => id)

onBothStores((fresh) => {
  it("lists a job once, while it goes round waiting, running and dead", async () => {
    const { admin, add, hold, settle } = await fresh()
    const id = await add("a", { tags: ["t"] })
    const watch = async (filter) => expect(idsOf(await admin.list(filter))).toEqual([id])
    const watching = async (move) =>
      (await Promise.all([...[{}, { tag: "t" }, { search: "" }].map(watch), move()])).at(-1)
    for (let round = 0; round < 5; round++) {
      const [claim] = await watching(() => hold("a"))
      await watching(() => settle(claim, dead("no")))
      await watching(() => admin.retry(id))
    }
  })

  it("pages an empty search by id, so that a job which moves between two pages is not missed", async () => {
    const { admin, add, hold } = await fresh()
    const [first, , last] = [await add("a", { tags: ["t"] }), await add("b"), await add("c", { tags: ["t"] })]
    const filter = { search: "", tag: "t", limit: 1 }
    const page = await admin.list(filter)
    await hold("a")
    expect([...idsOf(page), ...idsOf(await admin.list({ ...filter, cursor: page.next }))]).toEqual([last, first])
    expect(page.jobs[0]).not.toHaveProperty("match")
  })

  it("says where a search found its text", async () => {
    const { admin, add, addEnded } = await fresh()
    await add("a", { payload: { notes: "é".repeat(500), to: "Ada@example.com" } })
    await addEnded("b", completed("sent to ada@example.com"))
    await addEnded("c", dead("No mailbox ada@example.com"))
    await add("d", { key: "ada@example.com" })
    const { jobs } = await admin.list({ search: "ADA@" })
    expect(jobs.map(({ match }) => match.field)).toEqual(["key", "error", "result", "payload"])
    for (const { match } of jobs) expect(match.excerpt).toMatch(/^.{0,31}ada@example\.com/i)
  })

  it("looks text up as an id, a tag and a key", async () => {
    const { admin, add, addEnded } = await fresh()
    const id = await add("a")
    const [tagged, keyed] = [await addEnded("b", completed(), { tags: [id] }), await add("c", { key: id })]
    const found = async (text) => (await admin.lookUp(text)).map(({ id, match }) => [id, match.field])
    expect(await found(id)).toEqual([
      [id, "id"],
      [tagged, "tag"],
      [keyed, "key"]
    ])
    expect(await found(`#${id}`)).toEqual([[id, "id"]])
    expect([await found("#"), await found("9".repeat(30))]).toEqual([[], []])
  })

  it("groups errors by their codes and by more than an opening bracket, and pages the groups", async () => {
    const { admin, addEnded } = await fresh()
    const issues = (code) => JSON.stringify([{ code }], null, 2)
    const reasons = ["Row 1: SQLSTATE 40P01", "Row 2: SQLSTATE 40P01", "Row 3: SQLSTATE 23505"]
    for (const reason of [...reasons, issues("too_big"), issues("not_a_date")]) await addEnded("a", dead(reason))
    const { groups, total } = await admin.listDeadGroups()
    expect([total, ...groups.map(({ count, varied }) => [count, varied])]).toEqual([
      4,
      [2, true],
      [1, false],
      [1, false],
      [1, false]
    ])
    expect(await admin.listDeadGroups({ offset: 3, limit: 2 })).toEqual({ groups: [groups[3]], total })
    for (const { group, count } of groups) expect(await admin.purgeAll({ group })).toEqual({ purged: count })
  })
})
