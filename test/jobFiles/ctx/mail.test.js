import { makeMail } from "#internal/jobFiles/ctx/mail.js"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { tempFolder } from "../../support/index.js"
import { startSmtp } from "../smtp.js"

const { signal } = new AbortController()
const from = "app@example.com"

describe("mail", () => {
  it("sends over SMTP, and reports who was refused", async () => {
    const smtp = await startSmtp()
    const to = ["a@example.com", "nobody@example.com"]
    const sent = await makeMail({ url: smtp.url, from }, signal).send({ to, subject: "Receipt", html: "<p>Hi</p>" })
    expect(sent).toMatchObject({ accepted: ["a@example.com"], rejected: ["nobody@example.com"] })
    expect(smtp.received).toEqual([{ from, to: ["a@example.com"], text: expect.stringContaining("<p>Hi</p>") }])
    expect(smtp.received[0].text).toContain(`Message-ID: ${sent.messageId}`)
  })

  it("keeps a line break in a subject from starting a header", async () => {
    const smtp = await startSmtp()
    await makeMail({ url: smtp.url, from }, signal).send({ to: "a@example.com", subject: "Hi\r\nBcc: b@example.com" })
    expect(smtp.received[0].to).toEqual(["a@example.com"])
    expect(smtp.received[0].text).not.toMatch(/^Bcc:/m)
  })

  it("writes one .eml file a message to the outbox", async () => {
    const outbox = join(tempFolder(), "outbox")
    const mail = makeMail({ outbox, from }, signal)
    await Promise.all([1, 2].map(() => mail.send({ to: "a@example.com", subject: "Receipt", text: "Thanks" })))
    const names = readdirSync(outbox)
    expect(names).toEqual([expect.stringMatching(/\.eml$/), expect.stringMatching(/\.eml$/)])
    expect(readFileSync(join(outbox, names[0]), "utf8")).toMatch(/Subject: Receipt\r\n[^]*\r\n\r\nThanks/)
  })

  it("fails, saying what is missing, without a transport, a sender or a recipient", async () => {
    const outbox = tempFolder()
    await expect(makeMail({ from }, signal).send({ to: from })).rejects.toThrow("no transport is configured")
    await expect(makeMail({ outbox }, signal).send({ to: from })).rejects.toThrow("no sender")
    await expect(makeMail({ outbox, from }, signal).send({ to: undefined })).rejects.toThrow("no recipient")
  })
})
