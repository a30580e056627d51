import { Console, Effect } from "effect"
import { Account } from "./bank.js"

const ids = ["rent", "food", "travel", "savings"]

const payNext = (id, index) =>
  Account.ask(id, "Transfer", { to: ids[(index + 1) % ids.length], amount: 100 * (index + 1) })

/** Pays into four accounts, moves money round them, and tries to overdraw one. Balances last from run to run. */
export const customers = Effect.gen(function* () {
  yield* Effect.forEach(ids, (id) => Account.tell(id, "Deposit", { amount: 1000 }))
  yield* Effect.forEach(ids, payNext, { concurrency: "unbounded" })

  yield* Account.ask("rent", "Transfer", { to: "savings", amount: 1_000_000 }).pipe(
    Effect.catchTag("InsufficientFunds", ({ balance }) => Console.log(`Refused: rent has only ${balance}`))
  )

  let total = 0
  for (const id of ids) {
    const balance = yield* Account.ask(id, "Balance")
    yield* Console.log(`${id}: ${balance}`)
    total += balance
  }
  yield* Console.log(`Total: ${total}`)
})
