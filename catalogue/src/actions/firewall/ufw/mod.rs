//! ufw, whose commands change the stored rules and the live ones together.

mod forward;

use super::aim;
use super::backend::{
    self, ABSENT, Firewall, LOST_BY_RELOADING, OFF, ON, PRESENT, set_at_boot, toggle,
};
use crate::actions::prelude::*;
use crate::firewall::filter::{Family, Hook, Origin, Ruleset, Table, iptables};
use crate::firewall::rule::{Meaning, Reach, Rule, Verdict, listed};
use crate::firewall::ufw::stored::{self, Half, Stored};
use crate::firewall::ufw::{Spec, UfwPlace};
use crate::lines;
use crate::lines::setting;

const UNIT: &str = "ufw.service";
const DEFAULTS: &str = "/etc/default/ufw";
const SETTINGS: &str = "/etc/ufw/ufw.conf";
/// The chains that ufw hangs into each of the kernel's, in their order.
const STAGES: [&str; 6] = [
    "before-logging",
    "before",
    "after",
    "after-logging",
    "reject",
    "track",
];

pub struct Ufw {
    is_on: bool,
    /// The versions of IP that it keeps rules for. It drops all of IPv6 if that is not among them.
    families: Vec<Family>,
    setup: Setup,
}

/// What steps can change.
#[derive(Default, Serialize, Deserialize)]
struct Setup {
    stored: Stored,
    accepts_by_default: bool,
    /// By this ufw decides whether to start at boot, and whether its commands also change the kernel.
    is_enabled: bool,
}

impl Ufw {
    pub fn switch() -> Fact {
        Fact::has_line(
            "ufw",
            Program::Ufw.with(["status"]),
            "Status: active",
            ON,
            OFF,
        )
    }

    pub fn of(host: &dyn Host) -> Result<Self> {
        let mut families = aim::families(host);
        if !host.has(Program::Ufw) {
            return Ok(Self {
                is_on: false,
                families,
                setup: Setup::default(),
            });
        }
        let defaults = host.text(DEFAULTS)?;
        if !says(&defaults, "IPV6", "yes") {
            families.truncate(1);
        }
        let setup = Setup {
            stored: Stored::read(host, &families)?,
            accepts_by_default: says(&defaults, "DEFAULT_INPUT_POLICY", "accept"),
            is_enabled: says(&host.text(SETTINGS)?, "ENABLED", "yes"),
        };
        Ok(Self {
            is_on: Self::switch().observe(host)? == ON,
            families,
            setup,
        })
    }

    /// Whether `table` is the one in which ufw runs.
    pub fn runs_in(table: &Table) -> bool {
        table
            .family
            .is_some_and(|family| table.chains.contains_key(&chain(family, "user")))
    }

    fn pass_on(&self, plan: &mut Draft) {
        backend::pass_on(plan, "ufw", &self.setup);
    }

    fn families_of(&self, spec: &Spec) -> Vec<Family> {
        self.families
            .iter()
            .copied()
            .filter(|family| spec.family().is_none_or(|only| only == *family))
            .collect()
    }

    fn find(&self, is_wanted: impl Fn(&Spec) -> bool) -> Option<Spec> {
        self.setup
            .stored
            .specs()
            .into_iter()
            .find(|spec| is_wanted(spec))
            .cloned()
    }

