import { headline, numeral, plural, span } from "../../../admin/words.ts"
import type { ActorCounts, ActorHost, ActorMailbox } from "../../../store/actorModel.ts"
import { type ActorDetail, type Status, withParams } from "../api.ts"
import { useLive } from "../live.ts"
import { Badge, Card, Dash, Empty, Heading, indented, Loaded, Time, Verbatim } from "../parts/basics.tsx"
import { TextFilter } from "../parts/inputs.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { go, link } from "../route.ts"

const backlogColumns: ReadonlyArray<Column<Pick<ActorCounts, "waiting" | "oldestWaitingMs">>> = [
  { label: "Messages", kind: "number", cell: ({ waiting }) => numeral(waiting) },
  { label: "Oldest", kind: "number", cell: ({ oldestWaitingMs: ms }) => (ms === null ? <Dash /> : span(ms)) }
]

const nameColumns: ReadonlyArray<Column<ActorCounts>> = [
  {
    label: "Actor",
    kind: "wide",
    cell: ({ name, hosts }) => (
      <div class="name">
        <a class="strong" href={link("actors", { name })}>
          {name}
        </a>
        {hosts === 0 && <Badge tone="bad">No host</Badge>}
      </div>
    )
  },
  ...backlogColumns,
  { label: "Hosts", kind: "number", cell: ({ hosts }) => numeral(hosts) }
]

const hostColumns: ReadonlyArray<Column<ActorHost>> = [
  { label: "Host", kind: "lead", cell: ({ host, pid }) => `${host} (pid ${pid})` },
  { label: "Actors", kind: "wide", cell: ({ actors }) => actors.join(", ") },
  { label: "Shards", kind: "number", cell: ({ shards }) => numeral(shards) }
]

const Hosts = () => (
  <Loaded live={useLive<{ hosts: ReadonlyArray<ActorHost> }>("/actors/hosts")}>
    {({ hosts }) =>
      hosts.length > 0 && (
        <Card>
          <Table columns={hostColumns} rows={hosts} keyOf={({ host, pid, address }) => `${host} ${pid} ${address}`} />
        </Card>
      )
    }
  </Loaded>
)

const Mailboxes = ({ name }: { name: string }) => {
  const live = useLive<{ mailboxes: ReadonlyArray<ActorMailbox> }>(withParams("/actors/mailboxes", { name }))
  const idColumn: Column<ActorMailbox> = {
    label: "Id",
    kind: "wide",
    cell: ({ id, error }) => (
      <>
        <a class="strong lines" href={link("actors", { name, id })}>
          {id}
        </a>
        {error !== null && <span class="clip error small">{headline(error)}</span>}
      </>
    )
  }
  return (
    <>
      <Heading title={name} about={<a href={link("actors")}>Back to all actors</a>}>
        <TextFilter label="Open an id" onChange={(id) => id && go("actors", { name, id })} onlyOnEnter />
      </Heading>
      <Card title="The mailboxes that have waited longest">
        <Loaded live={live}>
          {({ mailboxes }) =>
            mailboxes.length > 0 ? (
              <Table columns={[idColumn, ...backlogColumns]} rows={mailboxes} keyOf={({ id }) => id} />
            ) : (
              <Empty icon="check" title="No messages are waiting" />
            )
          }
        </Loaded>
      </Card>
    </>
  )
}

export const Actors = ({ status: { actors }, name }: { status: Status; name: string | undefined }) =>
  name ? (
    <Mailboxes name={name} />
  ) : (
    <>
      <Heading title="Actors" about="Open a name to see its slowest mailboxes, or one actor's state." />
      <Card>
        {actors.length > 0 ? (
          <Table columns={nameColumns} rows={actors} keyOf={(row) => row.name} />
        ) : (
          <Empty icon="mail" title="No actors">
            An actor appears here while it has a live host or a waiting message.
          </Empty>
        )}
      </Card>
      <Hosts />
    </>
  )

const messageColumns: ReadonlyArray<Column<ActorDetail["messages"][number] & { place: number }>> = [
  { label: "Message", kind: "lead", cell: ({ tag }) => tag },
  { label: "Payload", kind: "wide", cell: ({ preview }) => <span class="mono muted lines">{preview}</span> },
  { label: "Attempts", kind: "number", cell: ({ attempts, crashes }) => numeral(attempts + crashes) },
  { label: "Sent", kind: "number", cell: ({ sentAt }) => <Time at={sentAt} /> }
]

export const Actor = ({ name, id }: { name: string; id: string }) => (
  <>
    <Heading title={`${name} ${id}`} about={<a href={link("actors", { name })}>Back to {name}</a>} />
    <Loaded live={useLive<ActorDetail>(withParams("/actors/show", { name, id }))}>
      {({ state, waiting, messages, lastError }) => (
        <>
          {lastError !== null && (
            <Card title="What holds it up">
              <p class="body error lines">{lastError}</p>
            </Card>
          )}
          <Verbatim title="State" text={indented(state)} />
          <Card title="Mailbox">
            {messages.length > 0 && (
              <Table
                columns={messageColumns}
                rows={messages.map((message, place) => ({ ...message, place }))}
                keyOf={({ place }) => String(place)}
              />
            )}
            <p class="pager muted">{plural(waiting, "message")} waiting</p>
          </Card>
        </>
      )}
    </Loaded>
  </>
)
