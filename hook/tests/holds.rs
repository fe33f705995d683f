//! What a person's answer to a held call releases, and for how long.

use std::fs;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sysknife_guard::Folders;
use sysknife_guard::holds::{Hold, Holds, Term};
use sysknife_protocol::State;
use tempfile::TempDir;

const PUBLISH: &str = "npm publish";

struct Desk {
    top: TempDir,
    folders: Folders,
}

impl Desk {
    /// With `PUBLISH` held.
    fn new() -> (Self, Hold) {
        let top = TempDir::new().unwrap();
        let [system_policy, user_policy, state] =
            ["system.toml", "config/user.toml", "state"].map(|name| top.path().join(name));
        let folders = Folders {
            confined_to: None,
            home: "/home/nobody".into(),
            system_policy,
            user_policy,
            named_policy: None,
            state,
        };
        let desk = Self { top, folders };
        assert_eq!(desk.attempt(PUBLISH), "held");
        let hold = desk.holds().pending().remove(0);
        (desk, hold)
    }

    fn holds(&self) -> Holds<'_> {
        Holds(&self.folders)
    }

    /// The outcome in the journal, for a call that Cursor delivers to the hook for `event`.
    fn deliver(&self, command: &str, event: &str, call_id: Option<&str>) -> String {
        let payload = json!({"hook_event_name": event, "conversation_id": "1", "cwd": self.top.path().join("app"),
            "command": command, "tool_name": "Shell", "tool_input": {"command": command}, "tool_use_id": call_id});
        sysknife_hook::answer(
            payload.to_string().as_bytes(),
            self.folders.clone(),
            &self.top.path().join("socket"),
            |_| {},
        )
        .unwrap();
        let journal =
            fs::read_to_string(self.folders.state.join("audit/00000000000000000000.jsonl"))
                .unwrap();
        let last: Value = serde_json::from_str(journal.lines().last().unwrap()).unwrap();
        last["row"]["event"]["outcome"].as_str().unwrap().into()
    }

    fn attempt(&self, command: &str) -> String {
        self.deliver(command, "preToolUse", None)
    }

    fn file(&self, hold: &Hold) -> PathBuf {
        self.folders.state.join(format!("holds/{}.json", hold.txn))
    }

    fn edit(&self, hold: &Hold, pointer: &str, value: impl Into<Value>) {
        let mut stored: Value =
            serde_json::from_slice(&fs::read(self.file(hold)).unwrap()).unwrap();
        *stored.pointer_mut(pointer).unwrap() = value.into();
        fs::write(self.file(hold), stored.to_string()).unwrap();
    }

    fn age(&self, hold: &Hold, pointer: &str, minutes: i64) {
        self.edit(
            hold,
            pointer,
            (Timestamp::now() - SignedDuration::from_mins(minutes)).to_string(),
        );
    }
}

#[test]
fn an_approval_releases_that_very_call_once() {
    let (desk, hold) = Desk::new();
    assert_eq!(
        (desk.attempt(PUBLISH), desk.holds().pending().len()),
        ("held".into(), 1)
    );
    desk.holds().approve(&hold, Term::Once).unwrap();

    assert_eq!(
        ["npm publish --tag next", PUBLISH, PUBLISH].map(|command| desk.attempt(command)),
        ["held", "released", "held"]
    );
    assert!(desk.holds().get(&hold.txn).unwrap().state() == State::Succeeded);
    let journal =
        fs::read_to_string(desk.folders.state.join("audit/00000000000000000000.jsonl")).unwrap();
    assert!(journal.contains("hold_approved"));
}

#[test]
fn an_answer_lapses_and_so_does_a_question() {
    let (desk, hold) = Desk::new();
    desk.age(&hold, "/held_at", 24 * 60 + 1);
    assert!(
        desk.holds()
            .approve(&desk.holds().get(&hold.txn).unwrap(), Term::Once)
            .is_err()
    );

    let (desk, hold) = Desk::new();
    desk.holds().approve(&hold, Term::Once).unwrap();
    desk.age(&hold, "/answer/approved/at", 16);
    assert_eq!(desk.attempt(PUBLISH), "held");

    let (desk, hold) = Desk::new();
    assert!(desk.holds().deny(&hold.txn, "no").unwrap().state() == State::Denied);
    assert_eq!(desk.attempt(PUBLISH), "denied");
    desk.age(&hold, "/answer/denied/at", 16);
    assert_eq!(desk.attempt(PUBLISH), "held");
}

#[test]
fn a_lasting_answer_is_listed_as_approved_until_its_time_is_up() {
    for (term, answered_at, minutes, afterwards) in [
        (Term::Hour, "/answer/approved/at", 60, State::Expired),
        (
            Term::Always,
            "/answer/allowed_always/at",
            15,
            State::Succeeded,
        ),
    ] {
        let (desk, hold) = Desk::new();
        desk.holds().approve(&hold, term).unwrap();
        let state_after = |minutes| {
            desk.age(&hold, answered_at, minutes);
            desk.holds().get(&hold.txn).unwrap().state()
        };

        assert_eq!(state_after(minutes - 1), State::Approved);
        assert_eq!(state_after(minutes + 1), afterwards);
    }
}

