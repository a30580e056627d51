import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { randomUUID } from "node:crypto"
import { open, unlink } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { deserialize, serialize } from "node:v8"
import { messageOf } from "../jobFiles/error.ts"
import { CommandError } from "./output.ts"

/** A list that is kept on disk until its scope closes. */
interface Spool<A> {
  readonly add: (item: A) => Effect.Effect<void, CommandError>
  readonly all: Stream.Stream<A, CommandError>
}

const onDisk = <A>(operation: () => Promise<A>) =>
  Effect.tryPromise({
    try: operation,
    catch: (error) => new CommandError({ message: `Cannot use a temporary file in ${tmpdir()}: ${messageOf(error)}` })
  })

/** The file has no name once it is open, so even a killed process leaves no payloads behind. */
const openNameless = async () => {
  const path = join(tmpdir(), `millrace-${randomUUID()}`)
  const file = await open(path, "ax+", 0o600)
  await unlink(path)
  return file
}

export const makeSpool = Effect.fnUntraced(function* <A>() {
  const file = yield* Effect.acquireRelease(onDisk(openNameless), (opened) => Effect.promise(() => opened.close()))
  const places: Array<{ readonly position: number; readonly length: number }> = []
  let end = 0
  const spool: Spool<A> = {
    add: (item) =>
      onDisk(async () => {
        const bytes = serialize(item)
        await file.appendFile(bytes)
        places.push({ position: end, length: bytes.length })
        end += bytes.length
      }),
    all: Stream.mapEffect(Stream.fromIterable(places, { chunkSize: 1 }), ({ position, length }) =>
      onDisk(async (): Promise<A> => deserialize((await file.read(Buffer.alloc(length), 0, length, position)).buffer))
    )
  }
  return spool
})
