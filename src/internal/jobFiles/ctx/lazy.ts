/**
 * Returns a function that adds these properties to an object as its own, so that it can be spread. Each is built from
 * the object's source when first read.
 *
 * All the objects share their getters. V8 keeps a getter in its old heap, so one made for each job would promote
 * everything that the job refers to, and more than double a busy thread's memory.
 */
export const lazyProperties = <Source, Properties extends object>(builders: {
  readonly [Name in keyof Properties]: (source: Source) => Properties[Name]
}) => {
  const state = Symbol("state")
  interface Target {
    readonly [state]: { readonly source: Source; readonly built: Partial<Properties> }
  }
  // The mapped type has exactly these keys.
  const descriptors = (Object.keys(builders) as Array<keyof Properties>).map((name) => {
    function get(this: Target) {
      const { source, built } = this[state]
      return (built[name] ??= builders[name](source))
    }
    return { name, descriptor: { enumerable: true, configurable: true, get } }
  })
  return <A extends object>(target: A, source: Source): A & Properties => {
    Object.defineProperty(target, state, { value: { source, built: {} } })
    for (const { name, descriptor } of descriptors) Object.defineProperty(target, name, descriptor)
    // The loop has added each of them.
    return target as A & Properties
  }
}
