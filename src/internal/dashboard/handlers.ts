import * as Effect from "effect/Effect"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import { Admin } from "../../Admin.ts"
import { StoreError } from "../../Errors.ts"
import { Api, Unavailable } from "./api.ts"
import { makeReadCache } from "./readCache.ts"

const orUnavailable = <A, E>(effect: Effect.Effect<A, E>) =>
  Effect.mapError(effect, (error) =>
    // A failed `instanceof` does not narrow a type parameter.
    error instanceof StoreError ? new Unavailable({ message: error.message }) : (error as Exclude<E, StoreError>)
  )

export const handlers = HttpApiBuilder.group(
  Api,
  "admin",
  Effect.fnUntraced(function* (group) {
    const admin = yield* Admin
    const { share, changing } = yield* makeReadCache()
    const status = yield* share((_key: void) => admin.status)
    const list = yield* share(admin.list)
    const deadGroups = yield* share(admin.deadGroups)
    const activity = yield* share(admin.activity)
    const why = yield* share(admin.why)

    return group.handleAll({
      status: () => orUnavailable(status()),
      list: ({ query }) => orUnavailable(list(query)),
      count: ({ query }) => orUnavailable(admin.count(query)),
      job: ({ params }) => orUnavailable(admin.job(params.id)),
      why: ({ params }) => orUnavailable(why(params.id)),
      deadGroups: ({ query }) => orUnavailable(Effect.map(deadGroups(query), (groups) => ({ groups }))),
      schedules: ({ query }) => orUnavailable(admin.listSchedules(query)),
      workers: () => orUnavailable(Effect.map(admin.workers, (workers) => ({ workers }))),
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
