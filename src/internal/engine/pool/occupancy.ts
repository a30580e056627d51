/**
 * Counts the slots in use, of a pool or of one of its lanes.
 *
 * A hook runs in a slot, after its job's outcome has been written. A quick attempt lends out its slot for that round
 * trip. While any slot is on loan, one is kept from handlers, so that hooks never wait for a slow handler.
 */
export class Occupancy {
  /** The attempts that are in a slot. */
  seated = 0
  /** The attempts that have lent out theirs. */
  lent = 0

  /** The slots that a new attempt cannot have. */
  get taken(): number {
    return this.lent > 0 ? this.seated + 1 : this.seated
  }

  change(seated: number, lent: number): void {
    this.seated += seated
    this.lent += lent
  }
}
