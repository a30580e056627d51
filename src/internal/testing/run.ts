/** One simulated run: a store, workers that have faults, and a client that runs `setup` and `check` and has none. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Random from "effect/Random"
import { Scheduler } from "effect/Scheduler"
import * as Scope from "effect/Scope"
import { Supervisor } from "effect/Supervisor"
import { JobStore } from "../../JobStore.ts"
import { Actors, makeActors } from "../actors/Actors.ts"
import type { HostOptions } from "../actors/host.ts"
import { Timings } from "../actors/timings.ts"
import type { ResolvedPool } from "../engine/config.ts"
import { makeRuns, Runs } from "../engine/Runs.ts"
import { workPools } from "../engine/Supervisor.ts"
import { defaultRetention } from "../store/constants.ts"
import { idleUntil } from "../store/memory/maintenance.ts"
import { makeState, type State } from "../store/memory/state.ts"
import { storeOf } from "../store/memory/store.ts"
import { makeTransactions } from "../store/memory/transactions.ts"
import { makeLocalSignals, type Signal, type Signals } from "../store/signals.ts"
import type { Store } from "../store/Store.ts"
import { RealClock } from "../util/time.ts"
import type { Fault, Site, Sites } from "./faults.ts"
import { makeLink } from "./link.ts"
import { type AnyFiber, Crashers, Process } from "./process.ts"
import { inSeconds, toLine } from "./report.ts"
import { type HandlerCall, CurrentHandlerCall, watchPools, SimulatedWorker } from "./worker.ts"
import { between, randomFor, World } from "./world.ts"

/** What every run of a simulation has in common. Times are in milliseconds. */
export interface Scenario {
  readonly pools: ReadonlyArray<ResolvedPool>
  readonly layer: Layer.Layer<never, unknown>
  readonly services: Layer.Layer<never, unknown>
  readonly setup: Effect.Effect<unknown, unknown>
  readonly check: Effect.Effect<unknown, unknown>
  /** The services of the test. */
  readonly context: Context.Context<never>
  readonly workers: number
  readonly advance: number
  readonly faultsUntil: number
  readonly patience: number
  /** The longest lease, and the longest that a worker goes without polling. */
  readonly lease: number
  readonly poll: number
}

/** The simulated time that `check` may take, and then the finalizers of `layer`. */
const checkFor = 60_000

/** Set for the engine's own fibers, whose timers only poll or tidy up. */
const InEngine = Context.Reference("millrace/TestJobs/InEngine", { defaultValue: () => false })

/** Actors poll four times a second, so a process starts them only once it uses them. */
const lazyActors = Effect.fnUntraced(function* (store: Store, hosting: HostOptions | undefined) {
  const services = Context.add(yield* Effect.context<Scope.Scope>(), InEngine, true)
  const actors = Effect.uninterruptible(yield* Effect.cached(Effect.setContext(makeActors(store, hosting), services)))
  return Context.make(Actors, {
    store,
    tell: (message) => Effect.flatMap(actors, ({ tell }) => tell(message)),
    ask: (message) => Effect.flatMap(actors, ({ ask }) => ask(message)),
    register: (behaviour) => Effect.flatMap(actors, ({ register }) => register(behaviour))
  })
})

export class SimulatedRun {
  readonly world: World
  readonly sites: Sites = new Map()
  /** The planned faults that did happen. */
  readonly struck: Array<Fault> = []
  failure: Cause.Cause<unknown> | undefined
  private readonly scenario: Scenario
  private readonly seed: number
  private readonly planned: ReadonlyArray<Fault>
  private readonly expected: Sites
  private readonly state: State
  private readonly store: Store
  private readonly outage = Latch.makeUnsafe(false)
  private readonly listeners = new Set<(signal: Signal, from?: Signals) => void>()
  private readonly workers: Array<SimulatedWorker> = []
  /** The workers that the actors' shards are spread over. */
  private readonly runners: Array<SimulatedWorker> = []
  /** The services that every process has. */
  private shared: Context.Context<never>
  private isOver = false

