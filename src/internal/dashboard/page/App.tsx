import { useEffect, useMemo, useRef } from "preact/hooks"
import { type Status, token } from "./api.ts"
import { clock, refresh, useLive } from "./live.ts"
import { Toasts } from "./parts/actions.tsx"
import { compact, Empty, Notice, total } from "./parts/basics.tsx"
import { Icon, Logo } from "./parts/Icon.tsx"
import { ThemeButton } from "./parts/theme.tsx"
import { link, type Route, useRoute } from "./route.ts"
import { DeadLetters } from "./views/DeadLetters.tsx"
import { Job } from "./views/Job.tsx"
import { Jobs } from "./views/Jobs.tsx"
import { Overview } from "./views/Overview.tsx"
import { Schedules } from "./views/Schedules.tsx"
import { SignIn } from "./views/SignIn.tsx"
import { Workers } from "./views/Workers.tsx"

const sections = [
  { page: "", label: "Overview", icon: "pulse" },
  { page: "jobs", label: "Jobs", icon: "list" },
  { page: "dead", label: "Dead letters", icon: "alert" },
  { page: "schedules", label: "Schedules", icon: "clock" },
  { page: "workers", label: "Workers", icon: "server" }
] as const

const View = ({ route: { page, params }, status }: { route: Route; status: Status }) => {
  if (page === "") return <Overview status={status} params={params} />
  if (page === "jobs" && params.id !== undefined) return <Job key={params.id} id={params.id} />
  if (page === "jobs") return <Jobs status={status} params={params} />
  if (page === "dead") return <DeadLetters status={status} />
  if (page === "schedules") return <Schedules params={params} />
  if (page === "workers") return <Workers />
  return <Empty icon="search" title="There is no such page" />
}

const signOut = () => {
  token.forget()
  refresh()
}

const Sidebar = ({ page, dead, online }: { page: string; dead: number; online: boolean }) => (
  <header class="sidebar">
    <a class="brand" href={link("")}>
      <Logo />
      Millrace
    </a>
    <nav aria-label="Sections">
      {sections.map((section) => (
        <a key={section.page} href={link(section.page)} aria-current={section.page === page ? "page" : undefined}>
          <Icon name={section.icon} />
          {section.label}
          {section.page === "dead" && dead > 0 && <span class="pill">{compact(dead)}</span>}
        </a>
      ))}
    </nav>
    <div class="tools">
      <span class={online ? "signal good" : "signal bad"}>{online ? "Live" : "Offline"}</span>
      <ThemeButton />
      {token.get() !== null && (
        <button class="plain" aria-label="Sign out" title="Sign out" onClick={signOut}>
          <Icon name="exit" />
        </button>
      )}
    </div>
  </header>
)

export const App = () => {
  const route = useRoute()
  const { data: status, error } = useLive<Status>("/queues")
  useMemo(() => status && clock.set(status.now), [status])
  const main = useRef<HTMLElement>(null)
  useEffect(() => {
    document.title = `${sections.find(({ page }) => page === route.page)?.label ?? "Not found"} · Millrace`
    // As after loading a page, the keyboard and a screen reader go on from the new content.
    main.current?.focus({ preventScroll: true })
    scrollTo(0, 0)
  }, [route.page, route.params.id, route.params.cursor])

  if (error?.status === 401) return <SignIn wantsToken={error.wantsToken} />
  return (
    <div class="app">
      <Sidebar page={route.page} dead={total(status?.queues ?? [], "dead")} online={error === undefined} />
      <main ref={main} tabIndex={-1}>
        {error && <Notice tone="bad">{error.message} Trying again…</Notice>}
        {status && <View route={route} status={status} />}
      </main>
      <Toasts />
    </div>
  )
}
