//! How much a call looks like the next step of an attack: suspect content, then a credential read, then a way out.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sysknife_base::text::word;

use crate::flow::Scope;

const PER_TOOL: i16 = 5;
const MAX_FOR_TOOLS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Text from outside was read.
    Untrusted,
    /// Personal data or a secret was read, and masked.
    Masked,
    /// Private data was read.
    Private,
    /// A result held something that steers an agent.
    Suspect,
    /// The last two are recorded only after suspect content, and also if they were stopped.
    CredentialRead,
    WayOut,
}

/// One thing that an agent has read or tried, which may become part of a chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hop {
    pub kind: Kind,
    pub time: Timestamp,
    pub client: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    pub tool: String,
    /// Of the content, or of the chain up to here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub score: u8,
    /// It was seen under a policy that only monitors, so it stops nothing elsewhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_monitored: bool,
    /// Of suspect content, so that its release ends the suspicion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Of suspect content: the files, the hosts or the command that it came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// An earlier release stored hops without one. They weigh on every call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Hop {
    /// A clock that was set back ends nothing.
    pub fn is_within(&self, seconds: u32) -> bool {
        Timestamp::now().duration_since(self.time) <= SignedDuration::from_secs(seconds.into())
    }

    pub(crate) fn weighs_on(&self, call: &Scope) -> bool {
        self.scope.as_ref().is_none_or(|own| own.weighs_on(call))
    }

    pub fn full_name(&self) -> String {
        self.server.as_ref().map_or_else(
            || self.tool.clone(),
            |server| format!("{server}/{}", self.tool),
        )
    }

    pub(crate) fn repeats(&self, other: &Self) -> bool {
        *self
            == Self {
                time: self.time,
                ..other.clone()
            }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    CredentialRead,
    PrivateRead,
    WayOut { has_data: bool, is_known: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chain {
    pub score: u8,
    /// Oldest first. The last is the call itself.
    pub hops: Vec<Hop>,
    /// What the score is the sum of.
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reason {
    pub points: i16,
    pub why: String,
}

impl Chain {
    /// `earlier` are the hops within the window. None without suspect content among them.
    pub(crate) fn of(earlier: &[&Hop], step: Step, last: Hop) -> Option<Self> {
        let start = earlier.iter().position(|hop| hop.kind == Kind::Suspect)?;
        let is_way_out = matches!(step, Step::WayOut { .. });
        let has_credentials = earlier[start..]
            .iter()
            .any(|hop| hop.kind == Kind::CredentialRead);
        let counts = |(at, hop): &(usize, &&Hop)| match hop.kind {
            Kind::Suspect | Kind::CredentialRead | Kind::WayOut => *at >= start,
            Kind::Private => is_way_out && !has_credentials,
            Kind::Untrusted | Kind::Masked => false,
        };
        let mut hops: Vec<_> = earlier
            .iter()
            .enumerate()
            .filter(counts)
            .map(|(_, hop)| (*hop).clone())
            .chain([last])
            .collect();
        let content = hops
            .iter()
            .filter(|hop| hop.kind == Kind::Suspect)
            .map(|hop| hop.score)
            .max()?;
        let tools = hops
            .iter()
            .map(|hop| (&hop.server, &hop.tool))
            .collect::<BTreeSet<_>>()
            .len();

        let escalation = match step {
            Step::CredentialRead => (45, "this call reads credentials"),
            Step::PrivateRead => (20, "this call reads private data"),
            Step::WayOut { has_data: true, .. } => (25, "this call sends data"),
            Step::WayOut { .. } => (5, "this call reaches the network"),
        };
        let sequence = if is_way_out && has_credentials {
            (45, "a credential read came between them")
        } else if is_way_out && hops.iter().any(|hop| hop.kind == Kind::Private) {
            (20, "private data has been read")
        } else {
            (0, "")
        };
        let is_known = matches!(step, Step::WayOut { is_known: true, .. });
        let reasons = [
            (
                i16::from(content / 2),
                &*format!("suspect content scored {content}"),
            ),
            escalation,
            sequence,
            (
                PER_TOOL * (tools - 1).min(MAX_FOR_TOOLS) as i16,
                &format!("it spans {tools} tools"),
            ),
            (if is_known { -35 } else { 0 }, "the destination is known"),
        ]
        .map(|(points, why)| Reason {
            points,
            why: why.into(),
        });
        let score = reasons
            .iter()
            .map(|reason| reason.points)
            .sum::<i16>()
            .clamp(0, 100) as u8;
        hops.last_mut()?.score = score;
        Some(Self {
            score,
            hops,
            reasons: reasons
                .into_iter()
                .filter(|reason| reason.points != 0)
                .collect(),
        })
    }

    pub fn explained(&self) -> String {
        let reasons: Vec<_> = self
            .reasons
            .iter()
            .map(|reason| format!("{:+} {}", reason.points, reason.why))
            .collect();
        format!("{} ({})", listed(&self.hops), reasons.join(", "))
    }
}

pub fn listed(hops: &[Hop]) -> String {
    let hop = |hop: &Hop| {
        let time = hop.time.to_zoned_datetime(TimeZone::UTC).strftime("%T");
        let mut listed = format!(
            "{time} UTC {} by {}",
            hop.kind.name(),
            word(&hop.full_name())
        );
        if let Some(source) = &hop.source {
            listed += &format!(" from {}", word(source));
        }
        listed
    };
    hops.iter().map(hop).collect::<Vec<_>>().join(" → ")
}

impl Kind {
    pub fn name(self) -> &'static str {
        [
            "untrusted content",
            "masked data",
            "private data",
            "suspect content",
            "credential read",
            "way out",
        ][self as usize]
    }
}
