import { useId, useLayoutEffect, useRef, useState } from "preact/hooks"
import { Icon } from "./Icon.tsx"

export type Fields = (name: string) => string

/** Calls `use` with the form's fields in place of sending it. */
export const submitted = (use: (field: Fields) => void) => (event: Event & { currentTarget: HTMLFormElement }) => {
  event.preventDefault()
  const fields = new FormData(event.currentTarget)
  use((name) => String(fields.get(name) ?? "").trim())
}

/** Chooses one of some names, or all of them. */
export const Choice = (props: {
  label: string
  all: string
  names: ReadonlyArray<string>
  value: string | undefined
  onChange: (value: string | undefined) => void
}) => (
  <select
    aria-label={props.label}
    value={props.value ?? ""}
    onChange={(event) => props.onChange(event.currentTarget.value || undefined)}
  >
    <option value="">{props.all}</option>
    {[...new Set(props.names.concat(props.value ?? []))].map((name) => (
      <option key={name} value={name}>
        {name}
      </option>
    ))}
  </select>
)

/** Its text applies on Enter, and also when the focus leaves, so that no button acts on a filter that is not on show. */
export const TextFilter = (props: {
  label: string
  hint?: string
  value?: string | undefined
  onChange: (text: string | undefined) => void
  onlyOnEnter?: boolean
}) => {
  const input = useRef<HTMLInputElement>(null)
  useLayoutEffect(() => void (input.current && (input.current.value = props.value ?? "")), [props.value])
  const apply = () => props.onChange(input.current?.value.trim() || undefined)
  return (
    <form class="search" onSubmit={submitted(apply)}>
      <Icon name="search" />
      <input
        ref={input}
        aria-label={props.label}
        placeholder={props.hint ?? props.label}
        maxLength={1024}
        enterKeyHint="search"
        onChange={props.onlyOnEnter ? undefined : apply}
      />
    </form>
  )
}

/** A field of a dialog. While `check` returns a problem, that stands under it and the form is not sent. */
export const Field = (props: {
  name: string
  label: string
  initial?: string | undefined
  hint?: string
  check: (text: string) => string | undefined
}) => {
  const [text, setText] = useState(props.initial ?? "")
  const [input, id] = [useRef<HTMLInputElement>(null), useId()]
  const problem = props.check(text.trim())
  useLayoutEffect(() => input.current?.setCustomValidity(problem ?? ""), [problem])
  return (
    <div class="field">
      <label>
        {props.label}
        <input
          ref={input}
          name={props.name}
          value={text}
          placeholder={props.hint}
          autocomplete="off"
          aria-invalid={problem !== undefined}
          aria-describedby={id}
          onInput={(event) => setText(event.currentTarget.value)}
        />
      </label>
      <span id={id} class="error small">
        {problem}
      </span>
    </div>
  )
}
