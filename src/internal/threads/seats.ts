/**
 * The one piece of memory that a thread shares with the main thread. A message cannot be recalled from a thread whose
 * event loop is blocked, so each offered task has a seat, and one atomic exchange decides whether the thread took the
 * task or the main thread withdrew it.
 *
 * A seat holds minus the offer's id until the task is taken, then the time at which it was, then `windingUp`.
 */
import * as SharedMemory from "effect/workers/SharedMemory"

export type Seats = BigInt64Array<SharedArrayBuffer>

export interface Reservation {
  readonly id: number
  readonly seat: number
}

const empty = 0n
const windingUp = 1n

const exchange = (seats: Seats, { id, seat }: Reservation, next: bigint): boolean =>
  Atomics.compareExchange(seats, seat, BigInt(-id), next) === BigInt(-id)

export const make = (count: number): Seats => SharedMemory.make(BigInt64Array, count)

export const offer = (seats: Seats, { id, seat }: Reservation): void => void Atomics.store(seats, seat, BigInt(-id))

/** False if the offer was withdrawn first. */
export const take = (seats: Seats, reservation: Reservation): boolean =>
  exchange(seats, reservation, process.hrtime.bigint())

/** False if the task was taken first. */
export const withdraw = (seats: Seats, reservation: Reservation): boolean => exchange(seats, reservation, empty)

export const isTaken = (seats: Seats, { seat }: Reservation): boolean => Atomics.load(seats, seat) > empty

/** Marks that the part of a taken task which its time limit applies to has ended. */
export const windUp = (seats: Seats, { seat }: Reservation): void => void Atomics.store(seats, seat, windingUp)

export const isWindingUp = (seats: Seats, { seat }: Reservation): boolean => Atomics.load(seats, seat) === windingUp

/** Milliseconds since the task was taken, or 0 if it has not been or is winding up. */
export const timeUsed = (seats: Seats, { seat }: Reservation): number => {
  const takenAt = Atomics.load(seats, seat)
  return takenAt > windingUp ? Number(process.hrtime.bigint() - takenAt) / 1e6 : 0
}
