import * as HttpServerResponse from "effect/http/HttpServerResponse"
import { createHash } from "node:crypto"
import { script, style } from "./bundle.js"

const hash = (text: string) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`

const policy = [
  "default-src 'none'",
  `script-src ${hash(script)}`,
  `style-src ${hash(style)}`,
  "connect-src 'self'",
  "img-src data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'"
].join("; ")

const icon = encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#0b7285"/>' +
    '<g fill="none" stroke="#fff" stroke-width="2"><circle cx="16" cy="16" r="8"/>' +
    '<path d="M16 5v22M5 16h22M8 8l16 16M24 8 8 24"/></g></svg>'
)

const html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Millrace</title>
<link rel="icon" href="data:image/svg+xml,${icon}">
<style>${style}</style>
<script type="module">${script}</script>
</head>
<body><noscript>The Millrace dashboard needs JavaScript.</noscript></body>
</html>`

/** The whole page. It holds no data and names no path, so it needs no credential and works under any prefix. */
export const pageResponse = HttpServerResponse.text(html, {
  contentType: "text/html; charset=utf-8",
  headers: {
    "content-security-policy": policy,
    "cache-control": "no-cache",
    "x-content-type-options": "nosniff"
  }
})
