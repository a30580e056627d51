// What both programs share: the tables, three sample orders, and a stand-in for a payment provider.
import { appendFile } from "node:fs/promises"

export const tables = [
  "create table if not exists orders (id text primary key, job text)",
  "create table if not exists stock (item text primary key, free int not null)",
  "create table if not exists shipments (order_id text not null, parcel text not null)",
  "insert into stock values ('lamp', 10), ('sofa', 0) on conflict do nothing"
]

export const threeDays = 3 * 24 * 60 * 60 * 1000

export const samples = [
  { order: { id: "1", item: "lamp" }, parcel: "P-100" },
  { order: { id: "2", item: "sofa" } },
  // The warehouse never sends this one's webhook, so it waits two seconds instead of three days.
  { order: { id: "3", item: "lamp", waitMs: 2000 } }
]

/** A step that is cut off runs again. So each request has a key, by which a real provider ignores a repeat. */
async function request(key) {
  await appendFile(".millrace/payments.log", `${key}\n`)
  console.log(`payments: ${key}`)
}

export const payments = {
  charge: (order) => request(`charge-${order.id}`),
  refund: (order) => request(`refund-${order.id}`)
}
