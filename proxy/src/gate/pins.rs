//! A tool's definition is trusted as it is first seen. One that changes, or that the content firewall suspects, is
//! withheld until a person accepts it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use similar::TextDiff;
use sysknife_base::text::{clipped, word};
use sysknife_base::{Refusal, Result};
use sysknife_guard::holds::{CHANGED_TOOLS, Holds, SUSPECT_TOOLS};
use sysknife_guard::journal::{Event, Journal};
use sysknife_guard::words::folded;
use sysknife_guard::{Folders, Judgement, ToolCall, Verdict, private, waiting};
use sysknife_protocol::{State, TxnId};
use tokio::sync::Mutex;

use super::{Gate, OrRejected, unreadable};
use crate::tell;

const FORMAT: u32 = 1;
/// What a model reads, and what a client decides by.
const PINNED: [&str; 5] = [
    "title",
    "description",
    "inputSchema",
    "outputSchema",
    "annotations",
];
const MAX_TOOLS: usize = 10_000;
/// Two projects may run two versions of one server.
const MAX_VERSIONS: usize = 8;
/// Long enough for a review that is not stuck.
const WAIT_FOR_REVIEW: Duration = Duration::from_secs(1);

pub struct Pins {
    path: PathBuf,
    file: RefCell<Arc<PinFile>>,
    /// The names in `file.changed`, folded.
    withheld: RefCell<HashSet<String>>,
    /// The hold that asks about the changed tools.
    waiting: RefCell<Option<TxnId>>,
    /// Goes up when a person has accepted changes.
    pub generation: Cell<u64>,
    /// Held during an update, so that an older version of the file is never adopted after a newer one.
    updating: Mutex<()>,
    /// Held during a review. Of two at once, one would claim the approval and the other ask for it again.
    reviewing: Mutex<()>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PinFile {
    v: u32,
    tools: BTreeMap<String, Pin>,
    /// The definitions that are withheld.
    changed: BTreeMap<String, Value>,
    /// The evidence against those of them that are suspect.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    suspect: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pin {
    accepted: Vec<String>,
    /// Those of them that a person has accepted with the evidence against them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cleared: Vec<String>,
    definition: Value,
}

pub struct Listed {
    pub name: String,
    /// Its [`pinned_part`].
    pub definition: Value,
    /// What the content firewall has against it.
    pub evidence: Option<String>,
}

pub fn pinned_part(definition: &Value) -> Value {
    let parts = PINNED.iter().filter_map(|key| {
        Some((
            key.to_string(),
            Some(definition[key].clone()).filter(|part| !part.is_null())?,
        ))
    });
    let mut part = Value::from(parts.collect::<Map<_, _>>());
    part.sort_all_objects();
    part
}

fn digest(text: impl ToString) -> String {
    hex::encode(Sha256::digest(text.to_string()))
}

impl Pins {
    pub fn load(folders: &Folders, server: &str, identity: &str) -> Result<Self> {
        let readable: String = server
            .chars()
            .take(40)
            .map(|character| {
                if character.is_ascii_alphanumeric() {
                    character
                } else {
                    '-'
                }
            })
            .collect();
        let path = folders
            .state
            .join(format!("pins/{readable}-{}.json", &digest(identity)[..16]));
        let file = PinFile::read(&path)?;
        let pins = Self {
            path,
            file: RefCell::default(),
            withheld: RefCell::default(),
            waiting: RefCell::default(),
            generation: Cell::new(0),
            updating: Mutex::default(),
            reviewing: Mutex::default(),
        };
        pins.adopt(file);
        Ok(pins)
    }

    pub fn current(&self) -> Arc<PinFile> {
        Arc::clone(&self.file.borrow())
    }

    pub fn is_withheld(&self, name: &str) -> bool {
        let withheld = self.withheld.borrow();
        !withheld.is_empty() && withheld.contains(&folded(name))
    }

    pub fn is_cleared(&self, name: &str, definition: &Value) -> bool {
        let file = self.file.borrow();
        file.tools
            .get(name)
            .is_some_and(|pin| !pin.cleared.is_empty() && pin.cleared.contains(&digest(definition)))
    }

    fn adopt(&self, file: PinFile) {
        self.withheld
            .replace(file.changed.keys().map(|name| folded(name)).collect());
        self.file.replace(file.into());
    }

