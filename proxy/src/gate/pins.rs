//! A tool's definition is trusted as it is first seen. One that changes, or that the content firewall suspects, is
//! withheld until a person accepts it.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use similar::TextDiff;
use sysknife_catalogue::text::{clipped, word};
use sysknife_catalogue::{Refusal, Result};
use sysknife_guard::holds::{CHANGED_TOOLS, Holds, SUSPECT_TOOLS};
use sysknife_guard::journal::{Event, Journal};
use sysknife_guard::{Call, Folders, Judgement, Verdict, private};
use sysknife_protocol::{State, TxnId};

use super::{Admitted, Gate, unreadable};
use crate::tell;
use crate::wire::json::folded;

const FORMAT: u32 = 1;
/// What a model reads, and what a client decides by.
const PINNED: [&str; 5] = ["title", "description", "inputSchema", "outputSchema", "annotations"];
const MOST_TOOLS: usize = 10_000;
/// Two projects may run two versions of one server.
const MOST_VERSIONS: usize = 8;

pub struct Pins {
    path: PathBuf,
    file: PinFile,
    /// The names in `file.changed`, folded.
    withheld: HashSet<String>,
    /// The hold that asks about the changed tools.
    waiting: Option<TxnId>,
    /// Goes up when a person has accepted changes.
    pub generation: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct PinFile {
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
    let parts = PINNED
        .iter()
        .filter_map(|key| Some((key.to_string(), Some(definition[key].clone()).filter(|it| !it.is_null())?)));
    let mut part = Value::from(parts.collect::<Map<_, _>>());
    part.sort_all_objects();
    part
}

fn digest(text: impl ToString) -> String {
    hex::encode(Sha256::digest(text.to_string()))
}

impl Pins {
    pub fn load(folders: &Folders, server: &str, identity: &str) -> Result<Self> {
        let readable: String =
            server.chars().take(40).map(|it| if it.is_ascii_alphanumeric() { it } else { '-' }).collect();
        let path = folders.state.join(format!("pins/{readable}-{}.json", &digest(identity)[..16]));
        let mut pins = Self { path, file: PinFile::default(), withheld: HashSet::new(), waiting: None, generation: 0 };
        pins.adopt(pins.read()?);
        Ok(pins)
    }

    fn adopt(&mut self, file: PinFile) {
        self.withheld = file.changed.keys().map(|it| folded(it)).collect();
        self.file = file;
    }

    fn read(&self) -> Result<PinFile> {
        let file = match std::fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(PinFile { v: FORMAT, ..PinFile::default() });
            }
            bytes => bytes
                .map_err(|it| it.to_string())
                .and_then(|it| serde_json::from_slice(&it).map_err(|it| it.to_string())),
        };
        file.and_then(|it: PinFile| if it.v == FORMAT { Ok(it) } else { Err("a later sysknife wrote it".into()) })
            .map_err(|cause| {
                Refusal::unavailable(
                    format!("cannot use {}: {cause}", self.path.display()),
                    "a person may remove it, which trusts the server's tools as they are next listed",
                )
            })
    }

    /// Other proxies of the same server share the file, so it is read again under the journal's lock.
    fn update(&mut self, folders: &Folders, change: impl FnOnce(&mut PinFile) -> Result<Option<Event>>) -> Result<()> {
        let mut journal = Journal::open(folders)?;
        let before = self.read()?;
        let mut file = before.clone();
        change(&mut file)?.map(|event| journal.record(&event)).transpose()?;
        if file != before {
            let bytes = serde_json::to_vec(&file).expect("JSON serializes");
            private::write(&self.path, &bytes).map_err(|error| private::unusable(&self.path, error))?;
        }
        self.adopt(file);
        Ok(())
    }

    /// Null for a tool that was never listed.
    pub fn definition(&self, name: &str) -> &Value {
        self.file.tools.get(name).map_or(&Value::Null, |it| &it.definition)
    }

    pub fn is_withheld(&self, name: &str) -> bool {
        !self.withheld.is_empty() && self.withheld.contains(&folded(name))
    }

    pub fn is_cleared(&self, name: &str, definition: &Value) -> bool {
        self.file.tools.get(name).is_some_and(|it| !it.cleared.is_empty() && it.cleared.contains(&digest(definition)))
    }

    fn differences(&self) -> String {
        let lines = |definition: &Value| serde_json::to_string_pretty(definition).expect("JSON serializes") + "\n";
        let difference = |(name, new): (&String, &Value)| {
            let old = Some(self.definition(name)).filter(|it| !it.is_null() && *it != new);
            let (old, new) = (old.map(lines).unwrap_or_default(), lines(new));
            let evidence = self.file.suspect.get(name).map_or(String::new(), |it| format!("It is suspect:\n{it}\n"));
            let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
            format!("\nThe tool {}:\n{}{evidence}", word(name), diff.unified_diff())
        };
        self.file.changed.iter().map(difference).collect()
    }
}

