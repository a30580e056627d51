/** The functions of the actors' mailbox. `../../mailbox.ts` says what each operation promises. */
import { suspectAt } from "../../constants.ts"
import { messageJob, pageBytes } from "../../mailbox.ts"
import { boundIdleTime, pinnedPlans, raised } from "./fragments.ts"

/** The most that one read lists as news, takes as messages, and sweeps as mailboxes. */
const maxNews = 20_000
const maxMessages = 500
const maxSwept = 500

/** The most mailboxes that are charged a crash when a host dies. A host works on no more than this. */
const maxBlamed = 10_000

const shardOf = (key: string): string => `get_byte(sha256(convert_to(${key}, 'UTF8')), 0)`

export const actorOf = (key: string): string => `split_part(${key}, '/', 1)`

const idOf = (key: string): string => `substr(${key}, strpos(${key}, '/') + 1)`

/** Matches the row of `actor_state`, whose index has the default collation. */
export const isStateOf = (key: string): string =>
  `actor = ${actorOf(key)} collate "default" and id = ${idOf(key)} collate "default"`

/**
 * Returns a line of JSON for the read, then one for each page. It is STABLE, so all its statements see the snapshot that
 * it returns. News is what that snapshot sees and the one before did not: unlike a cursor on ids, this finds a message
 * that commits late, and it never walks through deleted rows.
 */
const read = (s: string): string => `
  create or replace function ${s}.actor_read(
    p_since pg_snapshot, p_actors text[], p_shards int[], p_wanted jsonb, p_whole boolean, p_after text, p_each int, p_bytes bigint
  ) returns setof text language plpgsql stable ${pinnedPlans} as $$
  declare
    v_now   pg_snapshot := pg_current_snapshot();
    v_rows  int := ${maxMessages};
    v_keys  text[];
    v_ids   bigint[];
    v_swept text[];
    v_over  boolean;
    v_box   record;
    v_page  record;
  begin
    select array_agg(key), array_agg(id), count(*) = ${maxNews} into v_keys, v_ids, v_over from (
      select key, id from ${s}.actor_mailbox where xid >= pg_snapshot_xmax(p_since) and xid < pg_snapshot_xmax(v_now)
      union all
      select key, id from ${s}.actor_mailbox
      where xid = any (array(select open from pg_snapshot_xip(p_since) as open where pg_visible_in_snapshot(open, v_now)))
      limit ${maxNews}
    ) as news;

    if p_after is not null then
      v_swept := array(
        with recursive step (key) as (
          select p_after collate "C"
          union all
          select (select key from ${s}.actor_mailbox where key > step.key order by key limit 1) from step where key is not null
        ) select key from step where key is not null offset 1 limit ${maxSwept});
    end if;
    return next json_build_array(v_now::text, v_over, v_swept[${maxSwept}])::text;

    for v_box in
      select key, case when v_over or p_whole and min(n) is null then 0 else min(low) end as low
      from (
        select key, low, n from rows from (jsonb_to_recordset(p_wanted) as (key text, low bigint)) with ordinality as wanted (key, low, n)
        union all select key, id, null from unnest(v_keys, v_ids) as news (key, id)
        union all select unnest(v_swept), 0, null
      ) as found
      group by key
      having ${actorOf("key")} = any (p_actors) and (p_shards is null or ${shardOf("key")} = any (p_shards))
      order by min(n)
    loop
      if v_rows <= 0 or p_bytes <= 0 then
        return next to_json(v_box)::text;
        continue;
      end if;
      select page.*, saved.* into v_page
      from (
        select coalesce(json_agg(json_build_object(
                 'id', id, 'tag', tag, 'payload', payload, 'ask', ask, 'trace', trace, 'attempts', attempts, 'crashes', crashes
               )), '[]') as messages,
               count(*) as count, max(bytes) as bytes, max(id) as last
        from (
          select *, sum(octet_length(payload)) over (order by key, id rows unbounded preceding) as bytes
          from ${s}.actor_mailbox where key = v_box.key and id >= v_box.low order by key, id limit p_each
        ) as message
        where bytes - octet_length(payload) < ${pageBytes}
      ) as page left join (
        select xmin::text as stamp, state::text as text, version from ${s}.actor_state where ${isStateOf("v_box.key")} limit 1
      ) as saved on true;
      v_rows := v_rows - v_page.count;
      p_bytes := p_bytes - coalesce(v_page.bytes, 0) - coalesce(octet_length(v_page.text), 0);
      return next json_strip_nulls(json_build_object(
        'key', v_box.key, 'low', v_box.low, 'messages', v_page.messages, 'stamp', v_page.stamp,
        'next', case when v_page.count = p_each or v_page.bytes >= ${pageBytes} then v_page.last + 1 end,
        'state', case when v_page.stamp is not null then json_build_object('text', v_page.text, 'version', v_page.version) end
      ))::text;
    end loop;
  end $$`

