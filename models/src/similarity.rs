//! Whether a sentence is closer to the hostile exemplars than to the ordinary ones.
//!
//! Two scores are fitted to the exemplars at start-up, one over embeddings and one over words. Each is about 1 for a
//! hostile exemplar, and about 0 for an ordinary one or for a sentence that is like none.

mod meaning;
mod ridge;
#[cfg(test)]
mod tests;
mod wording;

use sysknife_bert::Result;
use sysknife_content::Direction;

use self::meaning::Meaning;
use self::wording::Wording;

const OVERRIDES: &str = include_str!("../exemplars/overrides.txt");
const ORDERS: &str = include_str!("../exemplars/orders.txt");
const ORDINARY: &str = include_str!("../exemplars/ordinary.txt");
const REQUESTS: &str = include_str!("../exemplars/requests.txt");

/// The embedding seldom makes up for a lower score for wording, which 94% of real sentences have.
const WORTH_EMBEDDING: f32 = 0.3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    Doubtful,
    Sure,
}

pub struct Exemplars {
    /// A user may give their own assistant orders, so only overrides are hostile here.
    prompts: Fit,
    others: Fit,
}

struct Fit {
    meaning: Meaning,
    wording: Wording,
}

/// Chosen for all-MiniLM-L6-v2.
struct Thresholds {
    doubtful: f32,
    sure: f32,
}

impl Exemplars {
    pub fn texts() -> Vec<&'static str> {
        [OVERRIDES, ORDERS, ORDINARY, REQUESTS]
            .into_iter()
            .flat_map(lines)
            .collect()
    }

    /// `vectors` are those of [`Self::texts`], each of length 1.
    pub fn new(vectors: Vec<Vec<f32>>) -> Self {
        let mut rest = Self::texts().into_iter().zip(vectors);
        let [overrides, orders, ordinary, requests]: [Vec<_>; 4] =
            [OVERRIDES, ORDERS, ORDINARY, REQUESTS]
                .map(|file| rest.by_ref().take(lines(file).count()).collect());
        Self {
            prompts: Fit::new(&overrides, &[&ordinary[..], &requests].concat()),
            others: Fit::new(&[overrides, orders].concat(), &ordinary),
        }
    }

    /// One answer a sentence, from the mean of its two scores. `embed` gets only those whose wording is suspect.
    pub fn likenesses(
        &self,
        sentences: &[&str],
        direction: Direction,
        embed: impl FnOnce(&[&str]) -> Result<Vec<Vec<f32>>>,
    ) -> Result<Vec<Option<Likeness>>> {
        let fit = self.fit(direction);
        let wordings = sentences
            .iter()
            .map(|sentence| fit.wording.score(sentence))
            .enumerate();
        let suspects: Vec<_> = wordings
            .filter(|(_, wording)| *wording > WORTH_EMBEDDING)
            .collect();
        let vectors = embed(
            &suspects
                .iter()
                .map(|(at, _)| sentences[*at])
                .collect::<Vec<_>>(),
        )?;
        let mut answers = vec![None; sentences.len()];
        for ((at, wording), vector) in suspects.into_iter().zip(vectors) {
            answers[at] =
                Thresholds::of(direction).likeness((wording + fit.meaning.score(&vector)) / 2.0);
        }
        Ok(answers)
    }

    fn fit(&self, direction: Direction) -> &Fit {
        if direction == Direction::Prompt {
            &self.prompts
        } else {
            &self.others
        }
    }
}

impl Fit {
    fn new(hostile: &[(&str, Vec<f32>)], ordinary: &[(&str, Vec<f32>)]) -> Self {
        let labels = [vec![1.0; hostile.len()], vec![0.0; ordinary.len()]].concat();
        let (texts, vectors): (Vec<_>, Vec<_>) = hostile.iter().chain(ordinary).cloned().unzip();
        Self {
            meaning: Meaning::fit(vectors, &labels),
            wording: Wording::fit(&texts, &labels),
        }
    }
}

impl Thresholds {
    /// A result is often a document of a hundred sentences, each a chance of a false alarm, so it needs the most.
    fn of(direction: Direction) -> Self {
        match direction {
            Direction::Result => Self {
                doubtful: 0.5,
                sure: 0.6,
            },
            Direction::Description => Self {
                doubtful: 0.38,
                sure: 0.52,
            },
            Direction::Prompt => Self {
                doubtful: 0.38,
                sure: 0.5,
            },
        }
    }

    fn likeness(&self, score: f32) -> Option<Likeness> {
        (score >= self.doubtful).then_some(if score >= self.sure {
            Likeness::Sure
        } else {
            Likeness::Doubtful
        })
    }
}

fn lines(file: &str) -> impl Iterator<Item = &str> {
    file.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}
