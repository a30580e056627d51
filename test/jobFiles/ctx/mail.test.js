import { makeMail } from "#internal/jobFiles/ctx/mail.js"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { dnsCache } from "nodemailer/lib/shared"
import { describe, expect, it } from "vitest"
import { defer, tempFolder } from "../../support/index.js"
import { startSmtp } from "../smtp.js"

const { signal } = new AbortController()
const from = "app@example.com"

const mailOf = (mail, signal) => makeMail({ mail, configName: "millrace.config.ts" }, signal)

describe("mail", () => {
  it("sends over SMTP, and reports who was refused", async () => {
    const smtp = await startSmtp()
    const to = ["a@example.com", "nobody@example.com"]
    const sent = await mailOf({ url: smtp.url, from }, signal).send({ to, subject: "Receipt", html: "<p>Hi</p>" })
    expect(sent).toMatchObject({ accepted: ["a@example.com"], rejected: ["nobody@example.com"] })
    expect(smtp.received).toEqual([{ from, to: ["a@example.com"], text: expect.stringContaining("<p>Hi</p>") }])
    expect(smtp.received[0].text).toContain(`Message-ID: ${sent.messageId}`)
  })

  it.each([
    { to: "Nobody <nobody@EXAMPLE.com>", bcc: "archive@example.com" },
    { to: [{ address: "nobody@example.com" }], cc: "archive@example.com" },
    { cc: "nobody@example.com", bcc: "archive@example.com" },
    { to: "a@b@example.com", bcc: "archive@example.com" }
  ])("rejects when only a copy is accepted (%#)", async (recipients) => {
    const smtp = await startSmtp()
    await expect(mailOf({ url: smtp.url, from }, signal).send(recipients)).rejects.toMatchObject({
      message: expect.stringContaining("recipient was refused"),
      accepted: ["archive@example.com"]
    })
  })

  it.each([
    { to: "A <a@EXAMPLE.com>", bcc: "nobody@example.com" },
    { to: "undisclosed-recipients:;", bcc: ["a@example.com", "nobody@example.com"] }
  ])("succeeds when only a copy is refused (%#)", async (recipients) => {
    const sent = await mailOf({ url: (await startSmtp()).url, from }, signal).send(recipients)
    expect(sent).toMatchObject({ accepted: ["a@example.com"], rejected: ["nobody@example.com"] })
  })

  it.each([undefined, signal])(
    "stops sending at its abort, also beside a signal of the message's (%#)",
    async (own) => {
      const stop = new AbortController()
      let onClose
      const closed = new Promise((resolve) => (onClose = resolve))
      const onRcptTo = (_address, _session, done) => {
        stop.abort()
        done()
      }
      const smtp = await startSmtp({ onRcptTo, onClose })
      const sending = mailOf({ url: smtp.url, from }, stop.signal).send({ to: "a@example.com", signal: own })
      await expect(sending).rejects.toThrow(/abort/i)
      await closed
      expect(smtp.received).toEqual([])
    }
  )

  describe("with a password", () => {
    /** A name that is not loopback's, but leads there with no lookup. */
    const remote = ({ url }) => {
      dnsCache.set("mail.test", { value: { addresses: ["127.0.0.1"] } })
      defer(() => dnsCache.delete("mail.test"))
      return url.replace("127.0.0.1", "mail.test")
    }
    const signedIn = (url) => url.replace("//", "//app:secret@")
    const send = (url, more) => mailOf({ url, from }, signal).send({ to: "a@example.com", ...more })

    it("refuses another machine that has no STARTTLS, whatever the URL says", async () => {
      const smtp = await startSmtp()
      for (const query of ["", "?ignoreTLS=true", "?requireTLS=false&opportunisticTLS=true"]) {
        await expect(send(signedIn(remote(smtp)) + query)).rejects.toThrow(
          /^mail.send: mail.test:\d+ does not offer STARTTLS/
        )
      }
      await expect(send(remote(smtp), { auth: { user: "app", pass: "secret" } })).rejects.toThrow("STARTTLS")
      expect([smtp.logins, smtp.received]).toEqual([[], []])
    })

    it("signs in to another machine after STARTTLS", async () => {
      const smtp = await startSmtp({ disabledCommands: [] })
      await send(`${signedIn(remote(smtp))}?tls.rejectUnauthorized=false`)
      expect(smtp.logins).toEqual([{ password: "secret", secure: true }])
    })

    it("needs no TLS on loopback, nor without the password", async () => {
      const smtp = await startSmtp()
      await send(signedIn(smtp.url))
      await send(remote(smtp))
      expect([smtp.logins, smtp.received.length]).toEqual([[{ password: "secret", secure: false }], 2])
    })
  })

  it("keeps a line break in a subject from starting a header", async () => {
    const smtp = await startSmtp()
    await mailOf({ url: smtp.url, from }, signal).send({ to: "a@example.com", subject: "Hi\r\nBcc: b@example.com" })
    expect(smtp.received[0].to).toEqual(["a@example.com"])
    expect(smtp.received[0].text).not.toMatch(/^Bcc:/m)
  })

  it("writes one .eml file a message to the outbox", async () => {
    const outbox = join(tempFolder(), "outbox")
    const mail = mailOf({ outbox, from }, signal)
    await Promise.all([1, 2].map(() => mail.send({ to: "a@example.com", subject: "Receipt", text: "Thanks" })))
    const names = readdirSync(outbox)
    expect(names).toEqual([expect.stringMatching(/\.eml$/), expect.stringMatching(/\.eml$/)])
    expect(readFileSync(join(outbox, names[0]), "utf8")).toMatch(/Subject: Receipt\r\n[^]*\r\n\r\nThanks/)
  })

  it("fails, saying what is missing, without a transport, a sender or a recipient", async () => {
    const outbox = tempFolder()
    await expect(mailOf({ from }, signal).send({ to: from })).rejects.toThrow(
      "no transport is configured. In millrace.config.ts"
    )
    await expect(mailOf({ outbox }, signal).send({ to: from })).rejects.toThrow("no sender")
    await expect(mailOf({ outbox, from }, signal).send({ to: undefined })).rejects.toThrow("no recipient")
  })
})
