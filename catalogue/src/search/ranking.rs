//! Ranking actions by how well they fit a person's words.
//!
//! A word of the query scores by where an action has it, and by how few other actions have it too. `words.txt` adds
//! the words that people use and the actions' manuals do not.

use std::collections::HashMap;

const WORDS: &str = include_str!("words.txt");
/// In a phrase, it stands for a query's subject if no action knows that, as in `stop nginx`.
const SOME_NAME: &str = "xyz";
const MOST_RESULTS: usize = 5;
/// A result needs this share of the best one's score.
const LEAST_SHARE: f64 = 0.5;

/// What a word counts for, by where the action has it.
const IN_NAME: f64 = 3.0;
const IN_OWN_WORDS: f64 = 2.7;
const IN_DOMAIN_WORDS: f64 = 2.2;
const IN_SUMMARY: f64 = 1.4;
const IN_DESCRIPTION: f64 = 0.5;
/// For each word of a phrase, if the query has all of them.
const PHRASE_BONUS: f64 = 3.5;
/// A word such as `show` or `add` tells a domain's actions apart, and says nothing of the domain.
const VERB_RARITY: f64 = 1.2;
/// A question is more likely after a read, and any other sentence after a change.
const OTHER_KIND: f64 = 0.75;

/// An action, as far as the search knows it.
pub struct Entry<'a> {
    pub name: &'a str,
    /// Its first line is the summary.
    pub description: &'a str,
    pub is_read: bool,
}

/// How well one action fits.
pub struct Match {
    pub score: f64,
    /// It fits by more than a common verb or a passing word of its manual.
    is_about_it: bool,
}

/// The indices of the few entries that fit `query`, best first.
pub fn best(entries: &[Entry], query: &str) -> Vec<usize> {
    let mut found: Vec<_> = matches(entries, query).into_iter().enumerate().collect();
    found.retain(|(_, found)| found.is_about_it);
    found.sort_by(|(_, one), (_, other)| other.score.total_cmp(&one.score));
    let least = found.first().map_or(0.0, |(_, best)| best.score) * LEAST_SHARE;
    found.retain(|(_, found)| found.score >= least);
    found.truncate(MOST_RESULTS);
    found.into_iter().map(|(index, _)| index).collect()
}

/// One for each of `entries`.
pub fn matches(entries: &[Entry], query: &str) -> Vec<Match> {
    let vocabulary = Vocabulary::load();
    let documents: Vec<_> = entries
        .iter()
        .map(|entry| Document::of(entry, &vocabulary))
        .collect();
    let query = Query::of(query, &vocabulary, &documents);
    documents.iter().map(|one| query.fit(one)).collect()
}

/// `words.txt`: for each key, its phrases as lists of stems.
struct Vocabulary(HashMap<&'static str, Vec<Vec<String>>>);

impl Vocabulary {
    fn load() -> Self {
        let mut lists = HashMap::<_, Vec<_>>::new();
        let lines = WORDS.lines().filter(|line| !line.starts_with('#'));
        for (key, phrases) in lines.filter_map(|line| line.split_once(':')) {
            let list = lists.entry(key).or_default();
            list.extend(phrases.split(',').map(stems));
        }
        Self(lists)
    }

    fn phrases(&self, key: &str) -> &[Vec<String>] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    fn has(&self, key: &str, word: &str) -> bool {
        self.phrases(key).iter().any(|phrase| *phrase == [word])
    }
}

/// The words of one action, each with the most that it counts for.
struct Document<'v> {
    weights: HashMap<String, f64>,
    phrases: Vec<&'v [String]>,
    name_length: usize,
    is_read: bool,
}

impl<'v> Document<'v> {
    fn of(entry: &Entry, vocabulary: &'v Vocabulary) -> Self {
        let mut document = Self {
            weights: HashMap::new(),
            phrases: Vec::new(),
            name_length: stems(entry.name).len(),
            is_read: entry.is_read,
        };
        let summary = entry.description.lines().next().unwrap_or_default();
        document.add(&stems(entry.description), IN_DESCRIPTION);
        document.add(&stems(summary), IN_SUMMARY);
        document.add(&stems(entry.name), IN_NAME);

        let (domain, verb) = entry.name.split_once('.').unwrap_or_default();
        document.add_phrases(vocabulary.phrases(entry.name), IN_OWN_WORDS);
        document.add_phrases(vocabulary.phrases(&format!("{domain}.*")), IN_DOMAIN_WORDS);
        for word in verb.split('_') {
            document.add_phrases(vocabulary.phrases(&format!("*.{word}")), IN_DOMAIN_WORDS);
        }
        document
    }

    fn add(&mut self, words: &[String], weight: f64) {
        for word in words {
            let known = self.weights.entry(word.clone()).or_default();
            *known = known.max(weight);
        }
    }

    fn add_phrases(&mut self, phrases: &'v [Vec<String>], weight: f64) {
        for phrase in phrases {
            match phrase.len() {
                1 => self.add(phrase, weight),
                _ => self.phrases.push(phrase),
            }
        }
    }

    fn weight(&self, word: &str) -> f64 {
        self.weights.get(word).copied().unwrap_or_default()
    }
}

