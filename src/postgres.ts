/** The job store in PostgreSQL. */
export * as PgStore from "./PgStore.ts"
