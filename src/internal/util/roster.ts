/**
 * A collection for entries that come and go at a high rate, mostly in order. A Set or Map would promote them all to
 * V8's old generation, since each table that it outgrows points to the next. A lookup is linear, from the oldest entry.
 */
export class Roster<Key, Value> {
  readonly #keys: Array<Key> = []
  readonly #values: Array<Value> = []

  get size(): number {
    return this.#keys.length
  }

  /** The key must be a new one. */
  add(key: Key, value: Value): void {
    this.#keys.push(key)
    this.#values.push(value)
  }

  get(key: Key): Value | undefined {
    const index = this.#keys.indexOf(key)
    return index === -1 ? undefined : this.#values[index]
  }

  delete(key: Key): void {
    const index = this.#keys.indexOf(key)
    if (index === -1) return
    this.#keys.splice(index, 1)
    this.#values.splice(index, 1)
  }

  /** A copy, oldest first. */
  values(): Array<Value> {
    return this.#values.slice()
  }
}
