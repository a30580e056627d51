/** Format 1 of the actors' tables, released in 0.1.0. It follows the migrations of `effect/cluster`. */
export const oldestRelease = "0.1.0"

export const apply = `create table actor_state (
     actor text not null,
     id    text not null,
     state json not null,
     primary key (actor, id)
   ) with (fillfactor = 70);
   create index actor_messages_mailbox_idx on actor_messages (entity_id, rowid) where not processed;
   -- With the cluster's own index, a search for waiting messages can walk through every processed one.
   drop index actor_messages_rowid_idx;
   create index actor_messages_rowid_idx on actor_messages (rowid) where not processed;
   alter table actor_messages add crashes smallint not null default 0;
   -- Without a zone, a dead runner looks alive for an hour when the clocks go back.
   alter table actor_runners alter last_heartbeat type timestamptz;
   alter table actor_messages alter last_read type timestamptz;`
