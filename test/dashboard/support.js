import { Effect, Scope } from "effect"
import { MemoryStore } from "millrace"
import { Dashboard } from "millrace/dashboard"
import { once } from "node:events"
import { createServer } from "node:http"
import { open } from "../admin/support.js"
import { defer } from "../support/index.js"

export const token = "a-token-for-these-tests"

/** Serves a request listener on loopback, and gives its origin. */
export async function listen(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1")
  await once(server, "listening")
  defer(() => void server.close().closeAllConnections())
  return `http://127.0.0.1:${server.address().port}`
}

/** A store with a dashboard on it. `wrap` puts middleware before the handler. */
export async function serve({ store = MemoryStore.layer, wrap = (handler) => handler, ...options } = {}) {
  const opened = await open(store)
  const make = Dashboard.makeHandler({ auth: { token }, ...options })
  const origin = await listen(wrap(await opened.run(Effect.provideService(make, Scope.Scope, opened.runtime.scope))))
  const url = origin + (options.prefix ?? "")

  const call = async (method, path, { body, headers = { authorization: `Bearer ${token}` } } = {}) => {
    const response = await fetch(`${url}/api${path}`, {
      method,
      headers: { "content-type": "application/json", ...headers },
      ...(body && { body: JSON.stringify(body) })
    })
    const text = await response.text()
    return { status: response.status, headers: response.headers, body: text === "" ? undefined : JSON.parse(text) }
  }
  return { ...opened, origin, url, call }
}
