// Written by `sysknife setup`, which replaces any change. It hands each prompt, call and result to sysknife's hook.
import { spawn } from "node:child_process";

/** @type {string[]} */
const HOOK = [/* the hook's command */];

/** @typedef {{tool: string, sessionID: string, args?: unknown}} Call */
/** @typedef {{type: string, text?: string}} Part */
/** @typedef {{decision?: string, reason?: string, output?: string, warning?: string}} Answer */

/**
 * Rejects unless the hook has answered and has no objection. OpenCode gives the agent the error's message.
 * @param {object} payload
 * @returns {Promise<Answer>}
 */
async function ask(payload) {
  const hook = spawn(HOOK[0], HOOK.slice(1));
  let stdout = "";
  let stderr = "";
  hook.stdout.setEncoding("utf8").on("data", (text) => (stdout += text));
  hook.stderr.setEncoding("utf8").on("data", (text) => (stderr += text));
  // A hook that has ended early says why by its exit code.
  hook.stdin.on("error", () => {});
  hook.stdin.end(JSON.stringify(payload));
  const code = await new Promise((resolve, reject) => hook.on("error", reject).on("close", resolve));
  if (code !== 0) throw new Error(stderr || "sysknife's hook failed, so this is denied");
  /** @type {Answer} */
  const answer = JSON.parse(stdout || "{}");
  if (answer.decision === "deny") throw new Error(answer.reason);
  return answer;
}

/** @param {{directory: string}} context */
export const Sysknife = async ({ directory }) => {
  /** @type {string[]} */
  let servers = [];
  /** @param {string} event @param {string} session */
  const at = (event, session) => ({ client: "opencode", hook_event_name: event, session_id: session, cwd: directory });
  /** OpenCode names a server's tool SERVER_TOOL. @param {string} tool */
  const naming = (tool) => {
    const server = servers.find((name) => tool.startsWith(`${name.replace(/[^\w-]/g, "_")}_`));
    return { tool_name: tool, mcp_context: server && { server_name: server, tool_name: tool.slice(server.length + 1) } };
  };

  return {
    /** @param {{mcp?: object}} config */
    config: async (config) => {
      servers = Object.keys(config.mcp ?? {}).sort((one, other) => other.length - one.length);
    },
    /** @param {{sessionID: string}} input @param {{parts: Part[]}} message */
    "chat.message": async (input, message) => {
      const prompt = message.parts.map((part) => part.text ?? "").join("\n");
      await ask({ ...at("UserPromptSubmit", input.sessionID), prompt });
    },
    /** @param {Call} call @param {{args: unknown}} input */
    "tool.execute.before": async (call, input) => {
      await ask({ ...at("PreToolUse", call.sessionID), ...naming(call.tool), tool_input: input.args });
    },
    /** A server's result has `content`, and any other `output`. @param {Call} call @param {{output?: string, content?: Part[]}} result */
    "tool.execute.after": async (call, result) => {
      const { output, warning } = await ask({
        ...at("PostToolUse", call.sessionID),
        ...naming(call.tool),
        tool_input: call.args,
        tool_response: result.content ?? result.output,
      });
      if (result.content) {
        if (output !== undefined) result.content = [{ type: "text", text: output }];
        if (warning) result.content.push({ type: "text", text: warning });
      } else if (output !== undefined || warning) {
        result.output = [output ?? result.output, warning].filter(Boolean).join("\n\n");
      }
    },
  };
};
