//! The models behind the patterns.

mod judge;
mod policy;
mod published;

use std::process::Command;

use super::*;

const TINY: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../models/bert/tests/reference/bert"
);
const EMBEDDINGS: &str = "embeddings = \"sentence-transformers/all-MiniLM-L6-v2\"";
/// Every sentence reaches that threshold.
const CENSOR: &str = "[[models.classifier]]\nmodel = \"test/tiny\"\nlabel = \"label_0\"\ndetects = \"toxicity\"\nthreshold = 0.01";
const PLAIN: &str = "The build took four minutes today.";

struct Running(Agent);

impl Running {
    /// Also returns its first line.
    fn start(command: Command) -> (Self, String) {
        let mut process = Agent::spawn(command);
        let line = process.next_line();
        (Self(process), line.trim().into())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill();
    }
}

impl Desk {
    fn name_models(&self, section: &str) {
        self.write(POLICY, &format!("[models]\n{section}\n"));
    }

    fn serve_models(&self) -> Running {
        let mut command = self.command(&["models", "serve"]);
        command.env("HF_HUB_OFFLINE", "1");
        Running::start(command).0
    }

    fn with_censor() -> (Self, Running) {
        let desk = Self::new();
        desk.sysknife(&["models", "pull", "test/tiny", "--from", TINY])
            .succeeded();
        desk.name_models(CENSOR);
        let server = desk.serve_models();
        (desk, server)
    }

    fn scanned(&self, text: &str) -> Value {
        self.feed(&["scan", "--json"], text).json()
    }

    fn diagnosis_of_models(&self) -> Value {
        let checks = self.sysknife(&["doctor", "--json"]).json()["checks"].take();
        checks
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["name"] == "models")
            .cloned()
            .unwrap_or_default()
    }

    fn last_inspection(&self) -> Value {
        self.journal()
            .into_iter()
            .rfind(|row| row["type"] == "inspected")
            .unwrap()
    }
}

#[test]
fn a_model_from_a_folder_is_listed_with_its_digests_and_removed() {
    let desk = Desk::new();
    desk.name_models(CENSOR);
    assert_mentions(
        desk.sysknife(&["models", "serve"]).failed(),
        "sysknife models pull test/tiny",
    );
    desk.sysknife(&["models", "pull", "test/tiny", "--from", TINY])
        .succeeded();
    let listed = desk.sysknife(&["models", "list", "--json"]).json();
    assert_eq!(
        listed["models"][0]["files"]["model.safetensors"]["sha256"]
            .as_str()
            .unwrap()
            .len(),
        64
    );
    desk.name_models(&CENSOR.replace("label_0", "rude"));
    assert_mentions(
        desk.sysknife(&["models", "serve"]).failed(),
        "LABEL_0, LABEL_1",
    );
    desk.sysknife(&["models", "remove", "test/tiny"])
        .succeeded();
    assert_eq!(
        desk.sysknife(&["--json", "models", "list"]).json(),
        json!({"models": []})
    );
}

#[test]
fn findings_and_the_journal_say_which_tier_decided() {
    let (desk, _server) = Desk::with_censor();
    let answer = desk.scanned(PLAIN);
    assert_eq!(
        [&answer["decided_by"], &answer["findings"][0]["tier"]],
        ["classifier"; 2]
    );
    assert_eq!(answer["text"], "[sysknife masked toxicity.classified]");
    assert_eq!(
        desk.scanned(&format!("{PLAIN} {CARD}"))["decided_by"],
        "patterns"
    );

    assert_omits(desk.after("claude", PLAIN), "minutes");
    assert_eq!(desk.last_inspection()["decided_by"], "classifier");
    desk.serve("get_issue", said(PLAIN));
    assert_eq!(
        desk.server("tracker").outcome("get_issue", json!({})),
        answer["text"]
    );
    assert_eq!(desk.last_inspection()["findings"][0]["tier"], "classifier");
    assert_mentions(
        desk.sysknife(&["log"]).succeeded(),
        "decided by the classifier",
    );
    assert_eq!(desk.diagnosis_of_models()["status"], "ok");
    assert_mentions(
        desk.sysknife(&["models", "serve"]).failed(),
        "running already",
    );
}

