import { AsyncLocalStorage } from "node:async_hooks"
import { spawn } from "node:child_process"

const scopes = new AsyncLocalStorage()
const outermost = { open: true, cleanups: [] }

/**
 * Runs `cleanup` when the current test ends or, outside a test, when the file does; last registered, first run.
 * Returns a function that runs it early. Either way it runs once.
 */
export function defer(cleanup) {
  const current = scopes.getStore()
  let result
  const once = () => (result ??= Promise.resolve().then(cleanup))
  const scope = current?.open ? current : outermost
  scope.cleanups.push(once)
  return once
}

/** Runs `body`, then everything deferred inside it. Every test runs in one of these; a script opens its own. */
export async function scoped(body) {
  const scope = { open: true, cleanups: [] }
  try {
    return await scopes.run(scope, body)
  } finally {
    scope.open = false
    await unwind(scope)
  }
}

/** Ties `fn` to the current scope: what it defers lasts as long as that, whoever calls it later. */
export const inThisScope = (fn) => AsyncLocalStorage.bind(fn)

/** Runs everything deferred outside any scope. */
export const cleanUp = () => unwind(outermost)

async function unwind({ cleanups }) {
  const errors = []
  while (cleanups.length > 0) {
    const cleanup = cleanups.pop()
    await cleanup().catch((error) => errors.push(error))
  }
  if (errors.length > 0) throw new AggregateError(errors, `Cleaning up failed: ${errors[0]}`)
}

/** Keeps the script that follows each number, forgets it when the number comes alone, and at the end runs those left. */
const watch = `
  last=0
  while read -r n script; do
    if [ -n "$script" ]; then last=$n; eval "script_$n=\\$script"; else unset "script_$n"; fi
  done
  while [ "$last" -gt 0 ]; do
    eval "script=\\$script_$last"
    if [ -n "$script" ]; then eval "$script" & fi
    last=$((last - 1))
  done`

let watcher
let watched = 0

/**
 * Runs a line of shell if this process ends, even by SIGKILL, before the returned function is called.
 * The watcher waits on a pipe, which the system closes when we die, and is detached so that Ctrl-C misses it.
 */
export function ifAbandoned(script, ...args) {
  if (!watcher) {
    watcher = spawn("/bin/sh", ["-c", watch], { detached: true, stdio: ["pipe", "ignore", "ignore"] })
    watcher.unref()
    watcher.stdin.unref()
  }
  const n = ++watched
  const quoted = args.map((arg) => `'${arg.replaceAll("'", "'\\''")}'`)
  watcher.stdin.write(`${n} set -- ${quoted.join(" ")}; ${script}\n`)
  return () => void watcher.stdin.write(`${n}\n`)
}