  constructor(scenario: Scenario, seed: number, planned: ReadonlyArray<Fault>, expected: Sites) {
    this.scenario = scenario
    this.seed = seed
    this.planned = planned
    this.expected = expected
    this.world = new World(scenario.patience, () => this.idleUntil())
    const clock = this.world.makeClock(() => false)
    const send = (signal: Signal) => this.listeners.forEach((listener) => listener(signal))
    const state = makeState(clock, defaultRetention, makeTransactions(), true)
    this.state = { ...state, signals: { ...state.signals, send } }
    this.store = storeOf(this.state, clock, { shared: true, remote: true, singleSession: false })
    this.shared = Context.add(scenario.context, Supervisor, this.world.quiescence.supervisor).pipe(
      Context.add(Crashers, new Set([(id: string) => Effect.sync(() => this.crashByHand(id))]))
    )
  }

  /** Only once every poller has looked and found nothing, with no handler running and no message waiting. */
  private idleUntil(): number {
    if (this.world.now - this.world.activeAt <= this.scenario.poll || this.outage.isOpen()) return 0
    if (this.workers.some(({ state, calls }) => state === "up" && calls.size > 0)) return 0
    const queues = this.scenario.pools.map(({ queue }) => queue)
    return idleUntil(this.state, queues)
  }

  /** Counts a visit, and returns the fault that is planned for it. */
  private visit(name: string, type: Site["type"]): Fault | undefined {
    const site = this.sites.get(name) ?? { type, visits: 0, steps: 0 }
    this.world.activeAt = this.world.now
    if (this.world.now > this.scenario.faultsUntil) return undefined
    this.sites.set(name, site)
    const visit = site.visits++
    return this.planned.find((fault) => fault.site === name && fault.visit === visit)
  }

  /** Returns whether the fault happened. */
  private strike(fault: Fault, worker: SimulatedWorker, where: string): boolean {
    const { world, outage } = this
    const { lease, faultsUntil } = this.scenario
    const hasNoEffect = fault.kind === "outage" ? outage.isOpen() : fault.kind === "deploy" && worker.main === undefined
    if (hasNoEffect || worker.state !== "up" || world.now > faultsUntil) return false
    this.struck.push(fault)
    const note = (event: string) => world.note(`${event} ${where}`, true)
    if (fault.kind === "crash") {
      note(`${worker.name} crashes`)
      this.crash(worker, 500 + fault.size * 4500)
    } else if (fault.kind === "freeze") {
      const millis = Math.ceil(lease * (1.05 + fault.size / 2))
      note(`${worker.name} freezes for ${inSeconds(millis)}`)
      this.stop(worker, "frozen")
      world.after(millis, () => this.thaw(worker))
    } else if (fault.kind === "outage") {
      // Most are brief, and some outlast the leases.
      const millis = Math.ceil(100 + 1.5 * lease * fault.size ** 2)
      note(`${worker.name} and the others lose the store for ${inSeconds(millis)}`)
      outage.openUnsafe()
      world.after(millis, () => outage.closeUnsafe() && world.note("the store is back"))
    } else if (fault.kind === "deploy") {
      note(`${worker.name} is told to stop for a deploy`)
      const { main } = worker
      worker.main = undefined
      world.scheduleTask(() => main?.interruptUnsafe())
    } else {
      note(`${worker.name} loses the store's reply`)
    }
    return true
  }

  private setRunner(worker: SimulatedWorker): void {
    const index = this.runners.indexOf(worker)
    if (worker.state === "up" && index < 0) this.runners.push(worker)
    else if (worker.state !== "up" && index >= 0) this.runners.splice(index, 1)
    this.world.activeAt = this.world.now
  }

  private stop(worker: SimulatedWorker, state: "frozen" | "dead"): void {
    worker.stop(state)
    this.world.after(Context.get(this.shared, Timings).runnerExpiry, () => this.setRunner(worker))
  }

  private thaw(worker: SimulatedWorker): void {
    if (worker.state !== "frozen") return
    this.world.note(`${worker.name} thaws`)
    worker.thaw()
    this.setRunner(worker)
  }

  private crash(worker: SimulatedWorker, replaceAfter: number): void {
    this.stop(worker, "dead")
    this.world.after(replaceAfter, () => this.startWorker())
  }