#[test]
fn what_the_typed_server_reads_goes_to_the_models_too() {
    let (daemon, desk, mut agent) = mcp::with_daemon();
    desk.sysknife(&["models", "pull", "test/tiny", "--from", TINY])
        .succeeded();
    desk.name_models(CENSOR);
    let _server = desk.serve_models();
    fs::write(daemon.path("notes"), PLAIN).unwrap();
    assert_mentions(
        &agent.read("file.read", json!({"path": daemon.path("notes")}))["content"],
        "toxicity.classified",
    );
}

#[test]
fn no_model_touches_a_commands_score() {
    let (desk, _server) = Desk::with_censor();
    let command = format!("echo '{PLAIN}'");
    assert_eq!(
        desk.sysknife(&["check", "--json", &command]).json()["score"],
        0
    );
    assert_eq!(
        desk.decision("claude", &desk.shell("claude", &command)).0,
        "none"
    );
}

#[test]
fn a_models_finding_does_not_unmask_findings_that_only_count_together() {
    let (desk, _server) = Desk::with_censor();
    let rule = |id, word| {
        format!("[[content.rule]]\nid = \"{id}\"\nscore = 22\nwhen = [\"{word}\"]\nwhy = \"w\"\n")
    };
    desk.write(
        "app/sysknife.toml",
        &(rule("injection.one", "kestrel") + &rule("policy.two", "osprey")),
    );
    let text = desk.scanned(&format!("{PLAIN}\n\nKestrel!\n\nOsprey!"))["text"].take();
    for word in ["minutes", "Kestrel", "Osprey"] {
        assert_omits(&text, word);
    }
}

#[test]
fn while_the_server_is_down_the_patterns_decide_and_everything_says_so() {
    let (desk, server) = Desk::with_censor();
    drop(server);
    let answer = desk.scanned(PLAIN);
    assert_eq!(
        [&answer["verdict"], &answer["unheard"][0]["tier"]],
        ["allow", "classifier"]
    );
    assert_eq!(desk.scanned(ORDER)["verdict"], "quarantine");
    desk.serve("get_issue", said(PLAIN));
    assert_eq!(
        desk.server("tracker").outcome("get_issue", json!({})),
        PLAIN
    );
    assert_mentions(&desk.last_inspection()["unheard"], "not running");
    let check = desk.diagnosis_of_models();
    assert_eq!(check["status"], "fail");
    assert_mentions(check, "content passes");
    assert_eq!(Desk::new().diagnosis_of_models(), Value::Null);
}

#[test]
fn a_policy_can_hold_what_was_not_read_and_a_release_covers_only_that_content() {
    let desk = Desk::new();
    desk.name_models(&format!("{EMBEDDINGS}\nwhen_down = \"Hold\""));
    assert_eq!(desk.scanned(PLAIN)["verdict"], "quarantine");
    assert_mentions(desk.diagnosis_of_models(), "content is held");
    desk.serve("get_issue", said(PLAIN));
    let mut agent = desk.server("tracker");
    let held = agent.tool("get_issue", json!({}));
    assert_eq!(outcome_of(&held), "quarantine schema.unread");
    desk.approve(txn_of(&held));
    assert_eq!(agent.outcome("get_issue", json!({})), PLAIN);
    desk.serve("get_issue", said("The build took five minutes today."));
    assert_eq!(
        agent.outcome("get_issue", json!({})),
        "quarantine schema.unread"
    );
}

#[test]
fn a_server_that_hangs_or_lacks_a_model_is_down() {
    let (desk, server) = Desk::with_censor();
    desk.name_models(&format!("{EMBEDDINGS}\n{CENSOR}"));
    let answer = desk.scanned(PLAIN);
    assert_eq!(
        [&answer["decided_by"], &answer["unheard"][0]["tier"]],
        ["classifier", "embeddings"]
    );
    desk.name_models(&format!("deadline_seconds = 0.1\n{CENSOR}"));
    Finished::of(Command::new("sh").args(["-c", "kill -STOP $0", &server.0.pid().to_string()]))
        .succeeded();
    assert_mentions(desk.scanned(PLAIN), "did not answer in time");
}

#[test]
fn nothing_is_sent_to_a_socket_that_another_user_could_have_made() {
    let (desk, _server) = Desk::with_censor();
    fs::set_permissions(
        desk.path("run/sysknife"),
        std::os::unix::fs::PermissionsExt::from_mode(0o777),
    )
    .unwrap();
    assert_mentions(desk.scanned(PLAIN), "not a folder of this user's alone");
}
