/** What a thread has of the process, and would lose or leak when it ends: its console and its child processes. */
import * as Effect from "effect/Effect"
import type { ChildProcess } from "node:child_process"
import { subscribe } from "node:diagnostics_channel"
import type { Printed } from "../protocol.ts"

/**
 * Sends each write to the main thread at once. Node sends one and keeps the rest until the thread's event loop turns,
 * so a thread that blocked and was terminated would lose the very lines that say why.
 */
export const forwardConsole = (send: (printed: Printed) => void): void => {
  for (const stream of ["stdout", "stderr"] as const) {
    process[stream]._writev = (chunks, done) => {
      for (const { chunk, encoding } of chunks) send({ _tag: "Printed", stream, chunk, encoding })
      done()
    }
  }
}

/**
 * Only the thread that started a child process can collect its exit status, and one that exits later stays a zombie.
 * Returns a function that waits for the children that have been sent a signal, and kills them after `patience` ms.
 */
export const watchChildren = (): ((patience: number) => Effect.Effect<void>) => {
  const children = new Set<ChildProcess>()
  subscribe("child_process", (message) => {
    const child = (message as { readonly process: ChildProcess }).process
    children.add(child)
    // One that could not be started has a "close" and no "exit".
    for (const event of ["exit", "close"]) child.once(event, () => children.delete(child))
  })
  const signalled = () => Array.from(children).filter((child) => child.killed)
  const exited = Effect.promise(() =>
    Promise.all(signalled().map((child) => new Promise((resolve) => child.once("exit", resolve))))
  )
  const kill = Effect.sync(() => signalled().forEach((child) => child.kill("SIGKILL")))
  return (patience) =>
    Effect.asVoid(Effect.timeoutOrElse(exited, { duration: patience, orElse: () => Effect.andThen(kill, exited) }))
}
