import type { AdminStore } from "../../admin.ts"
import type { Database } from "../database.ts"
import { makeBulk } from "./bulk.ts"
import { makeControls } from "./controls.ts"
import { makeDead } from "./dead.ts"
import { makeJobs } from "./jobs.ts"
import { makeLimits } from "./limits.ts"
import { makeHeldUpBy, makeNamesOf, makeObstacles, makeRelations } from "./obstacles.ts"
import { makeOverview } from "./overview.ts"

/** Every call uses the application's pool, so that operators' queries never make a claim wait for a connection. */
export const makeAdmin = (database: Database): AdminStore => ({
  ...makeOverview(database),
  ...makeJobs(database),
  ...makeDead(database),
  ...makeBulk(database),
  ...makeControls(database),
  ...makeLimits(database),
  relations: makeRelations(database),
  namesOf: makeNamesOf(database),
  heldUpBy: makeHeldUpBy(database),
  obstacles: makeObstacles(database)
})
