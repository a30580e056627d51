import { type ComponentChildren, Fragment } from "preact"
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks"
import { refresh } from "../live.ts"
import { Icon, type IconName } from "./Icon.tsx"
import { type Fields, submitted } from "./inputs.tsx"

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

const complain = (text: string) => show({ tone: "bad", text })

/** Makes one change at a time, says how it went, and shows its effect. A change returns what to tell the user. */
const useChange = () => {
  const [busy, setBusy] = useState(false)
  // Two clicks can come before one render.
  const pending = useRef(false)
  const perform = async (change: () => Promise<string>, onError = complain) => {
    if (pending.current) return
    setBusy((pending.current = true))
    await change().then(
      (text) => show({ tone: "good", text }),
      (error: Error) => onError(error.message)
    )
    setBusy((pending.current = false))
    refresh()
  }
  return { busy, perform }
}

/** The second click of a double click would land on whatever the first has put there. */
const isRepeat = (click: MouseEvent) => click.detail > 1

/** Stays open until its change is made, so that a refusal loses nothing typed. Without `run` it cannot be sent. */
export const Dialog = (props: {
  title: string
  submit: string
  danger?: boolean | undefined
  run: ((field: Fields) => Promise<string>) | undefined
  onClose: () => void
  children: ComponentChildren
}) => {
  const dialog = useRef<HTMLDialogElement>(null)
  const [problem, setProblem] = useState<string>()
  const { busy, perform } = useChange()
  useLayoutEffect(() => dialog.current?.showModal(), [])
  const close = () => dialog.current?.close()
  const submit = submitted((field) => {
    const { run } = props
    if (run === undefined) return
    void perform(
      () => run(field).then((text) => (close(), text)),
      (text) => (dialog.current?.open ? setProblem(text) : complain(text))
    )
  })
  return (
    <dialog ref={dialog} aria-label={props.title} onClose={props.onClose}>
      <form onSubmit={submit} onClick={(click) => isRepeat(click) && click.preventDefault()}>
        <h2>{props.title}</h2>
        {props.children}
        {problem && (
          <p class="error" role="alert">
            {problem}
          </p>
        )}
        <div class="controls">
          <button type="button" onClick={(click) => isRepeat(click) || close()}>
            Back
          </button>
          <button class={props.danger ? "solid danger" : "solid"} aria-busy={busy} disabled={!props.run}>
            {props.submit}
          </button>
        </div>
      </form>
    </dialog>
  )
}

interface Look {
  readonly label: string
  readonly icon: IconName
  readonly look?: "solid" | "danger" | "plain" | undefined
  /** For a screen reader, where the label does not say enough. */
  readonly name?: string
}

const Button = ({ label, icon, look, name, busy, onClick }: Look & { busy?: boolean; onClick: () => void }) => (
  <button class={look} aria-label={name} aria-busy={busy} onClick={(click) => isRepeat(click) || onClick()}>
    <Icon name={icon} />
    {label}
  </button>
)

/** A button that makes a change at once. */
export const Action = ({ run, ...look }: Look & { run: () => Promise<string> }) => {
  const { busy, perform } = useChange()
  return <Button {...look} busy={busy} onClick={() => void perform(run)} />
}

/** A button that opens a dialog. */
export const Opener = ({ children, ...look }: Look & { children: (close: () => void) => ComponentChildren }) => {
  // A dialog reports its closing a frame late, when the next one may be open already.
  const [open, setOpen] = useState<symbol>()
  const close = () => setOpen((latest) => (latest === open ? undefined : latest))
  return (
    <>
      <Button {...look} onClick={() => setOpen(Symbol())} />
      {open && <Fragment key={open}>{children(close)}</Fragment>}
    </>
  )
}

/** A button that asks before it destroys. If the question changes, the dialog closes: it must not become another. */
export const Confirm = (props: Look & { question: string; detail: string; run: () => Promise<string> }) => (
  <Opener key={props.question} label={props.label} icon={props.icon} look="danger">
    {(close) => (
      <Dialog title={props.question} submit={props.label} danger run={props.run} onClose={close}>
        <p>{props.detail}</p>
      </Dialog>
    )}
  </Opener>
)
