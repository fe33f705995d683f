//! The state machine against a model that knows only the promise: nothing runs without a fresh, unspent approval.

use std::collections::HashMap;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sysknife_base::Risk;
use sysknife_protocol::signature::Signed;
use sysknife_protocol::{Event, Method, Moment, Person, Receipt, State, StateMachine, TxnId};

const REQUESTER: u32 = 1000;
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn person(uid: u32) -> Person {
    Person {
        uid,
        name: format!("user{uid}"),
        confined: false,
    }
}

fn moment(wall_seconds: i64, boot_id: &str, boot_seconds: u64) -> Moment {
    Moment {
        wall: Timestamp::from_second(wall_seconds).unwrap(),
        boot_id: boot_id.into(),
        boot_ms: boot_seconds * 1000,
    }
}

fn proposed(txn: TxnId) -> Event {
    Event::Proposed {
        digest: format!("digest-{txn}"),
        txn,
        by: person(REQUESTER),
        reason: String::new(),
        steps: vec![],
        summary: vec![],
        paths: vec![],
        risk: Risk::Low,
        undoes: None,
        warning: None,
        two_approvers: false,
    }
}

fn approved(
    txn: TxnId,
    by: u32,
    method: Method,
    digest_of: &TxnId,
    requester: u32,
    seconds: u32,
) -> Event {
    let digest = format!("digest-{digest_of}");
    let receipt = Receipt {
        id: format!("receipt-{txn}"),
        requester,
        digest,
        issued: moment(5000, "a", 100),
        seconds,
    };
    Event::Approved {
        signed: None,
        proof: None,
        txn,
        by: person(by),
        method,
        receipt,
    }
}

fn started(txn: TxnId, by: u32, receipt_of: &TxnId, digest_of: &TxnId, at: Moment) -> Event {
    let receipt = format!("receipt-{receipt_of}");
    let digest = format!("digest-{digest_of}");
    Event::Started {
        txn,
        by: person(by),
        receipt,
        digest,
        at,
        paths: vec![],
    }
}

#[test]
fn no_approval_by_a_confined_caller_is_valid() {
    let txn: TxnId = "a".parse().unwrap();
    let mut machine = StateMachine::default();
    machine.apply(NOW, &proposed(txn.clone())).unwrap();
    let mut approval = approved(txn.clone(), 0, Method::OtherUser, &txn, REQUESTER, 900);
    assert!(machine.check(NOW, &approval).is_ok());

    if let Event::Approved { by, .. } = &mut approval {
        by.confined = true;
    }
    assert!(machine.check(NOW, &approval).is_err());
}

fn mostly<T: Clone + std::fmt::Debug + 'static>(
    usual: T,
    others: &[T],
) -> impl Strategy<Value = T> + use<T> {
    prop_oneof![5 => Just(usual), 1 => prop::sample::select(others.to_vec())]
}

