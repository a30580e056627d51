// Measures claims in buffers, which unlike times are the same on a busy machine. The benchmark runs these at full size.
import { Effect } from "effect"
import { connect, query, startPostgres } from "../support/postgres.js"
import { pgStore, sql } from "./backends.js"
import * as op from "./operations.js"

/** A server that counts buffers, and that never vacuums or analyses unless told to. Gives `measure(generator)`. */
export async function startMeter() {
  const { url } = await startPostgres({
    shared_preload_libraries: "pg_stat_statements",
    "pg_stat_statements.track_planning": "on",
    autovacuum: "off",
    fsync: "off"
  })
  await query(url, "create extension pg_stat_statements")
  return async (body) => {
    await query(url, "drop schema if exists millrace cascade")
    const snapshot = await connect(url)
    return Effect.runPromise(
      Effect.provide(
        Effect.gen(() => body(snapshot)),
        pgStore(url)
      )
    )
  }
}

const buffersSoFar = Effect.map(
  sql(`select coalesce(sum(shared_blks_hit + shared_blks_read), 0)::float8 from pg_stat_statements
       where query not like '%pg_stat_statements%'`),
  ([[buffers]]) => buffers
)

/** Gives the effect's value, and the buffers that the server touched meanwhile. */
export const metered = Effect.fnUntraced(function* (effect) {
  const before = yield* buffersSoFar
  const value = yield* effect
  return { value, buffers: (yield* buffersSoFar) - before }
})

/** Gives `step(name, effect)`, which notes the effect's buffers in `costs`. */
export const stepInto = (costs) => (name, effect) =>
  Effect.map(metered(effect), ({ value, buffers }) => ((costs[name] = buffers), value))

/** A step that lands on a new connection also reads the catalog, once. A bad plan costs every time. */
const cheapestOf = (round) =>
  Effect.map(Effect.all([round(), round(), round()]), (rounds) =>
    Object.fromEntries(Object.keys(rounds[0]).map((step) => [step, Math.min(...rounds.map((costs) => costs[step]))]))
  )

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]

export const kinds = {
  plain: { limits: {}, fields: () => ({}) },
  limited: { limits: { maxConcurrency: 100_000, maxPerMinute: 100_000_000 }, fields: () => ({}) },
  keyed: { limits: { keyMaxConcurrency: 100 }, fields: (index) => ({ key: `key ${index % 100}` }) }
}

export const fill = Effect.fnUntraced(function* (count, fields) {
  for (let from = 0; from < count; from += 5_000) {
    const length = Math.min(count - from, 5_000)
    yield* op.enqueueAll(Array.from({ length }, (_, index) => op.job(from + index, fields(from + index))))
  }
})

/** Has every statement planned, for good, while the tables are known to be empty. */
export const warm = Effect.fnUntraced(function* (request, fields) {
  yield* sql("vacuum analyze")
  for (let round = 0; round < 8; round++) {
    yield* fill(2, fields)
    yield* op.settleAll(yield* op.claim(request))
  }
})

/** Enqueues, claims and completes `count` jobs a few times. Gives the usual buffers of the claim and the outcomes. */
export const roundTrips = Effect.fnUntraced(function* (request, count, before = Effect.void) {
  const costs = []
  for (let round = 0; round < 5; round++) {
    yield* before
    const claim = yield* metered(op.claim({ ...request, slots: count }))
    if (claim.value.length !== count) throw new Error(`Claimed ${claim.value.length} jobs of ${count}`)
    costs.push(claim.buffers + (yield* metered(op.settleAll(claim.value))).buffers)
  }
  return median(costs)
})

/** Five jobs from a short line, then from a long one. A key's first claim also deletes the turn that each enqueue left. */
export function* backlog({ limits, fields }, size) {
  yield* warm({ limits }, fields)
  yield* fill(100, fields)
  const few = yield* roundTrips({ limits }, 5)
  yield* fill(size, fields)
  return { few, many: yield* roundTrips({ limits }, 5) }
}