#[test]
fn only_what_was_shown_is_approved_and_only_by_its_own_file() {
    let (desk, hold) = Desk::new();
    desk.edit(&hold, "/notes", "swapped");
    assert!(desk.holds().approve(&hold, Term::Once).is_err());
    desk.edit(&hold, "/is_strong", true);
    assert!(desk.holds().get(&hold.txn).is_none());

    for (pointer, value) in [
        ("/txn", json!("hother")),
        ("/rules", json!(["other"])),
        ("/is_strong", json!(true)),
    ] {
        let (desk, hold) = Desk::new();
        desk.holds().approve(&hold, Term::Once).unwrap();
        desk.edit(&hold, pointer, value);
        assert_eq!(desk.attempt(PUBLISH), "held", "{pointer}");
    }
}

#[test]
fn an_answer_for_an_hour_covers_what_was_shown_in_its_own_project() {
    let (desk, hold) = Desk::new();
    desk.holds().approve(&hold, Term::Hour).unwrap();
    desk.age(&hold, "/answer/approved/at", 59);
    assert_eq!(
        [PUBLISH, PUBLISH, "npm publish --tag a"].map(|command| desk.attempt(command)),
        ["released", "released", "held"]
    );
    desk.age(&hold, "/answer/approved/at", 61);
    assert_eq!(desk.attempt(PUBLISH), "held");

    let (desk, hold) = Desk::new();
    desk.edit(&hold, "/may_cover_rules", false);
    let hold = desk.holds().get(&hold.txn).unwrap();
    assert!(desk.holds().approve(&hold, Term::Hour).is_err());
}

#[test]
fn a_hold_of_the_last_release_can_still_be_answered() {
    let (desk, hold) = Desk::new();
    let mut stored: Value = serde_json::from_slice(&fs::read(desk.file(&hold)).unwrap()).unwrap();
    for added in ["subject", "may_be_allowed_always", "is_left_to_client"] {
        stored.as_object_mut().unwrap().remove(added).unwrap();
    }
    fs::write(desk.file(&hold), stored.to_string()).unwrap();

    let hold = desk.holds().get(&hold.txn).unwrap();
    assert!(!hold.offers(Term::Always));
    desk.holds().approve(&hold, Term::Hour).unwrap();
    assert_eq!(
        [PUBLISH, PUBLISH, "npm publish --tag a"].map(|command| desk.attempt(command)),
        ["released", "released", "held"]
    );
}

#[test]
fn always_outlasts_its_hold_but_not_the_arrival_of_a_system_policy() {
    let (desk, hold) = Desk::new();
    desk.holds().approve(&hold, Term::Always).unwrap();
    fs::remove_file(desk.file(&hold)).unwrap();
    assert_eq!(desk.attempt(PUBLISH), "released");

    fs::write(&desk.folders.system_policy, "").unwrap();
    assert_eq!(desk.attempt(PUBLISH), "held");
    let hold = desk.holds().pending().remove(0);
    assert!(desk.holds().approve(&hold, Term::Always).is_err());
}

#[test]
fn under_a_system_policy_always_lifts_only_what_the_user_has_added() {
    let (desk, _) = Desk::new();
    let rule = "[[rule]]\nid = 'own.docs'\nscore = 50\nwhen = ['make docs']\nwhy = 'slow'";
    fs::write(&desk.folders.system_policy, "").unwrap();
    fs::create_dir_all(desk.folders.user_policy.parent().unwrap()).unwrap();
    fs::write(&desk.folders.user_policy, rule).unwrap();
    assert_eq!(desk.attempt("make docs"), "held");

    let hold = desk.holds().pending().pop().unwrap();
    desk.holds().approve(&hold, Term::Always).unwrap();
    assert_eq!(desk.attempt("make docs"), "released");
}

#[test]
fn a_second_hook_shares_an_approval_only_for_the_same_call_and_at_once() {
    for (first_id, (event, id), minutes, outcome) in [
        (None, ("beforeShellExecution", None), 0, "released"),
        (Some("1"), ("preToolUse", Some("1")), 0, "released"),
        (Some("1"), ("preToolUse", Some("2")), 0, "held"),
        (None, ("beforeShellExecution", None), 1, "held"),
    ] {
        let (desk, hold) = Desk::new();
        desk.holds().approve(&hold, Term::Once).unwrap();
        assert_eq!(desk.deliver(PUBLISH, "preToolUse", first_id), "released");
        desk.age(&hold, "/claim/at", minutes);
        // Cursor asks its own user where it can.
        assert_eq!(
            desk.deliver(PUBLISH, event, id).replace("asked", "held"),
            outcome,
            "{event} {id:?}"
        );
    }
}