    /// `change` returns the row to write, if there is one.
    async fn update(
        &self,
        folders: &Folders,
        change: impl Fn(&mut PinFile) -> Result<Option<Event>> + Send + 'static,
    ) -> Result<()> {
        // Most lists change nothing, and need not wait for anyone.
        let before = PinFile::read(&self.path)?;
        let mut file = before.clone();
        if change(&mut file)?.is_none() && file == before {
            self.adopt(file);
            return Ok(());
        }
        let _updating = self.updating.lock().await;
        let path = self.path.clone();
        let folders = folders.clone();
        let file =
            waiting::on_another_thread(move || PinFile::rewrite(&path, &folders, change)).await?;
        self.adopt(file);
        Ok(())
    }
}

impl PinFile {
    /// Null for a tool that was never listed.
    pub fn definition(&self, name: &str) -> &Value {
        self.tools
            .get(name)
            .map_or(&Value::Null, |pin| &pin.definition)
    }

    fn read(path: &Path) -> Result<Self> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Refusal::unavailable(
                format!("cannot use {}: {cause}", path.display()),
                "a person may remove it, which trusts the server's tools as they are next listed",
            )
        };
        let bytes = match std::fs::read(path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self {
                    v: FORMAT,
                    ..Self::default()
                });
            }
            Err(error) => return Err(unusable(&error)),
        };
        let file: Self = serde_json::from_slice(&bytes).map_err(|error| unusable(&error))?;
        if file.v != FORMAT {
            return Err(unusable(&"a later sysknife wrote it"));
        }
        Ok(file)
    }

    /// Other proxies of the same server share the file, so it is read again under the journal's lock.
    fn rewrite(
        path: &Path,
        folders: &Folders,
        change: impl Fn(&mut Self) -> Result<Option<Event>>,
    ) -> Result<Self> {
        let mut journal = Journal::open(folders)?;
        let before = Self::read(path)?;
        let mut file = before.clone();
        if let Some(event) = change(&mut file)? {
            journal.record(&event)?;
        }
        if file != before {
            let bytes = serde_json::to_vec(&file).expect("JSON serializes");
            private::write(path, &bytes).map_err(|error| private::unusable(path, error))?;
        }
        Ok(file)
    }

    /// Pins the new tools, and withholds the changed and the suspect ones. Returns the digests of the new ones.
    fn take_list(&mut self, listed: &[Listed]) -> Result<BTreeMap<String, String>> {
        for Listed { name, .. } in listed {
            self.changed.remove(name);
            self.suspect.remove(name);
        }
        let mut new = BTreeMap::new();
        for Listed {
            name,
            definition,
            evidence,
        } in listed
        {
            if let Some(evidence) = evidence {
                self.changed.insert(name.clone(), definition.clone());
                self.suspect.insert(name.clone(), evidence.clone());
                continue;
            }
            let sha256 = digest(definition);
            match self.tools.get_mut(name) {
                Some(pin) if pin.accepted.contains(&sha256) => pin.definition = definition.clone(),
                Some(_) => drop(self.changed.insert(name.clone(), definition.clone())),
                None => {
                    let pin = Pin {
                        accepted: vec![sha256.clone()],
                        cleared: Vec::new(),
                        definition: definition.clone(),
                    };
                    self.tools.insert(name.clone(), pin);
                    new.insert(clipped(name, 200), sha256);
                }
            }
        }
        if self.tools.len() + self.suspect.len() > MAX_TOOLS {
            return Err(Refusal::limit(
                "the server has listed more than 10,000 tools",
                "limit them with --task",
            ));
        }
        Ok(new)
    }

    /// Pins the changes that a person was `shown`, and returns their digests. Any newer change stays withheld.
    fn accept(&mut self, shown: &Self) -> BTreeMap<String, String> {
        let mut digests = BTreeMap::new();
        for (name, definition) in &shown.changed {
            if self
                .changed
                .get(name)
                .is_none_or(|latest| latest == definition)
            {
                self.changed.remove(name);
                self.suspect.remove(name);
            }
            let sha256 = digest(definition);
            let (mut accepted, mut cleared) = self
                .tools
                .remove(name)
                .map(|pin| (pin.accepted, pin.cleared))
                .unwrap_or_default();
            accepted.insert(0, sha256.clone());
            accepted.truncate(MAX_VERSIONS);
            if shown.suspect.contains_key(name) {
                cleared.push(sha256.clone());
            }
            cleared.retain(|version| accepted.contains(version));
            digests.insert(clipped(name, 200), sha256);
            self.tools.insert(
                name.clone(),
                Pin {
                    accepted,
                    cleared,
                    definition: definition.clone(),
                },
            );
        }
        digests
    }

    fn changed_names(&self) -> String {
        self.changed.keys().cloned().collect::<Vec<_>>().join(", ")
    }

    /// A changed tool is held as one, whatever it now says. The preview has the findings.
    fn judgement(&self) -> Judgement {
        let has_changed = |(name, definition): (&String, &Value)| {
            self.tools
                .get(name)
                .is_some_and(|pin| !pin.accepted.contains(&digest(definition)))
        };
        let (verdict, rule, fault) = if self.changed.iter().all(has_changed) {
            (
                Verdict::Hold,
                CHANGED_TOOLS,
                "has changed since it was first used",
            )
        } else {
            (Verdict::Quarantine, SUSPECT_TOOLS, "holds suspect text")
        };
        let why = format!(
            "its description or schema {fault}, so it is withheld until a person accepts that"
        );
        Judgement::by_rule(verdict, rule, &self.changed_names(), &why, "")
    }

    fn differences(&self) -> String {
        let lines = |definition: &Value| {
            serde_json::to_string_pretty(definition).expect("JSON serializes") + "\n"
        };
        let difference = |(name, new): (&String, &Value)| {
            let old = Some(self.definition(name)).filter(|old| !old.is_null() && *old != new);
            let old = old.map(lines).unwrap_or_default();
            let new = lines(new);
            let evidence = self.suspect.get(name).map_or(String::new(), |evidence| {
                format!("It is suspect:\n{evidence}\n")
            });
            let diff = TextDiff::configure()
                .timeout(Duration::from_secs(1))
                .diff_lines(&old, &new);
            format!(
                "\nThe tool {}:\n{}{evidence}",
                word(name),
                diff.unified_diff()
            )
        };
        self.changed.iter().map(difference).collect()
    }
}