  private crashByHand(id: string): boolean {
    const worker = this.workers.find(
      ({ state, calls }) => state !== "dead" && [...calls].some(({ ids }) => ids.includes(id))
    )
    if (worker === undefined) return false
    this.world.note(`${worker.name} is crashed by TestJobs.crash`, true)
    this.crash(worker, 1000)
    return true
  }

  /** One call of a handler. */
  private handle<A, E>(
    worker: SimulatedWorker,
    random: Random.Random,
    { site, title, ids }: { readonly site: string; readonly title: string; readonly ids: ReadonlyArray<string> },
    effect: Effect.Effect<A, E>
  ): Effect.Effect<A, E> {
    this.world.note(`${worker.name} starts ${title}`)
    const fault = this.visit(site, "handler")
    const steps = this.expected.get(site)?.steps
    const call: HandlerCall = {
      ids,
      steps: 0,
      fault: fault && { step: fault.step, strike: () => this.strike(fault, worker, `in ${title}`) },
      delay: steps === undefined ? undefined : { step: between(random, 0, steps), millis: between(random, 0, 20) }
    }
    return worker.during(call, effect, (exit) => {
      const visited = this.sites.get(site)
      if (visited) visited.steps = Math.max(visited.steps, call.steps)
      if (Exit.hasInterrupts(exit)) this.world.note(`${worker.name} interrupts ${title}`)
    })
  }

  /** The services that make a process of its own, with its side of the store. */
  private servicesOf(process: Process, name: string, random: Random.Random): Context.Context<JobStore> {
    const { world, listeners } = this
    const worker = process instanceof SimulatedWorker ? process : undefined
    const signals = makeLocalSignals()
    const latency = () => between(random, 1, random.nextDoubleUnsafe() < 0.05 ? 40 : 3)
    const inbound = new Map<string, Signal>()
    const deliver = () => {
      const arrived = [...inbound.values()]
      inbound.clear()
      arrived.forEach(signals.send)
    }
    const listener = (signal: Signal, from?: Signals): void => {
      if (from === signals || process.state === "dead") return
      if (inbound.size === 0) world.after(latency(), () => process.run(deliver))
      inbound.set(`${signal.topic}:${signal.subject}`, signal)
    }
    let listening = 0
    const store = makeLink({
      world,
      name,
      signals,
      latency,
      store: this.store,
      state: this.state,
      outage: worker && this.outage,
      broadcast: (signal) => listeners.forEach((other) => other(signal, signals)),
      setListening: (isListening) => {
        listening += isListening ? 1 : -1
        if (listening > 0) listeners.add(listener)
        else listeners.delete(listener)
        if (isListening) signals.sendAll()
      },
      visit: (type, write) => {
        world.activeAt = world.now
        const site = `${type} it ${write}`
        const fault = worker && this.visit(site, type)
        return fault !== undefined && this.strike(fault, worker!, `just ${site}`) && fault.kind === "lost reply"
      },
      inTurn: ({ key, id }, handler) => {
        const turn = { site: `actor ${key.slice(0, key.indexOf("/"))}`, title: `message ${id} of ${key}`, ids: [] }
        return worker ? Effect.suspend(() => this.handle(worker, random, turn, handler)) : handler
      }
    })
    const clock = world.makeClock((fiber) => fiber.getRef(InEngine) && fiber.getRef(CurrentHandlerCall) === undefined)
    const logger = Logger.make(({ message }) => {
      // A loop that is woken late by a skip complains of it.
      if (world.now !== world.skippedTo) world.note(`${name} logs: ${toLine(message)}`)
    })
    return Context.add(this.shared, JobStore, store).pipe(
      Context.add(Clock.Clock, clock),
      Context.add(RealClock, clock),
      Context.add(Random.Random, randomFor(this.seed, name)),
      Context.add(Logger.CurrentLoggers, new Set([logger])),
      Context.add(Layer.CurrentMemoMap, Layer.makeMemoMapUnsafe()),
      Context.add(Runs, makeRuns())
    )
  }

