/**
 * Under a throughput limit a job is counted when it is claimed. A steady delay from then to its start does no harm, but
 * jobs held up by a stall would start together with the next window's. Those go back instead, and are counted again.
 */

/** The latest delays of one job name, the least of which is taken to be its steady one. */
export type Delays = Array<number>

/** Few, so that a delay that has grown for good is soon the steady one. */
const delaysKept = 4

/** The jobs of one claim. They start one right after another, so the first decides for all. */
export class StartDeadline {
  private readonly countedAt: number
  private readonly slack: number
  private readonly delays: Delays
  private late: boolean | undefined

  constructor(countedAt: number, slack: number, delays: Delays) {
    this.countedAt = countedAt
    this.slack = slack
    this.delays = delays
  }

  isLate(now: number): boolean {
    if (this.late === undefined) {
      const delay = now - this.countedAt
      if (this.delays.push(delay) > delaysKept) this.delays.shift()
      this.late = delay > Math.min(...this.delays) + this.slack
    }
    return this.late
  }
}
