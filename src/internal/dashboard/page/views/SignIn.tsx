import { token } from "../api.ts"
import { refresh } from "../live.ts"
import { Notice, submitted } from "../parts/basics.tsx"
import { Logo } from "../parts/Icon.tsx"

const signIn = submitted((field) => {
  token.set(field("token"))
  refresh()
})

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
