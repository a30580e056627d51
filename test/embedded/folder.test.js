import { realpathSync } from "node:fs"
import { join } from "node:path"
import { expect, it, vi } from "vitest"
import { prepareFolder } from "#internal/embedded/launch.js"
import { defer, tempFolder } from "../support/index.js"

it("gives a folder one path however its case is written, on a file system that ignores case", () => {
  const parent = tempFolder()
  // As on Windows, where only the system's own call returns the case that the folder was made with.
  const native = vi.spyOn(realpathSync, "native").mockImplementation((path) => path.replace(/jobs$/i, "Jobs"))
  defer(() => native.mockRestore())
  for (const name of ["Jobs", "JOBS"]) expect(prepareFolder(join(parent, name))).toBe(join(parent, "Jobs"))
})
