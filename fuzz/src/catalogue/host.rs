//! A host that exists only as text. It runs no program and touches no file.
//!
//! Each section starts with a line that says what the lines below it are:
//!
//! ```text
//! @@ /etc/hosts                      a file; the folders above it exist too
//! @@ /etc/localtime -> /usr/share/x  a link
//! @@ 0 systemctl show nginx          a program's exit status and output, if its arguments contain these words
//! ```
//!
//! The first section that fits answers a command. What follows a line `2>` is standard error. A program is installed if
//! any section names it, and fails without a word where none fits.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::excerpt::{Collector, Excerpt, Selection};
use sysknife_catalogue::tree::{Archive, Item, Permissions, Record, Seen, Tree, Usage, UsageQuery};
use sysknife_catalogue::{
    Bytes, Command, Entry, EntryKind, Host, Inspection, Inspector, Meta, Node, Output, Owner,
    Program, Space, Standing,
};

pub const SECTION: &str = "\n@@ ";
/// These limits keep the host's own work linear in the input, so that a timeout is the catalogue's.
const MAX_SECTIONS: usize = 64;
const MAX_HEADING_BYTES: usize = 200;
const MAX_SERVED_BYTES: usize = 16 << 20;
/// What an answer counts for at least.
const ANSWER_BYTES: usize = 1024;

const REQUESTER: &str = "ann";
const REQUESTER_ID: u32 = 1000;
const REQUESTER_HOME: &str = "/home/ann";
/// The requester cannot read what is in here, so a plan that touches it is sealed.
const PRIVATE_FOLDER: &str = "/root/";

#[derive(Clone)]
struct Answer {
    program: String,
    words: Vec<String>,
    code: Option<i32>,
    stdout: Vec<u8>,
    stderr: String,
}

#[derive(Clone)]
pub struct TextHost {
    nodes: BTreeMap<String, Node>,
    answers: Vec<Answer>,
    root: Owner,
    served_bytes: Cell<usize>,
}

impl TextHost {
    /// `sections` is as [`text::decode`] gives it, so a file can hold any bytes.
    pub fn parse(sections: &str) -> Self {
        let mut host = Self {
            nodes: BTreeMap::new(),
            answers: Vec::new(),
            root: owner("root"),
            served_bytes: Cell::new(0),
        };
        host.nodes.insert(
            "/".into(),
            Node::Directory {
                meta: meta("/", 0o755),
            },
        );
        let mut rest = Some(sections);
        for _ in 0..MAX_SECTIONS {
            let Some(remaining) = rest else { break };
            // The last line's end belongs to the section, so only the last section can lack one.
            let end = remaining.find(SECTION);
            rest = end.map(|end| &remaining[end + SECTION.len()..]);
            let section = end.map_or(remaining, |end| &remaining[..=end]);
            let (heading, body) = section.split_once('\n').unwrap_or((section, ""));
            host.add_section(text::prefix(heading, MAX_HEADING_BYTES), body);
        }
        host
    }

    fn add_section(&mut self, heading: &str, body: &str) {
        if !heading.starts_with('/') {
            return self.add_answer(heading, body);
        }
        if let Some((path, target)) = heading.split_once(" -> ") {
            return self.put(path, Node::link(target, owner("root")));
        }
        self.put(
            heading,
            Node::File {
                content: Bytes(text::encode(body).into()),
                meta: meta(heading, 0o644),
            },
        );
    }

    fn add_answer(&mut self, heading: &str, body: &str) {
        let mut words = heading.split(' ').map(str::to_owned);
        let code = words.next().and_then(|status| status.parse().ok());
        let Some(program) = words.next() else { return };
        let (stdout, stderr) = body.split_once("2>\n").unwrap_or((body, ""));
        let stderr = String::from_utf8_lossy(&text::encode(stderr)).into_owned();
        self.answers.push(Answer {
            program,
            words: words.collect(),
            code,
            stdout: text::encode(stdout),
            stderr,
        });
    }

    pub fn put(&mut self, path: &str, node: Node) {
        let path = resolved(path);
        if node == Node::Absent {
            self.nodes.remove(&path);
            return;
        }
        for folder in Path::new(&path)
            .ancestors()
            .skip(1)
            .filter_map(Path::to_str)
        {
            self.nodes
                .entry(folder.into())
                .or_insert_with(|| Node::Directory {
                    meta: meta(folder, 0o755),
                });
        }
        self.nodes.insert(path, node);
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let files = self
            .nodes
            .iter()
            .filter(|(_, node)| matches!(node, Node::File { .. }));
        files.map(|(path, node)| (path.as_str(), node.content()))
    }

    /// Whether it has stopped answering, so that two results can no longer be compared.
    pub fn is_exhausted(&self) -> bool {
        self.served_bytes.get() > MAX_SERVED_BYTES
    }