/** Ten runnable jobs alone, then behind `size` more urgent ones that cannot run. */
export function* obstacles({ limits, fields }, size) {
  const names = { a: { limits }, full: { limits: { maxConcurrency: 1 } }, keys: { limits: { keyMaxConcurrency: 1 } } }
  yield* warm({ names }, fields)
  const urgent = { priority: -1 }
  const kindsOfObstacle = [
    (index) => ({ ...fields(index), delay: 3_600_000 }),
    (index) => ({ ...fields(index), name: "foreign" }),
    (index) => ({ ...fields(index), queue: "foreign" }),
    () => ({ name: "full" }),
    (index) => ({ name: "keys", key: `${index % 5}` })
  ]
  const measure = Effect.fnUntraced(function* (each) {
    for (const obstacle of kindsOfObstacle) yield* fill(each, (index) => ({ ...obstacle(index), ...urgent }))
    // These take the places in the limits, and find out which keys are full.
    for (let round = 0; round < 3; round++) yield* op.claim({ names })
    return yield* roundTrips({ names }, 10, fill(10, fields))
  })
  return { few: yield* measure(10), many: yield* measure(size / kindsOfObstacle.length) }
}

/** Ten jobs with keys, and a starting worker's look for stray jobs, beside 100 keys on hold and then `size`. */
export function* heldKeys(size) {
  const { limits, fields } = kinds.keyed
  const strays = op.store(({ worker }) => worker.elsewhere([{ queue: "q", name: "a" }]))
  const measure = Effect.fnUntraced(function* (count) {
    yield* fill(count, (index) => ({ key: `held ${count} ${index}` }))
    yield* sql(`with used as (delete from millrace.turn where key like 'held%' returning queue, name, key)
                insert into millrace.hold (until, queue, name, key, reason)
                select now() + interval '1 day', queue, name, key, 'nack' from used`)
    const claim = yield* roundTrips({ limits }, 10, fill(10, fields))
    return yield* cheapestOf(() => Effect.map(metered(strays), ({ buffers }) => ({ claim, start: buffers })))
  })
  yield* warm({ limits }, fields)
  return { few: yield* measure(100), many: yield* measure(size) }
}

/** Runs of the name `a` that are asleep or wait for a signal, each with its key and an entry. */
const insertSuspended = (count, keyed) =>
  sql(`
    with job as (
      insert into millrace.waiting (id, place, run_at, enqueued_at, queue, name, key, token, waits, stage)
      select id, id, now() + (n % 2) * interval '1 day', now(), 'q', 'a', ${keyed ? "'key ' || n % 100" : "null"}, 1,
             '{go}', case n % 2 when 0 then 'blocked' else 'delayed' end::millrace.stage
      from (select n, nextval('millrace.job_id') as id from generate_series(1, ${count}) as n) as numbered
      returning id
    ), entry as (
      insert into millrace.journal (job_id, at, failed, name, value) select id, now(), false, 'step', '1' from job
    )
    insert into millrace.run (job_id, at, started, name, key) select id, now(), true, 'a', id from job`)

