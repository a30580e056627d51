/** The arguments and the result of `actor_commit`. Rows name their actor by its position in the call, from 1. */
import { type Batch, type Output, stateAfter } from "../../mailbox.ts"

export const outputParams = (outputs: ReadonlyArray<Output & { readonly n?: number }>): Array<string> => [
  JSON.stringify(outputs.flatMap(({ tells, n = 1 }) => tells.map((tell) => ({ n, ...tell })))),
  JSON.stringify(outputs.flatMap(({ jobs, n = 1 }) => jobs.map((job) => ({ n, ...job }))))
]

export const commitParams = (batches: ReadonlyArray<Batch>): Array<string> => {
  const actors: Array<object> = []
  const turns: Array<object> = []
  const outputs: Array<Output & { readonly n: number }> = []
  for (const batch of batches) {
    const { key, stamp } = batch
    const n = actors.length + 1
    const state = stateAfter(batch)
    actors.push({ n, key, stamp, text: state?.text, version: state?.version })
    for (const { id, ask, reply, output } of batch.turns) {
      turns.push({ n, key, id, ask, reply: ask && reply })
      if (output?.bytes) outputs.push({ ...output, n })
    }
  }
  return [JSON.stringify(actors), JSON.stringify(turns), ...outputParams(outputs)]
}

/** Returns each batch's new stamp, or `undefined` in place of one that lost. */
export const stampsOf = (
  batches: ReadonlyArray<Batch>,
  result: string
): Array<{ readonly stamp: string | undefined } | undefined> => {
  const [written, lost]: [string, Array<number>] = JSON.parse(result)
  const losers = new Set(lost)
  return batches.map((batch, index) => {
    if (losers.has(index + 1)) return undefined
    return { stamp: stateAfter(batch) ? written : batch.stamp }
  })
}

export const sizeOf = (batch: Batch): number =>
  batch.turns.reduce(
    (sum, { reply, output }) => sum + reply.length + (output?.bytes ?? 0),
    stateAfter(batch)?.text.length ?? 0
  )
