import { once } from "node:events"
import pg from "pg"
import { beforeAll, describe, expect, it } from "vitest"
import { embeddedFolder, until } from "../support/index.js"
import { connect, openDatabase, send, startFixture } from "./support.js"

const limits = { abandoned: 300, silence: 1_000, upkeep: 100 }

let database
beforeAll(async () => {
  database = await openDatabase(embeddedFolder(), limits)
})

const clients = (count) => Promise.all(Array.from({ length: count }, () => connect(database)))

async function cancel({ processID, secretKey }) {
  const connection = new pg.Connection({ stream: database.pg.stream })
  connection.stream.resume()
  connection.cancel(processID, secretKey)
  await once(connection.stream, "close")
}

function heardBy(client) {
  const heard = []
  client.on("notification", ({ channel, payload }) => heard.push(`${channel}:${payload}`))
  return heard
}

describe("a session-level advisory lock", () => {
  const gets = (client, name, key) => client.value(`select pg_try_advisory_${name}(${key})`)

  it.for(["7", "-9223372036854775808", "-1, 2"])("on %s excludes others until each hold is released", async (key) => {
    const [a, b] = await clients(2)
    const notices = []
    a.on("notice", ({ message }) => notices.push(message))
    await a.query(`begin; select pg_advisory_lock(${key}); rollback`)
    expect(await gets(a, "lock", key)).toBe(true)
    await b.query("discard all")
    for (const _ of [1, 2]) {
      for (const name of ["lock", "lock_shared", "xact_lock"]) expect(await gets(b, name, key)).toBe(false)
      await expect(b.query(`select pg_advisory_lock(${key})`)).rejects.toMatchObject({ code: "55P03" })
      expect([await b.value(`select pg_advisory_unlock(${key})`), await gets(b, "xact_lock", 8)]).toEqual([false, true])
      expect(await a.value(`select pg_advisory_unlock(${key})`)).toBe(true)
    }
    expect([await gets(b, "xact_lock", key), notices]).toEqual([true, []])
  })

  it("can be shared, is seen in a stored function, and goes with its connection", async () => {
    const [a, b] = await clients(2)
    await a.query("create function share_nine() returns void language sql as 'select pg_advisory_lock_shared(9)'")
    await a.query("select share_nine()")
    expect([await gets(b, "lock_shared", 9), await gets(b, "lock", 9)]).toEqual([true, false])
    await a.end()
    await until(() => gets(b, "lock", 9))
  })
})

describe("statements", () => {
  it("gives each connection the answers to its own parameters, under the same statement name", async () => {
    const answers = (await clients(6)).map(async (client, index) => {
      const sums = []
      for (let n = 0; n < 20; n++) {
        sums.push(await client.value({ name: "add", text: `select $1::int + ${index * 100}`, values: [n] }))
        sums.push(await client.value(`select $1::int + ${index * 100}`, [n]))
      }
      expect(sums).toEqual(Array.from({ length: 40 }, (_, n) => index * 100 + (n >> 1)))
    })
    await Promise.all(answers)
  })

  it("keeps a connection's statements when another discards its own, and drops them when it leaves", async () => {
    const [a, b] = await clients(2)
    const statement = { name: "kept", text: "select 'kept statement'" }
    const prepared = () =>
      b.value("select count(*)::int from pg_prepared_statements where statement = $1", [statement.text])
    await a.query(statement)
    await b.query("discard all")
    expect(await a.value(statement)).toBe("kept statement")
    expect(await prepared()).toBe(1)
    await a.end()
    await until(async () => (await prepared()) === 0)
  })

  it("carries large parameters and results", async () => {
    const client = await connect(database)
    const text = "é".repeat(3_000_000)
    expect((await client.value("select $1::text", [text])) === text).toBe(true)
    expect(await client.rows("select generate_series(1, 150000)")).toHaveLength(150_000)
  })

  it("refuses COPY FROM STDIN and endless recursion with ordinary errors", async () => {
    const client = await connect(database)
    await client.query("create table copied (n int)")
    await expect(client.query("copy copied from stdin")).rejects.toThrow(/does not support it; use INSERT/)
    await expect(client.query({ name: "copy", text: "copy copied from stdin" })).rejects.toThrow(/use INSERT/)
    await client.query("create function endless() returns int language plpgsql as 'begin return endless(); end'")
    await expect(client.query("select endless()")).rejects.toThrow(/stack depth/)
    expect(await client.value("select 1")).toBe(1)
  })

  it.for([
    ["is over the size limit", [0x51, 0x7f, 0, 0, 0], /256 MiB/],
    ["has no end to its text", [0x51, 0, 0, 0, 5, 0x61], /malformed/],
    ["is fatal to PostgreSQL", [0x21, 0, 0, 0, 4, 0x53, 0, 0, 0, 4], /crashed/]
  ])("ends only the connection whose message %s", async ([, bytes, reason]) => {
    const [broken, other] = await clients(2)
    broken.connection.stream.write(Buffer.from(bytes))
    expect((await broken.ended).message).toMatch(reason)
    expect(await other.value("select 1")).toBe(1)
  })
})

