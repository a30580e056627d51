import { comparisons } from "./plan.js"

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b)
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2
}

/** The median over a result's rounds of one figure. */
export const figure = (result, metric) => median(result.rounds.map((round) => round[metric]))

export const format = (value) =>
  value.toLocaleString("en-US", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 })

/** The whole report: the machine, each comparison that was measured, then every figure by group. */
export function markdown({ machine, results }) {
  const groups = Map.groupBy(results, ({ id }) => id.split("/")[0])
  const sections = [
    machine,
    comparisonTable(results),
    ...[...groups].flatMap(([name, members]) =>
      name === "scenario" ? members.map(scenarioTable) : [`### ${name}`, groupTable(members)]
    )
  ]
  return `${sections.filter(Boolean).join("\n\n")}\n`
}

function comparisonTable(results) {
  const byId = new Map(results.map((result) => [result.id, result]))
  const rows = comparisons
    .filter(({ cell, beside }) => [cell, ...beside].every((id) => byId.has(id)))
    .map(({ title, metric, cell, beside, goal }) => {
      const ours = figure(byId.get(cell), metric)
      const [best] = beside.map((id) => byId.get(id)).toSorted((a, b) => figure(b, metric) - figure(a, metric))
      const theirs = best && figure(best, metric)
      const other = best ? [`${best.label}: ${format(theirs)}`, `${(ours / theirs).toFixed(2)}×`] : ["", ""]
      return [title, `${format(ours)} ${metric.split(" ").at(-1)}`, ...other, ...goalCells(goal, ours / (theirs ?? 1))]
    })
  return rows.length > 0 && table(["Workload", "Millrace", "Beside", "Ratio", "Must reach", "Aim"], rows)
}

function goalCells({ sign, must, aim } = {}, value) {
  const cell = (bound) =>
    bound === undefined ? "" : `${sign > 0 ? "≥" : "≤"} ${bound}: ${sign * value >= sign * bound ? "met" : "missed"}`
  return [cell(must), cell(aim)]
}

function groupTable(results) {
  const metrics = Object.keys(results[0].rounds[0])
  const rows = results.map((result) => [result.label, ...metrics.map((metric) => spread(result, metric))])
  return table(["", ...metrics], rows)
}

function scenarioTable(result) {
  const rows = Object.keys(result.rounds[0]).map((metric) => [metric, spread(result, metric)])
  return `### ${result.label}\n\n${table(["", "Median (range)"], rows)}`
}

function spread(result, metric) {
  const values = result.rounds.map((round) => round[metric])
  if (!values.every(Number.isFinite)) return String(values[0] ?? "")
  const [least, most] = [format(Math.min(...values)), format(Math.max(...values))]
  return least === most ? least : `${format(median(values))} (${least}–${most})`
}

const table = (head, rows) => [head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n")
