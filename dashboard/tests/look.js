// Prints what a dashboard shows in one view, once that has a text. vm-tests/tests/host/dashboard.rs runs it.
//   node look.js ADDRESS TEXT

import { launch } from "./desk.js";

const [address, text] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage();
await page.goto(address);
await page.getByText(text).locator("visible=true").first().waitFor();
console.log(await page.locator("main").innerText());
await browser.close();
