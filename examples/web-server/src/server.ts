import { start } from "millrace/app"
import { createServer, type IncomingMessage } from "node:http"
import type { AddressInfo } from "node:net"
import { counts, db, migrate } from "@/db"

await migrate()
const app = await start({ root: import.meta.dirname })

// The row and its job commit together, or not at all. A misspelt name or a wrong payload would not compile.
const startCount = () =>
  db.transaction(async (tx) => {
    const [{ id }] = await tx.insert(counts).values({}).returning()
    return app.queue.push("count-primes", { countId: id, ms: 2000 }, { trx: tx })
  })

async function route({ method, url = "" }: IncomingMessage): Promise<[number, unknown]> {
  const [, id, part] = /^\/primes\/(\w+)(\/status)?$/.exec(url) ?? []
  if (method === "GET" && url === "/") return [200, { ok: true }]
  if (method === "POST" && url === "/primes") return [202, await startCount()]
  const status = method === "GET" && id ? await app.queue.get(id) : undefined
  if (status === undefined) return [404, { error: "Not found" }]
  return [200, part ? { state: status.state, progress: status.progress } : await app.queue.wait(id)]
}

function failed(error: unknown): [number, unknown] {
  app.log.error(error)
  return [500, { error: "Internal error" }]
}

const server = createServer(async (request, response) => {
  const [status, body] = await route(request).catch(failed)
  response.writeHead(status, { "content-type": "application/json" }).end(`${JSON.stringify(body)}\n`)
})

server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  app.log.info(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`)
})

async function stop() {
  server.close()
  await app.stop()
  server.closeAllConnections()
}

process.once("SIGINT", stop).once("SIGTERM", stop)
