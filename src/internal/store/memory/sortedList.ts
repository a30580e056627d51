/** A sorted array that is quick where a queue uses it: adding at the end and removing from the front. */
export class SortedList<A> {
  private items: Array<A> = []
  private head = 0
  private readonly compare: (a: A, b: A) => number

  /** No two items may compare as equal, and an item's order must not change while it is in the list. */
  constructor(compare: (a: A, b: A) => number) {
    this.compare = compare
  }

  get size(): number {
    return this.items.length - this.head
  }

  at(index: number): A | undefined {
    return this.items[this.head + index]
  }

  /** The number of items that are not after this one. */
  rank(item: A): number {
    let low = this.head
    let high = this.items.length
    while (low < high) {
      const middle = (low + high) >>> 1
      if (this.compare(this.items[middle], item) <= 0) low = middle + 1
      else high = middle
    }
    return low - this.head
  }

  add(item: A): void {
    this.items.splice(this.head + this.rank(item), 0, item)
  }

  delete(item: A): void {
    const index = this.rank(item) - 1
    if (index < 0 || this.at(index) !== item) return
    if (index > 0) {
      this.items.splice(this.head + index, 1)
    } else if (++this.head * 2 > this.items.length) {
      this.items = this.items.slice(this.head)
      this.head = 0
    }
  }

  /** The first `count` items that pass the test. */
  take(count: number, test: (item: A) => boolean = () => true): Array<A> {
    const taken: Array<A> = []
    for (let index = this.head; index < this.items.length && taken.length < count; index++) {
      if (test(this.items[index])) taken.push(this.items[index])
    }
    return taken
  }
}
