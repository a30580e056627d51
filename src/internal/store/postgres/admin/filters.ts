/** Turns an operator's filter of jobs into SQL. */
import type { BatchFilter } from "../../admin.ts"
import { beforeCode, groupLength, joinedLengths, openEnded, varyingWord } from "../../deadGroups.ts"
import { fromEpochMillis, literal, startOf } from "../routines/fragments.ts"
import type { Params } from "./read.ts"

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

/** The condition for a filter. It has only the fields that are given, so that each statement gets a plan of its own. */
export const matching = (
  s: string,
  { queue, name, key, tag, group, error, diedBy, enqueuedBy }: BatchFilter,
  { add }: Params
): string =>
  [
    "true",
    ...Object.entries({ queue, name, key, [reasonGroup]: group }).flatMap(([column, value]) =>
      value === undefined ? [] : `${column} = ${add(value)}`
    ),
    ...(tag === undefined ? [] : [`id = any (array(select job_id from ${s}.tag where tag = ${add(tag)}))`]),
    ...(enqueuedBy === undefined ? [] : [`enqueued_at < ${fromEpochMillis(add(enqueuedBy.epochMilliseconds + 1))}`]),
    ...(error === undefined ? [] : [`strpos(lower(reason), lower(${add(error)})) > 0`]),
    ...(diedBy === undefined ? [] : [`finished_at < ${fromEpochMillis(add(diedBy.epochMilliseconds + 1))}`])
  ].join(" and ")
