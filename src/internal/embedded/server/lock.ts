import { spawnSync } from "node:child_process"
import * as Fs from "node:fs"
import { files } from "../protocol.ts"

const { O_CREAT, O_NONBLOCK, O_RDWR } = Fs.constants

/** Flags that lock a file as it is opened, where there are any. Node passes them on but has no names for them. */
const lockingFlags: Partial<Record<NodeJS.Platform, number>> = {
  darwin: 0x20 | O_NONBLOCK, // O_EXLOCK
  win32: 0x1000_0000 // UV_FS_O_EXLOCK
}

const openLocked = (flags: number): number | undefined => {
  try {
    return Fs.openSync(files.lock, O_CREAT | O_RDWR | flags)
  } catch (error) {
    if (error instanceof Error && "code" in error && (error.code === "EAGAIN" || error.code === "EBUSY")) return
    throw error
  }
}

/** Node has no flock(2). The lock belongs to the open file, so it outlives the program that takes it for us. */
const openAndFlock = (): number | undefined => {
  const fd = Fs.openSync(files.lock, O_CREAT | O_RDWR)
  const flock = spawnSync("flock", ["-n", "3"], { stdio: ["ignore", "ignore", "pipe", fd], encoding: "utf8" })
  if (flock.error !== undefined) {
    throw new Error("the flock program, which locks the folder, cannot be run. Install util-linux, or use PostgreSQL.")
  }
  if (flock.status === 0) return fd
  if (flock.stderr === "") return undefined
  throw new Error(`the folder cannot be locked (${flock.stderr.trim()}). Use a folder on a local disk.`)
}

/** Takes the folder for the life of this process, however that ends. Answers false if another process has it. */
export const lockFolder = (): boolean => {
  const flags = lockingFlags[process.platform]
  const fd = flags === undefined ? openAndFlock() : openLocked(flags)
  if (fd === undefined) return false
  Fs.ftruncateSync(fd)
  Fs.writeSync(fd, `${process.pid}\n`)
  return true
}
