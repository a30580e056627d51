import { once } from "node:events"
import { connect, createServer } from "node:net"
import { defer } from "./cleanup.js"
import { matcher } from "./processes.js"
import { endsReply, statementReader } from "./wire.js"

/** A loopback TCP proxy in front of the server at `target`. Connect to its `url`, then make the network misbehave. */
export async function startProxy(target) {
  const proxy = new FaultyProxy(new URL(target))
  await proxy.listen()
  return proxy
}

class FaultyProxy {
  /** How many connections have arrived, refused ones included. */
  accepted = 0
  /** How many SQL statements clients have sent. */
  statements = 0
  #target
  #links = new Set()
  #watches = new Set()
  #mode = "forward"
  #delay = 0

  constructor(target) {
    this.#target = target
  }

  async listen() {
    const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => this.#accept(client))
    await once(server.listen(0, "127.0.0.1"), "listening")
    this.port = server.address().port
    this.url = Object.assign(new URL(this.#target), { host: `127.0.0.1:${this.port}` }).href
    this.close = defer(() => {
      this.drop()
      return new Promise((resolve) => server.close(resolve))
    })
  }

  /** How many connections are open. */
  get connections() {
    return this.#links.size
  }

  /** How many connections have sent LISTEN and are not stalled. */
  get listeners() {
    return [...this.#links].filter((link) => link.listens && !link.stalled).length
  }

  /** Stops forwarding, on new connections too, and leaves every socket open. */
  stall() {
    this.#mode = "stall"
    for (const link of this.#links) link.stalled = true
  }

  /** Stalls only the connections that have sent LISTEN so far. */
  stallListeners() {
    for (const link of this.#links) link.stalled ||= link.listens
  }

  /** Cuts every open connection. New ones work. */
  drop() {
    for (const link of this.#links) link.cut()
  }

  /** Cuts every open connection, and each new one as it arrives. */
  refuse() {
    this.#mode = "refuse"
    this.drop()
  }

  /** Ends a stall or a refusal, and delivers what was held. */
  resume() {
    this.#mode = "forward"
    for (const link of this.#links) link.resume()
  }

  /** Sends new connections to another server. */
  retarget(target) {
    this.#target = new URL(target)
  }

  /** Holds all traffic this long in each direction, so a round trip takes twice as much longer. */
  delay(milliseconds) {
    this.#delay = milliseconds
  }

  /** Gives the SQL of the next statement that contains a string, matches a RegExp or satisfies a function. */
  nextStatement(pattern) {
    return new Promise((resolve) => this.#watches.add({ matches: matcher(pattern), act: (_, sql) => resolve(sql) }))
  }

  /** Lets the next matching statement run, then cuts its connection in place of the reply. Resolves once it has. */
  dropReplyAfter(pattern) {
    return new Promise((resolve) => {
      this.#watches.add({ matches: matcher(pattern), act: (link, sql) => link.dropReply(() => resolve(sql)) })
    })
  }

  #accept(client) {
    this.accepted++
    if (this.#mode === "refuse") return void client.resetAndDestroy()
    const { hostname: host, port, protocol } = this.#target
    const server = connect({ host, port: Number(port || 5432), noDelay: true, allowHalfOpen: true })
    const link = new Link(client, server, {
      stalled: this.#mode === "stall",
      delay: () => this.#delay,
      onClose: () => this.#links.delete(link)
    })
    this.#links.add(link)
    if (!protocol.startsWith("postgres")) return
    const read = statementReader()
    client.on("data", (chunk) => read(chunk).forEach((sql) => this.#notice(link, sql)))
  }

  #notice(link, sql) {
    this.statements++
    link.listens ||= /^\s*listen\b/i.test(sql)
    for (const watch of this.#watches) {
      if (!watch.matches(sql)) continue
      this.#watches.delete(watch)
      watch.act(link, sql)
    }
  }
}

/** One client's connection. All that happens on it, closing included, passes through one queue in order. */
class Link {
  listens = false
  #queue = []
  #timer
  #onReplyDropped
  #sockets
  #options

  constructor(client, server, options) {
    this.stalled = options.stalled
    this.#sockets = [client, server]
    this.#options = options
    client.on("data", (chunk) => this.#pass(() => server.write(chunk)))
    server.on("data", (chunk) => {
      if (!this.#onReplyDropped) return this.#pass(() => client.write(chunk))
      if (!endsReply(chunk)) return
      this.cut()
      this.#onReplyDropped()
    })
    client.on("end", () => this.#pass(() => server.end()))
    server.on("end", () => this.#pass(() => client.end()))
    for (const socket of this.#sockets) {
      socket.on("error", () => this.#pass(() => this.cut()))
      socket.on("close", () => client.destroyed && server.destroyed && options.onClose())
    }
  }

  cut() {
    clearTimeout(this.#timer)
    this.#queue = []
    for (const socket of this.#sockets) socket.destroy()
    this.#options.onClose()
  }

  resume() {
    this.stalled = false
    this.#flush()
  }

  dropReply(onDropped) {
    this.#onReplyDropped = onDropped
  }

  #pass(deliver) {
    this.#queue.push({ deliver, due: performance.now() + this.#options.delay() })
    this.#flush()
  }

  #flush() {
    clearTimeout(this.#timer)
    while (!this.stalled && this.#queue.length > 0) {
      const wait = this.#queue[0].due - performance.now()
      if (wait > 0) {
        this.#timer = setTimeout(() => this.#flush(), wait)
        return
      }
      this.#queue.shift().deliver()
    }
  }
}
