import { message, readyAndIdle, typeOf } from "./wire.ts"

const rolledBack = message("C", "ROLLBACK")

/** By the types of a request's messages: how its first message goes on after its length, and the answer. */
const forms: Record<string, readonly [text: RegExp, answer: ReadonlyArray<Buffer>]> = {
  Q: [/^rollback;?\0$/i, [rolledBack, readyAndIdle]],
  PBDES: [/^\0rollback;?\0/i, [message("1"), message("2"), message("n"), rolledBack, readyAndIdle]]
}

/**
 * The answer to a request from outside any transaction, if it is just a ROLLBACK. Drivers send one, uninterruptibly,
 * after a BEGIN that was cancelled or refused. It has nothing to undo, and must not wait where the BEGIN gave up.
 */
export const answerEmptyRollback = (request: ReadonlyArray<Buffer>): ReadonlyArray<Buffer> | undefined => {
  const form = forms[request.map(typeOf).join("")]
  return form?.[0].test(request[0].toString("latin1", 5, 20)) ? form[1] : undefined
}
