export * as Actor from "./Actor.ts"
export { MessageFailed } from "./internal/cluster/message.ts"
