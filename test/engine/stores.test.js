import { describe } from "vitest"
import { outcomes } from "./outcomes.suite.js"
import { onEachStore } from "./support.js"
import { transactions } from "./transactions.suite.js"
import { values } from "./values.suite.js"

// One file, so that the embedded database is started once.
onEachStore((test, kind) => {
  describe("outcomes", () => outcomes(test, kind))
  describe("transactions", () => transactions(test, kind))
  describe("values", () => values(test))
})
