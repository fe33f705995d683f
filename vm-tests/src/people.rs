//! What the agent, the approver and the auditor do on a test host.

use serde_json::Value;

use crate::host::BOB_RUNS_NO_AGENT;
use crate::{Agent, TestHost, assert_state};

impl TestHost {
    pub fn agent_of(&self, user: &str) -> Agent {
        Agent::connect(self.command(user, "exec sysknife mcp"))
    }

    pub fn agent(&self) -> Agent {
        self.agent_of("alice")
    }

    /// bob approves; returns what he saw.
    #[track_caller]
    pub fn approve(&self, txn: &str) -> String {
        self.approve_typing(txn, &[])
    }

    #[track_caller]
    pub fn approve_typing(&self, txn: &str, secrets: &[&str]) -> String {
        crate::ratings::compare(self, txn);
        let mut terminal = self.terminal("bob", &format!("sysknife approve {txn}"));
        for secret in secrets.iter() {
            terminal.type_secret(secret);
        }
        terminal.type_the_word().succeeds()
    }

    /// bob confirms, from a new login.
    #[track_caller]
    pub fn confirm(&self, txn: &str) {
        self.terminal("bob", &format!("sysknife confirm {txn}"))
            .type_the_word()
            .succeeds();
    }

    /// Executes an approved transaction, and has it confirmed if it asks for that.
    #[track_caller]
    pub fn see_through(&self, agent: &mut Agent, txn: &str) -> Value {
        let answer = agent.execute(txn);
        if answer["state"] != "awaiting_confirmation" {
            return answer;
        }
        self.confirm(txn);
        agent.call("execute", serde_json::json!({"txn": txn}))
    }

    /// One plan and one approval, and one confirmation if it asks for that. It must succeed.
    #[track_caller]
    pub fn job(&self, steps: impl IntoIterator<Item = Value>) -> Value {
        let mut agent = self.agent();
        let txn = agent.plan(steps);
        self.approve(&txn);
        let done = self.see_through(&mut agent, &txn);
        assert_state(&done, "succeeded");
        done
    }

    /// Plans, approves and executes `steps`; returns the last answer.
    #[track_caller]
    pub fn carry_out(&self, steps: impl IntoIterator<Item = Value>) -> Value {
        let mut agent = self.agent();
        let txn = agent.plan(steps);
        self.approve(&txn);
        agent.execute(&txn)
    }

    /// Why the plan is turned down, at once or, if only the approver may be told, after its approval.
    #[track_caller]
    pub fn refusal(&self, steps: impl IntoIterator<Item = Value>) -> String {
        let mut agent = self.agent();
        let proposal = match agent.try_plan(steps) {
            Ok(proposal) => proposal,
            Err(refusal) => {
                return format!(
                    "{} {}",
                    refusal["error"].as_str().unwrap(),
                    refusal["hint"].as_str().unwrap()
                );
            }
        };
        assert_state(&proposal, "proposed");
        let txn = proposal["txn"].as_str().unwrap();
        self.approve(txn);
        let ended = agent.execute(txn);
        assert!(
            ended["state"] == "failed" || ended["state"] == "rolled_back",
            "{ended:#}"
        );
        ended["message"].as_str().unwrap().to_owned()
    }

    /// Undoes a transaction, which must succeed; returns what the approver saw.
    #[track_caller]
    pub fn undo(&self, done: &Value) -> String {
        let mut agent = self.agent();
        let undo = agent.undo(done["txn"].as_str().unwrap());
        let screen = self.approve(&undo);
        assert_state(&self.see_through(&mut agent, &undo), "succeeded");
        screen
    }

    /// Replaces `daemon.toml` by `settings`, and the line that spares bob his password.
    pub fn configure(&self, settings: &str) {
        self.configure_only(&format!("{BOB_RUNS_NO_AGENT}\n{settings}"));
    }

    pub fn configure_only(&self, settings: &str) {
        self.sh(&format!(
            "echo '{settings}' >/etc/sysknife/daemon.toml; systemctl restart sysknifed"
        ));
    }

    pub fn log(&self) -> String {
        self.sh("cat /var/lib/sysknife/audit/*.jsonl")
    }

    /// The log's events of one type.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        crate::events(&self.log())
            .into_iter()
            .filter(|event| event["type"] == kind)
            .collect()
    }

    #[track_caller]
    pub fn assert_log_verifies(&self) {
        self.sh("sysknife audit verify --pubkey /var/lib/sysknife/audit.pub");
    }
}
