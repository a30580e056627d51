// Module hooks that remove one safeguard from the memory store as it loads, to show that the simulation would notice.

export const sabotages = {
  // A claim that has lost its lease can still settle its job and store steps.
  fencing: {
    file: "settle.js",
    remove: /return row\?\.state === "running" && row\.token === token [^;]*;/,
    leave: "return row;"
  },
  // A run that suspends does not look for what arrived while it was running.
  "wake-up": { file: "transitions.js", remove: /const isWoken = [^;]*;/, leave: "const isWoken = false;" }
}

let sabotage

export const initialize = (which) => void (sabotage = sabotages[which])

export async function load(url, context, next) {
  const loaded = await next(url, context)
  if (!url.endsWith(`/store/memory/${sabotage.file}`)) return loaded
  const source = String(loaded.source)
  if (!sabotage.remove.test(source)) throw new Error(`${sabotage.file} no longer has what the sabotage removes`)
  return { ...loaded, source: source.replace(sabotage.remove, sabotage.leave) }
}
