import type { NodePgDatabase } from "drizzle-orm/node-postgres"
import type { Kysely } from "kysely"
import type { JobContext } from "millrace/app"
import type { PoolClient } from "pg"
import type { Sql } from "postgres"

declare const ctx: JobContext
declare const drizzle: NodePgDatabase
declare const kysely: Kysely<object>
declare const client: PoolClient
declare const sql: Sql

void ctx.db.transaction((trx) => ctx.complete(1, { trx }))
void drizzle.transaction((trx) => ctx.complete(1, { trx }))
void kysely.transaction().execute((trx) => ctx.complete(1, { trx }))
void sql.begin((trx) => ctx.complete(1, { trx }))
void ctx.complete(1, { trx: client })

// @ts-expect-error a database is not a transaction
void ctx.complete(1, { trx: drizzle })

// @ts-expect-error a database is not a transaction
void ctx.complete(1, { trx: kysely })

// @ts-expect-error a database is not a transaction
void ctx.complete(1, { trx: sql })
