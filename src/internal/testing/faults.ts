/** Chooses the faults of a run from its seed, and lists the smaller sets to try once a run has failed. */
import { maxCrashes } from "../engine/attempt/outcome.ts"
import { between, randomFor } from "./world.ts"

type FaultKind = "crash" | "freeze" | "outage" | "deploy" | "lost reply"

/** A place where a fault can happen: in the handler of one name, or before or after one kind of write. */
export interface Site {
  readonly type: "handler" | "before" | "after"
  /** How often the run has come here. */
  visits: number
  /** The most steps that the handler has taken in one attempt. */
  steps: number
}

/** By name. The run without faults collects them, and the other runs plan their faults from them. */
export type Sites = Map<string, Site>

export interface Fault {
  readonly kind: FaultKind
  readonly site: string
  /** From 0. */
  readonly visit: number
  /** In a handler: how many steps it takes first. */
  readonly step: number
  /** From 0 to 1: how long it lasts, within the range of its kind. */
  readonly size: number
}

/** Each can count as a crash of the same job, and no correct job must die of them. */
const maxFaults = maxCrashes - 1

const kinds: ReadonlyArray<FaultKind> = ["crash", "crash", "crash", "freeze", "freeze", "outage", "deploy"]
const kindsAfterWrite: ReadonlyArray<FaultKind> = [...kinds, "lost reply", "lost reply", "lost reply", "lost reply"]

/** Every site is as likely as any other, so a rare job gets as many faults as a frequent one. */
export const planFaults = (seed: number, sites: Sites): Array<Fault> => {
  const random = randomFor(seed, "faults")
  const pick = <A>(items: ReadonlyArray<A>): A => items[between(random, 0, items.length - 1)]
  const faults: Array<Fault> = []
  for (let left = sites.size === 0 ? 0 : between(random, 1, maxFaults); left > 0; left--) {
    const [site, { type, visits, steps }] = pick([...sites])
    // An earlier fault can cause one more visit.
    const visit = between(random, 0, visits - 1 + between(random, 0, faults.length))
    const kind = pick(type === "after" ? kindsAfterWrite : kinds)
    faults.push({ kind, site, visit, step: between(random, 0, steps), size: random.nextDoubleUnsafe() })
  }
  return faults
}

/** Every smaller set, fewest first. Without the others a fault's visit may come sooner, so those are tried too. */
export const fewerThan = (faults: ReadonlyArray<Fault>): Array<Array<Fault>> =>
  Array.from({ length: 2 ** faults.length - 1 }, (_, mask) => faults.filter((_, index) => mask & (1 << index)))
    .toSorted((a, b) => a.length - b.length)
    .flatMap((kept) =>
      Array.from({ length: faults.length - kept.length + 1 }, (_, sooner) => sooner)
        .filter((sooner) => sooner === 0 || kept.some(({ visit }) => visit >= sooner))
        .map((sooner) => kept.map((fault) => ({ ...fault, visit: Math.max(fault.visit - sooner, 0) })))
    )