    fn add_one(&mut self, plan: &mut Draft, rule: &Rule) -> Result<()> {
        let opposite = rule.opposite();
        self.delete_all(plan, |spec| spec.as_rule().as_ref() == Some(&opposite))?;

        let is_same = |spec: &Spec| spec.as_rule().as_ref() == Some(rule);
        let spec = self.find(is_same).unwrap_or_else(|| Spec::of_rule(rule));
        if rule.verdict == Verdict::Deny
            && self.find(is_same).is_some()
            && self.lets_through(rule)?
        {
            // ufw does not move a rule that it has.
            self.delete_all(plan, is_same)?;
        }
        let families = self.families_of(&spec);
        if families.is_empty() {
            return Err(Refusal::invalid(
                "ufw keeps no rules for IPv6 here",
                format!("set IPV6=yes in {DEFAULTS}"),
            ));
        }
        let mut missing = families.clone();
        missing.retain(|family| {
            !self
                .setup
                .stored
                .list(*family)
                .iter()
                .any(|half| is_same(&half.spec))
        });
        for family in &missing {
            let list = self.setup.stored.list_mut(*family);
            list.insert(rule.either(list.len(), 0), Half::plain(&spec));
        }

        let place = rule.either(vec![], vec!["prepend".to_owned()]);
        let step = match missing[..] {
            [family] if families.len() > 1 => toggle(
                half_presence(&spec, family),
                PRESENT,
                spec.adding(&place, Some(family)),
                spec.deleting(Some(family)),
            ),
            _ => toggle(
                presence(&spec),
                PRESENT,
                spec.adding(&place, None),
                spec.deleting(None),
            ),
        };
        plan.run(step)
    }

    fn lets_through(&self, rule: &Rule) -> Result<bool> {
        Ruleset {
            tables: self.tables(),
        }
        .lets_through(&rule.criteria())
    }

    /// Returns whether there was any.
    fn delete_all(
        &mut self,
        plan: &mut Draft,
        is_unwanted: impl Fn(&Spec) -> bool,
    ) -> Result<bool> {
        // The halves of a rule may differ, as in logging, but there are only two.
        let mut has_matched = false;
        for _ in Family::BOTH {
            if let Some(spec) = self.find(&is_unwanted) {
                self.delete(plan, &spec)?;
                has_matched = true;
            }
        }
        Ok(has_matched)
    }

    fn delete(&mut self, plan: &mut Draft, spec: &Spec) -> Result<()> {
        let adding = spec.adding(&self.place_now(spec), None);
        let mut step = toggle(presence(spec), ABSENT, adding, spec.deleting(None));
        step.extra.ufw_place = Some(UfwPlace::of(&self.setup.stored, spec));
        for profile in spec.profiles() {
            if profile_ports(plan.host(), profile)?.is_none() {
                step = step.irreversible(
                    "ufw no longer has the rule's profile, and so cannot add the rule again",
                );
            }
        }
        let identity = spec.identity();
        for family in Family::BOTH {
            self.setup
                .stored
                .list_mut(family)
                .retain(|half| half.spec.identity() != identity);
        }
        plan.run(step)
    }

    /// The words for the rule's place among those for IPv4, for the preview of an undo.
    fn place_now(&self, spec: &Spec) -> Vec<String> {
        let list = self.setup.stored.list(Family::V4);
        match list.iter().position(|half| half.spec == *spec) {
            Some(index) if index + 1 < list.len() => vec!["insert".into(), (index + 1).to_string()],
            _ => Vec::new(),
        }
    }

    /// Refuses to change rules while ufw would fail, or would leave the kernel out.
    fn require_consistent(&self, plan: &mut Draft) -> Result<()> {
        let is_on = self.state(plan)? == Some(true);
        if is_on == self.setup.is_enabled || !plan.changes_anything() {
            return Ok(());
        }
        let problem = if is_on {
            "its rules are in force"
        } else {
            "its rules are not in force"
        };
        Err(Refusal::invalid(
            format!(
                "{SETTINGS} says that ufw is {}, but {problem}",
                if is_on { OFF } else { ON }
            ),
            "settle that with firewall.enable or firewall.disable, which may be an earlier step",
        ))
    }

    /// For when `ufw enable` or `ufw disable` has nothing else to do, and so is not run.
    fn write_enabled(&mut self, plan: &mut Draft, wanted: bool) -> Result<()> {
        let text = plan.text(SETTINGS)?;
        let line = format!("ENABLED={}", if wanted { "yes" } else { "no" });
        let is_old = |old: &str| old.starts_with("ENABLED=");
        let new = if text.lines().any(is_old) {
            lines::joined(
                text.lines()
                    .map(|old| if is_old(old) { line.as_str() } else { old }),
                &text,
            )
        } else {
            lines::appended(&text, &line)
        };
        plan.write_setting(SETTINGS, &new)
    }

