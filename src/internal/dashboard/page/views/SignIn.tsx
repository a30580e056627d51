import { token } from "../api.ts"
import { Notice } from "../parts/basics.tsx"
import { Logo } from "../parts/Icon.tsx"
import { submitted } from "../parts/inputs.tsx"

const signIn = submitted((field) => token.set(field("token")))

// `autofocus` works only once in a page's life.
const focus = (input: HTMLInputElement | null) => queueMicrotask(() => input?.focus())

export const SignIn = ({ wantsToken }: { wantsToken: boolean }) => (
  <main class="gate">
    <form class="card" onSubmit={signIn}>
      <Logo />
      <h1>Sign in to Millrace</h1>
      {wantsToken ? (
        <>
          <p class="muted">
            Open the link that <code>millrace dashboard</code> printed, or enter this dashboard's token.
          </p>
          {token.get() !== null && <Notice tone="bad">That token is wrong, or from an earlier start.</Notice>}
          <input
            ref={focus}
            name="token"
            type="password"
            autocomplete="current-password"
            aria-label="Token"
            placeholder="Token"
            pattern="\s*[!-~]+\s*"
            required
          />
          <button class="solid">Sign in</button>
        </>
      ) : (
        <p class="muted">Sign in to the application that serves this dashboard, then come back.</p>
      )}
    </form>
  </main>
)
