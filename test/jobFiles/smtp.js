import { text } from "node:stream/consumers"
import { SMTPServer } from "smtp-server"
import { defer } from "../support/index.js"

/** An SMTP server on loopback that refuses nobody@example.com. Gives `{ url, received, logins }`. */
export async function startSmtp(options = {}) {
  const received = []
  const logins = []
  const server = new SMTPServer({
    disabledCommands: ["STARTTLS"],
    authOptional: true,
    allowInsecureAuth: true,
    onAuth: ({ username, password }, { secure }, done) => {
      logins.push({ password, secure })
      done(null, { user: username })
    },
    disableReverseLookup: true,
    closeTimeout: 100,
    onRcptTo: ({ address }, _session, done) =>
      done(address === "nobody@example.com" ? new Error("No such user") : null),
    onData: async (stream, { envelope }, done) => {
      const to = envelope.rcptTo.map(({ address }) => address)
      // Reading fails if the client leaves in the middle of the message.
      const whole = await text(stream).catch(() => undefined)
      if (whole !== undefined) received.push({ from: envelope.mailFrom.address, to, text: whole })
      done()
    },
    ...options
  })
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve))
  defer(() => new Promise((resolve) => server.close(resolve)))
  return { url: `smtp://127.0.0.1:${server.server.address().port}`, received, logins }
}
