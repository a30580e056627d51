export default {
  async handler({ payload: { steps, signals = 0 }, step }) {
    let sum = 0
    for (let n = 0; n < steps; n++) sum += await step.run(`step-${n}`, () => 1)
    for (let n = 0; n < signals; n++) await step.waitFor(`go-${n}`)
    return sum
  }
}
