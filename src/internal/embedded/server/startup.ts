/** The opening of a connection, which the server answers itself so that it never waits behind a transaction. */
import { keeperCode } from "../protocol.ts"
import { int32, message, readyAndIdle, Refusal } from "./wire.ts"

export interface Startup {
  readonly kind: "startup"
  readonly user: string
  readonly settings: ReadonlyMap<string, string>
}

export type Opening =
  | Startup
  | { readonly kind: "cancel"; readonly id: number; readonly secret: number }
  | { readonly kind: "encryption" }
  | { readonly kind: "keeper"; readonly user: string }

const codes = { protocol3: 196_608, cancel: 80_877_102, ssl: 80_877_103, gss: 80_877_104 }

/** The settings in libpq's `options`: "-c name=value" or "--name=value", where a backslash escapes a space. */
const readOptions = (options: string): Array<[string, string]> =>
  [...options.matchAll(/(?:-c\s*|--)([^\s=]+)=((?:\\.|\S)*)/g)].map(([, name, value]) => [
    name.replaceAll("-", "_"),
    value.replace(/\\(.)/g, "$1")
  ])

const readStartup = (packet: Buffer): Startup => {
  const pairs = [...packet.toString("utf8", 8).matchAll(/([^\0]+)\0([^\0]*)\0/g)]
  const parameters: Record<string, string> = Object.fromEntries(pairs.map(([, name, value]) => [name, value]))
  const { user = "", database: _database, options = "", ...named } = parameters
  const settings = [...readOptions(options), ...Object.entries(named)]
  return { kind: "startup", user, settings: new Map(settings.map(([name, value]) => [name.toLowerCase(), value])) }
}

export const readOpening = (packet: Buffer): Opening => {
  const code = packet.length < 8 ? undefined : packet.readInt32BE(4)
  if (code === codes.protocol3) return readStartup(packet)
  if (code === codes.ssl || code === codes.gss) return { kind: "encryption" }
  if (code === keeperCode) return { kind: "keeper", user: packet.toString("utf8", 8) }
  if (code === codes.cancel && packet.length === 16) {
    return { kind: "cancel", id: packet.readInt32BE(8), secret: packet.readInt32BE(12) }
  }
  throw new Refusal("0A000", "The embedded database speaks version 3.0 of PostgreSQL's protocol only.")
}

/** Answers the settings that PostgreSQL announces to a new connection. */
export const announcedSql = `
  select name, setting from pg_settings
  where name in ('server_version', 'server_encoding', 'client_encoding', 'DateStyle', 'IntervalStyle', 'TimeZone',
                 'integer_datetimes', 'standard_conforming_strings')`

/** There is no password: whoever can open the socket can read the files beside it. */
export const welcome = (announced: ReadonlyArray<ReadonlyArray<string>>, id: number, secret: number): Buffer =>
  Buffer.concat([
    message("R", int32(0)),
    ...announced.map((setting) => message("S", ...setting)),
    message("K", int32(id), int32(secret)),
    readyAndIdle
  ])
