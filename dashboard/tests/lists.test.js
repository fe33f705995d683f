// Counts, filters and lists, in Chromium.

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, test } from "node:test";

import { Desk, eventually, go, launch, open, shows, texts } from "./desk.js";

const browser = await launch();
after(() => browser.close());

async function exported(page) {
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export CSV").click()]);
  return fs.readFileSync(await download.path(), "utf8").trim().split("\r\n").slice(1).map((row) => row.split(",")[10]);
}

test("every count links to exactly the rows that it counted", async (t) => {
  const desk = await new Desk(t).dashboard();
  const { call, prompt } = desk.conversation("one");
  prompt("Tidy up.");
  for (const command of ["ls", "rm -rf ~", "git push --force origin main"]) await call("Bash", { command });
  await desk.proxy("remote")("Bash", { command: "rm -rf ~" });
  await desk.attack();
  const page = await open(t, browser, desk.url);
  const views = { Overview: ".tile, .ranking li", Chains: ".node a", Sessions: ".session .line a" };
  for (const [view, selector] of Object.entries(views)) {
    await go(page, view);
    await page.locator(selector).first().waitFor();
    const links = await page.locator(selector).evaluateAll((all) => all.map((it) => [(it.querySelector("a") ?? it).href, /(\d+)\D*$/.exec(it.innerText)[1]]));
    for (const [href, count] of links) {
      await page.goto(href);
      await eventually(async () => assert.match(await page.locator(".foot").innerText(), new RegExp(`^${count} events?`), href));
      assert.equal(await page.locator(".event").count(), Number(count), href);
    }
  }
  await go(page, "Overview");
  await page.getByLabel("Period").selectOption("Last 7 days");
  await page.locator(".ranking a[href*='seconds=604800']").first().click();
  await texts(page, "select[data-key=Period] option:checked", ["Last 7 days"]);
  await page.finish();
});

test("tool, project and several verdicts narrow the list, and a stopped row gives its reason and the safer form", async (t) => {
  const desk = await new Desk(t).dashboard();
  const shop = desk.conversation("one", "shop");
  for (const command of ["ls", "git push --force origin main", "rm -rf ~"]) await shop.call("Bash", { command });
  await shop.call("Read", { file_path: `${desk.home}/.ssh/id_rsa` });
  await desk.conversation("two", "blog").call("Bash", { command: "rm -rf /" });
  const page = await open(t, browser, `${desk.url}#events`);
  await page.getByLabel("Stopped").check();
  await page.getByLabel("Project").selectOption(shop.cwd);
  await page.getByLabel("Tool").selectOption("Bash");
  await texts(page, ".event .tool", ["call Bash", "call Bash"]);
  assert.deepEqual(await exported(page), ["rm -rf ~", "git push --force origin main"]);
  assert.ok(await page.getByLabel("Quarantined").isChecked());

  const why = await page.locator(".event .why").last().innerText();
  assert.match(why, /^Why: overwrites .*\nInstead: .*--force-with-lease/);
  await page.getByLabel("Search").fill(why.replace("\n", " "));
  await texts(page, ".event .why", [why]);
  assert.deepEqual(await exported(page), ["git push --force origin main"]);
  await page.finish();
});

test("a period keeps moving, in the list and in its export", async (t) => {
  const desk = await new Desk(t).dashboard();
  const page = await open(t, browser, `${desk.url}#events?seconds=3`);
  await page.getByText("No event matches").waitFor();
  desk.shell("ls");
  await shows(page, ["ls"]);
  await shows(page, []);
  assert.deepEqual(await exported(page), []);
  await page.finish();
});

test("new rows wait while the list is being read, and older ones join it without a gap", async (t) => {
  const desk = await new Desk(t).dashboard();
  const call = desk.proxy("files");
  for (let number = 0; number < 130; number++) await call("stat", { path: `/srv/${number}` });
  const page = await open(t, browser, `${desk.url}#events?kind=call`);
  await page.getByText("100 of 130 events").waitFor();
  await page.getByText("Show older events").click();
  const row = page.locator(".event", { hasText: /\/srv\/30$/ });
  await page.locator(".event", { hasText: /\/srv\/0$/ }).waitFor();
  const place = await row.boundingBox();

  ["ls one", "ls two"].forEach((command) => desk.shell(command));
  await page.getByText("Show 2 new events").waitFor();
  assert.deepEqual(await row.boundingBox(), place);
  await page.getByText("Show 2 new events").click();
  await shows(page, ["ls two", "ls one", ...Array.from({ length: 130 }, (_, at) => `/srv/${129 - at}`)]);

  await page.getByText("Pause").click();
  desk.shell("ls three");
  await page.getByText("Show 1 new event").waitFor();
  assert.equal((await exported(page))[0], "ls two");
  await page.finish();
});

test("the list of changes goes back beyond 200", async (t) => {
  const desk = new Desk(t);
  await desk.daemon();
  for (let number = 0; number < 203; number++) {
    desk.run(["deny", JSON.parse(desk.run(["plan", "--json", "file.write", `path=${desk.home}/file-${number}.txt`, "content=x"])).txn]);
  }
  await desk.dashboard();
  const page = await open(t, browser, `${desk.url}#changes?q=file-0.txt`);
  await texts(page, ".change .title", [`file.write path=${desk.home}/file-0.txt`]);
  await page.getByLabel("Search").fill("");
  await page.getByText("Show older changes").click();
  await eventually(async () => assert.equal(await page.locator(".change").count(), 203));
  await page.finish();
});