    fn serve(&self, bytes: usize) -> Result<()> {
        self.served_bytes
            .set(self.served_bytes.get() + bytes.max(ANSWER_BYTES));
        if self.is_exhausted() {
            return Err(Refusal::limit(
                "the host has been asked too much",
                "ask less",
            ));
        }
        Ok(())
    }

    fn node(&self, path: &str) -> &Node {
        self.nodes.get(&resolved(path)).unwrap_or(&Node::Absent)
    }

    fn below(&self, folder: &str) -> impl Iterator<Item = (&str, &Node)> {
        let start = format!("{}/", resolved(folder).trim_end_matches('/'));
        let nodes = self.nodes.range(start.clone()..);
        let below = nodes.map_while(move |(path, node)| Some((path.strip_prefix(&start)?, node)));
        below.filter(|(name, _)| !name.is_empty())
    }
}

impl Host for TextHost {
    fn excerpt(&self, path: &str, selection: &Selection) -> Result<Excerpt> {
        let mut collector = Collector::new(selection);
        for line in self.text(path)?.split_inclusive('\n') {
            collector.add(line, 0);
        }
        Ok(collector.finish())
    }

    fn has(&self, program: Program) -> bool {
        self.answers
            .iter()
            .any(|answer| answer.program == program.name())
    }

    fn query(&self, command: &Command) -> Result<Output> {
        let program = command.program;
        if !self.has(program) {
            return Err(sysknife_catalogue::package_manager::missing_program(
                None, program,
            ));
        }
        let arguments = command.args.join(" ");
        self.serve(arguments.len())?;
        let fits = |answer: &&Answer| {
            answer.program == program.name()
                && answer.words.iter().all(|word| arguments.contains(word))
        };
        let mut output = Output {
            program,
            code: Some(1),
            stdout: String::new(),
            stderr: String::new(),
            raw_stdout: None,
        };
        if let Some(answer) = self.answers.iter().find(fits) {
            self.serve(answer.stdout.len() + answer.stderr.len())?;
            output.code = answer.code;
            output.stdout = String::from_utf8_lossy(&answer.stdout).into_owned();
            output.stderr = answer.stderr.clone();
            output.raw_stdout =
                (output.stdout.as_bytes() != answer.stdout).then(|| answer.stdout.clone());
        }
        Ok(output)
    }

    fn query_as_root(&self, command: &Command) -> Result<Output> {
        self.query(command)
    }

    fn read(&self, path: &str, offset: u64, limit: usize) -> Result<Vec<u8>> {
        let node = match self.node(path) {
            Node::Link { target, .. } => self.node(target),
            node => node,
        };
        self.serve(node.content().len())?;
        let Node::File { content, .. } = node else {
            return Err(missing());
        };
        let rest = content.0.get(offset as usize..).unwrap_or_default();
        Ok(rest[..rest.len().min(limit)].to_vec())
    }

    fn list(&self, path: &str) -> Result<Vec<Entry>> {
        self.serve(0)?;
        if !self.is_folder(path) {
            return Err(missing());
        }
        let entry = |(name, node): (&str, &Node)| Entry {
            name: name.into(),
            kind: kind(node),
            bytes: node.content().len() as u64,
            mode: "0644".into(),
            owner: "root".into(),
            modified: jiff::Timestamp::UNIX_EPOCH,
            changed: jiff::Timestamp::UNIX_EPOCH,
            target: link_target(node),
        };
        Ok(self
            .below(path)
            .filter(|(name, _)| !name.contains('/'))
            .map(entry)
            .collect())
    }

    /// The numbers are those in a file `.space` there, since a FUSE server can report any.
    fn space(&self, mount_point: &str) -> Result<Space> {
        let report = self.text(&format!("{mount_point}/.space"))?;
        let mut numbers = report
            .split_whitespace()
            .map_while(|number| number.parse().ok());
        let mut next = || numbers.next().unwrap_or(0);
        Ok(Space {
            total_bytes: next(),
            used_bytes: next(),
            available_bytes: next(),
            total_inodes: next(),
            free_inodes: next(),
        })
    }

    fn usage(&self, _path: &str, _query: &UsageQuery) -> Result<Usage> {
        Ok(Usage::default())
    }

    fn connect(&self, _host: &str, _port: u16, _timeout: Duration) -> Result<Result<(), String>> {
        Ok(Err("this host has no network".into()))
    }

    fn acl(&self, _path: &str) -> Result<(Owner, Vec<String>)> {
        Ok((self.owner(0, 0), Vec::new()))
    }

    fn pause(&self, _time: Duration) {}
}

impl Inspector for TextHost {
    fn as_root(&self) -> &dyn Host {
        self
    }

    fn inspect(&self, path: &str) -> Result<Inspection> {
        let node = self.node(path);
        self.serve(node.content().len())?;
        Ok(Inspection {
            found: Ok((resolved(path), node.clone())),
            public: self.requester_can_read(path),
        })
    }

