import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks"
import { type Status, token } from "./api.ts"
import { useLive } from "./live.ts"
import { Toasts } from "./parts/actions.tsx"
import { compact, Empty, Loaded, total } from "./parts/basics.tsx"
import { Freshness, Outage, useHeartbeat } from "./parts/connection.tsx"
import { Icon, Logo } from "./parts/Icon.tsx"
import { TextFilter } from "./parts/inputs.tsx"
import { ThemeButton } from "./parts/theme.tsx"
import { go, link, type Route, useArrival, useRoute } from "./route.ts"
import { Actor, Actors } from "./views/Actors.tsx"
import { DeadLetters } from "./views/DeadLetters.tsx"
import { Job } from "./views/Job.tsx"
import { Jobs } from "./views/Jobs.tsx"
import { Limits } from "./views/Limits.tsx"
import { Overview } from "./views/Overview.tsx"
import { Schedules } from "./views/Schedules.tsx"
import { Search } from "./views/Search.tsx"
import { SignIn } from "./views/SignIn.tsx"
import { Workers } from "./views/Workers.tsx"

const sections = [
  { page: "", label: "Overview", icon: "pulse" },
  { page: "jobs", label: "Jobs", icon: "list" },
  { page: "dead", label: "Dead letters", icon: "alert" },
  { page: "schedules", label: "Schedules", icon: "clock" },
  { page: "limits", label: "Limits", icon: "sliders" },
  { page: "actors", label: "Actors", icon: "mail" },
  { page: "workers", label: "Workers", icon: "server" }
] as const

const View = ({ route: { page, params }, status }: { route: Route; status: Status }) => {
  const { id, name, text } = params
  if (page === "") return <Overview status={status} params={params} />
  if (page === "jobs" && id) return <Job key={id} id={id} />
  if (page === "search" && text) return <Search text={text} cursor={params.cursor} />
  if (page === "jobs" || page === "search") return <Jobs status={status} params={params} />
  if (page === "dead") return <DeadLetters status={status} params={params} />
  if (page === "schedules") return <Schedules params={params} />
  if (page === "limits") return <Limits />
  if (page === "actors") return name && id ? <Actor name={name} id={id} /> : <Actors status={status} name={name} />
  if (page === "workers") return <Workers />
  return <Empty icon="search" title="There is no such page" />
}

const Sections = ({ page, status }: { page: string; status: Status | undefined }) => {
  const pills: Record<string, number> = { "": status?.warnings.length ?? 0, dead: total(status?.queues ?? [], "dead") }
  return (
    <nav aria-label="Sections">
      {sections.map((section) => (
        <a key={section.page} href={link(section.page)} aria-current={section.page === page ? "page" : undefined}>
          <Icon name={section.icon} />
          {section.label}
          {pills[section.page] > 0 && <span class="pill">{compact(pills[section.page])}</span>}
        </a>
      ))}
    </nav>
  )
}

const Dashboard = ({ route }: { route: Route }) => {
  const status = useLive<Status>("/queues")
  const away = useHeartbeat()
  const main = useRef<HTMLElement>(null)
  useArrival(route, main)
  useEffect(() => {
    const other = route.page === "search" ? "Search" : "Not found"
    document.title = `${sections.find(({ page }) => page === route.page)?.label ?? other} · Millrace`
  }, [route.page])

  const error = away ?? status.error
  if (error?.status === 401) return <SignIn wantsToken={error.wantsToken} />
  return (
    <div class={error ? "app away" : "app"}>
      <button class="skip solid" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <header class="sidebar">
        <a class="brand" href={link("")}>
          <Logo />
          Millrace
        </a>
        <TextFilter
          label="Find a job"
          hint="Id, tag, key or text"
          value={route.page === "search" ? route.params.text : undefined}
          onChange={(text) => text && go("search", { text })}
          onlyOnEnter
        />
        <Sections page={route.page} status={status.data} />
        <div class="tools">
          <Freshness error={error} asOf={status.data?.now} />
          <ThemeButton />
          {token.get() !== null && (
            <button class="plain" aria-label="Sign out" title="Sign out" onClick={() => token.set(null)}>
              <Icon name="exit" />
            </button>
          )}
        </div>
      </header>
      <main ref={main} tabIndex={-1}>
        {error && <Outage error={error} asOf={status.data?.now} />}
        <Loaded live={{ data: status.data }}>{(data) => <View route={route} status={data} />}</Loaded>
      </main>
      <Toasts />
    </div>
  )
}

/** Each change of the token starts afresh, so signing out drops the figures without asking the server. */
export const App = () => {
  const [session, setSession] = useState({ number: 0, signedOut: false })
  useLayoutEffect(() => {
    const update = ({ key }: StorageEvent) =>
      key === token.key && setSession(({ number }) => ({ number: number + 1, signedOut: token.get() === null }))
    addEventListener("storage", update)
    return () => removeEventListener("storage", update)
  }, [])
  const route = useRoute()
  return session.signedOut ? <SignIn wantsToken /> : <Dashboard key={session.number} route={route} />
}
