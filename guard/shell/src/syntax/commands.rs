//! Lists, pipelines, simple commands and redirections.

use std::rc::Rc;

use super::{
    Command, Kind, Link, List, Parser, Part, PendingDocument, Pipeline, Redirect, Word,
    assigned_name,
};

impl<'a> Parser<'a> {
    /// Stops before whatever closes a construct.
    pub(super) fn list(&mut self) -> List<'a> {
        self.nested(|parser| {
            let mut list = List::new();
            let mut link = Link::Always;
            loop {
                parser.skip_lines();
                if parser.is_at_list_end() {
                    if link != Link::Always {
                        parser.fail();
                    }
                    return list;
                }
                let mut pipeline = Pipeline {
                    link,
                    commands: parser.pipeline(),
                    in_background: false,
                };
                link = if parser.eat("&&") {
                    Link::OnSuccess
                } else if parser.eat("||") {
                    Link::OnFailure
                } else {
                    pipeline.in_background = parser.eat("&");
                    let is_ended = pipeline.in_background
                        || parser.peek() == Some(b'\n')
                        || parser.is_at_list_end();
                    if !is_ended && !parser.eat(";") {
                        parser.fail();
                    }
                    Link::Always
                };
                list.push(pipeline);
            }
        })
    }

    fn is_at_list_end(&self) -> bool {
        match self.peek() {
            None | Some(b')') => true,
            Some(b';') => matches!(self.ahead(1), Some(b';' | b'&')),
            _ => matches!(
                self.keyword(),
                "then" | "elif" | "else" | "fi" | "do" | "done" | "esac" | "}"
            ),
        }
    }

    fn pipeline(&mut self) -> Vec<Command<'a>> {
        let mut commands = Vec::new();
        loop {
            self.skip_prefixes();
            commands.push(self.command());
            if self.rest().starts_with("||") || !(self.eat("|&") || self.eat("|")) {
                return commands;
            }
            self.skip_lines();
        }
    }

    fn skip_prefixes(&mut self) {
        loop {
            let start = self.at;
            match self.keyword() {
                keyword @ ("!" | "coproc" | "time") => self.at += keyword.len(),
                _ => return,
            }
            self.skip_blanks();
            if self.eat_keyword("-p") {
                self.skip_blanks();
            }
            // With other options it is the program of that name.
            if self.source[start..].starts_with("time")
                && (self.peek() == Some(b'-') || self.is_at_list_end())
            {
                self.at = start;
                return;
            }
        }
    }

    pub(super) fn command(&mut self) -> Command<'a> {
        let Some(kind) = self.compound() else {
            return self.simple();
        };
        let mut redirects = Vec::new();
        self.skip_blanks();
        while self.redirect(&mut redirects) {
            self.skip_blanks();
        }
        Command { kind, redirects }
    }

    fn simple(&mut self) -> Command<'a> {
        let mut assignments = Vec::new();
        let mut words = Vec::<Word>::new();
        let mut redirects = Vec::new();
        let start = self.at;
        loop {
            if !self.redirect(&mut redirects) {
                let Some(word) = self.word() else { break };
                let is_assignment = words.is_empty() && assigned_name(word.raw).is_some();
                if is_assignment {
                    assignments.push(word)
                } else {
                    words.push(word)
                }
            }
            self.skip_blanks();
        }
        if let [name] = &words[..]
            && self.peek() == Some(b'(')
        {
            return Command {
                kind: self.function(name.raw),
                redirects,
            };
        }
        if self.at == start {
            self.fail();
        }
        Command {
            kind: Kind::Simple { assignments, words },
            redirects,
        }
    }

    /// False if there is none here.
    fn redirect(&mut self, redirects: &mut Vec<Redirect<'a>>) -> bool {
        let rest = self.rest();
        let descriptor = match rest.strip_prefix('{').map(super::leading_name) {
            Some(name) if rest[name.len() + 1..].starts_with('}') => &rest[..name.len() + 2],
            _ => &rest[..rest.bytes().take_while(u8::is_ascii_digit).count()],
        };
        let rest = &rest[descriptor.len()..];
        if !rest.starts_with(['<', '>', '&']) || rest.starts_with("<(") || rest.starts_with(">(") {
            return false;
        }
        let operators = [
            "<<<", "<<-", "<<", "<&", "<>", "<", "&>>", "&>", ">>", ">&", ">|", ">",
        ];
        let Some(operator) = operators
            .into_iter()
            .find(|operator| rest.starts_with(operator))
        else {
            return false;
        };
        self.at += descriptor.len() + operator.len();
        self.skip_blanks();
        let Some(target) = self.word() else {
            self.fail();
            return true;
        };
        let is_descriptor = target
            .raw
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'-');
        redirects.push(match operator {
            "<&" | ">&" if is_descriptor => return true,
            "<<<" => Redirect::HereString(target),
            "<<" | "<<-" => self.document(&target, operator == "<<-"),
            "<" | "<&" => Redirect::Read(target),
            _ => Redirect::Write {
                target,
                appends: matches!(operator, ">>" | "&>>" | "<>"),
                takes_output: matches!(descriptor, "" | "1"),
            },
        });
        true
    }

    fn document(&mut self, delimiter: &Word<'a>, strips_tabs: bool) -> Redirect<'a> {
        let literal = |part: &Part| match part {
            Part::Bare(text) => Some(text.to_string()),
            Part::Quoted(text) => Some(text.to_string()),
            _ => None,
        };
        let unquoted = delimiter
            .parts
            .as_ref()
            .and_then(|parts| parts.iter().map(literal).collect());
        let body = Rc::default();
        self.documents.push(PendingDocument {
            delimiter: unquoted.unwrap_or_else(|| delimiter.raw.replace(['\'', '"', '\\'], "")),
            is_literal: delimiter
                .raw
                .replace("\\\n", "")
                .contains(['\'', '"', '\\']),
            strips_tabs,
            body: Rc::clone(&body),
        });
        Redirect::HereDocument(body)
    }

    pub(super) fn document_body(&mut self, document: PendingDocument<'a>) {
        let start = self.at;
        let mut end = self.at;
        let mut after = self.source.len();
        while end < self.source.len() {
            let line = first_line(&self.source[end..], !document.is_literal);
            let joined = if document.is_literal {
                line.into()
            } else {
                line.replace("\\\n", "")
            };
            let content = if document.strips_tabs {
                joined.trim_start_matches('\t')
            } else {
                &joined
            };
            // Inside a substitution, bash also accepts the closing parenthesis right after the delimiter.
            if let Some(rest) = content.strip_prefix(&document.delimiter)
                && (rest.trim_end_matches(['\r', '\n']).is_empty()
                    || rest.starts_with(')') && line.ends_with(rest))
            {
                after = end + line.len() - if rest.starts_with(')') { rest.len() } else { 0 };
                break;
            }
            end += line.len();
        }
        let raw = &self.source[start..end];
        let mut parts = Vec::new();
        if document.is_literal {
            parts.push(Part::Quoted(raw.into()));
        } else {
            self.up_to(end, |parser| parser.expandable(None, &mut parts));
        }
        self.at = after;
        let _ = document.body.set(Word {
            raw,
            start,
            parts: Some(parts),
        });
    }
}

/// With its line feed. Where lines can be continued, a backslash escapes one.
fn first_line(text: &str, continues: bool) -> &str {
    let mut is_escaped = false;
    let end = text.bytes().position(|byte| {
        let ends = byte == b'\n' && !is_escaped;
        is_escaped = continues && byte == b'\\' && !is_escaped;
        ends
    });
    &text[..end.map_or(text.len(), |at| at + 1)]
}
