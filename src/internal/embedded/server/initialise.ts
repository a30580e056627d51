/** Makes a new database. It runs as a thread of its own, so that the memory this takes is given back. */
import { initialise } from "./pglite.ts"

await initialise()
process.exit(0)
