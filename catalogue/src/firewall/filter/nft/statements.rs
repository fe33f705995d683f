//! The statements of one nftables rule, in the form that libnftables-json(5) describes.

use std::collections::HashMap;
use std::rc::Rc;
use std::slice;

use serde_json::Value;

use crate::Result;
use crate::firewall::filter::criteria::{self, SYN};
use crate::firewall::filter::{
    Budget, Chance, Criteria, Entry, Family, Field, Origin, Ranges, Target,
};

/// Reads the rules of one table.
pub struct Reader<'t> {
    /// The elements of its named sets and maps.
    named: HashMap<&'t str, &'t [Value]>,
    budget: &'t mut Budget,
    pub has_seen_extension: bool,
}

/// What the left side of a comparison stands for.
enum Subject {
    Field(Field),
    /// The first packet of a connection to this host always has one of these values there.
    Constant(&'static [&'static str]),
    TcpFlags {
        mask: u64,
    },
    Unknown,
}

impl<'t> Reader<'t> {
    pub fn of(objects: &[&'t Value], budget: &'t mut Budget) -> Self {
        let mut named = HashMap::new();
        for set in objects
            .iter()
            .filter_map(|object| object.get("set").or(object.get("map")))
        {
            let elements = set["elem"].as_array().map_or(&[][..], Vec::as_slice);
            named.insert(set["name"].as_str().unwrap_or_default(), elements);
        }
        Self {
            named,
            budget,
            has_seen_extension: false,
        }
    }

    /// A rule with a verdict map, or with a set of concatenations, comes to one entry for each element.
    pub fn entries(&mut self, statements: &'t [Value], origin: Rc<Origin>) -> Result<Vec<Entry>> {
        let mut alternatives = vec![Criteria::default()];
        let mut entries = Vec::new();
        let mut target = Target::Continue;
        for statement in statements {
            self.budget.spend(alternatives.len())?;
            self.has_seen_extension |= statement.get("xt").is_some();
            if let Some(verdict) = verdict(statement) {
                target = verdict;
                for criteria in &mut alternatives {
                    require_answerable(criteria, &statement["reject"]);
                }
                break;
            } else if let Some(comparison) = statement.get("match") {
                alternatives = self.narrowed(alternatives, comparison)?;
            } else if let Some(map) = statement.get("vmap") {
                entries.extend(self.mapped(&alternatives, map, &origin)?);
            } else {
                for criteria in &mut alternatives {
                    criteria.limit_to(chance(statement));
                }
            }
        }
        for criteria in alternatives {
            entries.push(Entry {
                criteria,
                target: target.clone(),
                origin: origin.clone(),
            });
        }
        Ok(entries)
    }

    fn mapped(
        &mut self,
        alternatives: &[Criteria],
        map: &'t Value,
        origin: &Rc<Origin>,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for element in self.elements(&map["data"])? {
            let target = verdict(&element[1]).unwrap_or(Target::Continue);
            for criteria in alternatives {
                let criteria = self.with_element(criteria, &map["key"], &element[0])?;
                entries.push(Entry {
                    criteria,
                    target: target.clone(),
                    origin: origin.clone(),
                });
            }
        }
        Ok(entries)
    }

    fn narrowed(
        &mut self,
        mut alternatives: Vec<Criteria>,
        comparison: &'t Value,
    ) -> Result<Vec<Criteria>> {
        let operator = comparison["op"].as_str().unwrap_or_default();
        let left = &comparison["left"];
        let elements = self.elements(&comparison["right"])?;
        if left.get("concat").is_none() || operator == "!=" {
            for criteria in &mut alternatives {
                self.compare(criteria, left, operator, elements)?;
            }
            return Ok(alternatives);
        }
        let mut narrowed = Vec::new();
        for criteria in &alternatives {
            // So that a rule with an empty set is still listed.
            let mut for_nothing = criteria.clone();
            for_nothing.limit_to(Chance::Never);
            narrowed.push(for_nothing);
            for element in elements {
                narrowed.push(self.with_element(criteria, left, element)?);
            }
        }
        Ok(narrowed)
    }

    /// `criteria`, and that `key` is `element`. Both may be concatenations.
    fn with_element(
        &mut self,
        criteria: &Criteria,
        key: &Value,
        element: &Value,
    ) -> Result<Criteria> {
        self.budget.spend(1 + criteria.fields().len())?;
        let mut criteria = criteria.clone();
        let element = bare(element);
        match (key["concat"].as_array(), element["concat"].as_array()) {
            (Some(keys), Some(parts)) => {
                for (key, part) in keys.iter().zip(parts) {
                    self.compare(&mut criteria, key, "==", slice::from_ref(part))?;
                }
            }
            _ => self.compare(&mut criteria, key, "==", slice::from_ref(element))?,
        }
        Ok(criteria)
    }

    /// The values on the right side of a comparison.
    fn elements(&mut self, right: &'t Value) -> Result<&'t [Value]> {
        let name = right.as_str().and_then(|text| text.strip_prefix('@'));
        let elements = match (
            name.and_then(|name| self.named.get(name)),
            right.get("set").unwrap_or(right),
        ) {
            (Some(named), _) => named,
            (None, Value::Array(several)) => several.as_slice(),
            (None, one) => slice::from_ref(one),
        };
        self.budget.spend(elements.len())?;
        Ok(elements)
    }

    fn compare(
        &mut self,
        criteria: &mut Criteria,
        left: &Value,
        operator: &str,
        elements: &[Value],
    ) -> Result<()> {
        self.budget.spend(1 + elements.len())?;
        let is_negated = operator == "!=";
        match subject(left, criteria) {
            Subject::Field(field) => {
                criteria.require_parsed(field, values(field, operator, elements), is_negated)
            }
            Subject::Constant(values) => {
                let is_listed = elements
                    .iter()
                    .any(|element| values.iter().any(|value| bare(element) == value));
                criteria.require_that(is_listed != is_negated);
            }
            Subject::TcpFlags { mask } => match flags(elements) {
                Some(wanted) if operator == "in" => criteria.require_that(SYN & mask & wanted != 0),
                Some(wanted) => criteria.require_that((SYN & mask == wanted) != is_negated),
                None => criteria.limit_to(Chance::Sometimes),
            },
            Subject::Unknown => criteria.limit_to(Chance::Sometimes),
        }
        Ok(())
    }
}

fn verdict(statement: &Value) -> Option<Target> {
    let (kind, body) = statement.as_object()?.iter().next()?;
    // No chain has a longer name.
    let chain = || body["target"].as_str().filter(|name| name.len() <= 256);
    match kind.as_str() {
        "accept" => Some(Target::Accept),
        "drop" | "reject" => Some(Target::Drop),
        "xt" if body["name"] == "REJECT" => Some(Target::Drop),
        "return" => Some(Target::Return),
        "jump" => Some(Target::Jump(chain()?.into())),
        "goto" => Some(Target::Goto(chain()?.into())),
        _ => None,
    }
}

/// A rejection applies only to the packets that its kind of answer fits.
fn require_answerable(criteria: &mut Criteria, rejection: &Value) {
    match rejection["type"].as_str() {
        Some("tcp reset") => criteria.require(Field::Protocol, criteria::protocol("tcp")),
        Some("icmp") => criteria.require(Field::Family, Family::V4.ranges()),
        Some("icmpv6") => criteria.require(Field::Family, Family::V6.ranges()),
        _ => {}
    }
}

/// How many packets get past a statement that is neither a comparison nor a verdict.
fn chance(statement: &Value) -> Chance {
    let Some((kind, body)) = statement.as_object().and_then(|keys| keys.iter().next()) else {
        return Chance::Sometimes;
    };
    match kind.as_str() {
        "limit" | "quota" | "ct count" if body["inv"] == true => Chance::Sometimes,
        "limit" | "quota" | "ct count" => Chance::Usually,
        "meter" | "set" => match &body["stmt"] {
            Value::Null => Chance::Always,
            Value::Array(inner) => inner.first().map_or(Chance::Always, chance),
            inner => chance(inner),
        },
        "counter" | "log" | "mangle" | "notrack" | "ct helper" | "continue" => Chance::Always,
        "xt" if body["type"] == "target" || body["name"] == "comment" => Chance::Always,
        _ => Chance::Sometimes,
    }
}

/// Looking into a header also requires the packet to have it, which is added to `criteria`.
fn subject(left: &Value, criteria: &mut Criteria) -> Subject {
    if let Some(payload) = left.get("payload") {
        return header_field(payload, criteria);
    }
    if let Some([masked, mask]) = left["&"].as_array().map(Vec::as_slice) {
        return match (
            header_field(&masked["payload"], criteria),
            flags(slice::from_ref(mask)),
        ) {
            (Subject::TcpFlags { .. }, Some(mask)) => Subject::TcpFlags { mask },
            _ => Subject::Unknown,
        };
    }
    match (left["meta"]["key"].as_str(), left["ct"]["key"].as_str()) {
        (Some("iif" | "iifname"), _) => Subject::Field(Field::Interface),
        (Some("l4proto"), _) => Subject::Field(Field::Protocol),
        (Some("nfproto" | "protocol"), _) => Subject::Field(Field::Family),
        (Some("pkttype"), _) => Subject::Constant(&["host", "unicast"]),
        (_, Some("state")) => Subject::Constant(&["new"]),
        (_, Some("direction")) => Subject::Constant(&["original"]),
        // A connection that was redirected was meant for another port.
        (_, Some("status")) => Subject::Constant(&[]),
        _ if left["fib"]["result"] == "type" && left["fib"]["flags"][0] == "daddr" => {
            Subject::Constant(&["local"])
        }
        _ => Subject::Unknown,
    }
}

fn header_field(payload: &Value, criteria: &mut Criteria) -> Subject {
    let header = payload["protocol"].as_str().unwrap_or_default();
    match header {
        "ip" => criteria.require(Field::Family, Family::V4.ranges()),
        "ip6" => criteria.require(Field::Family, Family::V6.ranges()),
        "tcp" | "udp" | "icmp" | "icmpv6" | "igmp" | "sctp" | "dccp" | "esp" | "ah" | "gre"
        | "udplite" => {
            criteria.require(Field::Protocol, criteria::protocol(header));
        }
        "th" => {}
        _ => return Subject::Unknown,
    }
    match (header, payload["field"].as_str().unwrap_or_default()) {
        ("ip" | "ip6", "saddr") => Subject::Field(Field::Source),
        ("ip" | "ip6", "daddr") => Subject::Field(Field::Destination),
        ("ip", "protocol") | ("ip6", "nexthdr") => Subject::Field(Field::Protocol),
        ("tcp", "flags") => Subject::TcpFlags { mask: u64::MAX },
        (_, "dport") => Subject::Field(Field::Port),
        (_, "sport") => Subject::Field(Field::SourcePort),
        _ => Subject::Unknown,
    }
}

/// An element without its timeout, counter or comment.
fn bare(element: &Value) -> &Value {
    element["elem"].get("val").unwrap_or(element)
}

fn values(field: Field, operator: &str, elements: &[Value]) -> Option<Ranges> {
    let mut ranges = Vec::new();
    for element in elements {
        ranges.push(span(field, bare(element))?);
    }
    Some(match (operator, &ranges[..]) {
        ("==" | "!=" | "in", _) => Ranges::of(ranges),
        ("<", [(bound, _)]) => Ranges::between(*bound, u128::MAX).complement(),
        ("<=", [(bound, _)]) => Ranges::between(0, *bound),
        (">", [(bound, _)]) => Ranges::between(0, *bound).complement(),
        (">=", [(bound, _)]) => Ranges::between(*bound, u128::MAX),
        _ => return None,
    })
}

/// The first and the last value of one element.
fn span(field: Field, element: &Value) -> Option<(u128, u128)> {
    if let Some([first, last]) = element["range"].as_array().map(Vec::as_slice) {
        return Some((span(field, first)?.0, span(field, last)?.1));
    }
    let text = match element {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => format!(
            "{}/{}",
            element["prefix"]["addr"].as_str()?,
            element["prefix"]["len"].as_u64()?
        ),
    };
    let values = match field {
        Field::Family if text == "ipv4" || text == "ip" => Family::V4.ranges(),
        Field::Family if text == "ipv6" || text == "ip6" => Family::V6.ranges(),
        Field::Family => return None,
        Field::Protocol => criteria::protocol(&text),
        Field::Port | Field::SourcePort => criteria::ports(&text)?,
        Field::Interface => criteria::interface(&text)?,
        Field::Source | Field::Destination => criteria::network(&text)?.1,
    };
    values.iter().next()
}

/// Flags come as names, as a number, or joined by `|`.
fn flags(elements: &[Value]) -> Option<u64> {
    let mut bits = 0;
    for element in elements {
        bits |= match element.get("|").unwrap_or(element) {
            Value::String(name) => criteria::tcp_flag(name)?,
            Value::Array(several) => flags(several)?,
            number => number.as_u64()?,
        };
    }
    Some(bits)
}
