const protocolVersion3 = 3

/**
 * Follows what one client sends to PostgreSQL. Give the returned function each chunk: it answers with the SQL of the
 * statements that the chunk runs, including prepared ones, whose text crosses the wire only once.
 */
export function statementReader() {
  const prepared = new Map()
  let pending = Buffer.alloc(0)
  let started = false

  function read(type, body) {
    // A Bind starts with two names; its parameters, which can be large, do not matter here.
    const [first, second] = body.toString("utf8", 0, type === "B" ? 128 : undefined).split("\0", 2)
    if (type === "P") prepared.set(first, second)
    if (type === "B") return [prepared.get(second) ?? ""]
    return type === "Q" ? [first] : []
  }

  return (chunk) => {
    const statements = []
    pending = Buffer.concat([pending, chunk])
    for (;;) {
      // Messages have no type byte until the start-up message, which a request for TLS may precede.
      const header = started ? 1 : 0
      if (pending.length < header + 4) return statements
      const end = header + pending.readUInt32BE(header)
      if (pending.length < end) return statements
      if (started) statements.push(...read(String.fromCharCode(pending[0]), pending.subarray(5, end)))
      else started = pending.readUInt16BE(4) === protocolVersion3
      pending = pending.subarray(end)
    }
  }
}

/** Whether a chunk from the server ends in ReadyForQuery, which follows the commit of what was asked. */
export const endsReply = (chunk) => chunk.subarray(-6, -1).toString("latin1") === "Z\0\0\0\u0005"
