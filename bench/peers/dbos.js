import { DBOS } from "@dbos-inc/dbos-sdk"

/** DBOS Transact. Its caller runs the workflow with no queue between them, which is its fastest way. */
export async function open(url) {
  async function body(steps) {
    let sum = 0
    for (let n = 0; n < steps; n++) sum += await DBOS.runStep(async () => 1, { name: `step-${n}` })
    return sum
  }
  const workflow = DBOS.registerWorkflow(body, { name: "steps" })
  DBOS.setConfig({
    name: "bench",
    systemDatabaseUrl: url,
    systemDatabasePoolSize: 10,
    enableOTLP: false,
    runAdminServer: false,
    logLevel: "error"
  })
  await DBOS.launch()
  return { run: (id, steps) => DBOS.withNextWorkflowID(id, () => workflow(steps)) }
}
