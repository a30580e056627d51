/** The HTTP API's description, from which come its routes, its OpenAPI document and typed clients. */
import * as HttpApi from "effect/http-api/HttpApi"
import * as HttpApiEndpoint from "effect/http-api/HttpApiEndpoint"
import * as HttpApiGroup from "effect/http-api/HttpApiGroup"
import * as HttpApiMiddleware from "effect/http-api/HttpApiMiddleware"
import * as HttpApiSecurity from "effect/http-api/HttpApiSecurity"
import * as OpenApi from "effect/http-api/OpenApi"
import * as Schema from "effect/Schema"
import { InvalidInput, NotFound, Refused } from "../admin/errors.ts"
import { ActorAddress, ActorDetail, ActorHost, ActorMailbox, ActorName } from "../store/actorModel.ts"
import * as Filters from "../store/adminFilters.ts"
import * as Model from "../store/adminModel.ts"

const fields = { message: Schema.String }

export class Unauthorized extends Schema.TaggedError<Unauthorized>()("Unauthorized", fields, { httpApiStatus: 401 }) {}

/** A page of another origin tried to change something. */
export class Forbidden extends Schema.TaggedError<Forbidden>()("Forbidden", fields, { httpApiStatus: 403 }) {}

/** `detail` has what the driver said. */
export class Unavailable extends Schema.TaggedError<Unavailable>()(
  "Unavailable",
  { ...fields, detail: Schema.optional(Schema.String) },
  { httpApiStatus: 503 }
) {}

/** Decides who is let in. */
export class Guard extends HttpApiMiddleware.Service<Guard>()("millrace/dashboard/Guard", {
  security: { bearer: HttpApiSecurity.bearer },
  error: [Unauthorized, Forbidden]
}) {}

/** Bounds a request's body, and says what is wrong with a bad request. Any endpoint may give these errors. */
export class RequestLimits extends HttpApiMiddleware.Service<RequestLimits>()("millrace/dashboard/RequestLimits", {
  error: [InvalidInput, Unavailable]
}) {}

const { get, post, put } = HttpApiEndpoint
const { Summary } = OpenApi

const id = { id: Schema.String }
// Names go in the body: they may hold slashes, which proxies decode, and be longer than a router's parameters.
const named = Schema.Struct({ name: Schema.String })
// A filter in the query is refused: if it were ignored, a body of `{}` would purge everything.
const inBody = <Filter>(payload: Filter) => ({ payload, query: Schema.Record(Schema.String, Schema.Never) })
const deadFilter = inBody(Filters.DeadFilter)
/** Pass `now` to the change as `diedBy` or `enqueuedBy`, and it takes no job that came after the count. */
const Counted = Schema.Struct({ count: Schema.Int, now: Model.Time })
const change = { params: id, error: [NotFound, Refused] }
const schedule = {
  payload: Schema.Struct({ ...named.fields, key: Schema.optional(Schema.NullOr(Schema.String)) }),
  error: [NotFound, Refused]
}

