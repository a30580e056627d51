/** The holds that are in force, and how full the shared limits are. */
import * as Effect from "effect/Effect"
import { type AdminStore, listedAtMost, sampleSize } from "../../admin.ts"
import { Bucket, HoldList } from "../../adminModel.ts"
import { minuteWindow, secondWindow } from "../../limits.ts"
import type { Database } from "../database.ts"
import { millis } from "../routines/fragments.ts"
import { inUtc, stageNow } from "./jobs.ts"
import { readRows } from "./read.ts"

const holds = (s: string): string => `
  with held as (
    select name, key, max(until) as until from ${s}.hold where reason = 'nack' and until > (select ${s}.clock()) group by 1, 2
  )
  select (select count(*) from held) as total, array(
    select json_build_object('name', name, 'key', key, 'until', ${inUtc("until")}) from held
    order by key is not null, name, key limit ${listedAtMost}) as holds`

const buckets = (s: string): string => `
  with uses as (
    select * from jsonb_to_recordset($1::jsonb) as given ("limit" text, by boolean, names text[])
  ), parts (bucket, ready, running, second, minute) as (
    select "limit" || chr(10) || case when by then coalesce(buckets ->> "limit", '') else '' end, count, 0, 0, 0
    from uses, lateral (
      select buckets, count(*) from ${s}.waiting where name = any (names) and ${stageNow(s)} = 'ready' group by 1
    ) as due
    union all select "limit" || chr(10), 0, 0, 0, 0 from uses where not by
    union all select key, 0, value::int, 0, 0 from jsonb_each_text(${s}.running_in_buckets())
    union all select subject collate "default", 0, 0, case when at > now - ${millis(secondWindow)} then count else 0 end, count
              from ${s}.starts, ${s}.clock() as now where name = '' and at > now - ${millis(minuteWindow)}
  ), summed as (
    select bucket collate "C", split_part(bucket, chr(10), 1) as "limit", sum(ready) as ready, sum(running) as running,
           sum(second) as "lastSecond", sum(minute) as "lastMinute"
    from parts group by 1, 2
  )
  select *, substr(bucket, length("limit") + 2) as key,
         coalesce((select limits from ${s}.bucket where bucket = ranked.bucket), '{}') as override
  from (
    select *, row_number() over (partition by "limit" order by ready desc, running desc, "lastMinute" desc, bucket) as place
    from summed
  ) as ranked
  where place <= ${sampleSize} order by place`

export const makeLimits = ({ s, app }: Database): Pick<AdminStore, "holds" | "buckets"> => ({
  holds: Effect.map(readRows(app, HoldList, holds(s)), ([list]) => list),
  buckets: (uses) => readRows(app, Bucket, buckets(s), [JSON.stringify(uses)])
})
