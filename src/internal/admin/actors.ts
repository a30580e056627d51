/** Reads the actors' mailboxes, states and hosts for an operator. */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import { ActorAddress, type ActorCounts, type ActorDetail, type ActorHost, ActorName } from "../store/actorModel.ts"
import { addressOf, keyOf, type MailboxStore } from "../store/mailbox.ts"
import { masked } from "../store/secrets.ts"
import { show } from "../util/options.ts"
import { type InvalidInput, NotFound } from "./errors.ts"
import { checker } from "./input.ts"

/** A name is listed if it has a message or a host. */
export const counts = (mailbox: MailboxStore): Effect.Effect<ReadonlyArray<ActorCounts>, StoreError> =>
  Effect.zipWith(mailbox.backlog, mailbox.hosts, (backlog, hosts) => {
    const hosted = hosts.flatMap(({ actors }) => actors)
    return [...new Set([...backlog.map(({ name }) => name), ...hosted])].toSorted().map((name) => ({
      name,
      waiting: 0,
      oldestWaitingMs: null,
      ...backlog.find((row) => row.name === name),
      hosts: hosted.filter((one) => one === name).length
    }))
  })

export const hosts = (mailbox: MailboxStore): Effect.Effect<ReadonlyArray<ActorHost>, StoreError> =>
  Effect.map(mailbox.hosts, (all) =>
    all.map(({ host, pid, address, actors, shards }) => ({ host, pid, address, actors, shards: shards.length }))
  )

const mailboxesListed = 50

export const mailboxes = Effect.fnUntraced(function* (mailbox: MailboxStore, name: string) {
  yield* checker(ActorName)({ name })
  return (yield* mailbox.slowest(name, mailboxesListed)).map(({ key, ...rest }) => ({ id: addressOf(key).id, ...rest }))
})

const checkAddress = checker(ActorAddress)

export const detail = Effect.fnUntraced(function* (
  mailbox: MailboxStore,
  address: ActorAddress
): Effect.fn.Return<ActorDetail, InvalidInput | NotFound | StoreError> {
  const { name, id } = yield* checkAddress(address)
  const { state, waiting, messages } = yield* mailbox.inspect(keyOf({ actor: name, id }))
  if (state === undefined && waiting === 0) {
    return yield* new NotFound({
      message: `The actor ${show(name)} has no state and no message for the id ${show(id)}.`
    })
  }
  return {
    name,
    id,
    ...(state && { state: JSON.parse(masked(state.text)), version: state.version }),
    waiting,
    messages: messages.map(({ tag, sentAt, attempts, crashes, payload }) => ({
      tag,
      sentAt: DateTime.makeUnsafe(sentAt),
      attempts,
      crashes,
      preview: masked(payload)
    })),
    lastError: messages.find(({ error }) => error !== null)?.error ?? null
  }
})
