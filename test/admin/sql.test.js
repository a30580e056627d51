import { DateTime, Effect, Schema } from "effect"
import { Job, WorkerConfig, WorkerPool } from "millrace"
import { describe, expect, it } from "vitest"
import { connect, migratedDatabase, needs, query } from "../support/index.js"
import { onPostgres, open } from "./support.js"

async function setUp() {
  const url = await migratedDatabase()
  await query(url, `alter database ${new URL(url).pathname.slice(1)} set timezone = 'Asia/Kolkata'`)
  const opened = await open(onPostgres(url))
  const client = await connect(url)
  const enqueue = async (args, values) =>
    (await client.query(`select millrace.enqueue(${args}) as id`, values)).rows[0].id
  return { ...opened, client, enqueue }
}

describe.runIf(needs("postgres"))("millrace.enqueue in SQL", () => {
  it("takes a payload as a literal, a parameter, json, jsonb or a row, or none", async () => {
    const { admin, enqueue } = await setUp()
    const payloadOf = async (args, values) => (await admin.job(await enqueue(args, values))).payload
    for (const form of [
      `'{"n": 1}'`,
      `json_build_object('n', 1)`,
      `'{"n": 1}'::jsonb`,
      `(select r from (select 1 as n) as r)`
    ]) {
      expect(await payloadOf(`'a', ${form}`)).toEqual({ n: 1 })
    }
    expect(await payloadOf("$1, $2", ["a", '{\r\n  "text": "two\\nlines \\u0000"\r\n}'])).toEqual({
      text: "two\nlines \0"
    })
    expect(await payloadOf("'a'")).toBeUndefined()
    expect(await payloadOf("'a', 'null'")).toBeNull()
  })

  it("takes a queue, key, priority, time and dedupe key", async () => {
    const { admin, enqueue } = await setUp()
    const job = await admin.job(
      await enqueue(`'a', queue => 'q', key => 'k', priority => -3, run_at => '9999-12-31 23:59:59Z'`)
    )
    expect(job).toMatchObject({
      queue: "q",
      key: "k",
      priority: -3,
      stage: "delayed",
      at: DateTime.makeUnsafe("9999-12-31T23:59:59Z")
    })
    const delayed = await admin.job(await enqueue(`'a', delay => '90 minutes'`))
    expect(delayed.at.epochMilliseconds - delayed.enqueuedAt.epochMilliseconds).toBe(90 * 60_000)

    const id = await enqueue(`'b', '1', dedupe_key => 'd', on_conflict => 'ignore'`)
    expect(await enqueue(`'b', '2', dedupe_key => 'd', on_conflict => 'ignore'`)).toBe(id)
    expect((await admin.job(id)).payload).toBe(1)
    expect(await enqueue(`'b', '3', dedupe_key => 'd', on_conflict => 'replace'`)).toBe(id)
    expect((await admin.job(id)).payload).toBe(3)
  })

  it("takes tags, and keeps the order of a job that a worker has declared as ordered", async () => {
    const { admin, client, enqueue } = await setUp()
    const pool = { id: "p", queue: "q", host: "h", pid: 1, concurrency: 1, jobs: {}, schedules: {} }
    await client.query("select millrace.announce($1, '[]')", [
      JSON.stringify([{ ...pool, declared: { a: { version: 1, ordered: true } } }])
    ])
    expect(await admin.job(await enqueue(`'a', key => 'k', tags => array['u', 't', 'u']`))).toMatchObject({
      queue: "q",
      tags: ["t", "u"]
    })
    for (const option of ["priority => 1", "delay => '1 hour'", "run_at => now()"]) {
      await expect(enqueue(`'a', key => 'k', ${option}`)).rejects.toThrow("an ordered job runs in the order enqueued")
    }
    await expect(enqueue(`'b', tags => array['t', null]`)).rejects.toThrow("tags must be at most 16")
  })

  it("refuses what the typed API refuses, naming the fault", async () => {
    const { admin, enqueue } = await setUp()
    for (const [args, problem] of [
      ["null", "name must be"],
      ["E'a\\nb'", "name must be"],
      ["'a', queue => 'x,y'", "queue must be"],
      ["'a', queue => 'mail '", "queue must be"],
      ["'a', 'not json'", "type json"],
      ["'a', to_json(repeat('x', 1048576))", "1 MiB"],
      ["'a', key => repeat('x', 1025)", "1,024 bytes"],
      ["'a', delay => '1 hour', run_at => now()", "not both"],
      ["'a', delay => '-1 hour'", "delay must be"],
      ["'a', run_at => 'infinity'", "run_at must be"],
      ["'a', dedupe_key => 'd'", "on_conflict"],
      ["'a', dedupe_key => 'd', on_conflict => 'skip'", "on_conflict"]
    ]) {
      await expect(enqueue(args), args).rejects.toThrow(problem)
    }
    expect((await admin.list()).jobs).toEqual([])
  })

  it("commits with a trigger's transaction, wakes a worker, and dead-letters a keyed job without its key", async () => {
    const { admin, client, enqueue, work, reaches } = await setUp()
    const Welcome = Job.make("welcome", {
      payload: Schema.Struct({ email: Schema.String }),
      result: Schema.String,
      queue: "mail",
      perKey: { key: ({ email }) => email, ordered: true }
    })
    const welcome = WorkerConfig.make(Welcome, ({ email }) => Effect.succeed(`sent to ${email}`))
    await work(WorkerPool.named("mail", [welcome], { pollInterval: "1 hour" }))
    await client.query(`
      create table users (email text);
      create function welcome() returns trigger language plpgsql as $$
        begin perform millrace.enqueue('welcome', new, queue => 'mail', key => new.email); return null; end $$;
      create trigger welcome after insert on users for each row execute function welcome()`)
    await client.query("begin; insert into users values ('never@example.com'); rollback")
    await client.query("insert into users values ('new@example.com')")
    const { jobs } = await admin.list()
    expect(jobs).toHaveLength(1)
    await reaches(jobs[0].id, "completed")
    expect((await admin.job(jobs[0].id)).result).toBe("sent to new@example.com")

    const keyless = await enqueue(`'welcome', '{"email": "x@example.com"}', 'mail'`)
    await reaches(keyless, "dead")
    expect((await admin.job(keyless)).error).toContain("has no key")
  })
})
