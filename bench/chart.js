import { panels } from "./plan.js"
import { figure, format } from "./report.js"

const width = 760
const barStart = 190
const longestBar = 480
const rowHeight = 22

/** An SVG of horizontal bars: a panel for each workload, fastest first, each on its own scale from zero. */
export function chart({ results }) {
  const shapes = []
  let y = 8
  for (const { title, group, metric } of panels) {
    const unit = metric.split(" ").at(-1)
    const bars = results
      .filter(({ id }) => id.startsWith(`${group}/`))
      .map((result) => ({ label: result.label, value: figure(result, metric) }))
      .toSorted((a, b) => (unit === "ms" ? a.value - b.value : b.value - a.value))
    if (bars.length === 0) continue
    const most = Math.max(...bars.map(({ value }) => value))
    shapes.push(`<text x="16" y="${(y += 26)}" font-size="15" font-weight="600">${title} (${unit})</text>`)
    y += 4
    for (const { label, value } of bars) shapes.push(...bar(label, value, most, (y += rowHeight)))
    y += 10
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${y + 12}" width="${width}" role="img"
  font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">
<title>Millrace beside other job queues</title>
<rect width="100%" height="100%" rx="6" fill="#ffffff"/>
${shapes.join("\n")}
</svg>
`
}

function bar(label, value, most, y) {
  const length = Math.max(1, Math.round((value / most) * longestBar))
  const colour = label.startsWith("Millrace") ? "#0b6bcb" : "#aeb6bf"
  return [
    `<text x="${barStart - 8}" y="${y}" text-anchor="end">${label}</text>`,
    `<rect x="${barStart}" y="${y - 13}" width="${length}" height="17" rx="2" fill="${colour}"/>`,
    `<text x="${barStart + length + 6}" y="${y}">${format(value)}</text>`
  ]
}
