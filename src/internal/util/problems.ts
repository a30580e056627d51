/** The errors that report bad options and other faults that a retry would not fix. */
import { InvalidDefinition, StoreError } from "../../Errors.ts"

export const invalidDefinition = (subject: string, problems: ReadonlyArray<string>): InvalidDefinition =>
  new InvalidDefinition({ problems: problems.map((problem) => `${subject}: ${problem}.`) })

export const permanentError = (message: string, cause?: unknown): StoreError =>
  new StoreError({ message, retryable: false, ...(cause !== undefined && { cause }) })
