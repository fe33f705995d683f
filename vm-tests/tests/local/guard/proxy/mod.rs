//! The proxy, in front of a server that runs nothing and notes what reaches it.

mod faults;
mod http;
mod judging;
mod pins;
mod relay;
mod task;

use std::process::Command;

use super::Desk;
use crate::prelude::*;

const TOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/guest/toy_server.py");

impl Desk {
    pub(super) fn proxy_command(&self, options: &[&str]) -> Command {
        let mut command = self.command(&["proxy"]);
        command.args(options).args(["--", "python3", TOY]);
        command
    }

    pub(super) fn proxy(&self, options: &[&str]) -> Agent {
        Agent::connect(self.proxy_command(options))
    }

    /// `task` gets `app` as its root.
    pub(super) fn proxy_with_task(&self, mut task: Value) -> Agent {
        task["root"] = self.path("app").into();
        self.write("task.json", &task.to_string());
        self.proxy(&["--task", &self.path("task.json")])
    }

    pub(super) fn received(&self) -> String {
        fs::read_to_string(self.path("received")).unwrap_or_default()
    }

    pub(super) fn calls_received(&self) -> usize {
        self.received().matches("tools/call").count()
    }

    /// Of each call and each call's end, in order.
    fn outcomes(&self) -> Vec<String> {
        self.journal()
            .iter()
            .filter_map(|row| row["outcome"].as_str().map(String::from))
            .collect()
    }
}

fn params(tool: &str, arguments: Value) -> Value {
    json!({"name": tool, "arguments": arguments})
}

/// As a client of revision 2026-07-28 sends them.
fn modern(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
    params
}

pub(super) trait Calls {
    fn tool(&mut self, tool: &str, arguments: Value) -> Value;

    /// The verdict and rules of a stopped call, or else the server's text.
    fn outcome(&mut self, tool: &str, arguments: Value) -> String {
        outcome_of(&self.tool(tool, arguments))
    }
}

impl Calls for Agent {
    #[track_caller]
    fn tool(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", params(tool, arguments))
    }
}

#[track_caller]
pub(super) fn outcome_of(result: &Value) -> String {
    let Some(own) = result["_meta"]["sysknife"].as_object() else {
        return result["content"][0]["text"]
            .as_str()
            .unwrap_or_else(|| panic!("{result}"))
            .into();
    };
    assert_eq!(result["isError"], true);
    let words = [own.get("outcome").unwrap_or(&own["verdict"])]
        .into_iter()
        .chain(own["rules"].as_array().unwrap());
    words
        .map(|word| word.as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}
