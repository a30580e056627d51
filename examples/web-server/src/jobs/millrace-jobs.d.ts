// Written by "millrace types". Run that again when a job is added, removed or renamed.
export {}

declare module "millrace/app" {
  interface Jobs {
    "count-primes": typeof import("./count-primes.js")
  }
}
