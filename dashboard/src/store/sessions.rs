//! Which session each row belongs to. Many rows say so only through another: a connection through its sandbox, and an
//! approval or a change as root through its transaction.

use std::collections::{BTreeSet, HashMap};

use super::Log;

const MAX_HOSTS: usize = 200;

/// One conversation. Without a hook to name one, it is one start of `sysknife run` or of a proxy.
#[derive(Default)]
pub struct Session {
    pub id: String,
    pub agent: String,
    /// The one in which it began, and the time of the row that said so.
    pub project: Option<(i64, String)>,
    pub is_confined: bool,
    pub hosts: BTreeSet<String>,
}

/// Number 0 is no session, and stands for all that came after the table was full.
pub struct Sessions {
    all: Vec<Session>,
    numbers: HashMap<String, u16>,
    /// The session that has last been heard from in each.
    sandboxes: HashMap<String, u16>,
    transactions: HashMap<String, Transaction>,
}

/// A hold or a plan.
#[derive(Default)]
pub struct Transaction {
    pub session: u16,
    pub is_released: bool,
    pub rows: Vec<(Log, u64)>,
}

/// What a row says of where it came from.
#[derive(Default)]
pub struct Source {
    pub session: Option<String>,
    pub run: Option<String>,
    pub sandbox: Option<String>,
    pub project: Option<String>,
    pub is_confined: bool,
    pub hosts: Vec<String>,
}

impl Default for Sessions {
    fn default() -> Self {
        Self {
            all: vec![Session::default()],
            numbers: HashMap::new(),
            sandboxes: HashMap::new(),
            transactions: HashMap::new(),
        }
    }
}

impl Sessions {
    /// By number.
    pub fn all(&self) -> &[Session] {
        &self.all
    }

    pub fn transaction(&mut self, txn: &str) -> &mut Transaction {
        self.transactions.entry(txn.into()).or_default()
    }

    pub fn forget(&mut self, log: Log) {
        for transaction in self.transactions.values_mut() {
            transaction.rows.retain(|(other, _)| *other != log);
        }
    }

    /// Returns the number of the session of a row that `agent` wrote at `time`.
    pub fn note(&mut self, source: Source, agent: &str, time: i64) -> u16 {
        let number = self.number_of(&source, agent);
        if number == 0 {
            return 0;
        }
        let session = &mut self.all[usize::from(number)];
        if session.agent.is_empty() {
            session.agent = agent.into();
        }
        // The latest rows are read first.
        if let Some(project) = source.project
            && session
                .project
                .as_ref()
                .is_none_or(|(known, _)| time < *known)
        {
            session.project = Some((time, project));
        }
        session.is_confined |= source.is_confined || source.sandbox.is_some();
        let room = MAX_HOSTS.saturating_sub(session.hosts.len());
        session.hosts.extend(source.hosts.into_iter().take(room));
        number
    }

    fn number_of(&mut self, source: &Source, agent: &str) -> u16 {
        match source {
            Source {
                session: Some(id),
                sandbox: Some(sandbox),
                ..
            } => {
                // What the sandbox did before its first conversation had a name is that conversation's.
                if !self.numbers.contains_key(id)
                    && let Some(unnamed) = self.numbers.remove(sandbox)
                {
                    self.numbers.insert(id.clone(), unnamed);
                    let session = &mut self.all[usize::from(unnamed)];
                    session.id = id.clone();
                    session.agent = agent.into();
                }
                let number = self.named(id);
                self.sandboxes.insert(sandbox.clone(), number);
                number
            }
            Source {
                session: Some(id), ..
            } => self.named(id),
            Source {
                sandbox: Some(id), ..
            } => match self.sandboxes.get(id) {
                Some(number) => *number,
                None => self.named(id),
            },
            Source { run: Some(id), .. } => self.named(id),
            Source {
                project: Some(project),
                ..
            } => self.named(&format!("{agent} in {project}")),
            _ => 0,
        }
    }

    fn named(&mut self, id: &str) -> u16 {
        if let Some(number) = self.numbers.get(id) {
            return *number;
        }
        let Ok(number) = u16::try_from(self.all.len()) else {
            return 0;
        };
        self.numbers.insert(id.into(), number);
        self.all.push(Session {
            id: id.into(),
            ..Session::default()
        });
        number
    }
}

impl Session {
    pub fn project(&self) -> &str {
        self.project.as_ref().map_or("", |(_, project)| project)
    }
}
