import { spawn } from "node:child_process"
import { EventEmitter } from "node:events"
import { createInterface } from "node:readline"
import { fileURLToPath } from "node:url"
import { defer, ifAbandoned } from "./cleanup.js"

/** Starts a script (a path or a file URL) on the Node that runs the tests, with an IPC channel for `process.send`. */
export function startNode(script, args = [], { execArgv = [], ...options } = {}) {
  const path = script instanceof URL ? fileURLToPath(script) : script
  return startProcess(process.execPath, [...execArgv, path, ...args], { ipc: true, ...options })
}

/** Runs a script to its end. Gives `{ code, signal, stdout, stderr }`. */
export const runNode = (script, args, options) => startNode(script, args, { ipc: false, input: "", ...options }).exited

/** Runs a program to its end and gives its standard output. Fails, with all that it printed, unless it exits with 0. */
export async function run(command, args, options) {
  const child = startProcess(command, args, { input: "", ...options })
  const { code, signal, stdout } = await child.exited
  if (code !== 0) throw new Error(`${command} ${args.join(" ")} ended with ${signal ?? code}:\n${child.output}`)
  return stdout
}

/**
 * Starts a program in a process group of its own, which gets `stopSignal` at clean-up.
 * `env` adds to this process's variables (`undefined` removes one), `input` is the whole of standard input, and
 * other options are those of `spawn`.
 */
export function startProcess(command, args = [], { env, input, ipc = false, stopSignal = "SIGKILL", ...options } = {}) {
  const subprocess = spawn(command, args, {
    env: { ...process.env, ...env },
    stdio: ["pipe", "pipe", "pipe", ...(ipc ? ["ipc"] : [])],
    detached: true,
    ...options
  })
  // A program may exit without reading its input.
  subprocess.stdin.on("error", () => {})
  if (input !== undefined) subprocess.stdin.end(input)
  const child = new Child(subprocess)
  if (child.pid === undefined) return child

  const dismiss = ifAbandoned('kill -s "$1" -- "-$2"', stopSignal.replace("SIG", ""), String(child.pid))
  subprocess.once("close", dismiss)
  defer(() => {
    child.killGroup(stopSignal)
    return child.exited
  })
  return child
}

class Child {
  stdout = ""
  stderr = ""
  /** Every line so far, of both streams. */
  lines = []
  /** Every IPC message so far. */
  messages = []
  #changes = new EventEmitter().setMaxListeners(0)
  #closed = false

  constructor(subprocess) {
    this.process = subprocess
    this.pid = subprocess.pid
    for (const stream of ["stdout", "stderr"]) {
      subprocess[stream].setEncoding("utf8").on("data", (text) => (this[stream] += text))
      createInterface({ input: subprocess[stream] }).on("line", (line) => this.#record(this.lines, line))
    }
    subprocess.on("message", (message) => this.#record(this.messages, message))
    /** Gives `{ code, signal, stdout, stderr }` once the process has ended and its output is read. */
    this.exited = new Promise((resolve, reject) => {
      subprocess.on("error", reject)
      subprocess.on("close", (code, signal) => {
        this.#closed = true
        this.#changes.emit("change")
        resolve({ code, signal, stdout: this.stdout, stderr: this.stderr })
      })
    })
  }

  get output() {
    return this.lines.join("\n")
  }

  get running() {
    return this.process.exitCode === null && this.process.signalCode === null
  }

  /** The first line, past or future, that contains a string, matches a RegExp or satisfies a function. */
  waitForLine(pattern, options) {
    return this.#waitFor(this.lines, matcher(pattern), `a line matching ${pattern}`, options)
  }

  /** The first IPC message, past or future, that satisfies a function, or is (or has as its `type`) a string. */
  waitForMessage(expected = () => true, options) {
    const matches = typeof expected === "function" ? expected : (message) => (message?.type ?? message) === expected
    return this.#waitFor(this.messages, matches, `a message matching ${expected}`, options)
  }

  send(message) {
    this.process.send(message)
  }

  /** Sends a signal that should end the process, and waits until it has. */
  kill(signal = "SIGKILL") {
    this.process.kill(signal)
    return this.exited
  }

  /** Signals the process and those that it started, as a terminal does for Ctrl-C. */
  killGroup(signal) {
    try {
      if (!this.#closed) process.kill(-this.pid, signal)
    } catch (error) {
      if (error.code !== "ESRCH") throw error
    }
  }

  freeze() {
    this.process.kill("SIGSTOP")
  }

  thaw() {
    this.process.kill("SIGCONT")
  }

  #record(list, item) {
    list.push(item)
    this.#changes.emit("change")
  }

  #waitFor(list, matches, what, { timeout = 30_000 } = {}) {
    return new Promise((resolve, reject) => {
      let next = 0
      const finish = (settle, value) => {
        clearTimeout(timer)
        this.#changes.off("change", check)
        settle(value)
      }
      const fail = (why) => finish(reject, new Error(`Waited for ${what}, but ${why}. It printed:\n${this.output}`))
      const check = () => {
        for (; next < list.length; next++) if (matches(list[next])) return finish(resolve, list[next])
        if (this.#closed) fail(`the process ended with ${this.process.signalCode ?? this.process.exitCode}`)
      }
      const timer = setTimeout(fail, timeout, `the process gave none in ${timeout} ms`)
      this.#changes.on("change", check)
      check()
    })
  }
}

export function matcher(pattern) {
  if (typeof pattern === "function") return pattern
  return (text) => (typeof pattern === "string" ? text.includes(pattern) : pattern.test(text))
}
