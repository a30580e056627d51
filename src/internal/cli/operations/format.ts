/** Texts and times as the cells of a table show them. */
import * as DateTime from "effect/DateTime"
import { relative } from "../../admin/words.ts"

export const clip = (text: string) => (text.length > 80 ? `${text.slice(0, 79)}…` : text)

export const fromNow = (time: DateTime.Utc, now: DateTime.Utc): string =>
  relative(DateTime.toEpochMillis(time), DateTime.toEpochMillis(now))

export const exactly = (time: DateTime.Utc, now: DateTime.Utc): string =>
  `${DateTime.formatIso(time)} (${fromNow(time, now)})`
