import type { ComponentChildren } from "preact"

export interface Column<Row> {
  readonly label: string
  /** "lead" names the row, and "wide" takes the room that is left. */
  readonly kind?: "lead" | "wide" | "number" | "actions"
  readonly cell: (row: Row) => ComponentChildren
}

/** At phone width each row becomes a card, whose cells carry their column's label. */
export const Table = <Row,>(props: {
  columns: ReadonlyArray<Column<Row>>
  rows: ReadonlyArray<Row>
  keyOf: (row: Row) => string
  classOf?: (row: Row) => string
}) => (
  <div class="table">
    <table>
      <thead>
        <tr>
          {props.columns.map(({ label, kind }) => (
            <th key={label} scope="col" class={kind}>
              <span>{label}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {props.rows.map((row) => (
          <tr key={props.keyOf(row)} class={props.classOf?.(row)}>
            {props.columns.map(({ label, kind, cell }) => (
              <td key={label} class={kind} data-label={label}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  </div>
)
