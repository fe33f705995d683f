// Runs tool calls through Cursor's own executors and hook engine, in the current folder, with no account and no model.
//
//     node cursor_engine.mjs SDK_FOLDER CALL...
//
// Each CALL is JSON: {"shell" | "read" | "write" | "grep" | "mcp": ARGUMENTS}. It prints what each gave, one to a line.
// The package does not export its executors, so two of its files get a statement added as they are loaded. The names
// are those of @cursor/sdk 1.5.3.
import { register } from "node:module";
import { pathToFileURL } from "node:url";

async function load(url, context, next) {
  const loaded = await next(url, context);
  const source = String(loaded.source);
  if (url.endsWith("/dist/esm/index.js")) {
    const start = `() => Promise.all([X.e(596), X.e(931)]).then(() => X("./src/agent/local-executor.ts"))`;
    return { ...loaded, source: `${source};globalThis.loadExecutor = ${start};` };
  }
  if (url.endsWith("/dist/esm/931.js")) {
    const end = "return(0,iz.ou)(r.apiKey,";
    const parts = "{workspace: D, context: o, executors: {shell: mM, write: yM, read: AM, grep: kM, mcp: _o}}";
    return { ...loaded, source: source.replace(end, `globalThis.engine = ${parts};${end}`) };
  }
  return loaded;
}

const [sdk, ...calls] = process.argv.slice(2);
register(`data:text/javascript,${encodeURIComponent(`export ${load}`)}`);
await import(pathToFileURL(`${sdk}/dist/esm/index.js`));
const { createLocalExecutor } = await globalThis.loadExecutor();
await createLocalExecutor({ workingDirectory: process.cwd(), settingSources: ["user", "project"] });
const { workspace, context, executors } = globalThis.engine;
const session = await workspace.createSessionRuntime({ sessionId: "conversation" });

for (const [number, call] of calls.entries()) {
  const [[kind, given]] = Object.entries(JSON.parse(call));
  const usual = { toolCallId: `call-${number}`, workingDirectory: process.cwd(), simpleCommands: [], fileBytes: [], args: {}, timeout: 60_000 };
  const parsingResult = { parsingFailed: false, executableCommands: [], hasRedirects: false, hasCommandSubstitution: false };
  const executor = session.resources.wrapped.get(executors[kind]);
  const { result } = await executor.execute(context, { ...usual, parsingResult, ...given });
  console.log(JSON.stringify({ outcome: result.case, ...result.value }, (_, value) => (typeof value === "bigint" ? Number(value) : value)));
}
process.exit(0);
