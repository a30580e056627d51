import type { ComponentChildren } from "preact"
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks"
import { refresh } from "../live.ts"
import { submitted } from "./basics.tsx"
import { Icon, type IconName } from "./Icon.tsx"

interface Toast {
  readonly tone: "good" | "bad"
  readonly text: string
}

let show = (_toast: Toast) => {}

export const Toasts = () => {
  const [toast, setToast] = useState<Toast>()
  show = setToast
  useEffect(() => {
    const timer = setTimeout(() => setToast(undefined), toast?.tone === "bad" ? 10_000 : 4000)
    return () => clearTimeout(timer)
  }, [toast])
  return (
    <div class="toasts" aria-live="polite">
      {toast && (
        <div class={`toast ${toast.tone}`}>
          <Icon name={toast.tone === "good" ? "check" : "alert"} />
          {toast.text}
        </div>
      )}
    </div>
  )
}

/** Makes a change, says how it went, and shows its effect. */
export const perform = async (change: () => Promise<string>): Promise<void> => {
  await change().then(
    (text) => show({ tone: "good", text }),
    (error: Error) => show({ tone: "bad", text: error.message })
  )
  refresh()
}

export const Dialog = (props: {
  title: string
  submit: string
  danger?: boolean | undefined
  onSubmit: (field: (name: string) => string) => void
  onClose: () => void
  children: ComponentChildren
}) => {
  const dialog = useRef<HTMLDialogElement>(null)
  useLayoutEffect(() => dialog.current?.showModal(), [])
  const close = () => dialog.current?.close()
  const submit = submitted((field) => {
    close()
    props.onSubmit(field)
  })
  return (
    <dialog ref={dialog} aria-label={props.title} onClose={props.onClose}>
      <form onSubmit={submit}>
        <h2>{props.title}</h2>
        {props.children}
        <div class="controls">
          <button type="button" onClick={close}>
            Back
          </button>
          <button class={props.danger ? "solid danger" : "solid"}>{props.submit}</button>
        </div>
      </form>
    </dialog>
  )
}

/** A button that makes a change, after asking if it has a question. `run` answers with what to tell the user. */
export const Action = (props: {
  label: string
  icon: IconName
  look?: "solid" | "danger"
  ask?: { title: string; detail: string }
  run: () => Promise<string>
}) => {
  const [asking, setAsking] = useState(false)
  const [busy, setBusy] = useState(false)
  const run = () => {
    if (busy) return
    setBusy(true)
    void perform(props.run).finally(() => setBusy(false))
  }
  return (
    <>
      <button class={props.look} aria-busy={busy} onClick={props.ask ? () => setAsking(true) : run}>
        <Icon name={props.icon} />
        {props.label}
      </button>
      {asking && props.ask && (
        <Dialog
          title={props.ask.title}
          submit={props.label}
          danger={props.look === "danger"}
          onSubmit={run}
          onClose={() => setAsking(false)}
        >
          <p>{props.ask.detail}</p>
        </Dialog>
      )}
    </>
  )
}
