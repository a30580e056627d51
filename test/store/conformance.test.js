// What every store must do alike. Each file of conformance/ has the tests of one operation.
import { describe } from "vitest"
import { needs } from "../support/index.js"
import { backends } from "./backends.js"
import claim from "./conformance/claim.js"
import dedupe from "./conformance/dedupe.js"
import dependencies from "./conformance/dependencies.js"
import enqueue from "./conformance/enqueue.js"
import failures from "./conformance/failures.js"
import journal from "./conformance/journal.js"
import keys from "./conformance/keys.js"
import leases from "./conformance/leases.js"
import limits from "./conformance/limits.js"
import recurring from "./conformance/recurring.js"
import runs from "./conformance/runs.js"
import settle from "./conformance/settle.js"
import shared from "./conformance/shared.js"
import versions from "./conformance/versions.js"
import tags from "./conformance/tags.js"
import transactions from "./conformance/transactions.js"
import { testsOn } from "./harness.js"

const suites = {
  enqueue,
  claim,
  settle,
  leases,
  transactions,
  limits,
  keys,
  dedupe,
  dependencies,
  failures,
  recurring,
  journal,
  runs,
  tags,
  shared,
  versions
}

for (const [name, backend] of Object.entries(backends)) {
  describe.runIf(needs(...backend.needs))(name, () => {
    const test = testsOn(backend)
    for (const operation of backend.only ?? Object.keys(suites)) describe(operation, () => suites[operation](test))
  })
}
