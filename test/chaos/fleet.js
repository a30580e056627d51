// The processes of a chaos run, each behind a proxy of its own.
import { startNode } from "../support/processes.js"
import { freePort } from "../support/programs.js"
import { startProxy } from "../support/proxy.js"
import { now } from "./journal.js"

class Member {
  /** The times at which a process could not act, and so could not keep to a rule either. */
  absences = []
  #script
  #args
  #env

  constructor(script, proxy, args, env) {
    this.proxy = proxy
    this.#script = new URL(script, import.meta.url)
    this.#args = args
    this.#env = env
  }

  async start() {
    this.child = startNode(this.#script, [this.proxy.url, ...this.#args, await freePort()], { env: this.#env })
    await this.child.waitForMessage("started", { timeout: 120_000 })
    return this
  }

  /** A process ends only when it is told to. */
  checkAlive() {
    if (!this.child.running) throw new Error(`A process ended by itself:\n${this.child.output}`)
  }

  async replace(signal) {
    const exited = this.child.kill(signal)
    if (signal !== "SIGKILL") await exited
    this.absences.push({ pid: this.child.pid, from: now(), to: Infinity })
    await exited
    await this.start()
  }

  async freezeWhile(wait) {
    const from = now()
    this.child.freeze()
    await wait()
    this.child.thaw()
    this.absences.push({ pid: this.child.pid, from, to: now() })
  }
}

export const startMembers = (count, script, url, env) =>
  Promise.all(
    Array.from({ length: count }, async (_, index) =>
      new Member(script, await startProxy(url), [index + 1], env).start()
    )
  )
