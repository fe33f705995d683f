//! The tour's stand-in for an AI agent: an MCP client with a script.

use std::io::{self, BufRead, BufReader, Lines, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::scratch::{Running, Scratch};

pub struct Agent {
    requests: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    calls: u32,
    client: &'static str,
    _server: Running,
}

impl Agent {
    pub fn connect(scratch: &Scratch) -> io::Result<Self> {
        Self::start(scratch.sysknife(&["mcp"]), "tour")
    }

    pub fn start(mut server: Command, client: &'static str) -> io::Result<Self> {
        let mut server = server
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (requests, answers) = server
            .stdin
            .take()
            .zip(server.stdout.take())
            .expect("both are piped");
        Ok(Self {
            requests,
            answers: BufReader::new(answers).lines(),
            calls: 0,
            client,
            _server: Running(server),
        })
    }

    /// The tool's answer, which may be a refusal.
    pub fn call(&mut self, tool: &str, arguments: Value) -> io::Result<Value> {
        let result = self.result(tool, arguments)?;
        result
            .get("structuredContent")
            .cloned()
            .ok_or_else(|| io::Error::other(result.to_string()))
    }

    pub fn result(&mut self, tool: &str, arguments: Value) -> io::Result<Value> {
        self.calls += 1;
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": {"name": self.client, "version": "1"},
        });
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        writeln!(
            self.requests,
            "{}",
            json!({"jsonrpc": "2.0", "id": self.calls, "method": "tools/call", "params": params})
        )?;
        let answer: Value =
            serde_json::from_str(&self.answers.next().ok_or(io::ErrorKind::UnexpectedEof)??)?;
        answer
            .get("result")
            .cloned()
            .ok_or_else(|| io::Error::other(answer.to_string()))
    }
}
