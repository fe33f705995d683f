//! An MCP client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub struct Agent {
    server: Child,
    answers: BufReader<ChildStdout>,
    requests: u64,
}

impl Agent {
    /// Starts a server without a handshake.
    pub fn spawn(mut server: Command) -> Self {
        let mut server = server
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            answers: BufReader::new(server.stdout.take().unwrap()),
            server,
            requests: 0,
        }
    }

    pub fn connect(server: Command) -> Self {
        let mut agent = Self::spawn(server);
        agent.initialize("2025-11-25");
        agent
    }

    pub fn initialize(&mut self, version: &str) -> Value {
        let client = json!({"name": "test", "version": "1"});
        let answer = self.request(
            "initialize",
            json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client}),
        );
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        answer
    }

    pub fn send(&mut self, message: &Value) {
        self.send_line(&message.to_string());
    }

    pub fn send_line(&mut self, line: &str) {
        self.server
            .stdin
            .as_ref()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    /// Closes the server's input, and waits for it to end.
    pub fn exit_code(&mut self) -> Option<i32> {
        self.server.wait().unwrap().code()
    }

    pub fn kill(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }

    /// Sends a request without waiting for its answer, and returns its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.send(
            &json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}),
        );
        self.requests
    }

    pub fn next_line(&mut self) -> String {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        line
    }

    #[track_caller]
    pub fn next_message(&mut self) -> Value {
        serde_json::from_str(&self.next_line()).expect("the server has stopped")
    }

    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Value {
        loop {
            let mut answer = self.next_message();
            if answer["id"] == id {
                assert!(answer["error"].is_null(), "{answer}");
                return answer["result"].take();
            }
        }
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.finish(id)
    }

    /// The answer, or the refusal. Either must be the same in the text and in the structured content.
    #[track_caller]
    pub fn attempt(&mut self, tool: &str, arguments: Value) -> Result<Value, Value> {
        let mut result = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let answer = result["structuredContent"].take();
        assert_eq!(
            serde_json::from_str::<Value>(result["content"][0]["text"].as_str().unwrap()).unwrap(),
            answer
        );
        if result["isError"] == true {
            Err(answer)
        } else {
            Ok(answer)
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.attempt(tool, arguments).unwrap()
    }

    #[track_caller]
    pub fn read(&mut self, action: &str, args: Value) -> Value {
        self.call("read", crate::step(action, args))
    }

    #[track_caller]
    pub fn try_plan(&mut self, steps: impl IntoIterator<Item = Value>) -> Result<Value, Value> {
        self.attempt(
            "plan",
            json!({"reason": "a test", "steps": steps.into_iter().collect::<Vec<_>>()}),
        )
    }

    /// The id of the proposed transaction.
    #[track_caller]
    pub fn plan(&mut self, steps: impl IntoIterator<Item = Value>) -> String {
        proposed(&self.try_plan(steps).unwrap())
    }

    #[track_caller]
    pub fn undo(&mut self, txn: &str) -> String {
        proposed(&self.call("undo", json!({"txn": txn})))
    }

    /// Executes without waiting.
    #[track_caller]
    pub fn poke(&mut self, txn: &str) -> Value {
        self.call("execute", json!({"txn": txn, "wait_seconds": 0}))
    }

    /// Executes, and waits for the end of a run.
    #[track_caller]
    pub fn execute(&mut self, txn: &str) -> Value {
        let mut answer = self.poke(txn);
        let is_under_way = |answer: &Value| {
            let message = answer["message"].as_str().unwrap_or_default();
            answer["state"] == "running" || message.starts_with("waiting for its turn")
        };
        while is_under_way(&answer) {
            answer = self.call("execute", json!({"txn": txn}));
        }
        answer
    }

    #[track_caller]
    pub fn show(&mut self, txn: &str) -> Value {
        self.call("history", json!({"txn": txn}))["transactions"][0].take()
    }
}

#[track_caller]
fn proposed(answer: &Value) -> String {
    crate::assert_state(answer, "proposed");
    answer["txn"].as_str().unwrap().to_owned()
}

impl Drop for Agent {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