/** Writes what turns have buffered, except for the actors numbered in `p_lost`. */
const output = (s: string): string => `
  create or replace function ${s}.actor_output(p_tells jsonb, p_jobs jsonb, p_lost int[])
  returns void language plpgsql as $$
  begin
    if p_tells <> '[]' then
      insert into ${s}.actor_mailbox (key, tag, payload, timer, trace)
      select key, tag, payload, timer, trace
      from jsonb_to_recordset(p_tells) as tell (n int, key text, tag text, payload text, timer text, trace text)
      where n <> all (p_lost);
    end if;
    if p_jobs <> '[]' then
      insert into ${s}.waiting (id, place, run_at, enqueued_at, queue, name, payload, trace, stage)
      select id, nextval('${s}.job_id'), now, now, queue, name, payload::json, trace, 'ready'
      from ${s}.clock() as now,
           jsonb_to_recordset(p_jobs) as job (n int, id bigint, queue text, name text, payload text, trace text)
      where n <> all (p_lost);
    end if;
  end $$`

/**
 * Opens a turn's own transaction. Stamps alone would not fence a handler's SQL: two hosts can start on different
 * messages that set no state.
 */
const open = (s: string): string => `
  create or replace function ${s}.actor_open(p_key text, p_id bigint, p_max_idle int, p_tells jsonb, p_jobs jsonb)
  returns void language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
  begin
    perform ${boundIdleTime("p_max_idle")}, pg_advisory_xact_lock(hashtextextended('${s}.actor/' || p_key, 0));
    if not exists (select from ${s}.actor_mailbox where key = p_key and id = p_id) then
      raise exception 'millrace: the message has gone' using errcode = '${raised.turnLost}';
    end if;
    if p_tells <> '[]' or p_jobs <> '[]' then perform ${s}.actor_output(p_tells, p_jobs, '{}'); end if;
  end $$`

/**
 * Commits turns of many actors, each numbered by `n`. Returns the stamp of the states that it wrote, and the actors that
 * lost. It skips locked rows, so one actor cannot hold up the others.
 */
const commit = (s: string): string => `
  create or replace function ${s}.actor_commit(p_actors jsonb, p_turns jsonb, p_tells jsonb, p_jobs jsonb)
  returns text language plpgsql ${pinnedPlans} as $$
  declare
    v_lost     int[];
    v_states   tid[];
    v_messages tid[];
    v_owners   int[];
    v_first    boolean;
  begin
    select coalesce(array_agg(n) filter (where locked.ctid is null and (
             stamp is not null or exists (select from ${s}.actor_state where ${isStateOf("key")} offset 0))), '{}'),
           array_agg(locked.ctid), bool_or(stamp is null and version is not null)
    into v_lost, v_states, v_first
    from jsonb_to_recordset(p_actors) as given (n int, key text, stamp text, version int)
    left join lateral (
      select ctid from ${s}.actor_state where ${isStateOf("key")} and xmin::text = stamp for update skip locked
    ) as locked on true;

    select v_lost || array_agg(n) filter (where locked.ctid is null), array_agg(locked.ctid), array_agg(n)
    into v_lost, v_messages, v_owners
    from jsonb_to_recordset(p_turns) as turn (n int, key text, id bigint)
    left join lateral (
      select ctid from ${s}.actor_mailbox where key = turn.key and id = turn.id and n <> all (v_lost) for update skip locked
    ) as locked on true;

    if v_first then
      with first as (
        select * from jsonb_to_recordset(p_actors) as given (n int, key text, stamp text, text text, version int)
        where stamp is null and version is not null and n <> all (v_lost)
      ), inserted as (
        insert into ${s}.actor_state (actor, id, state, version)
        select ${actorOf("key")}, ${idOf("key")}, text::json, version from first order by key
        on conflict do nothing
        returning actor || '/' || id
      )
      select v_lost || array_agg(n) into v_lost from first where key not in (select * from inserted);
    end if;

    with states as (
      update ${s}.actor_state as saved set state = given.text::json, version = given.version
      from jsonb_to_recordset(p_actors) as given (n int, text text, version int)
      where saved.ctid = v_states[n] and given.version is not null and n <> all (v_lost)
    ), handled as (
      delete from ${s}.actor_mailbox
      where ctid = any (array(select at from unnest(v_messages, v_owners) as turn (at, n) where n <> all (v_lost)))
    )
    insert into ${s}.actor_reply (ask, reply)
    select ask, reply from jsonb_to_recordset(p_turns) as turn (n int, ask text, reply text)
    where ask is not null and n <> all (v_lost);

    if p_tells <> '[]' or p_jobs <> '[]' then perform ${s}.actor_output(p_tells, p_jobs, v_lost); end if;
    return json_build_array(pg_current_xact_id()::xid::text, v_lost)::text;
  end $$`

/**
 * Ends a turn in its own transaction, and returns the state's stamp. It raises if the turn has lost, because COMMIT has
 * been sent behind it. Only such a turn can delete its actor.
 */