describe("turns", () => {
  it("hides an open transaction, and serves those who wait for it in the order they came", async () => {
    const [holder, ...waiters] = await clients(6)
    await holder.query("create table arrivals (position serial, who int)")
    await holder.query("begin; insert into arrivals (who) values (-1)")
    const sent = []
    for (const who of [3, 0, 4, 1, 2]) {
      sent.push(await send(database, waiters[who], `insert into arrivals (who) values (${who})`))
    }
    await holder.query("rollback")
    // The holder asks again at once, and goes to the back of the line.
    expect(await holder.value("select array_agg(who order by position) from arrivals")).toEqual([3, 0, 4, 1, 2])
    await Promise.all(sent.map(({ result }) => result))
  })

  it("reports the commit of a failed transaction as a rollback", async () => {
    const client = await connect(database)
    await expect(client.query("begin; select 1 / 0")).rejects.toThrow(/division/)
    expect((await client.query("commit")).command).toBe("ROLLBACK")
  })

  it("rolls back a statement whose client left before confirming it", async () => {
    const [leaver, other] = await clients(2)
    await other.query("create table unconfirmed (n int)")
    const { connection } = leaver
    connection.removeAllListeners("commandComplete").removeAllListeners("parseComplete")
    connection.parse({ text: "insert into unconfirmed values (1)" })
    connection.bind()
    connection.execute()
    connection.flush()
    await once(connection, "commandComplete")
    connection.stream.destroy()
    expect(await other.rows("select * from unconfirmed")).toEqual([])
  })

  it("is not held up by a client that stalls halfway through a request", async () => {
    const [stalled, other] = await clients(2)
    stalled.connection.parse({ text: "select 1" })
    expect(await other.value("select 2")).toBe(2)
  })

  it("rolls back the transaction of a killed process", async () => {
    const holder = startFixture("holder", database.directory, JSON.stringify(limits))
    await holder.waitForMessage("holding")
    const { result } = await send(database, await connect(database), `select from held where pid = ${holder.pid}`)
    await holder.kill()
    expect((await result).rowCount).toBe(0)
  })

  it("rolls back the transaction of a frozen process that holds up others, and tells it why", async () => {
    const holder = startFixture("holder", database.directory, JSON.stringify(limits))
    await holder.waitForMessage("holding")
    holder.freeze()
    const client = await connect(database)
    expect(await client.rows(`select from held where pid = ${holder.pid}`)).toEqual([])
    holder.thaw()
    expect((await holder.waitForMessage("ended")).message).toMatch(/stopped or blocked for 1 s/)
  })

  it("ends a transaction that outstays its own idle_in_transaction_session_timeout", async () => {
    const [idler, other] = await clients(2)
    await idler.query("begin; set local idle_in_transaction_session_timeout = 150; create table outstayed ()")
    expect(await other.value("select to_regclass('outstayed')")).toBeNull()
    expect(await idler.ended).toMatchObject({ code: "25P03" })
  })
})

describe("cancel requests", () => {
  it("withdraw a waiting statement, and touch nobody else's", async () => {
    const [holder, cancelled, next] = await clients(3)
    await holder.query("begin; create table withdrawn (n int); insert into withdrawn values (1)")
    const first = await send(database, cancelled, "insert into withdrawn values (2)")
    const second = await send(database, next, "insert into withdrawn values (3)")
    await cancel({ processID: next.processID, secretKey: next.secretKey ^ 1 })
    await cancel(cancelled)
    await expect(first.result).rejects.toMatchObject({ code: "57014" })
    await holder.query("commit")
    await second.result
    expect(await cancelled.value("select array_agg(n order by n) from withdrawn")).toEqual([1, 3])
  })

  it("from an idle connection leave another's running statement alone", async () => {
    const [running, idle] = await clients(2)
    const { result } = await send(database, running, `select pg_sleep(${(2 * limits.abandoned) / 1000})`)
    await cancel(idle)
    expect((await result).rowCount).toBe(1)
  })

  it.for([
    ["is cancelled", cancel],
    ["has lost its client", (client) => client.connection.stream.destroy()]
  ])("stop an endless statement that %s, while other connections keep their state", async ([, abandon]) => {
    const [runaway, other] = await clients(2)
    const heard = heardBy(other)
    const statement = { name: "zone", text: "select current_setting('timezone')" }
    await other.query("set timezone = 'Asia/Tokyo'; listen survivor")
    await other.query(statement)
    await runaway.query("begin")
    const { result } = await send(database, runaway, "do 'begin loop end loop; end'")
    await abandon(runaway)
    await expect(result).rejects.toThrow(/cancelled|terminated/)
    expect(await other.value(statement)).toBe("Asia/Tokyo")
    await other.query("notify survivor, 'here'")
    await until(() => heard.length > 0)
  })
})

