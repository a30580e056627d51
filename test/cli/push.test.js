import { describe, expect, it } from "vitest"
import { jsonLines, projectWith } from "../jobFiles/support.js"
import { needs, query } from "../support/index.js"

const setUp = () =>
  projectWith(
    { any: "{ handler() {} }" },
    {},
    {
      "jobs/order.js": 'import { z } from "zod"\nexport default { payload: z.object({ id: z.number() }), handler() {} }'
    }
  )

describe.runIf(needs("postgres"))("push", () => {
  it("prints the id, and takes a delay and a priority", async () => {
    const project = await setUp()
    expect(await project.cli(["push", "order", '{"id":1}'])).toMatchObject({ code: 0, stdout: "1\n", stderr: "" })
    const { stdout } = await project.cli(["push", "any", "--delay-ms", "3600000", "--priority", "-5", "--json"])
    expect(JSON.parse(stdout)).toEqual({ id: "2", status: "inserted" })
    const rows = await project.rows()
    expect(rows).toMatchObject([{ payload: { id: 1 } }, { payload: null, priority: -5 }])
    expect(rows[1].run_at - Date.now()).toBeGreaterThan(3_500_000)
  })

  it("names the nearest job, and explains a payload that the shell has unquoted", async () => {
    const project = await setUp()
    expect((await project.cli(["push", "ordr"])).stderr).toBe(
      "millrace: There is no job named 'ordr'. The nearest is 'order'.\n"
    )
    expect((await project.cli(["push", "order", "{id:1}"])).stderr).toMatch(/it is not JSON.*single quotes/)
  })

  it("reads JSON Lines as people save them, and prints an id for each in order", async () => {
    const project = await setUp()
    const ids = Array.from({ length: 20_000 }, (_, id) => id)
    const input = `\uFEFF${ids.map((id) => `{"id": ${id}}`).join("\r\n\r\n")}`
    const { stdout, stderr } = await project.cli(["push", "order", "-", "--json"], { input })
    const rows = await project.rows()
    expect(stderr).toBe("Pushed 20,000 jobs.\n")
    expect(rows.map(({ payload }) => payload.id)).toEqual(ids)
    expect(jsonLines(stdout).map(({ id }) => id)).toEqual(rows.map(({ id }) => id))
  })

  it("enqueues nothing if a late line is bad, or if the database refuses it", async () => {
    const project = await setUp()
    const good = '{"id":1}\n'.repeat(10_000)
    const push = (last) => project.cli(["push", "order", "-"], { input: `${good}\n${last}\n` })
    const failure = (message) => ({ code: 1, stdout: "", stderr: expect.stringMatching(message) })
    expect(await push('{"id":')).toMatchObject(failure(/Nothing was pushed, because of line 10002: it is not JSON/))
    expect(await push('{"id":"1"}')).toMatchObject(failure(/line 10002: its payload is invalid: id: .*expected number/))
    await query(project.url, "alter table millrace.waiting add constraint no_two check (payload ->> 'id' <> '2')")
    expect(await push('{"id":2}')).toMatchObject(failure(/no_two/))
    expect(await project.rows()).toEqual([])
  })
})
