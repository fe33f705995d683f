//! Decides whether one connection may leave, and makes it.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sysknife_guard::holds::Holds;
use sysknife_guard::journal::Disposition;
use sysknife_guard::{
    Channel, Guard, Judgement, Origin, RowDetails, Scheduling, Stopped, ToolCall, Verdict, waiting,
};
use sysknife_protocol::{State, Transaction, TxnId};
use sysknife_shell::Effect;

use super::address::{Address, is_local, is_own};
use super::dial;
use super::known::{Known, Role};
use crate::notices::Notices;

/// How long a connection waits for a person. Most programs give up soon after this.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(100);
/// The daemon is asked about a strong hold, and each question is a row in the journal.
const PAUSE_FOR_DAEMON: Duration = Duration::from_secs(2);
const MAX_QUESTIONS: usize = 256;

/// What the command is told if it may not connect.
pub type Refused = String;

pub struct Gate {
    pub guard: Guard,
    pub client: String,
    pub daemon: Arc<Path>,
    pub known: Vec<Known>,
    /// Of the host's loopback.
    pub ports: Vec<u16>,
    pub notices: Arc<Notices>,
    pub questions: Mutex<HashMap<String, Arc<Mutex<Question>>>>,
}

/// One question to the person. Connections that have the same one share its answer.
#[derive(Default)]
pub struct Question {
    /// It then stays so until the command ends: one download takes many connections.
    is_approved: bool,
    first_asked: Option<Instant>,
}

impl Channel for &Gate {
    fn origin(&self) -> Origin {
        Origin::new(&self.client, Arc::clone(&self.daemon))
    }

    fn scheduling(&self) -> Scheduling {
        Scheduling::Blocking
    }

    fn announce(&self, hold: &Transaction) {
        sysknife_client::notify_blocking(hold);
    }

    /// A connection is named by what is done and where, as in `git push example.org`.
    fn describe(&mut self, call: &ToolCall, details: &mut RowDetails) {
        if !call.effects.is_empty() {
            details.hosts = Vec::from_iter(call.tool.rsplit(' ').next().map(str::to_owned));
        }
    }
}

impl Gate {
    pub fn connect(&self, address: &Address) -> Result<TcpStream, Refused> {
        let known = self
            .known
            .iter()
            .find(|known| known.destination.covers(address));
        let is_offered = address.is_loopback() && self.ports.contains(&address.port);
        let literal = address.host.parse::<IpAddr>().ok();
        // A name is not even looked up before this, since the question would carry it to any name server.
        if known.is_none() && !is_offered {
            let question = match address.port {
                80 | 443 => format!("the host {}", address.host),
                _ => format!("the host {} on port {}", address.host, address.port),
            };
            let flag = if address.is_loopback() {
                format!("--allow-port {}", address.port)
            } else {
                format!("--allow-host {}", address.host)
            };
            self.ask(&question, "run.host", "nobody has granted this host", &flag)?;
        }
        let role = known.map_or(Role::Granted, |known| known.role);
        if role != Role::Api {
            let hosts = if role == Role::Supplier {
                Vec::new()
            } else {
                vec![address.host.clone()]
            };
            self.admit(
                "connect",
                &address.to_string(),
                hosts,
                role == Role::Granted,
            )?;
        }

        let failed =
            |error: io::Error| format!("{address} is allowed, but cannot be reached: {error}");
        let is_vouched_for = literal.is_some()
            || address.is_loopback()
            || known.is_some_and(|known| known.is_configured);
        let found = resolve(address);
        let is_nearby = |found: &Vec<SocketAddr>| found.iter().any(|found| is_local(found.ip()));
        // Behind a proxy, this machine may be unable to look up public names at all.
        if let Some(proxy) = dial::users_proxy(address)
            && (is_vouched_for || !found.as_ref().is_ok_and(is_nearby))
        {
            return dial::through(&proxy, address).map_err(failed);
        }
        let mut found = found.map_err(failed)?;
        if !is_vouched_for {
            found = self.without_ungranted_local(address, found)?;
        }
        // These very addresses, so that the name cannot have changed its mind.
        dial::directly(&found).map_err(failed)
    }

    /// For a remote of the project, which the supervisor reaches for the command.
    pub fn admit_transfer(&self, host: &str, is_push: bool) -> Result<(), Refused> {
        self.admit(
            if is_push { "git push" } else { "git fetch" },
            host,
            Vec::new(),
            is_push,
        )
    }

    pub fn dial_configured(&self, address: &Address) -> io::Result<TcpStream> {
        match dial::users_proxy(address) {
            Some(proxy) => dial::through(&proxy, address),
            None => dial::directly(&resolve(address)?),
        }
    }