/** Ten jobs of each kind, and each of a run's operations, beside a hundredth of `size` suspended runs and then all. */
export function* suspendedRuns(size) {
  let runs = 0
  const run = Effect.fnUntraced(function* () {
    const [costs, key] = [{}, `run ${runs++}`]
    const step = stepInto(costs)
    yield* step("early signal", op.signal(op.runKey(key), "early", 1, { reserve: true }))
    const id = yield* step("start", op.start("run", key))
    const [job] = yield* op.claim()
    yield* step("read", op.read(id))
    yield* step("checkpoint", op.checkpoint(job, "step"))
    yield* step("start a child", op.startChild(job, "c", key))
    yield* step("suspend", op.settle(job, op.suspended(["ended c"])))
    yield* step("signal", op.signal(id, "other"))
    yield* step("end a child", op.settleAll(yield* op.claim({ names: { child: {} } })))
    yield* step("look", op.look(id, ["ended c"]))
    yield* op.settleAll(yield* op.claim(), op.dead())
    yield* step("find", op.find(key))
    yield* step("retry", op.retryDead(id))
    yield* op.settleAll(yield* op.claim(), op.dead())
    yield* step("purge", op.purge(id))
    return costs
  })
  const measure = Effect.fnUntraced(function* (count) {
    for (const keyed of [false, true]) yield* insertSuspended(count / 2, keyed)
    const costs = yield* cheapestOf(run)
    for (const [kind, { limits, fields }] of Object.entries(kinds))
      costs[`a ${kind} claim`] = yield* roundTrips({ limits }, 10, fill(10, fields))
    return costs
  })
  yield* warm({}, kinds.plain.fields)
  for (let warming = 0; warming < 6; warming++) yield* run()
  return { few: yield* measure(size / 100), many: yield* measure(size) }
}

/** A pass of maintenance that finds nothing to do, with a tenth of `size` finished runs in history and then all. */
export function* idleMaintenance(size, plannedWhenEmpty) {
  const measure = Effect.fnUntraced(function* (count) {
    yield* sql(`
      with job as (
        insert into millrace.history (id, enqueued_at, finished_at, queue, name, payload)
        select nextval('millrace.job_id'), now(), now(), 'q', 'a', to_json(repeat('x', 1500)) from generate_series(1, ${count})
        returning id
      ), entry as (
        insert into millrace.journal (job_id, at, failed, name, value) select id, now(), false, 'step', '1' from job
      ), progress as (
        insert into millrace.progress (job_id, token) select id, 1 from job
      )
      insert into millrace.run (job_id, at, started, name, key) select id, now(), true, 'a', id from job`)
    // Counting new history costs up to one segment's rows, which is not what this measures.
    yield* sql("update millrace.segment_cursor set until = now()")
    if (!plannedWhenEmpty) yield* sql("analyze")
    // Each pass visits the next rows of each table, and the last of a round finds fewer.
    const passes = yield* Effect.replicateEffect(metered(op.maintain), 3)
    return Math.max(...passes.map(({ buffers }) => buffers))
  })
  yield* sql("vacuum analyze")
  yield* Effect.replicateEffect(op.maintain, 6)
  return { few: yield* measure(size / 10), many: yield* measure(size) }
}

/** Works plain jobs while the journal's tables are locked. Gives the buffers of a round trip's look for notes. */
export function* withoutJournals(other) {
  yield* insertSuspended(1_000, false)
  yield* Effect.promise(() => other.query("begin; lock millrace.journal, millrace.run"))
  yield* op.enqueueAll([...op.many(4), op.job("keyed", { key: "k", dedupe: { key: "k", onConflict: "ignore" } })])
  const [retried, acked, dead, ...completed] = yield* op.claim()
  yield* Effect.all([op.settle(retried, op.retry(0)), op.transaction(op.ack(acked)), op.settle(dead, op.dead())])
  yield* Effect.all([op.settleAll(completed), op.cancel(retried.id), op.followUp])
  yield* Effect.promise(() => other.query("rollback; select millrace.follow_up()"))
  yield* sql("vacuum millrace.ended")
  const followUp = metered(Effect.promise(() => other.query("select millrace.follow_up()")))
  // The first five calls are each planned anew.
  return (yield* Effect.replicateEffect(followUp, 7)).at(-1).buffers
}

/** Ten jobs before, while and after an old snapshot keeps the rows of `size` finished jobs from being vacuumed. */
export function* oldSnapshot({ limits, fields }, size, snapshot) {
  const request = { limits, resume: true }
  yield* warm(request, fields)
  yield* fill(size + 200, fields)
  const before = yield* roundTrips(request, 10)
  yield* Effect.promise(() => snapshot.query("begin isolation level repeatable read; select 1"))
  for (let passed = 0; passed < size; passed += 500) yield* op.settleAll(yield* op.claim({ ...request, slots: 500 }))
  const during = yield* op.betweenRewinds(Effect.andThen(op.claim({ ...request, slots: 1 }), roundTrips(request, 10)))
  yield* Effect.promise(() => snapshot.query("commit"))
  yield* sql("vacuum")
  return { before, during, after: yield* roundTrips({ limits }, 10) }
}

