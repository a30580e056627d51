import { randomUUID } from "node:crypto"
import { join } from "node:path"
import type { SendMailOptions } from "nodemailer"
import type { Settings } from "../config.ts"
import type { Mail, SentMail } from "../types.ts"
import { writeWhole } from "./files.ts"

export const makeMail = ({ url, outbox, from }: Settings["mail"], signal: AbortSignal): Mail => ({
  send: async (given) => {
    signal.throwIfAborted()
    if (url !== undefined) return overSmtp(url, addressed(given, from))
    if (outbox !== undefined) return intoOutbox(outbox, addressed(given, from), signal)
    throw new Error(
      'mail.send: no transport is configured. In millrace.config.js set mail: { url: "smtp://…" }, ' +
        'or mail: { outbox: "folder" } to write .eml files.'
    )
  }
})

const addressed = (message: SendMailOptions, defaultFrom: string | undefined): SendMailOptions => {
  const from = message.from ?? defaultFrom
  if (!from) throw new Error('mail.send: the message has no sender. Give "from", or set mail.from in the config.')
  if ([message.to, message.cc, message.bcc].flat().every((recipient) => !recipient)) {
    throw new Error('mail.send: the message has no recipient. Give "to", "cc" or "bcc".')
  }
  return { ...message, from }
}

const overSmtp = async (url: string, message: SendMailOptions): Promise<SentMail> => {
  const { createTransport } = await import("nodemailer")
  const transport = createTransport(url)
  try {
    const { messageId, accepted, rejected } = await transport.sendMail(message)
    return { messageId, accepted, rejected }
  } finally {
    transport.close()
  }
}

const intoOutbox = async (folder: string, message: SendMailOptions, signal: AbortSignal): Promise<SentMail> => {
  const { createTransport } = await import("nodemailer")
  const sent = await createTransport({ streamTransport: true, newline: "windows" }).sendMail(message)
  const name = `${new Date().toISOString().replaceAll(":", "-")}-${randomUUID().slice(0, 8)}.eml`
  await writeWhole(join(folder, name), sent.message, signal)
  return { messageId: sent.messageId, accepted: sent.envelope.to, rejected: [] }
}
