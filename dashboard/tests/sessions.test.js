// What one agent did, in Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { after, test } from "node:test";

import { Desk, eventually, go, launch, open, SYSKNIFE, texts } from "./desk.js";

const browser = await launch();
after(() => browser.close());

test("two sessions at once, each with a hook and a proxy, have their own calls, once each", async (t) => {
  const desk = await new Desk(t).dashboard();
  const page = await open(t, browser, `${desk.url}#sessions`);
  const agents = ["shop", "blog"].map((name) => {
    const conversation = desk.conversation(`id-of-${name}`, name);
    return { name, ...conversation, docs: desk.proxy("docs", "claude-code", conversation.cwd) };
  });
  for (const { prompt } of agents) prompt("Look around.");
  // Both ask the same server for the same thing, at the same time.
  await Promise.all(agents.map(({ call, docs }) => call("mcp__docs__lookup", { word: "same" }, () => docs("lookup", { word: "same" }))));
  for (const { name, call } of agents) await call("Bash", { command: `ls ${name}` });
  await agents[0].call("Bash", { command: "git push --force origin main" });
  await agents[0].call("Bash", { command: "curl -s https://docs.example.org/page" });

  await texts(page, ".session .line", ["2 calls", "4 calls · 1 stopped"]);
  await page.getByLabel("Project").selectOption(agents[0].cwd);
  await texts(page, ".session .title", [`claude in ${agents[0].cwd}`]);
  await page.locator(".session .title").click();
  await texts(page, ".turn .role", ["Prompt", "Calls docs/lookup", "Calls Bash", "Calls Bash", "Calls Bash"]);
  assert.match(await page.locator(".facts").innerText(), /Confined\s+No.*Hosts named\s+docs\.example\.org/s);
  assert.doesNotMatch(await page.locator("main").innerText(), /blog/);
  assert.equal((await desk.json("/api/events?kind=call&server=docs")).total, 2);

  for (const filter of [["--session", "id-of-blog"], ["--project", agents[1].cwd]]) {
    const listed = desk.run(["log", ...filter]);
    assert.equal(listed.match(/lookup/g).length, 1, listed);
    assert.match(listed, /ls blog/);
    assert.doesNotMatch(listed, /shop/);
  }
  await page.finish();
});

test("a call shows the files that it changed, with secrets masked, and a command that rewinds it", async (t) => {
  const desk = await new Desk(t).dashboard();
  const { cwd, call } = desk.conversation("one", "my app");
  const secret = "plum-orchard-8812-walnut";
  const query = "-- every order\nSELECT 1;\n";
  fs.writeFileSync(`${cwd}/.env`, `DB_PASSWORD=${secret}\n`);
  fs.writeFileSync(`${cwd}/query.sql`, query);
  fs.writeFileSync(`${cwd}/notes`, "Keep me\n");
  await call("Bash", { command: "make" }, () => {
    fs.writeFileSync(`${cwd}/query.sql`, `++ <b>x</b>\nSELECT 1;\n\\connect ${secret}\n`);
    fs.appendFileSync(`${cwd}/.env`, "OTHER_PASSWORD=fig-garden-4471-almond\n");
    fs.rmSync(`${cwd}/notes`);
  });
  const page = await open(t, browser, `${desk.url}#session?id=one`);
  await texts(page, ".file summary", ["Modified .env", "Deleted notes", "Modified query.sql"]);
  for (const summary of await page.locator(".file summary").all()) await summary.click();
  await page.getByText("It is a protected file").waitFor();
  await texts(page, ".file .removed", ["-Keep me\n", "--- every order\n"]);
  assert.match((await page.locator(".file .added").allInnerTexts()).join(""), /^\+\+\+ <b>x<\/b>\n\+\\connect \[sysknife masked/);
  assert.doesNotMatch(await page.locator("main").innerText(), /plum-orchard|fig-garden/);

  await call("Bash", { command: "ls" });
  await texts(page, ".turn.call code", ["make", "ls"]);
  assert.equal(await page.locator(".file[open]").count(), 3);

  const rewind = (await page.locator(".files .command code").innerText()).replace("sysknife rewind", `${SYSKNIFE} rewind --yes`);
  execFileSync("sh", ["-c", rewind], desk.options);
  assert.equal(fs.readFileSync(`${cwd}/query.sql`, "utf8"), query);
  await page.finish();
});

test("a session's changes as root are in line, and undo is offered only while it can work", async (t) => {
  const desk = new Desk(t);
  await desk.daemon();
  await desk.dashboard();
  const { call } = desk.conversation("one");
  const write = async (name) => {
    const plan = () => ({ stdout: desk.run(["plan", "--json", "file.write", `path=${desk.home}/${name}`, "content=- Welcome"]), stderr: "" });
    const { txn } = JSON.parse((await call("Bash", { command: "sysknife plan --json file.write" }, plan)).stdout);
    await desk.approve(txn);
    desk.run(["execute", txn]);
    return txn;
  };
  const undone = await write("motd");
  await call("Bash", { command: "ls" });
  const page = await open(t, browser, `${desk.url}#session?id=one`);
  const order = new RegExp(`sysknife plan.*Proposed ${undone}.*Approved ${undone}.*${undone} succeeded.*Bash\\s+ls`, "s");
  await eventually(async () => assert.match(await page.locator(".turns").innerText(), order));

  const overwritten = await write("issue");
  fs.writeFileSync(`${desk.home}/issue`, "Changed by hand");
  await go(page, "Changes");
  await texts(page, ".change .command code", [`sysknife undo ${undone} --socket ${desk.home}/socket`]);
  const undo = JSON.parse(desk.run(["undo", "--json", undone])).txn;
  await desk.approve(undo);
  desk.run(["execute", undo]);
  await texts(page, ".change .badge", ["Succeeded", "Succeeded", "Undone"]);
  assert.doesNotMatch(await page.locator("main").innerText(), new RegExp(`sysknife undo (${undone}|${overwritten})`));

  await page.getByLabel("Search").fill("ISSUE succeeded");
  await texts(page, ".change .title", [`file.write path=${desk.home}/issue`]);
  await page.finish();
});
