import type { Backend } from "./backend.ts"
import type { Executed } from "./statements.ts"
import { quoteLiteral } from "./wire.ts"

/** RESET ALL leaves the user and the role alone. Setting the user resets both. */
export const resetSql = "set session authorization postgres; reset all"

const changingTags = new Set(["SET", "RESET", "DISCARD ALL", "DO", "CALL"])

/** Parameters longer than this are data, not a setting's name and value. */
const maxBindBytes = 16_384

const dottedWords = (text: string): Array<string> =>
  (text.toLowerCase().match(/[\w$.]+/g) ?? []).filter((word) => /^[a-z_][\w$]*\./.test(word))

/** One connection's run-time settings, which are in force in the shared session only during its turns. */
export class Settings {
  readonly #atStartup: ReadonlyMap<string, string>
  #current: ReadonlyMap<string, string>
  /** PostgreSQL does not list settings like `app.tenant`, so anything in a statement that looks like one is asked for. */
  #customNames: Set<string> | undefined

  constructor(atStartup: ReadonlyMap<string, string>) {
    this.#atStartup = atStartup
    this.#current = atStartup
  }

  get mayHaveChanged(): boolean {
    return this.#customNames !== undefined
  }

  observe(executed: ReadonlyArray<Executed>, tags: ReadonlyArray<string>): void {
    const tagged = tags.some((tag) => changingTags.has(tag))
    for (const { sql, bind } of executed) {
      if (!tagged && !/set_config/i.test(sql)) continue
      this.#customNames ??= new Set([...this.#current.keys()].filter((name) => name.includes(".")))
      const parameters = bind !== undefined && bind.length <= maxBindBytes ? bind.toString("latin1") : ""
      for (const name of dottedWords(`${sql.replaceAll('"', "")} ${parameters}`)) this.#customNames.add(name)
    }
  }

  /** Reads back what the connection's turn has left in the session. */
  async save(backend: Backend): Promise<void> {
    const custom = [...(this.#customNames ?? [])].map(quoteLiteral).join(", ")
    this.#customNames = undefined
    // The user and the role come last, so that the rest are applied with the right to do so.
    const rows = await backend.query(`
      select name, setting from pg_catalog.pg_settings
      where source = 'session'
        and name not in ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable')
      union all
      select name, setting
      from unnest(array[${custom}]::text[] || '{session_authorization,role}') name, current_setting(name, true) setting
      where setting <> '' and (name, setting) not in (('session_authorization', 'postgres'), ('role', 'none'))`)
    this.#current = new Map([...this.#atStartup, ...rows.map(([name, setting]) => [name, setting] as const)])
  }

  async apply(backend: Backend): Promise<void> {
    const calls = [...this.#current].map(
      ([name, value]) => `select pg_catalog.set_config(${quoteLiteral(name)}, ${quoteLiteral(value)}, false)`
    )
    await backend.query([resetSql, ...calls].join("; "))
  }
}

const unitMillis: Record<string, number> = { ms: 1, s: 1_000, min: 60_000, h: 3_600_000, d: 86_400_000 }

/** The open transaction's limit on sitting idle. SHOW, unlike SELECT, does not fix the transaction's snapshot. */
export const idleLimitMillis = async (backend: Backend): Promise<number> => {
  const [[shown]] = await backend.query("show idle_in_transaction_session_timeout")
  return Number.parseInt(shown) * unitMillis[shown.replace(/^\d+/, "")] || Infinity
}