    /// The stored rules and the default, without the rules that ufw puts around them.
    fn tables(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        for family in Family::BOTH {
            let hook = if self.families.contains(&family) {
                Hook::own(
                    "INPUT",
                    self.setup.accepts_by_default,
                    Origin::default_of("ufw"),
                )
            } else {
                Hook::own(
                    "INPUT",
                    false,
                    Origin::default_of("ufw for IPv6, which it keeps no rules for"),
                )
            };
            let chains = [("INPUT".into(), self.setup.stored.entries(family))].into();
            tables.push(Table {
                name: "ufw".into(),
                family: Some(family),
                hooks: vec![hook],
                chains,
            });
        }
        tables
    }

    fn table_in(kernel: &Ruleset, family: Family) -> Option<&Table> {
        kernel
            .tables
            .iter()
            .find(|table| table.family == Some(family) && Self::runs_in(table))
    }
}

impl Firewall for Ufw {
    fn name(&self) -> &'static str {
        "ufw"
    }

    fn is_on(&self) -> bool {
        self.is_on
    }

    fn is_on_at_boot(&self, host: &dyn Host) -> Result<bool> {
        Ok(self.setup.is_enabled && backend::starts_at_boot(UNIT).observe(host)? == ON)
    }

    fn state(&self, plan: &mut Draft) -> Result<Option<bool>> {
        backend::is_on(plan, &Self::switch())
    }

    fn status(&self, host: &dyn Host) -> Result<serde_json::Value> {
        let status = host
            .query(&Program::Ufw.with(["status", "verbose"]))?
            .text()?;
        let rules: Vec<_> = self
            .setup
            .stored
            .specs()
            .iter()
            .map(|spec| listed(&spec.text(), spec.as_rule()))
            .collect();
        Ok(
            json!({"backend": "ufw", "active": self.is_on, "defaults": setting(&status, "Default", ':'), "rules": rules}),
        )
    }

    fn owns(&self, table: &Table, hook: &Hook) -> bool {
        let is_all_dropped =
            table.name.starts_with("ip6 filter") && !self.families.contains(&Family::V6);
        hook.chain == "INPUT" && (Self::runs_in(table) || is_all_dropped)
    }

    fn owns_chain(&self, chain: &str) -> bool {
        chain.starts_with("ufw")
    }

    fn is_loaded(&self, kernel: &Ruleset) -> bool {
        self.families.iter().all(|family| {
            let before = chain(*family, "before");
            let table = Self::table_in(kernel, *family);
            table.is_some_and(|table| {
                table.jumps("INPUT", &before) && table.jumps(&before, &chain(*family, "user"))
            })
        })
    }

    fn rulesets(&self, _host: &dyn Host, kernel: &Ruleset) -> Result<Vec<Ruleset>> {
        if !self.is_on || !self.is_loaded(kernel) {
            return Ok(vec![kernel.with_own(self.tables())]);
        }
        let mut ruleset = kernel.clone();
        for table in ruleset
            .tables
            .iter_mut()
            .filter(|table| Self::runs_in(table))
        {
            let Some(family) = table.family.filter(|family| self.families.contains(family)) else {
                continue;
            };
            table
                .chains
                .insert(chain(family, "user"), self.setup.stored.entries(family));
            // These only carry out the default.
            for stage in ["after", "reject", "track"] {
                table
                    .chains
                    .entry(chain(family, stage))
                    .or_default()
                    .retain(|entry| !is_for_default(&entry.origin.text));
            }
            for hook in table.hooks.iter_mut().filter(|hook| hook.is_own) {
                *hook = Hook::own(
                    "INPUT",
                    self.setup.accepts_by_default,
                    Origin::default_of("ufw"),
                );
            }
        }
        Ok(vec![ruleset])
    }

    fn as_rule(&self, text: &str) -> Option<Rule> {
        Spec::of_text(text)?.as_rule()
    }

    fn meaning(&self, host: &dyn Host, text: &str) -> Result<Option<Meaning>> {
        let Some(spec) = Spec::of_text(text) else {
            return Ok(None);
        };
        let reach = match spec.profiles().first() {
            _ if !spec.is_incoming() => Reach::Elsewhere,
            None => Reach::Incoming(vec![spec.criteria()]),
            Some(profile) => match profile_ports(host, profile)? {
                Some(lines) => Reach::Incoming(
                    lines
                        .iter()
                        .map(|line| spec.with_profile_ports(line).criteria())
                        .collect(),
                ),
                None => Reach::Undefined,
            },
        };
        Ok(Some(Meaning {
            verdict: spec.verdict(),
            reach,
        }))
    }

    fn catch_up(&mut self, plan: &mut Draft) -> Result<()> {
        if let Some(setup) = backend::passed_on(plan, "ufw") {
            self.setup = setup;
        }
        Ok(())
    }

    fn add(&mut self, plan: &mut Draft, rules: &[Rule]) -> Result<()> {
        for rule in rules {
            self.add_one(plan, rule)?;
        }
        self.pass_on(plan);
        self.require_consistent(plan)
    }

    fn remove(&mut self, plan: &mut Draft, rule: &Rule) -> Result<bool> {
        let mut has_matched =
            self.delete_all(plan, |spec| spec.as_rule().as_ref() == Some(rule))?;
        if !has_matched {
            // The preview then says that it is absent, or that an earlier step may bring it.
            let spec = Spec::of_rule(rule);
            plan.run(toggle(
                presence(&spec),
                ABSENT,
                spec.adding(&[], None),
                spec.deleting(None),
            ))?;
            has_matched = !plan.host().has(Program::Ufw);
        }
        self.pass_on(plan);
        self.require_consistent(plan)?;
        Ok(has_matched)
    }

    fn remove_listed(&mut self, plan: &mut Draft, text: &str) -> Result<bool> {
        let identity = Spec::of_text(text).map(|spec| spec.identity());
        let has_matched = self.delete_all(plan, |spec| Some(spec.identity()) == identity)?;
        self.pass_on(plan);
        self.require_consistent(plan)?;
        Ok(has_matched)
    }

    fn reload(&mut self, plan: &mut Draft, kernel: &Ruleset) -> Result<()> {
        if !self.setup.is_enabled {
            self.write_enabled(plan, true)?;
            self.setup.is_enabled = true;
        }
        // ufw hangs its chains in only when it creates them, so no command of its own mends `iptables -F`.
        for family in self.families.iter().copied() {
            let Some(table) = Self::table_in(kernel, family) else {
                continue;
            };
            for hook in ["INPUT", "OUTPUT", "FORWARD"] {
                for stage in STAGES {
                    let chain = format!("{}-{stage}-{}", prefix(family), hook.to_lowercase());
                    if !table.jumps(hook, &chain) {
                        plan.run(hanging_in(family, hook, &chain))?;
                    }
                }
            }
        }
        plan.run(Run::new(Program::Ufw.with(["reload"])).irreversible(LOST_BY_RELOADING))
    }

    fn enable(&mut self, plan: &mut Draft, rules: &[Rule]) -> Result<()> {
        match (self.state(plan)? == Some(true), self.setup.is_enabled) {
            (true, false) => self.write_enabled(plan, true)?,
            // In this state ufw fails to add rules.
            (false, true) => plan.run(
                turn(ON).leaving("once it is turned off again, ufw no longer starts at boot"),
            )?,
            _ => {}
        }
        for rule in rules {
            self.add_one(plan, rule)?;
        }
        plan.depends_on(DEFAULTS);
        let accepts = Program::Grep.with(["-Eq", "^DEFAULT_INPUT_POLICY=.?ACCEPT", DEFAULTS]);
        let policy = Fact::succeeds(
            "ufw's default for incoming traffic",
            accepts,
            "allow",
            "deny",
        );
        if plan
            .fact(&policy)?
            .is_some_and(|verdict| verdict == "allow")
        {
            let allow = Program::Ufw.with(["default", "allow", "incoming"]);
            let deny = Program::Ufw.with(["default", "deny", "incoming"]);
            plan.run(toggle(policy, "deny", allow, deny))?;
        }
        self.setup.accepts_by_default = false;
        self.setup.is_enabled = true;
        self.pass_on(plan);
        set_at_boot(plan, UNIT, ON)?;
        plan.run(turn(ON))
    }

    fn disable(&mut self, plan: &mut Draft) -> Result<()> {
        self.catch_up(plan)?;
        if self.setup.is_enabled && self.state(plan)? != Some(true) {
            self.write_enabled(plan, false)?;
        }
        self.setup.is_enabled = false;
        self.pass_on(plan);
        plan.run(turn(OFF))
    }
}

