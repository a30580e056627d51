import { execFileSync } from "node:child_process"
import { cpSync, existsSync, mkdtempSync, readFileSync, renameSync } from "node:fs"
import { join } from "node:path"
import { root, tempFolder } from "./folders.js"

export const serverPid = (folder) => Number(readFileSync(join(folder, "server.lock"), "utf8"))

export function isRunning(pid) {
  try {
    process.kill(pid, 0)
    // A container may have no init to collect an orphan that has ended.
    return !existsSync("/proc") || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"))
  } catch {
    return false
  }
}

/**
 * Puts an embedded database with an empty store in a folder, and returns the folder. To create one takes seconds, so a
 * test run does that once and copies it. Outside a test run the folder is left for its server to fill.
 */
export function embeddedFolder(folder = tempFolder()) {
  const shared = process.env.MILLRACE_TEST_SHARED_FOLDER
  if (!shared) return folder
  const template = join(shared, "pgdata")
  if (!existsSync(template)) {
    const cwd = mkdtempSync(join(shared, "draft-"))
    execFileSync(process.execPath, [join(root, "test/support/embeddedTemplate.js")], { cwd })
    try {
      renameSync(join(cwd, "pgdata"), template)
    } catch (error) {
      // Another test file may have got there first.
      if (!existsSync(template)) throw error
    }
  }
  cpSync(template, join(folder, "pgdata"), { recursive: true })
  return folder
}