impl Gate {
    pub(super) fn pin(&mut self, client: &str, listed: &[Listed]) -> Result<()> {
        let server = self.server.clone();
        self.pins.update(&self.folders, |file| {
            let mut new = BTreeMap::new();
            listed.iter().for_each(|it| drop((file.changed.remove(&it.name), file.suspect.remove(&it.name))));
            for Listed { name, definition, evidence } in listed {
                if let Some(evidence) = evidence {
                    file.changed.insert(name.clone(), definition.clone());
                    file.suspect.insert(name.clone(), evidence.clone());
                    continue;
                }
                let sha256 = digest(definition);
                match file.tools.get_mut(name) {
                    Some(pin) if pin.accepted.contains(&sha256) => pin.definition = definition.clone(),
                    Some(_) => drop(file.changed.insert(name.clone(), definition.clone())),
                    None => {
                        file.tools.insert(
                            name.clone(),
                            Pin { accepted: vec![sha256.clone()], cleared: Vec::new(), definition: definition.clone() },
                        );
                        new.insert(clipped(name, 200), sha256);
                    }
                }
            }
            if file.tools.len() + file.suspect.len() > MOST_TOOLS {
                return Err(Refusal::limit("the server has listed more than 10,000 tools", "limit them with --task"));
            }
            Ok((!new.is_empty()).then_some(Event::ToolsPinned { server, sha256: new, txn: None }))
        })?;
        if listed.iter().any(|it| self.pins.is_withheld(&it.name))
            && let Err(stopped) = self.review_pins(client, "tools/list")
        {
            let names = clipped(&self.pins.file.changed.keys().cloned().collect::<Vec<_>>().join(", "), 200);
            match self.pins.waiting.as_ref().filter(|_| stopped.verdict.needs_a_person()) {
                Some(txn) => {
                    tell(&format!("changed or suspect tools are withheld: {names}. `sysknife approve {txn}` shows why"))
                }
                None => stopped.message.lines().for_each(tell),
            }
        }
        Ok(())
    }

    /// Asks a person about all changed tools at once, or takes their answer. The agent is not shown the new text.
    pub(super) fn review_pins(&mut self, client: &str, occasion: &str) -> Admitted<()> {
        let changed = self.pins.file.changed.clone();
        let names = changed.keys().cloned().collect::<Vec<_>>().join(", ");
        let suspect = self.pins.file.suspect.clone();
        // A changed tool is held as one, whatever it now says. The preview has the findings.
        let has_changed = |(name, definition)| {
            self.pins.file.tools.get::<String>(name).is_some_and(|it| !it.accepted.contains(&digest(definition)))
        };
        let (verdict, rule, fault) = match changed.iter().all(has_changed) {
            true => (Verdict::Hold, CHANGED_TOOLS, "has changed since it was first used"),
            false => (Verdict::Quarantine, SUSPECT_TOOLS, "holds suspect text"),
        };
        let why = format!("its description or schema {fault}, so it is withheld until a person accepts that");
        let judgement = Judgement::by_rule(verdict, rule, &names, &why, "");
        let subject = format!(
            "Accept these changes in the server {}:\n{}",
            word(&self.server),
            self.pins.differences().trim_end()
        );
        let call = Call {
            tool: occasion.into(),
            server: Some(self.server.clone()),
            subject: Some(subject),
            ..Call::default()
        };
        let mut txn = None;
        let decided = self.decide(&self.places.start(), &call, &judgement, client, |entry| {
            (txn, entry.continues) = (entry.txn.clone(), true);
        });
        self.pins.waiting = decided.as_ref().err().and_then(|it| it.txn.clone());
        decided?;
        let server = self.server.clone();
        let accepted = self.pins.update(&self.folders, |file| {
            let mut sha256 = BTreeMap::new();
            for (name, definition) in changed {
                file.changed
                    .remove(&name)
                    .filter(|it| *it != definition)
                    .map(|newer| file.changed.insert(name.clone(), newer));
                if !file.changed.contains_key(&name) {
                    file.suspect.remove(&name);
                }
                let (mut accepted, mut cleared) =
                    file.tools.remove(&name).map(|it| (it.accepted, it.cleared)).unwrap_or_default();
                accepted.insert(0, digest(&definition));
                accepted.truncate(MOST_VERSIONS);
                cleared.extend(suspect.contains_key(&name).then(|| accepted[0].clone()));
                cleared.retain(|it| accepted.contains(it));
                sha256.insert(clipped(&name, 200), accepted[0].clone());
                file.tools.insert(name, Pin { accepted, cleared, definition });
            }
            Ok(Some(Event::ToolsPinned { server, sha256, txn }))
        });
        self.pins.generation += 1;
        accepted.map_err(|refusal| self.refuse(client, occasion, &unreadable(occasion, &refusal.error)))
    }

    /// A withheld tool is in no list, so no call would come to claim the approval.
    pub fn take_approval_of_pins(&mut self, client: &str) {
        let hold = self.pins.waiting.as_ref().and_then(|txn| Holds(&self.folders).get(txn));
        if hold.is_some_and(|it| it.state() == State::Approved) && !self.pins.file.changed.is_empty() {
            let _ = self.review_pins(client, "tools/list");
        }
    }
}