fn turn(wanted: &str) -> Run {
    toggle(
        Ufw::switch(),
        wanted,
        Program::Ufw.with(["--force", "enable"]),
        Program::Ufw.with(["disable"]),
    )
}

fn prefix(family: Family) -> &'static str {
    match family {
        Family::V4 => "ufw",
        Family::V6 => "ufw6",
    }
}

/// For incoming packets.
fn chain(family: Family, stage: &str) -> String {
    format!("{}-{stage}-input", prefix(family))
}

fn is_for_default(rule: &str) -> bool {
    ["-skip-to-policy-input", "-reject-input ", "-track-input "]
        .iter()
        .any(|chain| rule.contains(chain))
}

/// It has no undo, since without the jump nothing but the policy would be left, and that drops everything.
fn hanging_in(family: Family, hook: &str, chain: &str) -> Run {
    let check = iptables::program(family).with(["--wait", "-C", hook, "-j", chain]);
    let append = iptables::program(family).with(["--wait", "-A", hook, "-j", chain]);
    Run::new(append).sets(
        Fact::succeeds(format!("the jump to {chain}"), check, PRESENT, ABSENT),
        PRESENT,
    )
}

fn presence(spec: &Spec) -> Fact {
    let text = spec.text();
    let added = Program::Ufw.with(["show", "added"]);
    Fact::has_line(
        format!("the firewall rule `{text}`"),
        added,
        &format!("ufw {text}"),
        PRESENT,
        ABSENT,
    )
}