  private startWorker(): void {
    if (this.isOver) return
    const { world, runners, scenario } = this
    const worker = new SimulatedWorker(world, `worker ${this.workers.length + 1}`)
    const random = randomFor(this.seed, `latency of ${worker.name}`)
    const services = worker.enclose(this.servicesOf(worker, worker.name, random))
    const pools = watchPools(
      scenario.pools,
      (name, attempts, effect) => {
        const ids = attempts.map(({ id }) => id)
        const title = `${name} #${ids.join(", #")}${attempts[0].number > 1 ? ` (attempt ${attempts[0].number})` : ""}`
        return this.handle(worker, random, { site: `job ${name}`, title, ids }, effect)
      },
      (hook) => worker.during({ ids: [], steps: 0 }, hook)
    )
    const runner = { address: worker.name, owns: (shard: number) => runners[shard % runners.length] === worker }
    const main = Effect.gen(function* () {
      const actors = yield* lazyActors(Context.get(services, JobStore), { concurrency: Infinity, runner })
      const own = yield* Effect.provideContext(Layer.build(scenario.services), actors)
      const work = pools.length === 0 ? Effect.never : workPools(pools)
      yield* Effect.provideContext(work, Context.add(Context.merge(actors, own), InEngine, true))
    })
    this.workers.push(worker)
    this.setRunner(worker)
    worker.main = Effect.runForkWith(services)(Effect.scoped(main))
    worker.main.addObserver((exit) => {
      // A process that cannot start during an outage is started again.
      if (worker.main !== undefined && !this.outage.isOpen() && Exit.isFailure(exit)) this.failure ??= exit.cause
      world.note(`${worker.name} exits`)
      this.crash(worker, between(random, 100, 2000))
      this.setRunner(worker)
    })
  }

  readonly play = Effect.fnUntraced({ self: this }, function* (this: SimulatedRun) {
    const { world, scenario } = this
    const scope = Scope.makeUnsafe()
    const client = new Process(world)
    const random = randomFor(this.seed, "latency of the client")
    let services: Context.Context<Scope.Scope> = this.servicesOf(client, "the client", random).pipe(
      Context.add(Scheduler, client),
      Context.add(Scope.Scope, scope)
    )
    const provide = (more: Context.Context<never>) => (services = Context.merge(services, more))
    const inClient = <A>(effect: Effect.Effect<A, unknown, Scope.Scope>) =>
      Effect.suspend(() => Effect.setContext(effect, services))
    const fork = (effect: Effect.Effect<unknown, unknown, Scope.Scope>): AnyFiber => {
      const fiber = Effect.runForkWith(services)(effect)
      fiber.addObserver((exit) => void (this.failure ??= Exit.isFailure(exit) ? exit.cause : undefined))
      return fiber
    }
    const expectEnded = (fiber: AnyFiber, problem: string): void => {
      if (fiber.pollUnsafe() === undefined) this.failure ??= Cause.die(new Error(problem))
    }

    const begin = Effect.gen({ self: this }, function* () {
      provide(yield* lazyActors(Context.getUnsafe(services, JobStore), undefined))
      const outside = yield* inClient(Layer.build(scenario.layer))
      this.shared = Context.merge(this.shared, outside)
      provide(outside)
      provide(yield* inClient(Layer.build(scenario.services)))
      for (let count = 0; count < scenario.workers; count++)
        world.after(between(random, 0, 20), () => this.startWorker())
      yield* inClient(scenario.setup)
    })
    const work = Effect.gen({ self: this }, function* () {
      const setup = fork(begin)
      yield* world.runUntil(scenario.advance, () => this.failure !== undefined)
      expectEnded(setup, "setup was still waiting at the end of advance.")
      if (this.failure) return
      const check = fork(scenario.check)
      yield* world.runUntil(world.now + checkFor, () => check.pollUnsafe() !== undefined)
      expectEnded(check, "check was still waiting after a simulated minute.")
    })
    const end = Effect.suspend(() => {
      const { length } = world.timeline
      this.isOver = true
      for (const worker of this.workers) worker.stop("dead")
      const closing = fork(Scope.close(scope, Exit.void))
      return Effect.map(
        world.runUntil(world.now + checkFor, () => closing.pollUnsafe() !== undefined),
        () => void (world.timeline.length = length)
      )
    })
    yield* Effect.ensuring(work, end)
    return this
  })
}
