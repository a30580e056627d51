import { chromium } from "playwright-core"
import { chromiumOptions, defer, until } from "../../support/index.js"
import { serve } from "../support.js"

let browser

export async function launch() {
  browser = await chromium.launch(chromiumOptions())
  defer(() => browser.close())
}

/** `problems` gathers script errors and whatever the content security policy had to stop. */
export async function visit(url, options) {
  const page = await browser.newPage(options)
  defer(() => page.close())
  const problems = []
  page.on("pageerror", (error) => problems.push(error.message))
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && problems.push(message.text()))
  await page.clock.install()
  const response = await page.goto(url)
  const click = (role, name) =>
    page
      .getByRole(role, { name, exact: typeof name === "string" })
      .first()
      .click()
  const sees = (text) => page.getByText(text).filter({ visible: true }).first().waitFor()
  const dialog = page.getByRole("dialog")
  const confirm = (name) => dialog.getByRole("button", { name, exact: true }).click()
  const row = (hasText) => page.getByRole("row").filter({ hasText })
  const region = (name) => page.getByRole("region", { name, exact: true })
  /** Spares the wait for the page's next poll. */
  const poll = (ms = 2000) => page.clock.fastForward(ms)
  return { page, response, problems, click, sees, dialog, confirm, row, region, poll }
}

export const open = ({ url }, path = "", options = {}) => visit(`${url}/#/${path}`, options)
export const unguarded = (options) => serve({ auth: "none", ...options })
export const phone = { viewport: { width: 360, height: 740 } }
export const hasFocus = (target) => until(() => target.evaluate((element) => element === document.activeElement))
