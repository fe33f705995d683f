//! Numbers the cues, and writes the rules as Rust.

use std::collections::BTreeSet;

use crate::detector::Detector;
use crate::source::{Rule, Source, Weighing};
use crate::table::Table;

/// The cues that the scanner sets itself. Each becomes a constant of that name in upper case.
const FACTS: [&str; 15] = [
    "prompt",
    "result",
    "description",
    "hidden",
    "decoded",
    "quoted",
    "address",
    "question",
    "markup",
    "code",
    "long",
    "terse",
    "rooted",
    "ticked",
    "veiled",
];
/// The first facts are the directions, in the order of `Direction`.
const DIRECTIONS: usize = 3;
/// A sentence with one of these cues speaks of models or their users.
const TOPIC: [&str; 3] = ["machine", "worker", "the-user"];

/// The numbers of some cues, or of some rules.
type Numbers = BTreeSet<usize>;

/// As in `rules::Condition`.
#[derive(Default)]
struct Condition {
    here: Numbers,
    near: Numbers,
    absent: Numbers,
}

impl Condition {
    fn cues(&self) -> impl Iterator<Item = &usize> {
        self.here.iter().chain(&self.near).chain(&self.absent)
    }

    fn applies_in(&self, direction: usize) -> bool {
        let names_none = self.here.range(..DIRECTIONS).next().is_none();
        (names_none || self.here.contains(&direction)) && !self.absent.contains(&direction)
    }
}

struct Generator<'a> {
    source: &'a Source,
    /// A cue's number is its place here.
    cue_names: Vec<&'a str>,
    /// The cues that make a sentence suspect.
    telling: Numbers,
    /// For each direction, the cues that anything asks for.
    wanted: [Numbers; DIRECTIONS],
    /// For each cue, the rules that a sentence with it may meet.
    led_by: Vec<Numbers>,
}

pub fn code(source: &Source) -> String {
    let mut cue_names = FACTS.to_vec();
    cue_names.extend(source.cues.keys().map(String::as_str));
    let mut generator = Generator {
        source,
        led_by: vec![Numbers::new(); cue_names.len()],
        cue_names,
        telling: Numbers::new(),
        wanted: Default::default(),
    };
    let mut code = generator.table() + &generator.facts() + &generator.sets();

    let mut rules = Vec::new();
    for (at, rule) in source.rules.iter().enumerate() {
        rules.push(generator.rule(at, rule));
        if rule.when.is_empty() {
            let name = rule.id.to_uppercase().replace(['.', '-'], "_");
            code += &format!("pub static {name}: &BuiltIn = &RULES[{at}];\n");
        }
    }
    code += &static_array("RULES", "BuiltIn", rules);

    let weighings = source
        .weighings
        .iter()
        .map(|weighing| generator.weighing(weighing));
    code += &static_array("WEIGHINGS", "Weighing", weighings.collect());
    code + &generator.indexes()
}

