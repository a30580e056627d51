/** The `trx` option: a transaction of Knex or of another library, and how a change to the store joins it. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Knex } from "knex"
import type { StoreError } from "../../../Errors.ts"
import { JobStore } from "../../../JobStore.ts"
import { toStoreError } from "../../store/sqlError.ts"
import { OuterTransaction, type Query, type Transaction } from "../../store/transactions.ts"
import { must } from "../../util/options.ts"
import { permanentError } from "../../util/problems.ts"
import type { Transaction as UserTransaction } from "../types.ts"
import type { Caller } from "./caller.ts"
import { databaseOf } from "./db.ts"
import * as Transactions from "./transactions.ts"

type Rows = ReadonlyArray<object>

type Run = (text: string, values: Array<string | null>) => PromiseLike<Rows | { readonly rows: Rows }>

/** What is used of each library. None of them is imported, so any version with these members will do. */
interface Shapes {
  readonly query: Run
  readonly $queryRawUnsafe: (text: string, ...values: Array<string | null>) => Promise<Rows>
  readonly unsafe: (text: string, values: Array<unknown>) => { values(): PromiseLike<Rows> }
  readonly typed: (value: string | null, oid: number) => unknown
  readonly withoutPlugins: () => { executeQuery(compiled: object): ReturnType<Run> }
}

const has = <Name extends keyof Shapes>(given: unknown, name: Name): given is Pick<Shapes, Name> =>
  Predicate.hasProperty(given, name) && Predicate.isFunction(given[name])

const isKnex = (given: unknown): given is Knex.Transaction => Predicate.hasProperty(given, "executionPromise")

/** PostgreSQL's type `unknown`. Left to choose, postgres.js would send the text "true" as false, and quote JSON twice. */
const unknownType = 705

/** Prisma has codes of its own, and gives PostgreSQL's in its message. */
const fromPrisma = (cause: Error): never => {
  const [, code, message = cause.message] = /Code: `(\w{5})`\. Message: `(.*)`/s.exec(cause.message) ?? []
  throw Object.assign(new Error(message, { cause }), { code })
}

const runnerOf = (given: unknown): Run | undefined => {
  if (has(given, "$queryRawUnsafe")) return (text, values) => given.$queryRawUnsafe(text, ...values).catch(fromPrisma)
  if (has(given, "unsafe") && has(given, "typed")) {
    return (text, values) =>
      given
        .unsafe(
          text,
          values.map((value) => given.typed(value, unknownType))
        )
        .values()
  }
  // Kysely. A plugin could change the rows.
  if (has(given, "withoutPlugins")) {
    return (sql, parameters) => {
      const query = { kind: "RawNode", sqlFragments: [sql], parameters: [] }
      return given.withoutPlugins().executeQuery({ sql, parameters, query, queryId: { queryId: "millrace" } })
    }
  }
  if (has(given, "query")) return (text, values) => given.query(text, values)
  // Drizzle takes values only through its own `sql` tag, so this uses the driver's client under it.
  return Predicate.hasProperty(given, "session") && Predicate.hasProperty(given.session, "client")
    ? runnerOf(given.session.client)
    : undefined
}

const queryOf = (given: UserTransaction): Query => {
  if (isKnex(given)) return Transactions.queryIn(given)
  return (text, params = []) =>
    Effect.tryPromise({
      try: async () => {
        const result = await runnerOf(given)!(text, [...params])
        // The caller names the row type that its statement gives.
        return ("rows" in result ? result.rows : result).map((row) => Object.values(row) as never)
      },
      catch: toStoreError
    })
}

export const trxShape = {
  trx: must(
    "a transaction of Knex, pg, Drizzle, Kysely, postgres.js or Prisma, or { query(text, values) }",
    (given) => isKnex(given) || runnerOf(given) !== undefined
  )
}

const transactionOf = (
  { resources }: Caller,
  given: UserTransaction
): Effect.Effect<Transaction, StoreError, JobStore> =>
  JobStore.use(({ transactions: { adopt } }) => {
    // The memory store runs no statement that would notice.
    if (isKnex(given) && given.isCompleted()) return Effect.fail(Transactions.transactionEnded())
    if (isKnex(given) && (adopt === undefined || databaseOf(given) === resources)) {
      return Effect.succeed(Transactions.toTransaction(given))
    }
    return (
      adopt?.(queryOf(given)) ??
      Effect.fail(
        permanentError(
          'With jobs.driver "memory", trx must be a Knex transaction: no other tells us that it has committed.'
        )
      )
    )
  })

/** Makes a change in the given transaction, else in the caller's open one. It is looked up now, before any await. */
export const joining = <A, E>(
  caller: Caller,
  given: UserTransaction | undefined,
  change: Effect.Effect<A, E, JobStore>
): Promise<A> => {
  const { resources } = caller
  if (resources.pushRefusal !== undefined) throw new Error(resources.pushRefusal)
  const trx = given ?? Transactions.current(resources)
  return caller.run(
    trx === undefined ? change : Effect.provideServiceEffect(change, OuterTransaction, transactionOf(caller, trx))
  )
}
