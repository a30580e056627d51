/** Actors. */
export * as Actor from "./Actor.ts"
export { MessageFailed } from "./internal/actors/message.ts"
