/** Counts of durations, in bins that each end 19% above the one before. Unlike percentiles, these can be added up. */

/** The count in each bin that has any. */
export type Histogram = Record<number, number>

const binsPerDoubling = 4

/** Bin 0 has everything up to a millisecond. */
export const record = (histogram: Histogram, millis: number): void => {
  const bin = millis > 1 ? Math.ceil(Math.log2(millis) * binsPerDoubling) : 0
  histogram[bin] = (histogram[bin] ?? 0) + 1
}

export const merge = (histograms: ReadonlyArray<Histogram | null | undefined>): Histogram => {
  const sum: Histogram = {}
  for (const histogram of histograms) {
    for (const bin in histogram) sum[+bin] = (sum[+bin] ?? 0) + histogram[+bin]
  }
  return sum
}

/** The middle of the bin in which that share of the durations is reached, in milliseconds. Null if there are none. */
export const percentile = (histogram: Histogram, share: number): number | null => {
  // Keys that are whole numbers come in rising order.
  const bins = Object.entries(histogram)
  let left = share * bins.reduce((sum, [, count]) => sum + count, 0)
  const found = bins.find(([, count]) => (left -= count) <= 0)
  return found ? Math.round(10 * 2 ** ((Number(found[0]) - 0.5) / binsPerDoubling)) / 10 : null
}
