import { drizzle } from "drizzle-orm/node-postgres"
import { integer, pgTable, serial } from "drizzle-orm/pg-core"

const { DATABASE_URL } = process.env
if (!DATABASE_URL) throw new Error("Set DATABASE_URL to a PostgreSQL database.")

export const db = drizzle(DATABASE_URL)

export const counts = pgTable("counts", { id: serial().primaryKey(), primes: integer(), below: integer() })

export const migrate = () =>
  db.execute("create table if not exists counts (id serial primary key, primes int, below int)")
