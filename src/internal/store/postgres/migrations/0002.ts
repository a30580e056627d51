/** Format 2. */
export const oldestRelease = "0.2.0"

export const prepare = [
  // Every table gets a primary key, by which a logical subscriber finds the row to change. The rows of `turn` and `hold`
  // are written anew, so that their ids reach a subscriber. `turn` then has one row for each key with work.
  `declare kept jsonb[]; begin
   if not exists (select from pg_index where indrelid = 'turn'::regclass and indisprimary) then
     lock table turn;
     kept := array(select to_jsonb(one) from (select distinct queue, name, key from turn) as one);
     truncate turn;
     drop index turn_key;
     alter table turn add id bigint generated always as identity, replica identity default;
     alter table turn add primary key (queue, name, key, id);
     insert into turn (queue, name, key)
     select queue, name, key from unnest(kept) as one, jsonb_populate_record(null::turn, one);
   end if;
   end;`,

  `declare kept jsonb[]; begin
   if not exists (select from pg_index where indrelid = 'hold'::regclass and indisprimary) then
     lock table hold;
     kept := array(select to_jsonb(hold) from hold);
     truncate hold;
     alter table hold add id bigint generated always as identity primary key, replica identity default;
     insert into hold (until, queue, name, key, reason)
     select until, queue, name, key, reason from unnest(kept) as one, jsonb_populate_record(null::hold, one);
   end if;
   end;`,

  `if not exists (select from pg_index where indrelid = 'ended'::regclass and indisprimary) then
     alter table ended add primary key (id), replica identity default;
     drop index ended_id;
   end if;`
]
