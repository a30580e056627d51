import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { sentence } from "./checks.ts"

/** The project cannot be used as it is. Each problem names its file and the fix. */
export class ProjectError extends Schema.TaggedError<ProjectError>()("ProjectError", {
  problems: Schema.Array(Schema.String)
}) {
  override get message(): string {
    if (this.problems.length === 1) return this.problems.join()
    return [`${this.problems.length} problems:`, ...this.problems].join("\n  - ")
  }
}

export const refusal = (problem: string): ProjectError => new ProjectError({ problems: [problem] })

export const problemsIn = (file: string, problems: ReadonlyArray<string>): ProjectError =>
  new ProjectError({ problems: problems.map((problem) => `${file}: ${sentence(problem)}`) })

export const messageOf = (error: unknown): string => (Predicate.isError(error) ? error.message : String(error))
