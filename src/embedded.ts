export * as EmbeddedStore from "./EmbeddedStore.ts"
