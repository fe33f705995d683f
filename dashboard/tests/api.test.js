// The REST API.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { test } from "node:test";

import { Desk, eventually, JOURNAL } from "./desk.js";

const UPGRADE = { connection: "upgrade", upgrade: "websocket", "sec-websocket-version": "13", "sec-websocket-key": btoa("0123456789abcdef") };

function status(desk, route, headers) {
  return new Promise((resolve) => {
    const answered = (response) => resolve(response.statusCode) ?? response.socket.destroy();
    http.get(new URL(route, desk.url), { headers, agent: false }, answered).on("upgrade", answered);
  });
}

const summaries = async (desk, query = "") => (await desk.json(`/api/events?${query}`)).events.map((event) => event.summary);

test("data needs the token, a foreign Host or Origin is refused even with it, and nothing can be approved", async (t) => {
  const desk = await new Desk(t).dashboard();
  for (const route of ["/api/events", "/api/export.csv", "/api/overview", "/api/changes", "/api/status", "/api/sessions", "/metrics", "/ws"]) {
    const [own, fine] = route === "/ws" ? [UPGRADE, 101] : [{}, 200];
    const bearer = { ...own, authorization: `Bearer ${desk.token}` };
    for (const [query, headers, expected] of [
      ["", own, 401],
      ["?token=wrong", own, 401],
      [desk.url.search, own, fine],
      ["", { ...bearer, origin: desk.url.origin }, fine],
      ["", { ...bearer, host: "localhost:1" }, fine],
      ["", { ...bearer, host: "rebound.example" }, 403],
      ["", { ...bearer, origin: "https://other.example" }, 403],
      ["", { ...bearer, origin: "http://127.0.0.1:1" }, 403],
      ["", { ...bearer, origin: "null" }, 403],
    ]) {
      assert.equal(await status(desk, route + query, headers), expected, `${route}${query} ${JSON.stringify(headers)}`);
    }
  }
  assert.equal(await status(desk, "/api/points?ids=a", {}), 401);
  assert.equal((await desk.fetch("/api/changes/h1", { method: "POST" })).status, 405);
  assert.match((await fetch(desk.url.origin)).headers.get("content-security-policy"), /^default-src 'none'; script-src 'self';/);
});

test("both logs are listed as one, and pages of it have no gap and no repeat", async (t) => {
  const desk = new Desk(t);
  await desk.daemon();
  await desk.dashboard();
  const expected = [];
  for (const name of ["a", "b", "c", "d"]) {
    desk.shell(`ls ${name}`);
    fs.writeFileSync(`${desk.home}/${name}`, "");
    desk.run(["read", "file.read", `path=${desk.home}/${name}`]);
    expected.unshift(`path=${desk.home}/${name}`, `ls ${name}`);
  }
  await eventually(async () => assert.deepEqual(await summaries(desk, "verdict=allow"), expected));
  const paged = [];
  for (let before = ""; before !== null; ) {
    const { events, next } = await desk.json(`/api/events?verdict=allow&limit=3${before}`);
    paged.push(...events.map((event) => event.summary));
    before = next && `&before=${next}`;
  }
  assert.deepEqual(paged, expected);
  assert.deepEqual(await summaries(desk, "tool=sysknifed/file.read&limit=1"), expected.slice(0, 1));
  assert.equal((await desk.json("/api/overview")).logs.daemon.status, "intact");
  assert.match((await desk.json("/api/events?verdict=maybe")).error, /verdict: unknown variant/);
});

test("the overview and the metrics count what the journal holds", async (t) => {
  const desk = await new Desk(t).dashboard();
  await desk.attack();
  desk.serve("get_order", "Paid with 4111 1111 1111 1111");
  await desk.proxy("shop")("get_order");
  await desk.proxy("shop")("ping");
  const counts = { inspected: 8, allow: 4, warn: 0, sanitize: 1, quarantine: 1, block: 2, released: 0 };
  await eventually(async () => assert.deepEqual((await desk.json("/api/overview")).counts, counts));
  const { rules, links } = await desk.json("/api/overview?seconds=60");
  assert.deepEqual(rules.map((rule) => rule.name), ["chain.read", "chain.way-out", "encoded.payload", "personal.card"]);
  assert.deepEqual(links[0], { agent: "claude", server: "shop", count: 2, flagged: 1 });
  const metrics = await (await desk.fetch("/metrics")).text();
  for (const sample of ['events_total{verdict="block"} 2', 'rule_hits_total{rule="personal.card"} 1', "chain_alerts_total 2"]) {
    assert.ok(metrics.includes(`\nsysknife_${sample}\n`), metrics);
  }
});

test("a changed journal is reported as broken, and one that is started afresh is followed", async (t) => {
  const desk = await new Desk(t).dashboard();
  const health = (expected) => eventually(async () => assert.equal((await desk.json("/api/overview")).logs.journal.status, expected));
  await health("absent");
  ["ls one", "ls two"].forEach((command) => desk.shell(command));
  await health("intact");
  fs.writeFileSync(`${desk.home}/${JOURNAL}`, fs.readFileSync(`${desk.home}/${JOURNAL}`, "utf8").replace("ls one", "ls won"));
  await health("broken");
  fs.renameSync(`${desk.home}/.local`, `${desk.home}/evidence`);
  desk.shell("ls new");
  await eventually(async () => assert.deepEqual(await summaries(desk), ["ls new"]));
  await health("intact");
});

test("no cell of the export is a formula", async (t) => {
  const desk = await new Desk(t).dashboard();
  await desk.proxy("@server", "+agent")('=HYPERLINK("x"),\n-1;=2');
  const csv = await eventually(async () => /^.*HYPERLINK.*$/m.exec(await (await desk.fetch("/api/export.csv?kind=call")).text())[0]);
  assert.ok(csv.includes(`,'+agent,'@server,"'=HYPERLINK(""x""),<U+000A>-1;'=2",`), csv);
});

test("a message gets the verdict that scan gives it", async (t) => {
  const desk = await new Desk(t).dashboard();
  const scan = (body) => desk.fetch("/api/scan", { method: "POST", body });
  const { verdict, text } = await (await scan(JSON.stringify({ text: "Card 4111 1111 1111 1111" }))).json();
  assert.deepEqual([verdict, text], ["sanitize", "Card [sysknife masked personal.card]"]);
  assert.equal((await scan("{}")).status, 400);
});

test("a reader that has stopped reading holds up no other", async (t) => {
  const desk = await new Desk(t).dashboard();
  const [, stalled] = await once(http.get(new URL(`/ws${desk.url.search}`, desk.url), { headers: UPGRADE }), "upgrade");
  t.after(() => stalled.destroy());
  stalled.pause();
  // More than the kernel's buffers hold.
  const [call, paths] = [desk.proxy("files"), Array.from({ length: 200 }, (_, at) => `${"p".repeat(200)}/${"q".repeat(200)}/${at}`)];
  for (let count = 0; count < 150; count++) await call("stat", { paths });
  const [, live] = await once(http.get(new URL(`/ws${desk.url.search}&tool=Bash`, desk.url), { headers: UPGRADE }), "upgrade");
  t.after(() => live.destroy());
  desk.shell("ls last");
  assert.match(String((await once(live, "data"))[0]), /ls last/);
});
