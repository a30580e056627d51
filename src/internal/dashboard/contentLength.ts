import type { ServerResponse } from "node:http"

/**
 * Effect has Node check each body against its Content-Length. Node 20 compares the number with the header's string,
 * and so drops every response.
 */
export const skipLengthCheck = (response: ServerResponse): ServerResponse =>
  Object.defineProperty(response, "strictContentLength", { get: () => false, set: () => {} })