/** The buffers for each child of enqueueing a parent, ending its children, and reading their outcomes. */
export function* fanIn(size) {
  const round = Effect.fnUntraced(function* (count) {
    const after = (yield* op.enqueueAll(op.many(count))).map(({ id }) => id)
    const link = yield* metered(op.enqueue("parent", { name: "parent", after }))
    const end = yield* metered(
      Effect.repeat(Effect.tap(op.claim(), op.settleAll), { until: (jobs) => jobs.length === 0 })
    )
    const [parent] = yield* op.claim({ names: { parent: {} } })
    let [read, last] = [0, undefined]
    const page = Effect.suspend(() => op.outcomes(parent.id, "a", last)).pipe(
      Effect.tap((found) => Effect.sync(() => ([read, last] = [read + found.length, found.at(-1)?.id])))
    )
    const stream = yield* metered(Effect.repeat(page, { until: (found) => found.length === 0 }))
    if (read !== count) throw new Error(`Read ${read} outcomes of ${count}`)
    yield* op.settle(parent)
    return { link: link.buffers / count, end: end.buffers / count, stream: stream.buffers / count }
  })
  yield* sql("vacuum analyze")
  for (let warming = 0; warming < 6; warming++) yield* round(2)
  return { few: yield* round(size / 10), many: yield* round(size) }
}

/** One of each of the rarer operations with nothing else in the store, then among `size` jobs in every table. */
export function* rareOperations(size) {
  const dedupe = (key, onConflict) => ({ key: "k", dedupe: { key, onConflict } })
  const request = {
    slots: 1,
    suspect: true,
    names: { a: { limits: { keyMaxPerSecond: 1_000, keyMaxConcurrency: 9 } } }
  }
  const round = Effect.fnUntraced(function* () {
    const costs = {}
    const step = stepInto(costs)
    const claim = (name) => Effect.map(step(name, op.claim(request)), ([job]) => job)
    const { id } = yield* step("dedupe", op.enqueue("x", dedupe("d", "ignore")))
    yield* step("replace", op.enqueue("y", dedupe("d", "replace")))
    const parent = yield* step("after", op.enqueue("parent", { after: [id], priority: 1 }))
    let job = yield* claim("claim by key")
    yield* step("renew", op.renew(job))
    yield* step("nack", op.settle(job, op.nack(0, "key")))
    yield* step("die", op.settle(yield* claim("end a hold"), op.dead()))
    for (let crashes = 0; crashes < 2; crashes++) yield* step("crash", op.settle(yield* claim("claim"), op.crashed))
    job = yield* claim("claim a suspect")
    yield* step("outcomes", op.outcomes(parent.id))
    yield* step("ack", op.transaction(op.ack(job)))
    yield* step("await", op.awaitEnd(job.id))
    yield* step("cancel", op.cancel((yield* op.enqueue("z")).id))
    return costs
  })
  const cheapest = cheapestOf(round)
  yield* sql("vacuum analyze")
  for (let warming = 0; warming < 6; warming++) yield* round()
  const few = yield* cheapest

  const others = { names: { other: {} }, slots: size }
  yield* fill(size, () => ({ name: "other" }))
  const ended = yield* op.claim(others)
  yield* op.settleAll(ended)
  const waiting = yield* op.enqueueAll(op.many(size, { name: "other" }))
  yield* op.enqueue("parent", { name: "other", after: [...ended, ...waiting].map(({ id }) => id) })
  yield* fill(size / 5, (index) => ({ name: "other", ...dedupe(`${index}`, "ignore") }))
  yield* round()
  return { few, many: yield* cheapest }
}
