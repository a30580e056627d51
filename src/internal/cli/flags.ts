import * as Flag from "effect/cli/Flag"

export const toggle = (name: string, description: string) =>
  Flag.Boolean(name).pipe(Flag.withDescription(description), Flag.withDefault(false))

export const optional = <A>(flag: Flag.Flag<A>, description: string) =>
  flag.pipe(Flag.withDescription(description), Flag.withDefault(undefined))

/** The process as it was started, before `--root` and `.env` changed it. */
export const startedWith = { cwd: process.cwd(), env: { ...process.env } }

export const jsonFlag = toggle("json", "Print JSON")