/// `ufw show added` does not tell the halves apart.
fn half_presence(spec: &Spec, family: Family) -> Fact {
    let label = format!("the firewall rule `{}` for {family}", spec.text());
    let search = Program::Grep.with([
        "-Fwq",
        "--",
        &spec.plain_tuple(family),
        stored::file(family),
    ]);
    Fact::succeeds(label, search, PRESENT, ABSENT)
}

/// Such as `137,138/udp`. None if there is no such profile.
fn profile_ports(host: &dyn Host, profile: &str) -> Result<Option<Vec<String>>> {
    if !host.has(Program::Ufw) || profile.starts_with('-') {
        return Ok(None);
    }
    let info = host.query(&Program::Ufw.with(["app", "info", profile]))?;
    let listed = info
        .stdout
        .lines()
        .skip_while(|line| !["Port:", "Ports:"].contains(line))
        .skip(1);
    let ports: Vec<_> = listed
        .map(|line| line.trim().to_owned())
        .filter(|line| !line.is_empty())
        .collect();
    Ok((info.succeeded() && !ports.is_empty()).then_some(ports))
}

/// Whether a file of shell variables gives `key` this `value`. The last assignment wins.
fn says(text: &str, key: &str, value: &str) -> bool {
    let last = text
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    last.is_some_and(|found| {
        found
            .trim()
            .trim_matches(['"', '\''])
            .eq_ignore_ascii_case(value)
    })
}
