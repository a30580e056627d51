import { useEffect, useState } from "preact/hooks"
import { plural } from "../../../admin/words.ts"
import { type ApiError, type JobPage, type JobSummary, request, withParams } from "../api.ts"
import { type Live, refresh, useLive } from "../live.ts"
import { Card, Empty, Heading, lastCursor, Loaded, Pager, Time } from "../parts/basics.tsx"
import { JobTable } from "../parts/JobTable.tsx"
import { link } from "../route.ts"

const pageSize = 50

/** Each answer covers a tenth of a second of reading. After this many the user is asked whether to go on. */
const answersAPage = 30

/** Reads back until it has a page of jobs, and shows them as they come. */
const useScan = (search: string, start: string | undefined, round: number): Live<JobPage & { reading: boolean }> => {
  const [state, setState] = useState<ReturnType<typeof useScan>>({})
  useEffect(() => {
    const stop = new AbortController()
    const scan = async (cursor: string | undefined, found: ReadonlyArray<JobSummary>, left: number) => {
      const path = withParams("/jobs", { search, cursor, limit: String(pageSize - found.length) })
      const page = await request<JobPage>("GET", path, undefined, stop)
      const jobs = [...found, ...page.jobs]
      const reading = page.next !== null && jobs.length < pageSize && left > 1
      setState({ data: { ...page, jobs, reading } })
      if (reading) await scan(page.next ?? undefined, jobs, left - 1)
    }
    setState({})
    scan(start, [], answersAPage).catch((error: ApiError) => {
      if (!stop.signal.aborted) setState(({ data }) => ({ data: data && { ...data, reading: false }, error }))
    })
    return () => stop.abort()
  }, [search, start, round])
  return state
}

/** Never opens a job by itself: an order's number is often another job's id. */
export const Search = ({ text, cursor }: { text: string; cursor: string | undefined }) => {
  const exact = useLive<Pick<JobPage, "jobs">>(cursor ? undefined : withParams("/lookup", { text }), {
    every: Infinity
  })
  const [round, setRound] = useState(0)
  const scan = useScan(text, lastCursor(cursor), round)
  const again = () => {
    setRound(round + 1)
    refresh()
  }
  const named = exact.data?.jobs ?? []
  return (
    <>
      <Heading title="Search" about={`Jobs that have “${text}”`}>
        {named.some(({ match }) => match?.field === "tag") && (
          <a class="more" href={link("jobs", { tag: text })}>
            All jobs with this tag
          </a>
        )}
        <button onClick={again}>Search again</button>
      </Heading>
      {(named.length > 0 || exact.error) && (
        <Card title="As their id, tag or key">
          <Loaded live={exact}>{({ jobs }) => <JobTable jobs={jobs} text={text} />}</Loaded>
        </Card>
      )}
      <Card title="In their payload, result, key or errors">
        <Loaded live={scan}>
          {({ jobs, next, searchedTo, reading }) => (
            <>
              {jobs.length > 0 ? (
                <JobTable jobs={jobs} text={text} />
              ) : (
                <Empty icon="search" title={next === null ? "No job has this text" : "None so far"} />
              )}
              <Pager page="search" params={{ text, cursor }} next={reading ? null : next}>
                {plural(jobs.length, "job")}. {reading ? "Searching, " : "Searched "}
                {searchedTo ? (
                  <>
                    back to jobs enqueued <Time at={searchedTo} />
                  </>
                ) : (
                  "to the oldest job"
                )}
                .
              </Pager>
            </>
          )}
        </Loaded>
      </Card>
    </>
  )
}
