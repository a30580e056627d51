const ring = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18"

const paths = {
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  list: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
  alert: "M12 4 3 19.5h18zM12 10v4M12 16.8v.1",
  clock: `${ring}M12 7.5V12l3 2`,
  server: "M4 5h16v6H4zM4 13h16v6H4zM7.5 8h.5M7.5 16h.5",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13M15.5 15.5 20 20",
  check: `${ring}M8.5 12.3l2.4 2.4 4.6-5`,
  pause: "M9 6v12M15 6v12",
  play: "M8 5.5v13l10.5-6.5z",
  retry: "M5 12a7 7 0 1 0 2.2-5.1L4.5 9.5M4.5 5v4.5H9",
  trash: "M5 7h14M10 7V4.5h4V7M7 7l.8 12.5h8.4L17 7",
  cross: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  sliders: "M4 8h16M4 16h16M9 5.5v5M15 13.5v5",
  theme: `${ring}M12 3v18M12 8l4.5-3.5M12 13l7.5-5.5M12 18l8.8-6.5`,
  mail: "M4 6h16v12H4zM4 7l8 6 8-6",
  exit: "M10 5H5v14h5M10 12h10M16.5 8.5 20 12l-3.5 3.5"
}

export type IconName = keyof typeof paths

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    <path d={paths[name]} />
  </svg>
)

/** A water wheel. */
export const Logo = () => (
  <svg class="logo" viewBox="0 0 32 32" aria-hidden="true">
    <rect width="32" height="32" rx="8" />
    <path d="M16 8a6 6 0 1 0 0 12a6 6 0 0 0 0-12M16 5.5v17M7.5 14h17M10 8l12 12M22 8 10 20M6 26q2.5-2 5 0t5 0 5 0 5 0" />
  </svg>
)
