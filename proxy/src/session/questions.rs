//! What the models are asked about a server's answers, before the session takes them.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use sysknife_guard::content::{Question, Reading};

use super::{Kind, Session};
use crate::wire::frame::Frame;
use crate::wire::message::{self, Id};

#[derive(Default)]
pub struct Questions {
    asked: Vec<(Id, Question)>,
    strays: HashSet<Id>,
}

#[derive(Default)]
pub struct Readings {
    by_answer: HashMap<Id, Reading>,
    /// They answered no request when they came. One with their id may have been made since.
    strays: HashSet<Id>,
    none: Reading,
}

impl Session {
    /// Notices and the server's own requests are left to the patterns, since they must keep their order.
    pub fn questions(&mut self, frame: &Frame) -> Questions {
        let mut questions = Questions::default();
        let text = match frame {
            Frame::Text(text) if self.gate.has_models.get() => text,
            _ => return questions,
        };
        let answers = message::all(text).filter(|message| message.method.is_none());
        for (id, part) in answers.filter_map(|answer| answer.id.zip(answer.result.or(answer.error)))
        {
            match self.question(&id, part.get()) {
                Some(question) => questions.asked.push((id, question)),
                None if self.waiting.contains_key(&self.request_of(&id)) => {}
                None => drop(questions.strays.insert(id)),
            }
        }
        questions
    }

    /// Its answer has come, and is with the models or the gate.
    pub fn has_answer(&self, id: &Id) -> bool {
        self.reserved.contains(id)
            || self
                .waiting
                .get(id)
                .is_some_and(|waiting| waiting.is_answered)
    }

    fn question(&mut self, answer: &Id, json: &str) -> Option<Question> {
        let id = self.request_of(answer);
        let waiting = self.waiting.get(&id)?;
        let call = match &waiting.kind {
            Kind::Poll(task) => self.call_of_task(task),
            _ => waiting.call(),
        };
        let question = self.gate.question(call.map(Rc::as_ref), json);
        self.waiting.get_mut(&id)?.is_answered |= question.is_some();
        question
    }
}

impl Questions {
    pub fn is_empty(&self) -> bool {
        self.asked.is_empty()
    }

    pub async fn answered(self) -> Readings {
        let mut readings = Readings {
            strays: self.strays,
            ..Readings::default()
        };
        for (id, question) in self.asked {
            // Of two answers to one request, the session takes the first.
            let reading = question.answered().await;
            readings.by_answer.entry(id).or_insert(reading);
        }
        readings
    }
}

impl Readings {
    /// None if the answer is to be dropped.
    pub(super) fn of(&self, answer: &Id) -> Option<&Reading> {
        (!self.strays.contains(answer)).then(|| self.by_answer.get(answer).unwrap_or(&self.none))
    }
}