    fn survey(&self, path: &str, deep: bool) -> Result<Seen<Tree>> {
        let mut tree = Tree::empty(&resolved(path), 2_000_000_000);
        if *self.node(path) != Node::Absent {
            tree.items.push(item("", self.node(path)));
            if deep {
                tree.items
                    .extend(self.below(path).map(|(name, node)| item(name, node)));
            }
        }
        Ok(Seen {
            found: Ok(tree),
            public: self.requester_can_read(path),
        })
    }

    /// The file holds what tar would list.
    fn archive(&self, path: &str) -> Result<Seen<Archive>> {
        let found = self.text(path).map(|listing| Archive {
            path: resolved(path),
            digest: "0".repeat(64),
            listing,
        });
        Ok(Seen {
            found,
            public: self.requester_can_read(path),
        })
    }

    fn pin(
        &self,
        path: &str,
        _: Option<&sysknife_catalogue::Command>,
    ) -> Result<Seen<(sysknife_catalogue::Pinned, String)>> {
        Err(Refusal::invalid(
            format!("{path} is not there"),
            "name another",
        ))
    }

    fn has_kept(&self, _kept: &str) -> bool {
        false
    }

    fn kept_records(&self, _kept: &str) -> Result<Vec<Record>> {
        Err(missing())
    }

    fn kept_acls(&self, _kept: &str) -> Result<Vec<sysknife_catalogue::tree::acl::AclRecord>> {
        Ok(Vec::new())
    }

    fn user_id(&self, name: &str) -> Option<u32> {
        match name {
            "root" => Some(0),
            "www-data" => Some(33),
            REQUESTER => Some(REQUESTER_ID),
            "deploy" => Some(1001),
            _ => None,
        }
    }

    fn group_id(&self, name: &str) -> Option<u32> {
        self.user_id(name)
    }

    fn owner(&self, uid: u32, gid: u32) -> Owner {
        Owner {
            user: uid.to_string(),
            group: gid.to_string(),
        }
    }

    fn permit_reading(&self, _path: &str) -> Result<()> {
        Ok(())
    }

    fn permit_creating(&self, _path: &str) -> Result<()> {
        Ok(())
    }

    fn requester_can_read(&self, path: &str) -> bool {
        !path.starts_with(PRIVATE_FOLDER)
    }

    fn requester_is_confined(&self) -> bool {
        false
    }

    fn unprivileged_requester(&self) -> Option<u32> {
        Some(REQUESTER_ID)
    }

    fn requester_is_in(&self, group: &str) -> bool {
        group == REQUESTER
    }

    fn standing(&self, path: &str) -> Option<Standing> {
        let node = self.nodes.get(path)?;
        let is_own = path.starts_with(REQUESTER_HOME);
        Some(Standing {
            writing_group: None,
            kind: kind(node),
            mode: mode(node),
            target: link_target(node),
            is_own,
            is_writable: is_own,
        })
    }

    fn is_folder(&self, path: &str) -> bool {
        matches!(self.node(path), Node::Directory { .. })
    }

    fn default_owner(&self) -> &Owner {
        &self.root
    }

    fn is_own_account(&self, name: &str) -> bool {
        name.starts_with("sysknife")
    }
}

/// `path` without `.`, `..` and doubled slashes.
fn resolved(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => {
                names.pop();
            }
            _ => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}

fn missing() -> Refusal {
    Refusal::invalid("there is no such file", "name another")
}

fn owner(name: &str) -> Owner {
    Owner {
        user: name.into(),
        group: name.into(),
    }
}

fn meta(path: &str, mode: u32) -> Meta {
    Meta::new(
        mode,
        owner(if path.starts_with(REQUESTER_HOME) {
            REQUESTER
        } else {
            "root"
        }),
    )
}

fn kind(node: &Node) -> EntryKind {
    match node {
        Node::File { .. } => EntryKind::File,
        Node::Directory { .. } => EntryKind::Directory,
        Node::Link { .. } => EntryKind::Link,
        Node::Absent => EntryKind::Other,
    }
}

fn mode(node: &Node) -> u32 {
    node.meta().map_or(0o777, |meta| meta.mode)
}

fn link_target(node: &Node) -> Option<String> {
    match node {
        Node::Link { target, .. } => Some(target.clone()),
        _ => None,
    }
}

fn item(name: &str, node: &Node) -> Item {
    Item {
        name: name.into(),
        kind: kind(node),
        inode: 1,
        bytes: node.content().len() as u64,
        modified: (0, 0),
        permissions: Permissions {
            uid: 0,
            gid: 0,
            mode: mode(node),
        },
        stored_acls: Default::default(),
        lock: None,
        is_shared: false,
        is_privileged: false,
    }
}
