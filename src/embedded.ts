/** The job store in a local folder. */
export * as EmbeddedStore from "./EmbeddedStore.ts"
