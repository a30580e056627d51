import { createServer } from "node:http"
import { start } from "millrace/app"

const app = await start({ root: import.meta.dirname })

async function route({ method, url }) {
  if (method === "GET" && url === "/") return [200, { ok: true }]
  if (method === "POST" && url === "/primes") return [202, await app.queue.push("count-primes", { ms: 2000 })]
  if (method === "GET" && url.startsWith("/primes/")) return [200, await app.queue.wait(url.slice("/primes/".length))]
  return [404, { error: "Not found" }]
}

function failed(error) {
  if (error.state === "not-found") return [404, { error: "No such job" }]
  app.log.error(error)
  return [500, { error: "Internal error" }]
}

const server = createServer(async (request, response) => {
  const [status, body] = await route(request).catch(failed)
  response.writeHead(status, { "content-type": "application/json" }).end(`${JSON.stringify(body)}\n`)
})

server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  app.log.info(`Listening on http://127.0.0.1:${server.address().port}`)
})

async function stop() {
  server.close()
  await app.stop()
  server.closeAllConnections()
}

process.once("SIGINT", stop).once("SIGTERM", stop)
