import { execFileSync } from "node:child_process"
import { existsSync, readdirSync } from "node:fs"
import { createServer } from "node:net"
import { delimiter, dirname, join } from "node:path"

const debianPostgres = "/usr/lib/postgresql"

/** The full path of the first of these programs that is installed. */
export function findProgram(...names) {
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"]
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find((path) => existsSync(path))
}

/** The folder that holds `initdb` and `postgres`: MILLRACE_TEST_POSTGRES_BIN, else on PATH, else Debian's newest. */
export function findPostgres() {
  if (process.env.MILLRACE_TEST_POSTGRES_BIN) return process.env.MILLRACE_TEST_POSTGRES_BIN
  const onPath = findProgram("initdb")
  if (onPath) return dirname(onPath)
  const versions = existsSync(debianPostgres) ? readdirSync(debianPostgres) : []
  return versions
    .toSorted((a, b) => Number(b) - Number(a))
    .map((version) => join(debianPostgres, version, "bin"))
    .find((folder) => existsSync(join(folder, "initdb")))
}

/** The headless shell comes first: it opens a page with no window round it, for a fraction of the work. */
export const findChromium = () =>
  process.env.MILLRACE_TEST_CHROMIUM ||
  findProgram("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")

/** Options for Playwright's `chromium.launch`: the machine's browser, kept off the network. */
export const chromiumOptions = () => ({
  executablePath: findChromium(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
})

/** `{ uid, gid }` for a server that refuses to run as root; empty for anyone else. */
export function unprivileged() {
  if (process.getuid() !== 0) return {}
  const id = (flag) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }))
  return { uid: id("-u"), gid: id("-g") }
}

/**
 * A loopback port that nothing listens on. It lies below the range from which the system numbers outgoing
 * connections, so none of those can take it while its server is starting or stopped.
 */
export async function freePort() {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 22_000)
    const free = await new Promise((resolve, reject) => {
      const server = createServer()
      server.once("error", (error) => (error.code === "EADDRINUSE" ? resolve(false) : reject(error)))
      server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)))
    })
    if (free) return port
  }
}
