//! The types of ports, which decide who may listen on them.

use super::{Mode, Type, listing, mode, policy, recording, require_enabled};
use crate::actions::prelude::*;

/// The types of the ports that are no service's.
const UNASSIGNED: [&str; 5] = [
    "port_t",
    "reserved_port_t",
    "hi_reserved_port_t",
    "unreserved_port_t",
    "ephemeral_port_t",
];
const NO_RECORD: &str = "the policy's";

/// Give a port an SELinux type, so that a confined service may listen on it.
///
/// sshd.configure does this by itself for a port that is no other service's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelPort {
    /// The port's number.
    port: Within<1, 65535>,
    /// UDP instead of TCP.
    #[serde(default)]
    udp: bool,
    /// Such as `http_port_t`.
    #[serde(rename = "type")]
    label: Type,
}

impl Change for LabelPort {
    const NAME: &str = "selinux.label_port";
    const EXAMPLE: &str = r#"{"port": 8081, "type": "http_port_t"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        require_enabled(plan)?;
        let port = self.port();
        let types = Types::of(plan.host())?;
        let present = port.type_by_then(plan, &types)?;
        if present == *self.label {
            return Ok(());
        }
        if !UNASSIGNED.contains(&&*present) {
            plan.warn(format!(
                "The port is now {present}, whose services can then no longer listen on it."
            ));
        }
        port.label(plan, &types, &self.label)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let port = self.port();
        let present = match port.record(host)?.observe(host)? {
            recorded if recorded != NO_RECORD => recorded,
            _ => Types::of(host)?.type_of(port).into(),
        };
        let cause = format!("port {} has the type {present}", self.port);
        Ok(Goal::met_if(
            present == *self.label,
            cause,
            "see `semanage port --list`",
        ))
    }
}

impl LabelPort {
    fn port(&self) -> Port {
        Port {
            protocol: if self.udp { "udp" } else { "tcp" },
            number: self.port.get(),
        }
    }
}

/// Lets sshd listen on `ports`, if SELinux is enabled.
pub fn open_to_sshd(plan: &mut Draft, ports: &[u32]) -> Result<()> {
    const SSH: &str = "ssh_port_t";
    let host = plan.host();
    let may_skip = mode(host) == Mode::Permissive && !host.has(Program::Semanage);
    if ports.is_empty() || mode(host) == Mode::Disabled || may_skip {
        return Ok(());
    }
    let types = Types::of(host)?;
    for number in ports.iter().copied() {
        let port = Port {
            protocol: "tcp",
            number,
        };
        match port.type_by_then(plan, &types)?.as_str() {
            SSH => {}
            present if UNASSIGNED.contains(&present) => port.label(plan, &types, SSH)?,
            present => {
                return Err(Refusal::invalid(
                    format!("SELinux keeps port {number} for services of the type {present}"),
                    format!(
                        "choose another port, or give it the type {SSH} with selinux.label_port in an earlier step"
                    ),
                ));
            }
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Port {
    protocol: &'static str,
    number: u32,
}

impl Port {
    /// Its type in semanage's local records, which come before the policy's own.
    fn record(self, host: &dyn Host) -> Result<Fact> {
        let Self { protocol, number } = self;
        let file = format!("/var/lib/selinux/{}/active/ports.local", policy(host)?);
        let line = Program::Grep.with([format!("^portcon {protocol} {number} "), file]);
        Ok(Fact::field(
            format!("the type of port {number}/{protocol}"),
            line,
            2,
            NO_RECORD,
        ))
    }

    fn recorded_by_then(self, plan: &mut Draft) -> Result<Option<String>> {
        let recorded = plan.fact(&self.record(plan.host())?)?;
        Ok(recorded.filter(|recorded| recorded != NO_RECORD))
    }

    fn type_by_then(self, plan: &mut Draft, types: &Types) -> Result<String> {
        Ok(self
            .recorded_by_then(plan)?
            .unwrap_or(types.type_of(self).into()))
    }

    fn label(self, plan: &mut Draft, types: &Types, label: &str) -> Result<()> {
        let subject = [
            format!("--proto={}", self.protocol),
            self.number.to_string(),
        ];
        let is_in_policy = types.covering(self).any(|range| range.first == range.last);
        let step = recording(
            "port",
            &subject,
            self.recorded_by_then(plan)?.as_deref(),
            label,
            is_in_policy,
        );
        plan.rate(Risk::Medium);
        plan.run(step.sets(self.record(plan.host())?, label))
    }
}

/// The policy's ranges of ports.
struct Types(Vec<Range>);

struct Range {
    label: String,
    protocol: String,
    first: u32,
    last: u32,
}

impl Types {
    fn of(host: &dyn Host) -> Result<Self> {
        Self::parse(&listing(host, "port")?)
            .ok_or_else(|| Program::Semanage.unexpected_report("upgrade its package"))
    }

    /// Rows read `http_port_t tcp 80, 8008-8009`.
    fn parse(rows: &str) -> Option<Self> {
        let mut ranges = Vec::new();
        for row in rows.lines().filter(|row| !row.trim().is_empty()) {
            let mut words = row.split([' ', ',']).filter(|word| !word.is_empty());
            let label = words.next()?;
            let protocol = words.next()?;
            for range in words {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                ranges.push(Range {
                    label: label.into(),
                    protocol: protocol.into(),
                    first: first.parse().ok()?,
                    last: last.parse().ok()?,
                });
            }
        }
        Some(Self(ranges))
    }

    fn covering(&self, port: Port) -> impl Iterator<Item = &Range> {
        self.0.iter().filter(move |range| {
            range.protocol == port.protocol && (range.first..=range.last).contains(&port.number)
        })
    }

    /// The narrowest range decides.
    fn type_of(&self, port: Port) -> &str {
        let narrowest = self
            .covering(port)
            .min_by_key(|range| range.last - range.first);
        narrowest.map_or("port_t", |range| &range.label)
    }
}
