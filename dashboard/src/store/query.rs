//! Finding entries of both logs, in one order, from a place on.

use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Serialize, Serializer};

use super::{Entry, Kind, Log, Segment, Store, Verdict};

#[derive(Clone, Default, Deserialize)]
pub struct Filter {
    pub verdict: Option<Several<Verdict>>,
    /// Only what was not simply allowed.
    #[serde(default)]
    pub flagged: bool,
    pub kind: Option<Several<Kind>>,
    pub log: Option<Log>,
    pub agent: Option<String>,
    pub server: Option<String>,
    /// Only the client's own tools, which have no server.
    #[serde(default)]
    pub own_tools: bool,
    pub session: Option<String>,
    /// That of the session.
    pub project: Option<String>,
    /// Its name, or `SERVER/TOOL`.
    pub tool: Option<String>,
    /// Or a group of rules.
    pub rule: Option<String>,
    /// Back from now.
    pub seconds: Option<u32>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Words to search for. The index cannot tell, so the caller reads the rows.
    pub q: Option<String>,
    #[serde(skip)]
    pub has_chain: bool,
}

/// Values with commas between them.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String", bound = "T: DeserializeOwned")]
pub struct Several<T>(pub Vec<T>);

impl<T: DeserializeOwned> TryFrom<String> for Several<T> {
    type Error = serde::de::value::Error;

    fn try_from(list: String) -> Result<Self, Self::Error> {
        let list = list.replace("stopped", "quarantine,block");
        let values = list
            .split(',')
            .map(|name| T::deserialize(name.trim().into_deserializer()));
        values.collect::<Result<_, _>>().map(Self)
    }
}

/// A place between two rows of each log: the `seq` of the later one.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Cursor([u64; 2]);

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

pub struct Found {
    pub log: Log,
    pub seq: u64,
    pub entry: Entry,
    /// Where to go on after it.
    pub cursor: Cursor,
    pub file: Arc<File>,
}

impl Found {
    /// Empty if the file no longer has it.
    pub fn line(&self) -> Vec<u8> {
        let mut line = vec![0; self.entry.length as usize];
        self.file
            .read_exact_at(&mut line, self.entry.offset.into())
            .map(|()| line)
            .unwrap_or_default()
    }
}

impl Store {
    /// After the latest rows.
    pub fn end(&self) -> Cursor {
        let after = |segment: &Segment| {
            Some(segment.first_seq + u64::from(segment.entries.last()?.number) + 1)
        };
        Cursor(
            self.segments
                .each_ref()
                .map(|segments| segments.iter().rev().find_map(after).unwrap_or(0)),
        )
    }

    /// At or before the first row of that time, in the journal.
    pub fn before(&self, time: Timestamp) -> Cursor {
        let is_earlier = |segment: &&Segment| {
            segment
                .entries
                .first()
                .is_some_and(|entry| entry.milliseconds() < time.as_millisecond())
        };
        Cursor([
            self.segments[Log::Journal as usize]
                .iter()
                .rfind(is_earlier)
                .map_or(0, |segment| segment.first_seq),
            0,
        ])
    }

    /// Each log keeps its own order, and times decide between them.
    pub fn find(
        &self,
        filter: &Filter,
        mut cursor: Cursor,
        order: Order,
        limit: usize,
    ) -> Vec<Found> {
        let is_wanted = self.matcher(filter);
        let mut walks = [Log::Journal, Log::Daemon].map(|log| {
            let walk = self
                .walk(log, cursor.0[log as usize], order)
                .take_while(move |_| filter.log.is_none_or(|wanted| wanted == log));
            walk.filter(|(_, entry)| is_wanted(entry)).peekable()
        });
        let next = || {
            let log = match walks
                .each_mut()
                .map(|walk| walk.peek().map(|(_, entry)| entry.milliseconds()))
            {
                [Some(journal), Some(daemon)]
                    if (journal < daemon) == (order == Order::NewestFirst) =>
                {
                    Log::Daemon
                }
                [Some(_), _] => Log::Journal,
                [None, _] => Log::Daemon,
            };
            let (segment, entry) = walks[log as usize].next()?;
            let seq = segment.first_seq + u64::from(entry.number);
            cursor.0[log as usize] = seq + u64::from(order == Order::OldestFirst);
            Some(Found {
                log,
                seq,
                entry: *entry,
                cursor,
                file: Arc::clone(&segment.file),
            })
        };
        std::iter::from_fn(next).take(limit).collect()
    }