const endpoints = HttpApiGroup.make("admin", { topLevel: true }).add(
  get("now", "/now", { success: Schema.Struct({ now: Model.Time }) }).annotate(
    Summary,
    "The database's time, or 503 within 3 seconds"
  ),
  get("status", "/queues", { success: Model.Status }).annotate(Summary, "Counts by queue and job"),
  post("pause", "/queues/pause", { payload: named }).annotate(Summary, "Stop starting a queue's jobs"),
  post("resume", "/queues/resume", { payload: named }).annotate(Summary, "Start them again"),
  get("list", "/jobs", { query: Filters.JobFilter, success: Model.JobPage }).annotate(Summary, "A page of jobs"),
  get("count", "/count", { query: Filters.CountFilter, success: Model.StateCounts }).annotate(
    Summary,
    "Count the jobs that match"
  ),
  get("lookUp", "/lookup", {
    query: Filters.Lookup,
    success: Schema.Struct({ jobs: Schema.Array(Model.JobSummary) })
  }).annotate(Summary, "Jobs by id, tag or key"),
  get("countLive", "/count/live", { query: Filters.LiveFilter, success: Counted }).annotate(
    Summary,
    "Count the waiting and running jobs that match"
  ),
  get("countDead", "/count/dead", { query: Filters.DeadFilter, success: Counted }).annotate(
    Summary,
    "Count the dead jobs that match"
  ),
  post("cancelAll", "/cancel", {
    ...inBody(Filters.LiveFilter),
    success: Schema.Struct({ cancelled: Schema.Int })
  }).annotate(Summary, "Cancel the jobs that match"),
  post("erase", "/erase", { ...inBody(Filters.Tagged), success: Schema.Struct({ erased: Schema.Int }) }).annotate(
    Summary,
    "Delete a tag's jobs and every copy of their data"
  ),
  get("holds", "/holds", { success: Model.HoldList }).annotate(Summary, "The holds in force"),
  get("sharedLimits", "/limits/shared", {
    success: Schema.Struct({ limits: Schema.Array(Model.SharedLimit) })
  }).annotate(Summary, "Shared limits, and how full they are"),
  post("release", "/holds/release", { payload: Filters.Holds, error: NotFound }).annotate(Summary, "Lift a hold"),
  get("job", "/jobs/:id", { params: id, success: Model.JobDetail, error: NotFound }).annotate(Summary, "One job"),
  get("why", "/jobs/:id/why", { params: id, success: Model.Why, error: NotFound }).annotate(
    Summary,
    "What a job waits for"
  ),
  post("cancel", "/jobs/:id/cancel", change).annotate(Summary, "Cancel a waiting or running job"),
  post("promote", "/jobs/:id/promote", change).annotate(Summary, "Make a delayed job due now"),
  post("signal", "/jobs/:id/signal", { ...change, payload: Filters.Signal }).annotate(
    Summary,
    "Send a signal to a run"
  ),
  post("retry", "/jobs/:id/retry", change).annotate(Summary, "Retry a dead job"),
  post("purge", "/jobs/:id/purge", change).annotate(Summary, "Delete a dead job"),
  get("deadGroups", "/dead", {
    query: Filters.GroupFilter,
    success: Model.DeadGroups
  }).annotate(Summary, "Dead jobs, grouped by error"),
  post("retryAll", "/dead/retry", { ...deadFilter, success: Model.Retried }).annotate(
    Summary,
    "Retry the dead jobs that match"
  ),
  post("purgeAll", "/dead/purge", { ...deadFilter, success: Model.Purged }).annotate(
    Summary,
    "Delete the dead jobs that match"
  ),
  put("overrideLimits", "/limits", { payload: Schema.Struct({ ...named.fields, override: Model.Limits }) }).annotate(
    Summary,
    "Replace the override of a job's limits"
  ),
  get("schedules", "/schedules", { query: Filters.ScheduleFilter, success: Model.Recurring }).annotate(
    Summary,
    "A page of schedules, and the continuous jobs"
  ),
  post("runNow", "/schedules/run", schedule).annotate(Summary, "Run a schedule now"),
  post("removeSchedule", "/schedules/remove", schedule).annotate(
    Summary,
    "Delete a stored schedule, or one that no worker declares"
  ),
  get("workers", "/workers", {
    success: Schema.Struct({ workers: Schema.Array(Model.Worker), lost: Schema.Array(Model.Worker) })
  }).annotate(Summary, "Live and lost worker pools"),
  get("actor", "/actors/show", { query: ActorAddress, success: ActorDetail, error: NotFound }).annotate(
    Summary,
    "One actor"
  ),
  get("mailboxes", "/actors/mailboxes", {
    query: ActorName,
    success: Schema.Struct({ mailboxes: Schema.Array(ActorMailbox) })
  }).annotate(Summary, "The actors whose messages have waited longest"),
  get("actorHosts", "/actors/hosts", { success: Schema.Struct({ hosts: Schema.Array(ActorHost) }) }).annotate(
    Summary,
    "Live hosts of actors"
  ),
  get("activity", "/activity", { query: Filters.ActivityFilter, success: Model.Activity }).annotate(
    Summary,
    "Outcomes, waiting time and run time"
  )
)

/** The HTTP API, from which `HttpApiClient.make` derives a typed client. */
export const Api = HttpApi.make("millrace")
  .add(endpoints)
  .middleware(RequestLimits)
  .middleware(Guard)
  .prefix("/api")
  // A misspelt filter, if it were dropped, would purge everything.
  .annotate(HttpApi.PayloadParseOptions, { onExcessProperty: "error" })
  .annotate(HttpApi.QueryParseOptions, { onExcessProperty: "error" })
  .annotateMerge(OpenApi.annotations({ title: "Millrace", version: "1", servers: [{ url: ".." }] }))