struct Query {
    /// With the small words, which phrases such as `turn off` need.
    all: Vec<String>,
    terms: Vec<Term>,
    /// None if its first word does not tell, as for a bare noun.
    wants_a_read: Option<bool>,
}

struct Term {
    stem: String,
    rarity: f64,
    is_verb: bool,
    /// Some action has it in its name, its words or its summary.
    is_known: bool,
}

impl Query {
    fn of(text: &str, vocabulary: &Vocabulary, documents: &[Document]) -> Self {
        let mut all = stems(text);
        if text.split(' ').any(|word| word.starts_with('/')) {
            all.push(stem("path"));
        }
        let mut terms: Vec<Term> = Vec::new();
        for word in &mut all {
            if vocabulary.has("small", word) || word.bytes().all(|byte| byte.is_ascii_digit()) {
                continue;
            }
            if !vocabulary.has("common", word)
                && let Some(meant) = corrected(word, documents)
            {
                *word = meant;
            }
            if terms.iter().all(|term| term.stem != *word) {
                terms.push(Term::new(word, vocabulary, documents));
            }
        }
        let mut subjects = terms.iter().filter(|term| !term.is_verb).peekable();
        if subjects.peek().is_some() && subjects.all(|term| !term.is_known) {
            all.push(SOME_NAME.into());
        }
        let starts_with = |key| all.first().is_some_and(|first| vocabulary.has(key, first));
        let wants_a_read =
            (starts_with("asking") || starts_with("ordering")).then(|| starts_with("asking"));
        Self {
            all,
            terms,
            wants_a_read,
        }
    }

    fn fit(&self, document: &Document) -> Match {
        let mut score = 0.0;
        let mut in_name = 0;
        let mut in_manual = 0;
        let mut is_named = false;
        let subjects = self.terms.iter().filter(|term| !term.is_verb).count();
        for term in &self.terms {
            let weight = document.weight(&term.stem);
            score += weight * term.rarity;
            in_name += usize::from(weight >= IN_NAME);
            in_manual += usize::from(weight > 0.0 && !term.is_verb);
            is_named |= weight >= IN_DOMAIN_WORDS && (!term.is_verb || subjects == 0);
        }
        let is_asked = |phrase: &&&[String]| phrase.iter().all(|word| self.all.contains(word));
        let phrases = document.phrases.iter().filter(is_asked);
        let longest = phrases.map(|phrase| phrase.len()).max();
        score += PHRASE_BONUS * longest.unwrap_or_default() as f64;
        // Of two actions with the same words, the one that has no others is meant.
        score += in_name as f64 / document.name_length as f64;
        if self
            .wants_a_read
            .is_some_and(|wanted| wanted != document.is_read)
        {
            score *= OTHER_KIND;
        }
        Match {
            score,
            is_about_it: is_named || longest.is_some() || (subjects > 0 && in_manual == subjects),
        }
    }
}

impl Term {
    fn new(stem: &str, vocabulary: &Vocabulary, documents: &[Document]) -> Self {
        let is_verb = vocabulary.has("common", stem);
        let has_it = |document: &&Document| document.weight(stem) >= IN_SUMMARY;
        let count = documents.iter().filter(has_it).count();
        let rarity = if is_verb {
            VERB_RARITY
        } else {
            (documents.len() as f64 / (count as f64 + 2.0)).ln()
        };
        Self {
            stem: stem.into(),
            rarity,
            is_verb,
            is_known: count > 0,
        }
    }
}

/// For a word that no action has: the one that it is a slip of the finger away from, or the start of.
fn corrected(word: &str, documents: &[Document]) -> Option<String> {
    if word.len() < 5 || documents.iter().any(|one| one.weight(word) > 0.0) {
        return None;
    }
    let is_near = |known: &&String| {
        let is_slip = known.chars().next() == word.chars().next()
            && strsim::damerau_levenshtein(known, word) == 1;
        is_slip || known.starts_with(word)
    };
    let weights = documents.iter().flat_map(|one| &one.weights);
    let telling = weights.filter(|(_, weight)| **weight >= IN_DOMAIN_WORDS);
    telling
        .map(|(known, _)| known)
        .filter(is_near)
        .min()
        .cloned()
}

fn stems(text: &str) -> Vec<String> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| stem(&word.to_lowercase()))
        .collect()
}

/// The same for the usual forms of an English word, such as `stop`, `stops`, `stopped` and `stopping`.
fn stem(word: &str) -> String {
    // Someone who is logged in has nothing to do with logs.
    if word == "logged" {
        return "login".into();
    }
    if let Some(start) = word.strip_suffix("ies").filter(|start| start.len() > 2) {
        return format!("{start}y");
    }
    let mut stem = word;
    for suffix in ["s", "ing", "ed", "e"] {
        let start = stem.strip_suffix(suffix).filter(|start| start.len() > 2);
        if let Some(start) = start.filter(|_| !stem.ends_with("ss")) {
            stem = start;
        }
    }
    let mut stem = stem.to_owned();
    if let [_, _, .., one, other] = stem.as_bytes()
        && one == other
        && one.is_ascii_alphabetic()
    {
        stem.pop();
    }
    stem
}
