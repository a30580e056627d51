/** Opens PGlite so that a commit is on the disk before it is answered. This reaches into PGlite: keep it pinned. */
import { PGlite } from "@electric-sql/pglite"
import { NodeFS } from "@electric-sql/pglite/nodefs"
import * as Fs from "node:fs"
import * as Path from "node:path"
import { files } from "../protocol.ts"

/** The PostgreSQL inside the pinned PGlite. Each major version has a format of its own on disk. */
const major = "19"

const settings = [
  // Emscripten answers fdatasync, the default, without doing anything.
  "wal_sync_method=fsync",
  "shared_buffers=16MB",
  "min_wal_size=32MB",
  "max_wal_size=64MB",
  // Statements' errors go to their clients. In the log they would put users' data, and fill the disk.
  "log_min_messages=fatal",
  "log_min_error_statement=panic"
]

const startParams = [
  ...PGlite.defaultStartParams.filter((parameter) => parameter !== "-F"),
  ...settings.flatMap((setting) => ["-c", setting])
]

interface EmscriptenNodeFs {
  readonly stream_ops: { fsync?: (stream: { readonly nfd: number }) => number }
  readonly tryFSOperation: (operation: () => void) => void
}

/** Emscripten's file system ignores fsync unless it is given a handler. */
class DurableFs extends NodeFS {
  constructor(path: string) {
    super(path)
    // Left relative, the path cannot lead into a new folder that has taken the place of this server's.
    this.rootDir = path
  }

  override async init(...args: Parameters<NodeFS["init"]>) {
    const { emscriptenOpts } = await super.init(...args)
    const addFsync = (module: object) => {
      const nodeFs: EmscriptenNodeFs = Reflect.get(module, "NODEFS")
      nodeFs.stream_ops.fsync = (stream) => {
        if (canFlush(stream.nfd)) nodeFs.tryFSOperation(() => Fs.fsyncSync(stream.nfd))
        return 0
      }
    }
    return { emscriptenOpts: { ...emscriptenOpts, preRun: [...(emscriptenOpts.preRun ?? []), addFsync] } }
  }
}

/** Windows cannot flush a folder. */
const canFlush = (fd: number): boolean => process.platform !== "win32" || Fs.fstatSync(fd).isFile()

/** Several at a time: the file system then commits them together, which on a busy disk saves seconds. */
const flushAll = async (paths: ReadonlyArray<string>): Promise<void> => {
  const remaining = paths.values()
  const flushRemaining = async () => {
    for (const path of remaining) {
      const file = await Fs.promises.open(path, Fs.statSync(path).isFile() ? "r+" : "r")
      if (canFlush(file.fd)) await file.sync()
      await file.close()
    }
  }
  await Promise.all(Array.from({ length: 16 }, flushRemaining))
}

/** Builds the database under another name, so that a kill halfway leaves nothing that could pass for one. */
export const initialise = async (): Promise<void> => {
  const draft = `${files.data}.new`
  Fs.rmSync(draft, { recursive: true, force: true })
  const pglite = await PGlite.create({ fs: new DurableFs(draft), startParams: [...startParams, "-F"] })
  await pglite.close()
  const names = Fs.readdirSync(draft, { recursive: true, encoding: "utf8" })
  await flushAll([draft, ...names.map((name) => Path.join(draft, name))])
  Fs.renameSync(draft, files.data)
  await flushAll([".", ".."])
}

/** PGlite would write a new database over one whose version file is missing. */
const checkVersion = (): void => {
  const path = Path.join(files.data, "PG_VERSION")
  if (!Fs.existsSync(path)) {
    throw new Error(`${path} is missing. Nothing was changed: restore the folder, or move it away to start afresh.`)
  }
  const found = Fs.readFileSync(path, "utf8").trim()
  if (found !== major) {
    throw new Error(
      `it was made by PostgreSQL ${found}, and this release of Millrace embeds PostgreSQL ${major}. Nothing was ` +
        "changed: finish its jobs with the release that made it, or move the folder away to start afresh."
    )
  }
}

export const openPglite = async (): Promise<PGlite> => {
  checkVersion()
  const onStderr = (text: string) => {
    Fs.writeSync(2, `${text}\n`)
    return false
  }
  return PGlite.create({ fs: new DurableFs(files.data), startParams, onStderr }).catch((cause) => {
    throw new Error(`PostgreSQL did not start. Its reason is in ${files.log}.`, { cause })
  })
}
