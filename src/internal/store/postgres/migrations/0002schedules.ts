export const prepare = [
  `alter table schedule
     add if not exists handover jsonb,          -- the version before, until the ticks that both have are made up
     add if not exists template jsonb,          -- what a tick enqueues; this and the rest are null if code declares it
     add if not exists bytes int,               -- of the template's payload
     add if not exists tags text[] collate "C",
     add if not exists catch_up text,
     add if not exists overlap text;
   create index if not exists schedule_due on schedule
     (job, (case when run_requested or handover is not null then cursor else coalesce(next_at, cursor) end))
     where template is not null;
   create index if not exists schedule_declared on schedule (name) where template is null;
   create index if not exists schedule_tags on schedule using gin (tags) where tags is not null;`
]
