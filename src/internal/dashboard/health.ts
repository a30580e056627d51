/** Routes for probes. They return 200 or 503 with only two booleans, so they need no credential. */
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type * as Layer from "effect/Layer"
import { JobStore } from "../../JobStore.ts"
import * as WorkerPool from "../../WorkerPool.ts"

const routesOf = (check: typeof WorkerPool.health): Layer.Layer<never, never, HttpRouter.HttpRouter | JobStore> =>
  HttpRouter.use(
    Effect.fnUntraced(function* (router) {
      const health = Effect.provideService(check, JobStore, yield* JobStore)
      for (const probe of ["live", "ready"] as const) {
        const answer = Effect.map(health, (body) =>
          HttpServerResponse.jsonUnsafe(body, {
            status: body[probe] ? 200 : 503,
            headers: { "cache-control": "no-store" }
          })
        )
        yield* router.add("GET", `/health/${probe}`, answer)
      }
    })
  )

/** Adds `GET /health/live` and `GET /health/ready`, which report `WorkerPool.health` of this process's pools. */
export const layerHealth = routesOf(WorkerPool.health)

/** The same routes for a process that runs no pools, which is ready while its store responds. */
export const layerStoreHealth = routesOf(
  JobStore.use((store) => store.admin.now).pipe(
    Effect.timeout("500 millis"),
    Effect.isSuccess,
    Effect.map((ready) => ({ live: true, ready }))
  )
)
