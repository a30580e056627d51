import type * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import { Admin } from "../../../Admin.ts"
import { headline, plural, span } from "../../admin/words.ts"
import type { ActorCounts, ActorDetail } from "../../store/actorModel.ts"
import { printableLines } from "../../util/printable.ts"
import { report, table } from "../output.ts"
import { clip, fromNow } from "./format.ts"

export const renderActors = (actors: ReadonlyArray<ActorCounts>): string =>
  table([
    ["ACTOR", "WAITING", "OLDEST", ""],
    ...actors.map(({ name, waiting, oldestWaitingMs, hosts }) => [
      name,
      waiting,
      oldestWaitingMs === null ? "" : span(oldestWaitingMs),
      hosts === 0 ? "no host" : plural(hosts, "host")
    ])
  ])

const renderActor = ({ name, id, state, version, waiting, messages, lastError }: ActorDetail, now: DateTime.Utc) => {
  const facts = [
    `Actor ${name}, id ${JSON.stringify(id)}, has ${plural(waiting, "message")} waiting.`,
    version === undefined
      ? "Its state has never been set."
      : `State, version ${version}: ${JSON.stringify(state, null, 2)}`,
    ...(lastError === null ? [] : [`Last error: ${lastError}`])
  ]
  const rows = messages.map((one) => [
    one.tag,
    fromNow(one.sentAt, now),
    one.attempts,
    one.crashes,
    one.preview.slice(0, 60)
  ])
  const mailbox = table([["MESSAGE", "SENT", "ATTEMPTS", "CRASHES", "PAYLOAD"], ...rows])
  return printableLines(facts.join("\n")) + (rows.length === 0 ? "" : `\n\n${mailbox}`)
}

export const showActor = Effect.fnUntraced(function* ({ name, id, json }: { name: string; id: string; json: boolean }) {
  const admin = yield* Admin
  const [actor, now] = yield* Effect.all([admin.actor(name, id), admin.now])
  yield* report(json, actor, () => renderActor(actor, now))
})

export const listActors = Effect.fnUntraced(function* ({ name, json }: { name: string; json: boolean }) {
  const mailboxes = yield* (yield* Admin).mailboxes(name)
  const rows = mailboxes.map((one) => [one.id, one.waiting, span(one.oldestWaitingMs), clip(headline(one.error ?? ""))])
  yield* report(json, { mailboxes }, () =>
    rows.length === 0 ? "No messages are waiting." : table([["ID", "WAITING", "OLDEST", "ERROR"], ...rows])
  )
})

export const actorHosts = Effect.fnUntraced(function* ({ json }: { json: boolean }) {
  const hosts = yield* (yield* Admin).actorHosts
  const rows = hosts.map((one) => [
    one.host,
    String(one.pid),
    one.address ?? "single",
    one.shards,
    one.actors.join(", ")
  ])
  yield* report(json, { hosts }, () =>
    rows.length === 0 ? "No live hosts." : table([["HOST", "PID", "RUNNER", "SHARDS", "ACTORS"], ...rows])
  )
})
