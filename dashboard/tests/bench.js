// The dashboard over a million events, which a real proxy writes first. SYSKNIFE names the release program.

import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";

import { Desk, eventually, launch, lines, SYSKNIFE } from "./desk.js";

const CALLS = 500_000;
const UPGRADE = { connection: "upgrade", upgrade: "websocket", "sec-websocket-version": "13", "sec-websocket-key": btoa("0123456789abcdef") };

const cleanUps = [];
const desk = new Desk({ after: (cleanUp) => cleanUps.push(cleanUp) });
const proxy = desk.spawn(["proxy", "--name", "docs", "--", SYSKNIFE, "try", "server"]);
const answers = lines(proxy.stdout);

/** Each call and its end are a row, and one result in a thousand is masked. */
async function calls(count) {
  for (let done = 0; done < count; done += 1000) {
    const call = (id) => ({ jsonrpc: "2.0", id, method: "tools/call", params: { name: id ? `stat_${id % 20}` : "get_issue", arguments: { path: `src/${done + id}.js` } } });
    proxy.stdin.write(Array.from({ length: 1000 }, (_, id) => `${JSON.stringify(call(id))}\n`).join(""));
    for (let left = 1000; left > 0; left--) await answers.next();
  }
}

async function timed(work) {
  const start = performance.now();
  await work();
  return Math.round(performance.now() - start);
}

async function socket(query) {
  return (await once(http.get(new URL(`/ws${desk.url.search}&${query}`, desk.url), { headers: UPGRADE }), "upgrade"))[1];
}

/** The median time from a hook's end to its event. */
async function delay() {
  const [live, times] = [await socket("tool=Bash"), []];
  for (let round = 0; round < 21; round++) {
    await new Promise((resume) => setTimeout(resume, 60 + 7 * round));
    desk.shell("ls");
    times.push(await timed(() => once(live, "data")));
  }
  live.destroy();
  return times.sort((one, other) => one - other)[10];
}

await calls(CALLS);
const browser = await launch();
const page = await browser.newPage();
const started = performance.now();
await desk.dashboard();
const { pid } = desk.server;
await page.goto(String(desk.url));
await page.waitForFunction(() => document.querySelector(".tile"));
console.log(`from the command to the overview's first numbers: ${Math.round(performance.now() - started)} ms`);
await desk.fetch("/metrics");
console.log(`all ${(await desk.json("/api/overview")).counts.inspected} events indexed after ${Math.round(performance.now() - started)} ms`);
await eventually(async () => (await desk.json("/api/overview")).logs.journal.rows || Promise.reject(new Error("not verified")));
console.log(`opening the page again: ${await timed(() => page.reload().then(() => page.waitForFunction(() => document.querySelector(".tile"))))} ms`);
await browser.close();
console.log(`a filter: ${await timed(() => desk.json("/api/events?verdict=block"))} ms; a search that finds nothing: ${await timed(() => desk.json("/api/events?q=nowhere"))} ms`);
console.log(`the sessions: ${await timed(() => desk.json("/api/sessions"))} ms`);
console.log(`the whole export: ${await timed(async () => (await desk.fetch("/api/export.csv")).body.pipeTo(new WritableStream()))} ms`);

const alone = await delay();
const stalled = await Promise.all(Array.from({ length: 10 }, () => socket("after=0.0")));
stalled.forEach((reader) => reader.pause());
await calls(20_000);
console.log(`an event reaches a reader in ${alone} ms, and in ${await delay()} ms beside ten that have stalled`);
console.log(`peak resident: ${Math.round(/VmHWM:\s*(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))[1] * 1.024e-3)} MB`);
stalled.forEach((reader) => reader.destroy());
await Promise.all(cleanUps.map((cleanUp) => cleanUp()));
