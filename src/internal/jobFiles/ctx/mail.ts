import { randomUUID } from "node:crypto"
import { isIPv4 } from "node:net"
import { join } from "node:path"
import type { SendMailOptions } from "nodemailer"
import { anything, type Check } from "../../util/options.ts"
import { checkCall } from "../checks.ts"
import type { Settings } from "../config.ts"
import type { Mail, SentMail } from "../types.ts"
import { writeWhole } from "./files.ts"

/** Nodemailer ignores a field that it does not know, so `body` in place of `text` would send an empty message. */
const messageShape: Record<Exclude<keyof SendMailOptions, "_dkim" | "ses">, Check> = {
  from: anything,
  sender: anything,
  to: anything,
  cc: anything,
  bcc: anything,
  replyTo: anything,
  inReplyTo: anything,
  references: anything,
  subject: anything,
  messageId: anything,
  date: anything,
  text: anything,
  html: anything,
  watchHtml: anything,
  amp: anything,
  icalEvent: anything,
  attachments: anything,
  alternatives: anything,
  headers: anything,
  list: anything,
  otp: anything,
  envelope: anything,
  encoding: anything,
  textEncoding: anything,
  raw: anything,
  disableUrlAccess: anything,
  disableFileAccess: anything,
  attachDataUrls: anything,
  boundaryPrefix: anything,
  baseBoundary: anything,
  newline: anything,
  normalizeHeaderKey: anything,
  priority: anything,
  xMailer: anything,
  signal: anything,
  dkim: anything,
  maxRecipients: anything,
  dsn: anything,
  requireTLSExtensionEnabled: anything,
  auth: anything
}

export const makeMail = ({ mail: { url, outbox, from }, configName }: Settings, signal: AbortSignal): Mail => ({
  send: async (given) => {
    signal.throwIfAborted()
    const options = checkCall("mail.send", messageShape, given)
    const stop = options.signal === undefined ? signal : AbortSignal.any([signal, options.signal])
    const message = () => ({ ...addressed(options, from, configName), signal: stop })
    if (url !== undefined) return overSmtp(url, message())
    if (outbox !== undefined) return intoOutbox(outbox, message(), stop)
    throw new Error(
      `mail.send: no transport is configured. In ${configName} set mail: { url: "smtp://…" }, ` +
        'or mail: { outbox: "folder" } to write .eml files.'
    )
  }
})

/** Checks messages as `makeMail` does, but needs no sender, and only collects them. */
export const mailInto = (sent: Array<SendMailOptions>): Mail => ({
  send: async (given) => {
    const options = checkCall("mail.send", messageShape, given)
    const { createTransport } = await import("nodemailer")
    const { messageId, envelope } = await createTransport({ jsonTransport: true }).sendMail(
      addressed(options, "test@localhost", "")
    )
    sent.push(options)
    return { messageId, accepted: envelope.to, rejected: [] }
  }
})

const addressed = (message: SendMailOptions, defaultFrom: string | undefined, configName: string): SendMailOptions => {
  const from = message.from ?? defaultFrom
  if (!from) throw new Error(`mail.send: the message has no sender. Give "from", or set mail.from in ${configName}.`)
  if ([message.to, message.cc, message.bcc].flat().every((recipient) => !recipient)) {
    throw new Error('mail.send: the message has no recipient. Give "to", "cc" or "bcc".')
  }
  return { ...message, from }
}

/** `service` replaces the URL's host, and a `proxy` has a loopback of its own. */
const staysOnMachine = ({ hostname, searchParams }: URL): boolean =>
  (["localhost", "[::1]"].includes(hostname.toLowerCase()) || (isIPv4(hostname) && hostname.startsWith("127."))) &&
  !["service", "proxy"].some((name) => searchParams.has(name))

const overSmtp = async (url: string, message: SendMailOptions): Promise<SentMail> => {
  const { createTransport } = await import("nodemailer")
  const server = new URL(url)
  const requireTLS = Boolean(server.username || server.password || message.auth) && !staysOnMachine(server)
  // Given beside the URL, `requireTLS` wins over the URL's own parameters.
  const transport = createTransport(requireTLS ? { url, requireTLS } : url)
  try {
    return await delivered(message, await transport.sendMail(message))
  } catch (cause) {
    if (!requireTLS || Object(cause).command !== "STARTTLS") throw cause
    throw new Error(
      `mail.send: ${server.host} does not offer STARTTLS, and the password is never sent unencrypted. ` +
        "In mail.url use smtps://, or a port with STARTTLS.",
      { cause }
    )
  } finally {
    transport.close()
  }
}

/** Rejects if only copies were accepted: none of `to`, or, in a message without `to`, none of `cc`. */
const delivered = async (
  message: SendMailOptions,
  { messageId, accepted, rejected = [] }: Omit<SentMail, "rejected"> & { readonly rejected?: Array<string> | undefined }
): Promise<SentMail> => {
  const sent = { messageId, accepted, rejected }
  if (rejected.length === 0) return sent
  const { default: MailComposer } = await import("nodemailer/lib/mail-composer")
  for (const field of ["to", "cc"] as const) {
    // Parsed as they were for the envelope, so that they compare equal.
    const parsed = new MailComposer({ to: (message.envelope ?? message)[field] }).compile()
    const addresses = [...parsed.getEnvelope().to, ...parsed.getRefusedAddresses().to]
    if (addresses.some((address) => accepted.includes(address))) break
    if (addresses.length === 0) continue
    const error = new Error(`mail.send: every "${field}" recipient was refused, so the message reached none of them.`)
    throw Object.assign(error, { code: "EENVELOPE", ...sent })
  }
  return sent
}

const intoOutbox = async (folder: string, message: SendMailOptions, signal: AbortSignal): Promise<SentMail> => {
  const { createTransport } = await import("nodemailer")
  const sent = await createTransport({ streamTransport: true, newline: "windows" }).sendMail(message)
  const result = await delivered(message, { ...sent, accepted: sent.envelope.to })
  const name = `${new Date().toISOString().replaceAll(":", "-")}-${randomUUID().slice(0, 8)}.eml`
  await writeWhole(join(folder, name), sent.message, signal)
  return result
}
