// Keeps a core busy without ever yielding, as resizing an image or rendering a PDF does.
export default {
  handler: ({ payload, log }) => {
    const deadline = performance.now() + payload.ms
    let primes = 0
    let below = 2
    for (; performance.now() < deadline; below++) if (isPrime(below)) primes++
    log.info("counted", { primes, below })
    return { primes, below }
  }
}

function isPrime(n) {
  for (let divisor = 2; divisor * divisor <= n; divisor++) if (n % divisor === 0) return false
  return true
}
