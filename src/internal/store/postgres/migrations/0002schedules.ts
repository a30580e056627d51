export const prepare = [
  `alter table schedule add if not exists handover jsonb; -- the version before, until the ticks that both have are made up`
]
