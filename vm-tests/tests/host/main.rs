//! Tests on booted hosts. Each has a host of its own.

mod actions;
mod approval;
mod confined;
mod confirmation;
mod dashboard;
mod dry_run;
mod examples;
mod execution;
mod files;
mod fleet;
mod guard;
mod install;
mod jobs;
mod kept;
mod nginx;
mod outcomes;
mod packages;
mod policy;
mod privacy;
mod reads;
mod recovery;
mod released;
mod run;
mod screen;
mod secrets;
mod serving;
mod setup;
mod startup;
mod tour;
mod validation;

mod prelude {
    pub use serde_json::{Value, json};
    pub use sysknife_vm_tests::*;

    /// Starts a script from `vm-tests/guest` that says when it has taken hold, and lets go at the end of its input.
    pub fn holding(host: &TestHost, user: &str, script: &str) -> Terminal {
        let mut terminal =
            Terminal::run(host.command(user, &format!("cd /opt/guest; exec python3 {script}")));
        terminal.wait_for("holding");
        terminal
    }

    /// What a preview says of a step that is reverted unless a person confirms it.
    pub const TRIAL: &str = "reverts by itself unless a person confirms";

    /// The step is rated high, for this reason.
    #[track_caller]
    pub fn assert_warns(agent: &mut Agent, step: Value, warning: &str) {
        let proposal = agent.try_plan([step]).unwrap();
        assert_mentions(&proposal["preview"], warning);
        assert_eq!(proposal["risk"], "high");
        agent.call("cancel", json!({"txn": proposal["txn"]}));
    }

    pub fn unit(action: &str, name: &str) -> Value {
        step(action, json!({"unit": name}))
    }
}
