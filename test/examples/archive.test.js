import { createHash } from "node:crypto"
import { readdirSync, readFileSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { gunzipSync } from "node:zlib"
import { describe, expect, it } from "vitest"
import { connect as connectEmbedded, openDatabase } from "../embedded/support.js"
import {
  connect,
  embeddedFolder,
  freshDatabase,
  needs,
  root,
  run,
  startNode,
  tempFolder,
  writeFiles
} from "../support/index.js"
import { builtRelease } from "../support/release.js"

const main = join(root, "examples/archive/main.js")
const killer = new URL("fixtures/killAtProgress.js", import.meta.url).href
const sha256 = (text) => createHash("sha256").update(text).digest("hex")

const start = (cwd, folder, url, script = main, execArgv = []) =>
  startNode(script, [folder], { cwd, execArgv, ipc: false, env: { DATABASE_URL: url } })

const cases = ["embedded", "postgres", "embedded, begun by 0.1.0"]

describe.for(cases)("the archive example on %s", (kind) => {
  it.runIf(kind !== "postgres" || needs("postgres"))(
    "finishes after kill -9 with each file recorded once, and a dangling link in the dead-letter queue",
    async () => {
      const files = Object.fromEntries(
        Array.from({ length: 300 }, (_, n) => [`part ${n % 7}/${n}.txt`, `line ${n}\n`.repeat(n * 20)])
      )
      const [cwd, folder] = [tempFolder(), tempFolder(files)]
      symlinkSync("nowhere", join(folder, "dangling"))
      const url = kind === "postgres" ? await freshDatabase() : undefined
      if (kind === "embedded") embeddedFolder(join(cwd, ".millrace"))

      const begins = kind.endsWith("0.1.0") ? join(await builtRelease("0.1.0"), "examples/archive/main.js") : main
      expect(await start(cwd, folder, url, begins, ["--import", killer]).exited).toMatchObject({ signal: "SIGKILL" })
      const client = url ? await connect(url) : await connectEmbedded(await openDatabase(join(cwd, ".millrace")))
      const rows = async (sql) => (await client.query(sql)).rows
      expect((await rows("select from archived_files")).length).toBeLessThan(300)

      const { code, stdout } = await start(cwd, folder, url).exited
      expect(code).toBe(0)
      expect(stdout).toMatch(/301 known from an earlier run/)
      expect(stdout).toMatch(/301\/301\nArchived 300 files/)
      expect(stdout).toMatch(/1 file in the dead-letter queue\n {2}dangling: .*no such file/)

      const recorded = await rows("select path, sha256 from archived_files")
      expect(Object.fromEntries(recorded.map((row) => [row.path, row.sha256]))).toEqual(
        Object.fromEntries(Object.entries(files).map(([name, text]) => [join(folder, name), sha256(text)]))
      )
      expect(await rows("select state, count(*)::int, max(attempts) from millrace.jobs group by 1 order by 1")).toEqual(
        [
          { state: "completed", count: 300, max: 1 },
          { state: "dead", count: 1, max: 1 }
        ]
      )
      const output = join(cwd, ".millrace/archive")
      const copies = readdirSync(output)
      expect(copies).toHaveLength(300)
      for (const name of copies) expect(`${sha256(gunzipSync(readFileSync(join(output, name))))}.gz`).toBe(name)
    }
  )
})

describe("the archive example", () => {
  it.runIf(needs("postgres"))("shows odd names as text, skips a pipe, and archives a changed file again", async () => {
    const [cwd, folder] = [tempFolder(), tempFolder({ 'it\'s "odd",\n{é}\\': "one" })]
    symlinkSync("nowhere", join(folder, "\u001b[2J\nArchived\u202e"))
    await run("mkfifo", [join(folder, "pipe")])
    const url = await freshDatabase()

    const { stdout, stderr } = await start(cwd, folder, url).exited
    expect(stdout).toContain("Archived 1 file:")
    expect(stdout).toContain("  \\u{1b}[2J\\u{a}Archived\\u{202e}: ")
    expect(stdout).toMatch(/pipe: .*not a regular file/)
    for (const raw of ["\u001b", "\u202e"]) expect(stdout + stderr).not.toContain(raw)

    writeFiles(folder, { 'it\'s "odd",\n{é}\\': "one, two" })
    await start(cwd, folder, url).exited
    const { rows } = await (await connect(url)).query("select sha256 from archived_files")
    expect(rows).toEqual([{ sha256: sha256("one, two") }])
  })

  it("says so in one line when the folder does not exist", async () => {
    const cwd = tempFolder()
    const { code, stderr } = await start(cwd, join(cwd, "absent")).exited
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^Cannot archive: .*absent'\n$/)])
  })
})
