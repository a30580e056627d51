/** Finds the secret fields of a value, by its schema or by paths, and marks them in its JSON. */
import * as Predicate from "effect/Predicate"
import * as SchemaAST from "effect/SchemaAST"
import type { Json } from "../store/model.ts"
import { mark } from "../store/secrets.ts"

/** Where a value's secrets are: nowhere, the whole of it, or within its fields or elements. */
export type Secrets = undefined | true | ((field: string | number) => Secrets)

const write = (value: unknown, secrets: Secrets): string => {
  if (secrets === true) return mark(JSON.stringify(value))
  if (secrets === undefined || !Predicate.isObjectKeyword(value)) return JSON.stringify(value)
  if (Array.isArray(value)) return `[${value.map((element, index) => write(element, secrets(index))).join()}]`
  return `{${Object.entries(value)
    .map(([field, inner]) => `${JSON.stringify(field)}:${write(inner, secrets(field))}`)
    .join()}}`
}

export const markSecrets = (json: Json, secrets: Secrets): Json =>
  secrets === undefined || json === undefined ? json : write(JSON.parse(json), secrets)

/** The strings and numbers in a value's secret fields. */
export const secretTexts = (value: unknown, secrets: Secrets): Array<string> => {
  if (secrets === undefined) return []
  if (!Predicate.isObjectKeyword(value))
    return secrets === true && (Predicate.isNumber(value) || (Predicate.isString(value) && value))
      ? [String(value)]
      : []
  const inner = Array.isArray(value) ? [...value.entries()] : Object.entries(value)
  return inner.flatMap(([field, part]) => secretTexts(part, secrets === true || secrets(field)))
}

/** A path such as `card.token` goes through every element of an array on its way. */
export const secretsAt = (paths: ReadonlyArray<ReadonlyArray<string>>): Secrets => {
  if (paths.length === 0) return undefined
  if (paths.some((path) => path.length === 0)) return true
  return (field) =>
    secretsAt([
      ...paths.filter(([first]) => first === String(field)).map((path) => path.slice(1)),
      ...(Predicate.isNumber(field) ? paths : [])
    ])
}

type AST = SchemaAST.AST

const isRedacted = (ast: AST): boolean => Object(ast.annotations?.representation).id === "effect/schema/Redacted"

/** With a `field`, only the parts that can be that field's schema. */
const partsOf = (ast: AST, field?: string | number): ReadonlyArray<AST> => {
  if (SchemaAST.isUnion(ast)) return ast.types
  if (SchemaAST.isSuspend(ast)) return [ast.thunk()]
  if (SchemaAST.isDeclaration(ast)) return ast.typeParameters
  if (SchemaAST.isArrays(ast))
    return Predicate.isNumber(field) && ast.elements[field]
      ? [ast.elements[field]]
      : [...ast.elements.filter(() => field === undefined), ...ast.rest]
  if (!SchemaAST.isObjects(ast)) return []
  return [
    ...ast.propertySignatures.filter(({ name }) => field === undefined || String(name) === field),
    ...ast.indexSignatures
  ].map(({ type }) => type)
}

/** Bounds the search, because a recursive schema that builds a new node at each level is infinite. */
const maxNodes = 10_000

const known = new WeakMap<AST, boolean>()

const hasRedacted = (root: AST): boolean => {
  let found = known.get(root)
  if (found !== undefined) return found
  const reached = new Set([root])
  for (const ast of reached) {
    found = isRedacted(ast)
    if (found || reached.size > maxNodes) break
    for (const part of [...partsOf(ast), ...(ast.encoding ?? []).map(({ to }) => to)]) reached.add(part)
  }
  known.set(root, found === true)
  return found === true
}

/** The objects and arrays that a schema's JSON can be. `true` if it is a secret, or has one in a form that hides where. */
const shapesOf = (ast: AST): ReadonlyArray<AST | true> => {
  if (!hasRedacted(ast)) return []
  const encoded = ast.encoding?.at(-1)?.to
  if (isRedacted(ast) || (encoded && !hasRedacted(encoded))) return [true]
  if (encoded) return shapesOf(encoded)
  if (SchemaAST.isObjects(ast) || SchemaAST.isArrays(ast)) return [ast]
  return SchemaAST.isDeclaration(ast) ? [true] : partsOf(ast).flatMap(shapesOf)
}

/** Returns where a value's secrets are. `asts` are the schemas of JSON codecs, and the value may fit any of them. */
export const secretsOf = (asts: ReadonlyArray<AST>): Secrets => {
  const shapes = asts.flatMap(shapesOf)
  if (shapes.length === 0) return undefined
  return (
    shapes.includes(true) ||
    ((field) => secretsOf(shapes.flatMap((shape) => (shape === true ? [] : partsOf(shape, field)))))
  )
}
