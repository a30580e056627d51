import * as Fs from "node:fs"
import * as Net from "node:net"
import * as Os from "node:os"
import * as Path from "node:path"
import { files, windowsPipe } from "./protocol.ts"

/** macOS has room for 104 bytes and Linux for 108, with the closing NUL. Node 20 silently truncates a longer path. */
const fits = (path: string): boolean => Buffer.byteLength(path) < 104

/** Connects a socket to the folder's server, through a short-lived link if the folder's path is too long. */
export const dial = (socket: Net.Socket, directory: string): void => {
  const connect = (path: string) => Reflect.apply(Net.Socket.prototype.connect, socket, [{ path }])
  const direct = windowsPipe(directory) ?? Path.join(directory, files.socket)
  if (fits(direct)) return connect(direct)

  const parent = fits(Path.join(Os.tmpdir(), "millrace-XXXXXX", "link")) ? Os.tmpdir() : "/tmp"
  const folder = Fs.mkdtempSync(Path.join(parent, "millrace-"))
  const remove = () => Fs.rmSync(folder, { recursive: true, force: true })
  socket.once("connect", remove).once("close", remove)
  Fs.symlinkSync(direct, Path.join(folder, "link"))
  connect(Path.join(folder, "link"))
}

/** A socket that a driver can be given at once, and that connects when the server is `ready`. */
export const deferredSocket = (directory: string, ready: Promise<void>): Net.Socket => {
  const socket = new Net.Socket()
  // Effect's driver writes straight away, and node-postgres first calls `connect` with a host and a port.
  socket.cork()
  socket.connect = () => socket
  ready
    .then(() => {
      if (socket.destroyed) return
      dial(socket, directory)
      socket.uncork()
    })
    .catch((error: Error) => socket.destroy(error))
  return socket
}