/// Mostly well-formed events, so that runs reach every state; each field is sometimes wrong.
fn event() -> impl Strategy<Value = Event> {
    let ids: Vec<TxnId> = ["a", "b"].map(|id| id.parse().unwrap()).into();
    prop::sample::select(ids.clone()).prop_flat_map(move |txn| {
        let this = || Just(txn.clone());
        let same = || mostly(txn.clone(), &ids);
        let requester = || mostly(REQUESTER, &[0, 1001]);
        let late = [moment(5900, "a", 101), moment(4000, "a", 1000), moment(5001, "b", 101), moment(5001, "a", 99)];
        let method = mostly(Method::OtherUser, &[Method::Polkit, Method::Sudo, Method::Terminal]);
        use State::*;
        let states =
            vec![Succeeded, Unchanged, Failed, RolledBack, Unknown, Cancelled, Expired, Stale, Denied, Running];
        prop_oneof![
            2 => this().prop_map(proposed),
            3 => (this(), mostly(0, &[REQUESTER]), method, same(), requester(), mostly(900, &[901, 1]))
                .prop_map(|(txn, by, method, digest, to, seconds)| approved(txn, by, method, &digest, to, seconds)),
            4 => (this(), requester(), same(), same(), mostly(moment(5899, "a", 999), &late))
                .prop_map(|(txn, by, receipt, digest, at)| started(txn, by, &receipt, &digest, at)),
            1 => this().prop_map(|txn| Event::Denied { txn, by: person(0), reason: String::new() }),
            2 => (this(), prop::sample::select(states))
                .prop_map(|(txn, state)| Event::Ended { txn, state, message: String::new(), left: Vec::new() }),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_run_starts_exactly_when_it_has_a_fresh_unspent_approval(events in prop::collection::vec(event(), 1..40)) {
        let mut machine = StateMachine::default();
        let mut unspent = HashMap::<String, Receipt>::new();
        for event in &events {
            let before = machine.clone();
            let outcome = machine.apply(NOW, event);
            if let Event::Started { txn, by, receipt, digest, at, .. } = event {
                let entitled = unspent.get(&txn.to_string()).is_some_and(|held| {
                    let seconds = i64::from(held.seconds.min(900));
                    (by.uid, receipt, digest) == (REQUESTER, &held.id, &format!("digest-{txn}"))
                        && at.boot_id == "a"
                        && at.wall.as_second() - 5000 < seconds
                        && (0..seconds).contains(&(at.boot_ms as i64 / 1000 - 100))
                });
                prop_assert_eq!(outcome.is_ok(), entitled, "{:?}", event);
            }
            match (event, outcome) {
                (_, Err(_)) => prop_assert_eq!(&machine, &before),
                (Event::Approved { signed: None, txn, by, method, receipt, .. }, _) => {
                    prop_assert!(by.uid != REQUESTER || matches!(method, Method::Polkit | Method::Terminal));
                    prop_assert!(receipt.seconds <= 900);
                    prop_assert_eq!(before.get(txn).map(|live| live.state()), Some(State::Proposed));
                    unspent.insert(txn.to_string(), receipt.clone());
                }
                (Event::Started { txn, .. }, _) => drop(unspent.remove(&txn.to_string())),
                (_, Ok(Some(ending))) => {
                    let ran = before.get(&ending.txn).unwrap().state() == State::Running;
                    let claims_a_run = [State::Succeeded, State::Failed, State::RolledBack, State::Unknown];
                    let denies_a_run = [State::Denied, State::Cancelled, State::Expired];
                    prop_assert!(ending.state.is_final() && machine.get(&ending.txn).is_none());
                    let impossible = if ran { &denies_a_run[..] } else { &claims_a_run[..] };
                    prop_assert!(!impossible.contains(&ending.state));
                    unspent.remove(&ending.txn.to_string());
                }
                _ => {}
            }
        }
    }

    #[test]
    fn starting_from_a_snapshot_gives_the_same_state(events in prop::collection::vec(event(), 1..40), cut: prop::sample::Index) {
        let (earlier, later) = events.split_at(cut.index(events.len()));
        let mut whole = StateMachine::default();
        let mut resumed = StateMachine::default();
        for event in earlier.iter() { drop(whole.apply(NOW, event)); }
        let snapshot = Event::Opened { host: String::new(), live: whole.live().cloned().collect() };
        let snapshot: Event = serde_json::from_str(&serde_json::to_string(&snapshot).unwrap()).unwrap();
        for event in [snapshot].iter().chain(later) {
            prop_assert_eq!(whole.apply(NOW, event), resumed.apply(NOW, event));
        }
        prop_assert_eq!(whole, resumed);
    }
}

#[test]
fn a_later_snapshot_cannot_smuggle_in_an_approval() {
    let txn: TxnId = "a".parse().unwrap();
    let mut honest = StateMachine::default();
    honest.apply(NOW, &proposed(txn.clone())).unwrap();
    let mut forged = honest.clone();
    forged
        .apply(
            NOW,
            &approved(txn.clone(), 0, Method::OtherUser, &txn, REQUESTER, 900),
        )
        .unwrap();

    let snapshot = Event::Opened {
        host: String::new(),
        live: forged.live().cloned().collect(),
    };
    assert!(honest.apply(NOW, &snapshot).is_err());
}

fn awaiting_two(txn: &TxnId) -> StateMachine {
    let mut machine = StateMachine::default();
    let mut proposal = proposed(txn.clone());
    if let Event::Proposed { two_approvers, .. } = &mut proposal {
        *two_approvers = true;
    }
    machine.apply(NOW, &proposal).unwrap();
    machine
}

fn endorsed(by: u32, method: Method, digest: &str, signed: Option<Signed>) -> Event {
    Event::Endorsed {
        txn: "a".parse().unwrap(),
        by: person(by),
        method,
        digest: digest.into(),
        login_uid: by,
        signed,
        proof: None,
    }
}

#[test]
fn two_approvers_are_two_people() {
    let txn: TxnId = "a".parse().unwrap();
    let second = |by, method| approved(txn.clone(), by, method, &txn, REQUESTER, 900);
    let mut machine = awaiting_two(&txn);
    assert!(machine.apply(NOW, &second(0, Method::OtherUser)).is_err());

    machine
        .apply(NOW, &endorsed(REQUESTER, Method::Polkit, "digest-a", None))
        .unwrap();

    assert!(
        machine
            .apply(NOW, &second(REQUESTER, Method::Polkit))
            .is_err()
    );
    assert!(machine.apply(NOW, &second(0, Method::Sudo)).is_err());
    machine
        .apply(NOW, &second(1001, Method::OtherUser))
        .unwrap();
}

#[test]
fn a_first_approval_is_needed_fits_the_plan_and_its_method_and_comes_once() {
    let txn = "a".parse().unwrap();
    let mut needing_one = StateMachine::default();
    let mut machine = awaiting_two(&txn);
    let right = endorsed(0, Method::OtherUser, "digest-a", None);
    needing_one.apply(NOW, &proposed(txn)).unwrap();
    let signed = |seconds| {
        let expires = Timestamp::from_second(seconds).unwrap();
        endorsed(
            0,
            Method::SshKey,
            "digest-a",
            Some(Signed {
                expires,
                shown: String::new(),
                signature: String::new(),
            }),
        )
    };

    assert!(needing_one.check(NOW, &right).is_err() && machine.check(NOW, &signed(0)).is_ok());
    for wrong in [
        endorsed(0, Method::OtherUser, "other", None),
        endorsed(REQUESTER, Method::OtherUser, "digest-a", None),
        endorsed(0, Method::SshKey, "digest-a", None),
        signed(-1),
    ] {
        assert!(machine.check(NOW, &wrong).is_err(), "{wrong:?}");
    }
    machine.apply(NOW, &right).unwrap();
    assert!(machine.check(NOW, &right).is_err());
}

#[test]
fn a_denial_ends_a_waiting_transaction_and_keeps_its_reason() {
    let txn: TxnId = "a".parse().unwrap();
    let mut machine = StateMachine::default();
    machine.apply(NOW, &proposed(txn.clone())).unwrap();
    assert!(!machine.get(&txn).unwrap().state().is_final());

    let ending = machine
        .apply(
            NOW,
            &Event::Denied {
                txn,
                by: person(0),
                reason: "not today".into(),
            },
        )
        .unwrap();

    assert_eq!(ending.unwrap().denial.unwrap().reason, "not today");
}

#[test]
fn an_applied_change_succeeds_only_once_it_is_confirmed() {
    let txn: TxnId = "a".parse().unwrap();
    let mut machine = StateMachine::default();
    for event in [
        proposed(txn.clone()),
        approved(txn.clone(), 0, Method::OtherUser, &txn, REQUESTER, 900),
        started(txn.clone(), REQUESTER, &txn, &txn, moment(5001, "a", 101)),
        Event::Applied {
            txn: txn.clone(),
            until: NOW,
        },
    ] {
        machine.apply(NOW, &event).unwrap();
    }
    let success = Event::Ended {
        txn: txn.clone(),
        state: State::Succeeded,
        message: String::new(),
        left: Vec::new(),
    };
    assert!(machine.apply(NOW, &success).is_err());

    let mut rejected = machine.clone();
    rejected
        .apply(
            NOW,
            &Event::Rejected {
                txn: txn.clone(),
                by: person(0),
                reason: String::new(),
            },
        )
        .unwrap();
    assert!(rejected.apply(NOW, &success).is_err());

    let confirmed = |by| Event::Confirmed {
        txn: txn.clone(),
        by: person(by),
        method: Method::OtherUser,
        proof: None,
    };
    assert!(
        rejected.apply(NOW, &confirmed(0)).is_err()
            && machine.apply(NOW, &confirmed(REQUESTER)).is_err()
    );
    machine.apply(NOW, &confirmed(0)).unwrap();
    machine.apply(NOW, &success).unwrap();
}