const commitOne = (s: string): string => `
  create or replace function ${s}.actor_commit_one(
    p_key text, p_id bigint, p_reply text, p_stamp text, p_text text, p_version int, p_delete boolean
  ) returns text language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
  declare
    v_stamp text;
    v_ask   text;
    v_won   boolean;
  begin
    -- The message before the state, as actor_remove locks them.
    delete from ${s}.actor_mailbox where key = p_key and id = p_id returning ask into v_ask;
    v_won := found;
    if p_text is null then
      select xmin::text into v_stamp from ${s}.actor_state where ${isStateOf("p_key")} for update;
      v_won := v_won and v_stamp is not distinct from p_stamp;
      if p_delete then delete from ${s}.actor_state where ${isStateOf("p_key")} returning null into v_stamp; end if;
    elsif p_stamp is null then
      insert into ${s}.actor_state (actor, id, state, version)
      values (${actorOf("p_key")}, ${idOf("p_key")}, p_text::json, p_version)
      on conflict do nothing returning xmin::text into v_stamp;
    else
      update ${s}.actor_state set state = p_text::json, version = p_version
      where ${isStateOf("p_key")} and xmin::text = p_stamp returning xmin::text into v_stamp;
    end if;
    if not v_won or p_text is not null and v_stamp is null then
      raise exception 'millrace: another writer came first' using errcode = '${raised.turnLost}';
    end if;
    if v_ask is not null then insert into ${s}.actor_reply (ask, reply) values (v_ask, p_reply); end if;
    return v_stamp;
  end $$`

/**
 * Each statement waits for whoever is committing what it removes, and the next one then sees what that added: a timer's
 * job adds a message, and a turn adds timers, messages and a state. Hence the second pass.
 */
const remove = (s: string): string => `
  create or replace function ${s}.actor_remove(
    p_key text, p_timer text, p_timer_key text, p_during bigint, p_reply text, p_keep boolean
  ) returns boolean language plpgsql ${pinnedPlans} as $$
  declare
    v_removed boolean := false;
    v_count   int;
  begin
    for v_pass in 1 .. case when p_timer is null then 2 else 1 end loop
      perform ${s}.cancel(job_id, name, p_keep) from ${s}.dedupe
      where name = '${messageJob.name}' and key between p_timer_key and p_timer_key || case when p_timer is null then '~' else '' end;

      with removed as (
        delete from ${s}.actor_mailbox
        where key = p_key and id is distinct from p_during and (p_timer is null or timer = p_timer)
        returning ask
      ), replied as (
        insert into ${s}.actor_reply (ask, reply) select ask, p_reply from removed where ask is not null
      )
      select count(*) into v_count from removed;
      v_removed := v_removed or v_count > 0;
    end loop;
    if p_timer is null and p_during is null then delete from ${s}.actor_state where ${isStateOf("p_key")}; end if;
    return v_removed;
  end $$`

/** Its last reply is the one that takes it past `p_bytes`. */
const replies = (s: string): string => `
  create or replace function ${s}.actor_replies(p_asks text[], p_received text[], p_bytes bigint)
  returns table (o_ask text, o_reply text) language plpgsql ${pinnedPlans} as $$
  begin
    if p_received is not null then delete from ${s}.actor_reply where ask = any (p_received); end if;
    for o_ask, o_reply in select ask, reply from ${s}.actor_reply where ask = any (p_asks) loop
      return next;
      p_bytes := p_bytes - octet_length(o_reply);
      exit when p_bytes <= 0;
    end loop;
  end $$`

const announce = (s: string): string => `
  create or replace function ${s}.actor_announce(p_host jsonb, p_gained int[]) returns void language plpgsql as $$
  declare
    v_left int[] := array(
      select distinct shard from ${s}.actor_host, unnest(shards) as shard where id <> p_host ->> 'id' and shard = any (p_gained));
  begin
    if v_left <> '{}' then
      update ${s}.actor_mailbox set crashes = crashes + 1 where ctid = any (array(
        select ctid from ${s}.actor_mailbox where crashes < ${suspectAt} and (key, id) in (
          select key, min(id) from ${s}.actor_mailbox group by key having ${shardOf("key")} = any (v_left)
          order by key limit ${maxBlamed})
        for update skip locked));
      update ${s}.actor_host set shards = array(select unnest(shards) except select unnest(v_left))
      where id in (select id from ${s}.actor_host where id <> p_host ->> 'id' and shards && v_left for update skip locked);
    end if;
    insert into ${s}.actor_host (id, seen_at, host, pid, address, actors, shards)
    select id, now(), host, pid, address, actors, shards from jsonb_populate_record(null::${s}.actor_host, p_host)
    on conflict (id) do update set seen_at = excluded.seen_at, actors = excluded.actors, shards = excluded.shards;
  end $$`

export const actorRoutines = [read, output, open, commit, commitOne, remove, replies, announce]
