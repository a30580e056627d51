import type * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import { Admin } from "../../Admin.ts"
import { StoreError } from "../../Errors.ts"
import { Api, Unavailable } from "./api.ts"
import { makeReadCache } from "./readCache.ts"

const noReply = "The database does not answer."

const toUnavailable = ({ retryable, message }: StoreError) =>
  new Unavailable(retryable ? { message: noReply, detail: message } : { message: `The database refused: ${message}` })

const orUnavailable = <A, E>(effect: Effect.Effect<A, E>) =>
  Effect.mapError(effect, (error) =>
    // A failed `instanceof` does not narrow a type parameter.
    error instanceof StoreError ? toUnavailable(error) : (error as Exclude<E, StoreError>)
  )

export const handlers = HttpApiBuilder.group(
  Api,
  "admin",
  Effect.fnUntraced(function* (group) {
    const admin = yield* Admin
    const { share, changing } = yield* makeReadCache()
    const status = yield* share((_key: void) => admin.status)
    const list = yield* share(admin.list)
    const deadGroups = yield* share(admin.listDeadGroups)
    const activity = yield* share(admin.activity)
    const why = yield* share(admin.why)
    const count = yield* share(admin.count)
    const lookUp = yield* share(admin.lookUp)
    const schedules = yield* share(admin.listSchedules)
    const sharedLimits = yield* share((_key: void) => admin.sharedLimits)
    const mailboxes = yield* share(admin.mailboxes)

    // Detached, since interrupting a query waits for the database too.
    const now = Effect.flatMap(Effect.forkDetach(orUnavailable(admin.now)), (asking) =>
      Fiber.join(asking).pipe(
        Effect.timeoutOrElse({
          duration: "3 seconds",
          orElse: () => Effect.fail(new Unavailable({ message: noReply }))
        }),
        Effect.ensuring(Effect.sync(() => asking.interruptUnsafe()))
      )
    )
    const counted = <E>(count: (now: DateTime.Utc) => Effect.Effect<number, E>) =>
      Effect.flatMap(admin.now, (now) => Effect.map(count(now), (count) => ({ count, now })))

    return group.handleAll({
      now: () => Effect.map(now, (now) => ({ now })),
      status: () => orUnavailable(status()),
      list: ({ query }) => orUnavailable(list(query)),
      count: ({ query }) => orUnavailable(count(query)),
      lookUp: ({ query }) => orUnavailable(Effect.map(lookUp(query.text), (jobs) => ({ jobs }))),
      countLive: ({ query }) => orUnavailable(counted((enqueuedBy) => admin.countLive({ enqueuedBy, ...query }))),
      countDead: ({ query }) => orUnavailable(counted((diedBy) => admin.countDead({ diedBy, ...query }))),
      holds: () => orUnavailable(admin.holds),
      sharedLimits: () => orUnavailable(Effect.map(sharedLimits(), (limits) => ({ limits }))),
      mailboxes: ({ query }) => orUnavailable(Effect.map(mailboxes(query.name), (mailboxes) => ({ mailboxes }))),
      job: ({ params }) => orUnavailable(admin.job(params.id)),
      why: ({ params }) => orUnavailable(why(params.id)),
      deadGroups: ({ query }) => orUnavailable(deadGroups(query)),
      schedules: ({ query }) => orUnavailable(schedules(query)),
      workers: () => orUnavailable(Effect.all({ workers: admin.workers, lost: admin.lostWorkers })),
      actor: ({ query }) => orUnavailable(admin.actor(query.name, query.id)),
      actorHosts: () => orUnavailable(Effect.map(admin.actorHosts, (hosts) => ({ hosts }))),
      activity: ({ query }) => orUnavailable(activity(query)),

      pause: ({ payload }) => orUnavailable(changing(admin.pause(payload.name))),
      resume: ({ payload }) => orUnavailable(changing(admin.resume(payload.name))),
      cancel: ({ params }) => orUnavailable(changing(admin.cancel(params.id))),
      cancelAll: ({ payload }) => orUnavailable(changing(admin.cancelAll(payload))),
      erase: ({ payload }) => orUnavailable(changing(admin.erase(payload))),
      release: ({ payload }) => orUnavailable(changing(admin.release(payload))),
      promote: ({ params }) => orUnavailable(changing(admin.promote(params.id))),
      signal: ({ params, payload }) => orUnavailable(changing(admin.signal(params.id, payload))),
      retry: ({ params }) => orUnavailable(changing(admin.retry(params.id))),
      purge: ({ params }) => orUnavailable(changing(admin.purge(params.id))),
      retryAll: ({ payload }) => orUnavailable(changing(admin.retryAll(payload))),
      purgeAll: ({ payload }) => orUnavailable(changing(admin.purgeAll(payload))),
      overrideLimits: ({ payload }) => orUnavailable(changing(admin.overrideLimits(payload.name, payload.override))),
      runNow: ({ payload }) => orUnavailable(changing(admin.runNow(payload.name, payload.key ?? undefined))),
      removeSchedule: ({ payload }) =>
        orUnavailable(changing(admin.removeSchedule(payload.name, payload.key ?? undefined)))
    })
  })
)
