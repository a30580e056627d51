import { expect, it } from "vitest"
import { describe } from "#internal/util/failure.js"

it("stores the code of an error that has no message, and not the request that it carries", () => {
  const error = Object.assign(new Error(), {
    code: "ECONNREFUSED",
    config: { headers: { Authorization: "Bearer secret" } }
  })
  expect(describe(error).message).toContain("ECONNREFUSED")
  expect(JSON.stringify(describe(error))).not.toContain("secret")
})