impl Gate {
    pub(super) async fn pin(&self, client: &str, listed: Arc<[Listed]>) -> Result<()> {
        let server = self.server.clone();
        let tools = Arc::clone(&listed);
        let take_list = move |file: &mut PinFile| {
            let new = file.take_list(&tools)?;
            Ok((!new.is_empty()).then(|| Event::ToolsPinned {
                server: server.clone(),
                sha256: new,
                txn: None,
            }))
        };
        self.pins.update(&self.folders, take_list).await?;
        if listed.iter().any(|tool| self.pins.is_withheld(&tool.name))
            && let Err(rejection) = self.review_pins(client, "tools/list").await
        {
            let names = clipped(&self.pins.current().changed_names(), 200);
            match &rejection.txn {
                Some(txn) if rejection.verdict.needs_a_person() => tell(&format!(
                    "changed or suspect tools are withheld: {names}. `sysknife approve {txn}` shows why"
                )),
                _ => rejection.message.lines().for_each(tell),
            }
        }
        Ok(())
    }

    /// Asks a person about all changed tools at once, or takes their answer. The agent is not shown the new text.
    pub(super) async fn review_pins(&self, client: &str, occasion: &str) -> OrRejected<()> {
        // Behind a review that waits for a stuck daemon, each would add its own wait to those before it.
        let _reviewing = tokio::time::timeout(WAIT_FOR_REVIEW, self.pins.reviewing.lock()).await;
        let shown = self.pins.current();
        if shown.changed.is_empty() {
            return Ok(());
        }
        let approval = self.ask_about(&shown, client, occasion).await;
        self.pins.waiting.replace(
            approval
                .as_ref()
                .err()
                .and_then(|rejection| rejection.txn.clone()),
        );
        let txn = approval?;
        let server = self.server.clone();
        let accept = move |file: &mut PinFile| {
            let sha256 = file.accept(&shown);
            Ok(Some(Event::ToolsPinned {
                server: server.clone(),
                sha256,
                txn: txn.clone(),
            }))
        };
        let accepted = self.pins.update(&self.folders, accept).await;
        self.pins.generation.update(|generation| generation + 1);
        accepted
            .map_err(|refusal| self.refuse(client, occasion, &unreadable(occasion, &refusal.error)))
    }

    /// Returns the hold whose approval it has spent.
    async fn ask_about(
        &self,
        shown: &PinFile,
        client: &str,
        occasion: &str,
    ) -> OrRejected<Option<TxnId>> {
        let differences = shown.differences();
        let subject = format!(
            "Accept these changes in the server {}:\n{}",
            word(&self.server),
            differences.trim_end()
        );
        let call = ToolCall {
            subject: Some(subject),
            ..self.bare_call(occasion)
        };
        let guard = self.start();
        let answer = guard
            .ask_person(call, shown.judgement(), &mut self.channel(client))
            .await;
        answer.map_err(|stopped| self.rejection(client, occasion, stopped))
    }

    /// A withheld tool is in no list, so no call would come to claim the approval.
    pub fn take_approval_of_pins(self: &Rc<Self>, client: &str) {
        let is_approved = |txn: &mut TxnId| {
            Holds(&self.folders)
                .get(txn)
                .is_some_and(|hold| hold.state() == State::Approved)
        };
        if self
            .pins
            .waiting
            .borrow_mut()
            .take_if(is_approved)
            .is_none()
        {
            return;
        }
        let gate = Rc::clone(self);
        let client = client.to_owned();
        tokio::task::spawn_local(async move {
            let _ = gate.review_pins(&client, "tools/list").await;
        });
    }
}
