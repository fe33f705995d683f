// The frame: which view is shown, and when it is refreshed.

import { get, stream, token } from "./api.js";
import { refreshPanel } from "./detail.js";
import { drawing, fill, h } from "./dom.js";
import { command, empty, icon, problem } from "./parts.js";
import { chains } from "./views/chains.js";
import { changes } from "./views/changes.js";
import { events } from "./views/events.js";
import { overview } from "./views/overview.js";
import { session } from "./views/session.js";
import { sessions } from "./views/sessions.js";

/** @type {Map<string, (root: HTMLElement, params: Record<string, string>, refresh: () => void) => View>} */
const VIEWS = new Map(Object.entries({ overview, sessions, session, events, chains, changes }));
const BETWEEN_REFRESHES_MS = 300;
const RETRY_MS = 2000;
/** Time moves the charts and the periods, and ends holds. */
const IDLE_REFRESH_MS = 5000;

const [main, status, theme, skip] = ["main", "status", "theme", "skip"].map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));
const trouble = h("div");
const brokenLogs = h("div");
/** @type {{ view: View, isBusy: boolean, isStale: boolean }} */
let shown = { view: {}, isBusy: false, isStale: false };

const drawTrouble = drawing(trouble, (/** @type {string} */ message) => message && problem(message));
const drawLogs = drawing(brokenLogs, (/** @type {[string, string | undefined][]} */ broken) =>
  broken.map(([log, cause]) => problem(`${log} does not verify, so what is shown from it may be false or incomplete: ${cause}`)),
);

async function refreshLogs() {
  /** @type {{ logs: Overview["logs"] }} */
  const { logs } = await get("/api/status");
  const named = Object.entries({ "Your journal": logs.journal, "The daemon's log": logs.daemon });
  drawLogs(named.filter(([, health]) => health.status === "broken").map(([name, health]) => [name, health.cause]));
}

async function refresh() {
  const current = shown;
  current.isStale = true;
  if (current.isBusy) return;
  current.isBusy = true;
  while (current.isStale && current === shown) {
    current.isStale = false;
    const results = await Promise.allSettled([current.view.refresh?.(), refreshLogs(), refreshPanel()]);
    const failed = results.find((result) => result.status === "rejected");
    drawTrouble(failed?.reason.message ?? "");
    if (failed) current.isStale = true;
    await new Promise((resume) => setTimeout(resume, failed ? RETRY_MS : BETWEEN_REFRESHES_MS));
  }
  current.isBusy = false;
}

function route() {
  const [asked, params] = location.hash.slice(1).split("?");
  const name = VIEWS.has(asked) ? asked : "overview";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === (name === "session" ? "#sessions" : `#${name}`) ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · sysknife`;
  }
  shown.view.stop?.();
  const root = h("div", { class: "stack" });
  const hadFocus = main.contains(document.activeElement);
  fill(main, trouble, brokenLogs, root);
  const view = VIEWS.get(name)?.(root, Object.fromEntries(new URLSearchParams(params)), refresh) ?? {};
  shown = { view, isBusy: false, isStale: false };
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
    void refresh();
  };
  stream({ quiet: true }, { message: refresh, reset: refresh, state });
  setInterval(refresh, IDLE_REFRESH_MS);
} else {
  fill(status, "No token");
  fill(main, h("h1", {}, "sysknife"), empty("This address has no token", h("p", {}, "Open the whole address that this printed:"), command("sysknife dashboard")));
}
