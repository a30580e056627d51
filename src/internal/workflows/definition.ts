/** A workflow as a job, and the codecs of what its run stores. */
import * as Context from "effect/Context"
import type * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import type * as Workflow from "effect/workflow/Workflow"
import type { JobOptions } from "../../Workflows.ts"
import { type Codec, fromSchema } from "../job/codec.ts"
import { define, type Definition } from "../job/definition.ts"
import { show } from "../util/options.ts"
import { invalidDefinition } from "../util/problems.ts"

export type AnyExit = Exit.Exit<unknown, unknown>

/** What an activity, a deferred and a workflow have in common. */
export interface Schemas {
  readonly successSchema: Schema.Constraint
  readonly errorSchema: Schema.Constraint
}

export const Options = Context.Reference<JobOptions>("millrace/Workflows/Options", { defaultValue: () => ({}) })

/** A workflow's schemas may need services. Its `toLayer` and `execute` require them, so they are there when it is used. */
const withServices = (schema: Schema.Constraint): Schema.Codec<unknown, unknown> =>
  schema as Schema.Codec<unknown, unknown>

const defect = Schema.Defect({ includeStack: true })

const exitCodecs = new WeakMap<object, WeakMap<object, Codec<AnyExit>>>()

/** Cached by schema, since a replay makes each activity anew. */
export const exitCodec = ({ successSchema, errorSchema }: Schemas): Codec<AnyExit> => {
  const byError = exitCodecs.get(successSchema) ?? new WeakMap<object, Codec<AnyExit>>()
  let codec = byError.get(errorSchema)
  if (codec === undefined) {
    codec = fromSchema(Schema.Exit(withServices(successSchema), withServices(errorSchema), defect))
    exitCodecs.set(successSchema, byError.set(errorSchema, codec))
  }
  return codec
}

const definitions = new WeakMap<Workflow.Any, Definition>()

/** Throws `InvalidDefinition` if the workflow's tag or options are bad. */
export const definitionOf = (workflow: Workflow.Any): Definition => {
  let definition = definitions.get(workflow)
  if (definition === undefined) {
    const options = Context.get(workflow.annotations, Options)
    definition = define(workflow._tag, { ...options, payload: withServices(workflow.payloadSchema) })
    if (definition.retention === 0)
      throw invalidDefinition(`Workflow ${show(workflow._tag)}`, ["retention must be above 0"])
    definitions.set(workflow, definition)
  }
  return definition
}
