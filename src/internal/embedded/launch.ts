import { spawn } from "node:child_process"
import * as Fs from "node:fs"
import * as Path from "node:path"
import { fileURLToPath } from "node:url"
import { files, type Launch, type Report } from "./protocol.ts"

const serverPath = fileURLToPath(new URL("./server/main.js", import.meta.url))

/** Makes the folder if need be, hides it from git, and returns its real path. */
export const prepareFolder = (directory: string): string => {
  Fs.mkdirSync(directory, { recursive: true, mode: 0o700 })
  const present = Fs.readdirSync(directory)
  if (!present.includes(".gitignore")) {
    // In a folder that holds someone's own files, only ours are hidden.
    const ours = [".gitignore", `${files.data}*`, files.lock, files.log, files.socket].map((name) => `/${name}`)
    Fs.writeFileSync(Path.join(directory, ".gitignore"), `${(present.length === 0 ? ["*"] : ours).join("\n")}\n`)
  }
  // Only the native call gives a Windows path its true case, and the name of the server's pipe is made from it.
  return Fs.realpathSync.native(directory)
}

/** Starts a server on the folder and returns its report, or nothing if it was killed before it could make one. */
export const launch = (directory: string, options: Launch, signal: AbortSignal): Promise<Report | undefined> =>
  new Promise((resolve, reject) => {
    const logPath = Path.join(directory, files.log)
    const log = Fs.openSync(logPath, "a", 0o600)
    // Detached, the server has a session of its own, which no terminal's Ctrl-C reaches. The baseline compiler alone
    // starts sooner and needs a fraction of the memory. The application's preloads and debug ports are not for it.
    const server = spawn(process.execPath, ["--liftoff-only", serverPath, JSON.stringify(options)], {
      cwd: directory,
      detached: true,
      env: { ...process.env, NODE_OPTIONS: "" },
      stdio: ["ignore", "pipe", log],
      windowsHide: true
    })
    Fs.closeSync(log)

    const letGo = (report?: Report) => {
      signal.removeEventListener("abort", abort)
      server.stdout?.destroy()
      server.unref()
      resolve(report)
    }
    const abort = () => letGo()
    signal.addEventListener("abort", abort)

    let line = ""
    server.stdout?.setEncoding("utf8").on("data", (text: string) => {
      line += text
      if (line.endsWith("\n")) letGo(JSON.parse(line))
    })
    server.once("error", reject)
    server.once("close", (code) =>
      letGo(code === null ? undefined : { status: "failed", reason: `its server exited with ${code}. See ${logPath}.` })
    )
  })
