import { beforeCode, groupLength, joinedLengths, openEnded, varyingWord } from "../../admin.ts"
import { literal, startOf } from "../routines/fragments.ts"

const mask = (text: string): string => `regexp_replace((${text}) collate "C", ${literal(varyingWord)}, '#', 'g')`

const firstLine = `substring(${startOf("reason", groupLength)} from ${literal("^[^\\r\\n]*")})`

const joined = `regexp_replace(${startOf("reason", joinedLengths.before)}, ${literal("[ \\t\\r\\n]+")}, ' ', 'g')`

/**
 * The group of a row of `dead`. Its column `reason_group` has the first line with codes masked too. That is the group
 * of most rows, and spares them the patterns, which are slow.
 */
export const reasonGroup = `(case
  when reason_group ~ ${literal(openEnded)} then ${mask(startOf(joined, joinedLengths.after))}
  when reason_group ~ ${literal(`${beforeCode}#`)} then ${mask(firstLine)}
  else reason_group end)`
