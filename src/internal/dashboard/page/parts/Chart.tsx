import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks"
import uPlot from "uplot"
import type { Tone } from "./basics.tsx"

export interface Line {
  readonly label: string
  readonly tone: Tone
  readonly values: ReadonlyArray<number | null>
}

interface Props {
  readonly title: string
  /** What stands under the title while the pointer is elsewhere. */
  readonly summary: string
  /** In seconds. */
  readonly times: ReadonlyArray<number>
  readonly lines: ReadonlyArray<Line>
  readonly format: (value: number) => string
  /** The steps that the value axis may take. */
  readonly steps: ReadonlyArray<number>
}

const height = 150

const timeOfDay = (seconds: number, timeStyle: "short" | "medium") =>
  new Date(seconds * 1000).toLocaleTimeString("en-GB", { timeStyle })

/** A canvas cannot read CSS variables, so the browser resolves each on an element. */
const colour = (name: string, alpha?: number) => (plot: uPlot) => {
  plot.root.style.color = `var(--${name})`
  const solid = getComputedStyle(plot.root).color
  return alpha === undefined ? solid : solid.replace(")", `, ${alpha})`)
}

const optionsOf = ({ lines, format, steps }: Props, onHover: (index: number | null) => void): uPlot.Options => {
  const axis = {
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    stroke: colour("muted"),
    ticks: { show: false }
  }
  return {
    width: 0,
    height,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    hooks: { setCursor: [(plot) => onHover(plot.cursor.idx ?? null)] },
    scales: { y: { range: (_plot, _min, max) => [0, (max || 1) * 1.1] } },
    axes: [
      {
        ...axis,
        size: 24,
        space: 64,
        grid: { show: false },
        values: (_plot, ticks) => ticks.map((tick) => timeOfDay(tick, "short"))
      },
      {
        ...axis,
        size: 52,
        space: 28,
        incrs: [...steps],
        grid: { stroke: colour("line"), width: 1 },
        values: (_plot, ticks) => ticks.map((tick) => (tick === 0 ? "0" : format(tick)))
      }
    ],
    series: [{}, ...lines.map(({ tone }) => ({ stroke: colour(tone), fill: colour(tone, 0.12), width: 1.5, points }))]
  }
}

/** A value between two gaps has no line, so it is drawn as a dot. */
const points: uPlot.Series.Points = {
  show: false,
  size: 4,
  filter: (plot, series) => {
    const values = plot.data[series]
    return Array.from(values, (_, i) => i).filter(
      (i) => values[i] != null && values[i - 1] == null && values[i + 1] == null
    )
  }
}

export const Chart = (props: Props) => {
  const { title, summary, times, lines, format } = props
  const box = useRef<HTMLDivElement>(null)
  const plot = useRef<uPlot | null>(null)
  const [hovered, setHovered] = useState<number | null>(null)

  useLayoutEffect(() => {
    const element = box.current
    if (element === null) return undefined
    const chart = (plot.current = new uPlot(optionsOf(props, setHovered), [[], ...lines.map(() => [])], element))
    const size = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height }))
    const theme = new MutationObserver(() => chart.redraw())
    size.observe(element)
    theme.observe(document.documentElement, { attributeFilter: ["data-theme"] })
    return () => {
      size.disconnect()
      theme.disconnect()
      chart.destroy()
    }
  }, [])
  useEffect(() => plot.current?.setData([[...times], ...lines.map(({ values }) => [...values])]), [times, lines])

  const readout = (index: number) =>
    lines.map(({ label, values }) => `${values[index] == null ? "no" : format(values[index])} ${label}`).join(", ")
  return (
    <section class="card chart" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {lines.length > 1 &&
          lines.map(({ label, tone }) => (
            <span key={label} class={`signal ${tone}`}>
              {label}
            </span>
          ))}
      </header>
      <p>
        {hovered !== null && hovered in times ? `${timeOfDay(times[hovered], "medium")}: ${readout(hovered)}` : summary}
      </p>
      <div ref={box} class="plot" role="img" aria-label={`${title}: ${summary}`} />
    </section>
  )
}
