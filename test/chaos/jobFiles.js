import { fileURLToPath } from "node:url"
import { Effect } from "effect"
import { start } from "millrace/app"

/** Works the job files of `project` on this database, until the scope closes. */
export const startJobFiles = (url) =>
  Effect.acquireRelease(
    Effect.promise(() => {
      Object.assign(process.env, { DATABASE_URL: url, MILLRACE_LOG_LEVEL: "none" })
      return start({ root: fileURLToPath(new URL("project", import.meta.url)) })
    }),
    (app) => Effect.promise(() => app.stop())
  )
