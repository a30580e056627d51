/** The types that follow from a project's own jobs. Until it declares them, any name and any payload will do. */
import type { StandardSchemaV1 } from "@standard-schema/spec"

/** A project's job files by name, each as `typeof import("./file.js")`. `millrace types` fills it. */
export interface Jobs {}

/** What the config's `setup` returns. Add your own members with `declare module "millrace/app"`. */
export interface JobServices {}

/** The name of one of the project's jobs, or any string until `millrace types` has run. */
export type JobName = [keyof Jobs] extends [never] ? string : keyof Jobs

type DefinitionOf<Name> = Name extends keyof Jobs ? DefaultOf<Jobs[Name]> : unknown

/** In an ES module, a CommonJS module's `export default` is under a second `default`. */
type DefaultOf<Module> = Module extends { readonly default: infer Inner } ? DefaultOf<Inner> : Module

/** What a push of this job takes: the input of its schema, or else the payload of its handler. */
export type JobPayload<Name extends JobName> = PayloadOf<DefinitionOf<Name>>

type PayloadOf<Job> = "~input" extends keyof Job
  ? Job extends { readonly "~input"?: [infer Input] }
    ? Input
    : unknown
  : Job extends { readonly payload: StandardSchemaV1<infer Input, unknown> }
    ? Input
    : Job extends { readonly handler: (ctx: infer Context) => unknown }
      ? Context extends { readonly payload: infer Payload }
        ? Payload
        : unknown
      : unknown

/** What `wait` gives for this job. */
export type JobResult<Name extends JobName> =
  DefinitionOf<Name> extends { readonly handler: (ctx: never) => infer Result } ? AsJson<Awaited<Result>> : unknown

/** A job's id, which tells `wait`, `get` and `watch` the type of its result. Any string will do for one. */
export type JobId<Result = unknown> = unknown extends Result ? string : string & { readonly "~result"?: Result }

/** A value as it comes back from JSON: a `Date` is a string. */
export type AsJson<Value> = Value extends { toJSON(): infer Json }
  ? Json
  : Value extends object
    ? { [Key in keyof Value]: AsJson<Value[Key]> }
    : Value
