import { existsSync, readdirSync, readFileSync } from "node:fs"

const ticksPerSecond = 100

/** Milliseconds on a monotonic clock that all processes of a machine share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6

/** CPU time used so far by this process, and by a server with its children, living or not (NaN without /proc). */
export function cpuSeconds(serverPid) {
  const { user, system } = process.cpuUsage()
  return { own: (user + system) / 1e6, server: existsSync("/proc") ? familyTicks(serverPid) / ticksPerSecond : NaN }
}

/** This process's peak resident size. On Linux `maxRSS` starts from the parent's, so /proc is asked instead. */
export function peakMegabytes() {
  if (!existsSync("/proc")) return process.resourceUsage().maxRSS / 1024
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]) / 1024
}

function familyTicks(pid) {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map(readStat)
    .filter((stat) => stat?.pid === pid || stat?.parent === pid)
    .reduce((sum, stat) => sum + stat.ticks, 0)
}

function readStat(pid) {
  try {
    // The fields of proc_pid_stat(5) that follow the command's name, which may hold spaces.
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").map(Number)
    return { pid: Number(pid), parent: fields[1], ticks: fields[11] + fields[12] + fields[13] + fields[14] }
  } catch {
    // The process ended after it was listed.
    return undefined
  }
}
