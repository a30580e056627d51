import { Icon } from "./Icon.tsx"

const key = "millrace-theme"
const { dataset } = document.documentElement
const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")

dataset.theme = localStorage.getItem(key) ?? "system"

/** Choosing what the system has goes back to following the system. */
const toggle = () => {
  const next = (dataset.theme === "system" ? system() : dataset.theme) === "dark" ? "light" : "dark"
  dataset.theme = next === system() ? "system" : next
  localStorage.setItem(key, dataset.theme)
}

export const ThemeButton = () => (
  <button class="plain" aria-label="Switch between light and dark" title="Light or dark" onClick={toggle}>
    <Icon name="theme" />
  </button>
)
