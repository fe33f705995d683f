//! The server and the tool behind a client's name for an MCP tool.

use serde_json::Value;

use crate::client::Client;

/// For a client that does not say.
const UNNAMED: &str = "mcp";

/// Each way to read it, the likeliest first. None for a client's own tool.
pub fn readings(client: Client, name: &str, payload: &Value) -> Vec<(String, String)> {
    let text = |pointer| payload.pointer(pointer).and_then(Value::as_str);
    let pair = |server: &str, tool: &str| (server.into(), tool.into());
    let splits = |name: &str, gap: &str| {
        name.match_indices(gap)
            .take(8)
            .map(|(at, _)| pair(&name[..at], &name[at + gap.len()..]))
            .collect()
    };
    let given = [
        ["/mcp_context/server_name", "/mcp_context/tool_name"],
        ["/tool_info/mcp_server_name", "/tool_info/mcp_tool_name"],
    ];
    if let Some((server, tool)) = given
        .into_iter()
        .find_map(|[server, tool]| text(server).zip(text(tool)))
    {
        return vec![pair(server, tool)];
    }
    match (
        name.strip_prefix("mcp__"),
        name.strip_prefix("mcp_"),
        name.strip_prefix("MCP:"),
    ) {
        (Some(rest), ..) => splits(rest, "__"),
        (_, Some(rest), _) => splits(rest, "_"),
        (.., Some(tool)) => vec![pair(text("/mcp_server_name").unwrap_or(UNNAMED), tool)],
        _ if client == Client::Cline => splits(name, "__"),
        _ if matches!(client, Client::Copilot | Client::CopilotAsClaude) => splits(name, "-"),
        _ if matches!(
            name,
            "call_mcp_tool" | "FetchMcpResource" | "access_mcp_resource"
        ) || name
            .to_lowercase()
            .replace('_', "")
            .starts_with("readmcpresource") =>
        {
            vec![pair(UNNAMED, name)]
        }
        _ => Vec::new(),
    }
}
