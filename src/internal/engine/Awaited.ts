/**
 * Signals the end of each job that somebody awaits. Those who wait announce the ids, so nothing is sent for other jobs.
 * They also poll, so whatever is missed or forgotten here is only late.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { JobStore } from "../../JobStore.ts"
import { idsIn, signalsAbout } from "../store/signals.ts"

interface Service {
  /** Called once a job's ending has committed. */
  readonly ended: (id: string) => void
}

/** Most of the ids are of jobs that other processes end, so the older half is forgotten at twice this many. */
const awaitedKept = 10_000

/** An announcement can cross with the job's ending, so this many of the latest endings are remembered. */
const endingsKept = 512

const make = Effect.gen(function* () {
  const { signals, capabilities } = yield* JobStore
  let [awaited, older] = [new Set<string>(), new Set<string>()]
  const latest = Array.from({ length: endingsKept }, () => "")
  let endings = 0
  const unsent: Array<string> = []

  // The endings of one round trip go out together.
  const tell = (id: string): void => {
    if (unsent.push(id) === 1) queueMicrotask(() => signalsAbout("ended", unsent.splice(0)).forEach(signals.send))
  }

  if (capabilities.shared) {
    yield* signals.subscribe("awaited", (signal) => {
      if (awaited.size >= awaitedKept) [awaited, older] = [new Set(), awaited]
      const ids = new Set(idsIn(signal))
      for (const id of latest) if (ids.has(id)) tell(id)
      for (const id of ids) awaited.add(id)
    })
  }

  const service: Service = {
    ended: (id) => {
      if (awaited.size + older.size > 0 && (awaited.delete(id) || older.delete(id))) tell(id)
      else latest[endings++ % endingsKept] = id
    }
  }
  return service
})

export class Awaited extends Context.Service<Awaited, Service>()("millrace/engine/Awaited") {
  static readonly make = make
}