    /// How many entries `filter` lets through, whatever its words.
    pub fn count(&self, filter: &Filter) -> usize {
        let is_wanted = self.matcher(filter);
        let logs = [Log::Journal, Log::Daemon].into_iter();
        let logs = logs.filter(|log| filter.log.is_none_or(|wanted| wanted == *log));
        logs.flat_map(|log| self.entries(log))
            .filter(|entry| is_wanted(entry))
            .count()
    }

    fn walk(
        &self,
        log: Log,
        from: u64,
        order: Order,
    ) -> Box<dyn Iterator<Item = (&Segment, &Entry)> + '_> {
        let all = self.segments[log as usize].iter().flat_map(move |segment| {
            let (before, after) = segment.entries.split_at(
                segment
                    .entries
                    .partition_point(|entry| segment.first_seq + u64::from(entry.number) < from),
            );
            let entries = match order {
                Order::NewestFirst => before,
                Order::OldestFirst => after,
            };
            entries.iter().map(move |entry| (segment, entry))
        });
        if order == Order::NewestFirst {
            Box::new(all.rev())
        } else {
            Box::new(all)
        }
    }

    fn matcher<'a>(&self, filter: &'a Filter) -> impl Fn(&Entry) -> bool + 'a {
        fn each<T>(
            wanted: &Option<String>,
            all: &[T],
            fits: impl Fn(&str, &T) -> bool,
        ) -> Option<Vec<bool>> {
            wanted
                .as_ref()
                .filter(|wanted| !wanted.is_empty())
                .map(|wanted| all.iter().map(|name| fits(wanted, name)).collect())
        }
        let names = &self.names;
        let agents = each(&filter.agent, names.agents.all(), |wanted, agent| {
            wanted == agent
        });
        let servers = each(&filter.server, names.tools.all(), |wanted, tool| {
            wanted == tool.server
        });
        let own_tools = filter
            .own_tools
            .then(|| Vec::from_iter(names.tools.all().iter().map(|tool| tool.server.is_empty())));
        let sessions = each(&filter.session, self.sessions.all(), |wanted, session| {
            wanted == session.id
        });
        let projects = each(&filter.project, self.sessions.all(), |wanted, session| {
            Path::new(wanted) == Path::new(session.project())
        });
        let tools = each(&filter.tool, names.tools.all(), |wanted, tool| {
            wanted == tool.name || wanted == tool.full_name()
        });
        let covers = sysknife_guard::policy::content::covers;
        let rules = each(&filter.rule, names.rules.all(), |wanted, rules| {
            rules.iter().any(|rule| covers(wanted, rule))
        });
        let now = Timestamp::now().as_millisecond();
        let starts = [
            filter.since.map(Timestamp::as_millisecond),
            filter
                .seconds
                .map(|seconds| now - 1000 * i64::from(seconds)),
        ];
        let start = starts.into_iter().flatten().max().unwrap_or(i64::MIN);
        let times = start..filter.until.map_or(i64::MAX, Timestamp::as_millisecond);
        move |entry| {
            let has = |table: &Option<Vec<bool>>, number: u16| {
                table
                    .as_ref()
                    .is_none_or(|table| table[usize::from(number)])
            };
            times.contains(&entry.milliseconds())
                && filter.verdict.as_ref().is_none_or(|Several(wanted)| {
                    entry
                        .verdict
                        .is_some_and(|verdict| wanted.contains(&verdict))
                })
                && filter
                    .kind
                    .as_ref()
                    .is_none_or(|Several(wanted)| wanted.contains(&entry.kind))
                && (entry.is_flagged() || !filter.flagged)
                && (entry.has_chain || !filter.has_chain)
                && has(&agents, entry.agent)
                && has(&servers, entry.tool)
                && has(&own_tools, entry.tool)
                && has(&tools, entry.tool)
                && has(&sessions, entry.session)
                && has(&projects, entry.session)
                && has(&rules, entry.rules)
        }
    }
}

impl Cursor {
    pub fn latest(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].max(other.0[at])))
    }

    pub fn is_after(self, other: Self) -> bool {
        self.0[Log::Journal as usize] > other.0[Log::Journal as usize]
    }
}

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let numbers = text
            .split_once('.')
            .and_then(|(journal, daemon)| Some([journal.parse().ok()?, daemon.parse().ok()?]));
        numbers
            .map(Self)
            .ok_or("a cursor is the `next` or `cursor` of an earlier answer")
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.0[0], self.0[1])
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
