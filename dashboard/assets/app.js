// The frame: which view is shown, and when it is refreshed.

import { stream, token } from "./api.js";
import { fill, h } from "./dom.js";
import { command, empty, icon, problem } from "./parts.js";
import { chains } from "./views/chains.js";
import { changes } from "./views/changes.js";
import { conversation } from "./views/conversation.js";
import { events } from "./views/events.js";
import { overview } from "./views/overview.js";

/** @type {Map<string, (root: HTMLElement, params: Record<string, string>) => View>} */
const VIEWS = new Map(Object.entries({ overview, events, chains, conversation, changes }));
const BETWEEN_REFRESHES_MS = 300;
/** Time moves the charts, and ends holds. */
const IDLE_REFRESH_MS = 10_000;

const [main, status, theme, skip] = ["main", "status", "theme", "skip"].map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));
const trouble = h("div");
/** @type {{ view: View, isBusy: boolean, isStale: boolean }} */
let shown = { view: {}, isBusy: false, isStale: false };

async function refresh() {
  const current = shown;
  current.isStale = true;
  if (current.isBusy) return;
  current.isBusy = true;
  while (current.isStale && current === shown) {
    current.isStale = false;
    await current.view.refresh?.().then(() => fill(trouble), (error) => fill(trouble, problem(error)));
    await new Promise((resume) => setTimeout(resume, BETWEEN_REFRESHES_MS));
  }
  current.isBusy = false;
}

function route() {
  const [asked, params] = location.hash.slice(1).split("?");
  const name = VIEWS.has(asked) ? asked : "overview";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#${name}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · sysknife`;
  }
  shown.view.stop?.();
  const [root, hadFocus] = [h("div", { class: "stack" }), main.contains(document.activeElement)];
  fill(main, trouble, root);
  shown = { view: VIEWS.get(name)?.(root, Object.fromEntries(new URLSearchParams(params))) ?? {}, isBusy: false, isStale: false };
  if (hadFocus) main.focus();
  void refresh();
}

/** @param {string | null} chosen */
function showTheme(chosen) {
  const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  if (chosen) document.documentElement.dataset.theme = chosen;
  theme.textContent = isDark ? "Light theme" : "Dark theme";
  theme.onclick = () => {
    localStorage.setItem("theme", isDark ? "light" : "dark");
    showTheme(localStorage.getItem("theme"));
  };
}

showTheme(localStorage.getItem("theme"));
skip.onclick = () => main.focus();
if (token) {
  addEventListener("hashchange", route);
  route();
  const state = (/** @type {boolean} */ isOpen) => {
    status.className = `status ${isOpen ? "allow" : "block"}`;
    fill(status, icon(isOpen ? "allow" : "warn"), isOpen ? "Live" : "Reconnecting");
  };
  stream({ quiet: true }, { message: refresh, reset: refresh, state });
  setInterval(refresh, IDLE_REFRESH_MS);
} else {
  fill(status, "No token");
  fill(main, h("h1", {}, "sysknife"), empty("This address has no token", h("p", {}, "Open the whole address that this printed:"), command("sysknife dashboard")));
}