    /// Whoever controls a name can point it at this machine or its network, so the name's grant does not cover those.
    fn without_ungranted_local(
        &self,
        address: &Address,
        found: Vec<SocketAddr>,
    ) -> Result<Vec<SocketAddr>, Refused> {
        let is_granted = |found: &&SocketAddr| {
            let literal = Address::new(&found.ip().to_string(), found.port());
            !is_local(found.ip())
                || is_own(found.ip()) && self.ports.contains(&found.port())
                || literal.is_some_and(|literal| {
                    self.known
                        .iter()
                        .any(|known| known.destination.covers(&literal))
                })
        };
        let granted: Vec<_> = found.iter().filter(is_granted).copied().collect();
        let (Some(first), []) = (found.first(), &granted[..]) else {
            return Ok(granted);
        };
        let flag = if is_own(first.ip()) {
            format!("--allow-port {}", first.port())
        } else {
            format!("--allow-host {}", first.ip())
        };
        let question = format!("the local address {first}, as {}", address.host);
        self.ask(
            &question,
            "run.local-address",
            "the name leads to this machine or to a private network",
            &flag,
        )?;
        Ok(vec![*first])
    }

    /// Journals the connection, and judges it by what the agent has lately read. No `hosts` stands for the project's own.
    fn admit(
        &self,
        tool: &str,
        place: &str,
        hosts: Vec<String>,
        has_data: bool,
    ) -> Result<(), Refused> {
        let call = || ToolCall {
            tool: format!("{tool} {place}"),
            effects: vec![Effect::Network {
                hosts: hosts.clone(),
                has_data,
            }],
            subject: Some(format!(
                "Let the command that is confined to {} {tool} {place}",
                self.project()
            )),
            ..ToolCall::default()
        };
        let admit = || waiting::finish(self.guard.admit(call(), &mut &*self)).map(drop);
        self.await_person(
            Instant::now() + PATIENCE,
            &format!("{tool} {place}"),
            "",
            admit,
        )
    }

    fn ask(&self, what: &str, rule: &str, why: &str, flag: &str) -> Result<(), Refused> {
        let mut questions = self.questions.lock().expect("a panic ends the process");
        if questions.len() >= MAX_QUESTIONS && !questions.contains_key(what) {
            return Err(format!(
                "the command has tried over {MAX_QUESTIONS} hosts that are not granted"
            ));
        }
        let question = Arc::clone(questions.entry(what.into()).or_default());
        drop(questions);
        let mut question = question.lock().expect("a panic ends the process");
        if question.is_approved {
            return Ok(());
        }
        let grant = format!("To grant it from the start: sysknife run {flag}");
        let call = || ToolCall {
            tool: format!("connect to {what}"),
            subject: Some(format!(
                "Let the command that is confined to {} connect to {what}",
                self.project()
            )),
            ..ToolCall::default()
        };
        let judgement = Judgement::by_rule(Verdict::Hold, rule, what, why, &grant);
        let ask = || {
            waiting::finish(
                self.guard
                    .ask_person(call(), judgement.clone(), &mut &*self),
            )
            .map(drop)
        };
        // Only the first connection waits. If nobody has come by then, a program that tries again fails at once.
        let deadline = *question.first_asked.get_or_insert_with(Instant::now) + PATIENCE;
        self.await_person(deadline, &format!("the connection to {what}"), &grant, ask)?;
        question.is_approved = true;
        Ok(())
    }

    /// Makes the `attempt` again whenever its hold has been answered.
    fn await_person(
        &self,
        deadline: Instant,
        what: &str,
        grant: &str,
        attempt: impl Fn() -> Result<(), Stopped>,
    ) -> Result<(), Refused> {
        loop {
            let rejection = match attempt() {
                Ok(()) => return Ok(()),
                Err(Stopped::Rejected(rejection)) => rejection,
                Err(failure) => {
                    self.notices.add(format!(
                        "{what} is refused, since it cannot be journalled: {failure}"
                    ));
                    return Err(failure.to_string());
                }
            };
            let (Disposition::Held, Some(txn)) = (rejection.disposition, &rejection.txn) else {
                self.notices.add(format!(
                    "{what} was denied ({}). {grant}",
                    rejection.rules.join(", ")
                ));
                return Err(rejection.message);
            };
            self.notices.add(format!(
                "{what} waits for `sysknife approve {txn}` in another terminal. {grant}"
            ));
            if !self.is_answered_by(txn, deadline) {
                return Err(rejection.message);
            }
        }
    }

    fn is_answered_by(&self, txn: &TxnId, deadline: Instant) -> bool {
        while Instant::now() < deadline {
            match Holds(&self.guard.folders).get(txn) {
                Some(hold) if hold.state() == State::Proposed => std::thread::sleep(PAUSE),
                Some(_) => return true,
                None => {
                    std::thread::sleep(PAUSE_FOR_DAEMON);
                    return true;
                }
            }
        }
        false
    }

    fn project(&self) -> &str {
        self.guard.project().unwrap_or_default()
    }
}

fn resolve(address: &Address) -> io::Result<Vec<SocketAddr>> {
    Ok((&*address.host, address.port).to_socket_addrs()?.collect())
}