impl Generator<'_> {
    fn number(&self, name: &str) -> usize {
        let found = self.cue_names.iter().position(|known| *known == name);
        found.unwrap_or_else(|| panic!("there is no cue {name}"))
    }

    fn numbers(&self, names: &[impl AsRef<str>]) -> Numbers {
        names
            .iter()
            .map(|name| self.number(name.as_ref()))
            .collect()
    }

    fn conditions(&self, written: &[String]) -> Vec<Condition> {
        written.iter().map(|text| self.condition(text)).collect()
    }

    fn condition(&self, written: &str) -> Condition {
        let mut condition = Condition::default();
        for word in written.split_whitespace() {
            if let Some(name) = word.strip_prefix('~') {
                condition.near.insert(self.number(name));
            } else if let Some(name) = word.strip_prefix('!') {
                condition.absent.insert(self.number(name));
            } else {
                condition.here.insert(self.number(word));
            }
        }
        condition
    }

    /// The first cue of a condition is its most telling one. `None` if it asks the sentence itself only for facts.
    fn lead(&self, condition: &str) -> Option<usize> {
        condition
            .split_whitespace()
            .find(|word| !word.starts_with(['~', '!']) && !FACTS.contains(word))
            .map(|name| self.number(name))
    }

    fn every_cue(&self) -> Numbers {
        (0..self.cue_names.len()).collect()
    }

    /// Has the scanner look for the cues of `when`, and for `others`, in the directions where `when` can hold.
    fn want(&mut self, when: &[Condition], others: &Numbers) {
        for condition in when {
            for (direction, wanted) in self.wanted.iter_mut().enumerate() {
                if condition.applies_in(direction) {
                    wanted.extend(condition.cues().chain(others));
                }
            }
        }
    }

    fn table(&self) -> String {
        let mut patterns = Vec::new();
        for (name, written) in &self.source.cues {
            let cue = self.number(name) as u32;
            patterns.extend(written.iter().map(|pattern| (cue, pattern.as_str())));
        }
        let Table {
            words,
            steps,
            patterns,
            triggers,
            buckets,
            filter,
        } = Table::compile(patterns, &self.source.words).unwrap();
        format!(
            "pub static TABLE: Table = Table {{ words: Borrowed(&{words:?}), steps: Borrowed(&{steps:?}), \
             patterns: Borrowed(&{patterns:?}), triggers: Borrowed(&{triggers:?}), \
             buckets: Borrowed(&{buckets:?}), filter: Borrowed(&{filter:?}) }};\n"
        )
    }

    fn facts(&self) -> String {
        let mut code = self.constant("FACTS", &self.numbers(&FACTS));
        for fact in FACTS {
            code += &self.constant(&fact.to_uppercase(), &self.numbers(&[fact]));
        }
        code
    }

    fn sets(&self) -> String {
        let mut code = String::new();
        for (name, cues) in &self.source.sets {
            code += &self.constant(&name.to_uppercase(), &self.numbers(cues));
        }
        code
    }

    fn rule(&mut self, at: usize, rule: &Rule) -> String {
        let leads: Option<Numbers> = rule
            .when
            .iter()
            .map(|condition| self.lead(condition))
            .collect();
        self.telling.extend(leads.iter().flatten());
        for cue in leads.unwrap_or_else(|| self.every_cue()) {
            self.led_by[cue].insert(at);
        }
        let when = self.conditions(&rule.when);
        let unless = self.conditions(&rule.unless);
        self.want(
            &when,
            &unless.iter().flat_map(Condition::cues).copied().collect(),
        );

        let Rule {
            id,
            score,
            why,
            matches,
            spares,
            ..
        } = rule;
        let detector = Detector::of(id);
        let when = self.condition_list(&when);
        let unless = self.condition_list(&unless);
        format!(
            "BuiltIn {{ id: {id:?}, detector: Detector::{detector:?}, score: {score}, why: {why:?}, \
             matches: &{matches:?}, spares: &{spares:?}, when: {when}, unless: {unless} }}"
        )
    }

    fn weighing(&mut self, weighing: &Weighing) -> String {
        let Weighing {
            rule: id,
            least,
            stray,
            topic,
            ..
        } = weighing;
        assert!(weighing.groups.len() <= 16, "{id} has over 16 groups");
        let rule = self.source.rules.iter().position(|rule| rule.id == *id);
        let rule = rule.unwrap_or_else(|| panic!("there is no rule {id}"));

        let mut weights = vec![(0, 0); self.cue_names.len()];
        let mut weighed = Numbers::new();
        let mut weigh = |name: &str, group: usize, weight: i8| {
            let cue = self.number(name);
            assert!(weighed.insert(cue), "{name} is weighed twice");
            weights[cue] = (group, weight);
        };
        for (group, cues) in weighing.groups.values().enumerate() {
            for (name, weight) in cues {
                weigh(name, group, *weight);
            }
        }
        for (name, weight) in &weighing.against {
            weigh(name, 0, -weight);
        }

        let when = self.conditions(&weighing.when);
        self.want(&when, &weighed);
        let mut anchors = self.numbers(&weighing.anchors);
        if anchors.is_empty() {
            self.telling
                .extend(when.iter().flat_map(|condition| &condition.here));
            anchors = self.every_cue();
        } else {
            self.telling.extend(&anchors);
        }

        let when = self.condition_list(&when);
        let weighed = self.cue_set(&weighed);
        let anchors = self.cue_set(&anchors);
        format!(
            "Weighing {{ rule: {rule}, when: {when}, least: {least}, topic: {topic}, stray: {stray}, \
             weighed: {weighed}, anchors: {anchors}, weights: {weights:?} }}"
        )
    }

    /// The sizes of the sets, and what was gathered from all rules and weighings.
    fn indexes(&self) -> String {
        let cue_count = self.cue_names.len();
        let rule_count = self
            .source
            .rules
            .iter()
            .filter(|rule| !rule.when.is_empty())
            .count();
        let topic = self.numbers(&TOPIC);
        let wanted = self
            .wanted
            .iter()
            .map(|cues| self.cue_set(&(cues | &topic)));
        let led_by = self.led_by.iter().map(|rules| bit_set(rules, rule_count));
        [
            format!("pub const CUE_COUNT: usize = {cue_count};\n"),
            format!("const CUED_RULE_COUNT: usize = {rule_count};\n"),
            self.constant("TOPIC", &topic),
            format!(
                "pub static TELLING: Cues = {};\n",
                self.cue_set(&self.telling)
            ),
            static_array("WANTED", "Cues", wanted.collect()),
            static_array("LED_BY", "RuleSet", led_by.collect()),
        ]
        .concat()
    }

    fn constant(&self, name: &str, cues: &Numbers) -> String {
        format!("pub const {name}: Cues = {};\n", self.cue_set(cues))
    }

    fn condition_list(&self, conditions: &[Condition]) -> String {
        let mut list = String::new();
        for Condition { here, near, absent } in conditions {
            let [here, near, absent] = [here, near, absent].map(|cues| self.cue_set(cues));
            list += &format!("Condition {{ here: {here}, near: {near}, absent: {absent} }},");
        }
        format!("&[{list}]")
    }

    fn cue_set(&self, cues: &Numbers) -> String {
        bit_set(cues, self.cue_names.len())
    }
}

/// A `BitSet` with room for `capacity` numbers.
fn bit_set(numbers: &Numbers, capacity: usize) -> String {
    let mut words = vec![0_u64; capacity.div_ceil(64)];
    for number in numbers {
        words[number / 64] |= 1 << (number % 64);
    }
    format!("BitSet({words:?})")
}

fn static_array(name: &str, item_type: &str, items: Vec<String>) -> String {
    let length = items.len();
    let items = items.join(",\n");
    format!("pub static {name}: [{item_type}; {length}] = [{items}];\n")
}
