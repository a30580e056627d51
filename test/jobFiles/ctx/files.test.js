import { makeFiles } from "#internal/jobFiles/ctx/files.js"
import { createReadStream, existsSync, linkSync, readdirSync, readFileSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { tempFolder } from "../../support/index.js"

function setUp(content = {}) {
  const folder = tempFolder({ "private/secret.txt": "secret", "storage-old/a.txt": "old", ...content })
  const controller = new AbortController()
  const root = join(folder, "storage")
  return { folder, root, controller, files: makeFiles(root, controller.signal) }
}

describe("files", () => {
  it("writes, reads, lists and deletes, creating folders on the way", async () => {
    const { files } = setUp()
    expect(await files.list()).toEqual([])
    await files.write("reports/2030/été.txt", "héllo")
    await files.write("..dots", new Uint8Array([0, 255]))
    expect(await files.read("reports/2030/été.txt", "utf8")).toBe("héllo")
    expect(await files.read("..dots")).toEqual(Buffer.from([0, 255]))
    expect(await files.list()).toEqual(["..dots", "reports/2030/été.txt"])
    expect(await files.list("reports/")).toEqual(["reports/2030/été.txt"])
    expect([await files.exists("..dots"), await files.delete("..dots")]).toEqual([true, true])
    expect([await files.exists("..dots"), await files.delete("..dots")]).toEqual([false, false])
    await expect(files.read("..dots")).rejects.toMatchObject({ code: "ENOENT" })
  })

  it("rejects when a stream fails before it is read", async () => {
    const { files, folder } = setUp()
    const missing = createReadStream(join(folder, "missing"))
    await expect(files.write("a.txt", missing)).rejects.toMatchObject({ code: "ENOENT", path: missing.path })
    expect(await files.list()).toEqual([])
  })

  it("keeps the old content when a write fails halfway", async () => {
    const { files, root } = setUp({ "storage/a.txt": "old" })
    async function* broken() {
      yield "new"
      throw new Error("the source broke")
    }
    await expect(files.write("a.txt", broken())).rejects.toThrow("the source broke")
    expect(await files.read("a.txt", "utf8")).toBe("old")
    expect(readdirSync(root)).toEqual(["a.txt"])
  })

  it("refuses every path that leads outside its root, links included", async () => {
    const { files, folder, root } = setUp({ "storage/a.txt": "a" })
    symlinkSync("../private", join(root, "folder-link"))
    symlinkSync("../private/secret.txt", join(root, "file-link"))
    symlinkSync("../private/new.txt", join(root, "dangling"))
    symlinkSync("dangling", join(root, "chain"))
    const paths = ["..", "../private/secret.txt", "x/../../private/secret.txt", "../storage-old/a.txt"]
    paths.push(join(folder, "private/secret.txt"), "folder-link/secret.txt", "folder-link/new/deep.txt")
    paths.push("folder-link", "file-link", "dangling", "chain")
    for (const path of paths) {
      for (const call of ["read", "list", "exists", "delete"]) {
        await expect(files[call](path), `${call} ${path}`).rejects.toThrow("leads outside files.root")
      }
      await expect(files.write(path, "x"), `write ${path}`).rejects.toThrow("leads outside files.root")
    }
    expect(await files.list()).toEqual(["a.txt"])
    expect(readdirSync(join(folder, "private"))).toEqual(["secret.txt"])
    expect(readFileSync(join(folder, "private/secret.txt"), "utf8")).toBe("secret")
  })

  it("deletes no outside link that points back in, and writes through no hard link", async () => {
    const { files, folder, root } = setUp({ "storage/a.txt": "a" })
    symlinkSync("../private", join(root, "out"))
    symlinkSync("../storage/a.txt", join(folder, "private/back"))
    await expect(files.delete("out/back")).rejects.toThrow("leads outside files.root")
    linkSync(join(folder, "private/secret.txt"), join(root, "hard"))
    await files.write("hard", "changed")
    expect(readFileSync(join(folder, "private/secret.txt"), "utf8")).toBe("secret")
  })

  it("follows links that stay inside, also when the root is one", async () => {
    const { files, folder, root } = setUp({ "volume/a.txt": "a" })
    symlinkSync("volume", root)
    symlinkSync("a.txt", join(folder, "volume/latest"))
    expect(await files.read("latest", "utf8")).toBe("a")
    expect(await files.list()).toEqual(["a.txt", "latest"])
    await files.delete("latest")
    expect(await files.list()).toEqual(["a.txt"])
  })

  it("says so when given a folder or no path", async () => {
    const { files, root } = setUp()
    await expect(files.write("", "x")).rejects.toThrow("is a folder")
    await expect(files.read(undefined)).rejects.toThrow("undefined is not a path")
    expect(existsSync(root)).toBe(false)
  })
})