describe("settings", () => {
  const read = (client, name) => client.value("select coalesce(current_setting($1, true), '')", [name])

  it.for([
    ["timezone", "Europe/Oslo", "set time zone 'Europe/Oslo'"],
    ["search_path", "one, two", "set search_path = one, two"],
    ["work_mem", "7MB", "select set_config('work_mem', '7MB', false)"],
    ["app.tenant", "o'neil \\", "set app.tenant = 'o''neil \\'"],
    ["app.user", "7", { text: "select set_config($1, $2, false)", values: ["app.user", "7"] }],
    ["default_transaction_read_only", "on", "set session characteristics as transaction read only"],
    ["role", "pg_monitor", "set role pg_monitor"],
    ["session_authorization", "pg_monitor", "set session authorization pg_monitor"]
  ])("keeps a change of %s to the connection that made it", async ([name, value, change]) => {
    const [changed, other] = await clients(2)
    const before = await read(other, name)
    await changed.query(change)
    expect([await read(other, name), await read(changed, name)]).toEqual([before, value])
    await changed.query("set lock_timeout = 1")
    expect([await read(other, name), await read(changed, name)]).toEqual([before, value])
    expect(await other.value("select current_user")).toBe("postgres")
  })

  it("forgets a change that was local or rolled back", async () => {
    const client = await connect(database)
    await client.query("begin; set transaction isolation level serializable; set local work_mem = '7MB'; commit")
    await client.query("begin; set timezone = 'Asia/Tokyo'; rollback")
    expect(await read(client, "work_mem")).toBe("4MB")
    expect(await read(client, "timezone")).toBe("UTC")
    expect(await read(client, "transaction_isolation")).toBe("read committed")
  })

  it("applies startup parameters to their connection alone, and returns to them on RESET", async () => {
    const client = await connect(database, { application_name: "web", options: "-c search_path=a,\\ b --work-mem=9MB" })
    await client.query("set work_mem = '1MB'")
    await client.query("reset all")
    expect(await read(await connect(database), "work_mem")).toBe("4MB")
    expect(await read(client, "work_mem")).toBe("9MB")
    expect(await read(client, "search_path")).toBe("a, b")
    expect(await read(client, "application_name")).toBe("web")
  })

  it("names a startup parameter that PostgreSQL refuses", async () => {
    const client = await connect(database, { options: "-c work_meme=1" })
    await expect(client.query("select 1")).rejects.toThrow(/work_meme/)
  })

  it("does not let one connection's timeouts strike another", async () => {
    const [hasty, other] = await clients(2)
    await hasty.query("set statement_timeout = 1; set transaction_timeout = 1; set idle_session_timeout = 1")
    await hasty.query("select pg_sleep(0.02)")
    await other.query("select pg_sleep(0.02)")
    expect(await other.value("select 1")).toBe(1)
  })
})

describe("notifications", () => {
  it("reach the connections that listen, at commit, and no others", async () => {
    const [stays, leaves, elsewhere, sender] = await clients(4)
    const heard = [stays, leaves, elsewhere, sender].map(heardBy)
    await stays.query("LISTEN News")
    await leaves.query('listen "news"')
    await elsewhere.query('listen "Odd ""name"""; begin; commit')
    await sender.query("begin; listen news; notify news, 'rolled back'; rollback")
    await sender.query("select pg_notify('news', 'first')")
    await leaves.query("unlisten *")
    await sender.query(`begin; notify news, 'second'; select pg_notify('Odd "name"', 'odd'); commit`)
    for (const client of [stays, leaves, elsewhere, sender]) await client.query("select")
    expect(heard).toEqual([["news:first", "news:second"], ["news:first"], ['Odd "name":odd'], []])
  })
})

describe("upkeep", () => {
  it("vacuums and analyses a table that has churned", async () => {
    const client = await connect(database)
    await client.query('create table "Churned" as select generate_series(1, 5000) n')
    await client.query('delete from "Churned"')
    await until(async () => (await client.value(`select pg_relation_size('"Churned"')::int`)) === 0)
    await until(() => client.value("select last_analyze from pg_stat_user_tables where relname = 'Churned'"))
  })

  it("takes a checkpoint once the write-ahead log has grown", async () => {
    const client = await connect(database)
    const start = await client.value("select pg_current_wal_lsn()")
    await client.query("select pg_logical_emit_message(true, 'filler', repeat('x', 17 * 1024 * 1024))")
    await until(() => client.value("select redo_lsn > $1 from pg_control_checkpoint()", [start]))
  })
})
