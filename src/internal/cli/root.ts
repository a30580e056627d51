/** The global flag `--root`. */
import * as Flag from "effect/cli/Flag"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as Effect from "effect/Effect"
import { parseArgs } from "node:util"
import { messageOf, refusal } from "../jobFiles/error.ts"
import { optional } from "./define.ts"

/** The process as it was started, before `--root` and `.env` changed it. */
export const startedWith = { cwd: process.cwd(), env: { ...process.env } }

export const Root = GlobalFlag.Setting("root")({
  flag: optional(Flag.String("root"), "Run as if started in this folder")
})

/** Runs before the other flags are parsed, since that folder's `.env` configures the layers that the parser runs in. */
export const enterRoot = Effect.suspend(() => {
  const { root } = parseArgs({ options: { root: { type: "string" } }, strict: false }).values
  if (typeof root !== "string") return Effect.void
  return Effect.try({
    try: () => process.chdir(root),
    catch: (error) => refusal(`--root ${root} cannot be used: ${messageOf(error)}`)
  })
})
