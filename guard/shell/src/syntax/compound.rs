//! Commands that hold other commands.

use super::{Kind, List, Parser, Word};

impl<'a> Parser<'a> {
    pub(super) fn compound(&mut self) -> Option<Kind<'a>> {
        if let Some(word) = self.arithmetic_word() {
            return Some(Kind::Branches {
                words: vec![word],
                lists: Vec::new(),
            });
        }
        if self.eat("(") {
            let list = self.list();
            self.expect(")");
            return Some(Kind::Subshell(list));
        }
        let keyword = self.keyword();
        let parse: fn(&mut Self) -> Kind<'a> = match keyword {
            "{" => |parser| Kind::Group(parser.list_until("}")),
            "if" => Self::conditional,
            "while" | "until" => |parser| Kind::Branches {
                words: Vec::new(),
                lists: vec![parser.list(), parser.loop_body()],
            },
            "for" | "select" => Self::iteration,
            "case" => Self::cases,
            "[[" => Self::test,
            "function" => |parser| {
                let name = parser.required_word().map_or("", |word| word.raw);
                parser.function(name)
            },
            _ => return None,
        };
        self.at += keyword.len();
        Some(parse(self))
    }

    /// From after the name.
    pub(super) fn function(&mut self, name: &'a str) -> Kind<'a> {
        if self.eat("(") {
            self.skip_blanks();
            self.expect(")");
        }
        self.skip_lines();
        let start = self.at;
        self.nested(|parser| drop(parser.command()));
        Kind::Function {
            name,
            body: Word {
                raw: &self.source[start..self.at],
                start,
                parts: None,
            },
        }
    }

    fn list_until(&mut self, keyword: &str) -> List<'a> {
        let list = self.list();
        self.require(keyword);
        list
    }

    fn require(&mut self, keyword: &str) {
        self.skip_lines();
        if !self.eat_keyword(keyword) {
            self.fail();
        }
    }

    fn required_word(&mut self) -> Option<Word<'a>> {
        self.skip_blanks();
        let word = self.word();
        if word.is_none() {
            self.fail();
        }
        self.skip_blanks();
        word
    }

    fn conditional(&mut self) -> Kind<'a> {
        let mut lists = vec![self.list_until("then"), self.list()];
        while self.eat_keyword("elif") {
            lists.extend([self.list_until("then"), self.list()]);
        }
        if self.eat_keyword("else") {
            lists.push(self.list());
        }
        self.require("fi");
        Kind::Branches {
            words: Vec::new(),
            lists,
        }
    }

    fn loop_body(&mut self) -> List<'a> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines();
        if self.eat_keyword("{") {
            return self.list_until("}");
        }
        self.require("do");
        self.list_until("done")
    }

    fn iteration(&mut self) -> Kind<'a> {
        self.skip_blanks();
        if let Some(word) = self.arithmetic_word() {
            return Kind::Branches {
                words: vec![word],
                lists: vec![self.loop_body()],
            };
        }
        let name = self.required_word().map_or("", |word| word.raw);
        self.skip_lines();
        let mut words = None;
        if self.eat_keyword("in") {
            let listed = words.insert(Vec::new());
            self.skip_blanks();
            while let Some(word) = self.word() {
                listed.push(word);
                self.skip_blanks();
            }
        }
        Kind::For {
            name,
            words,
            body: self.loop_body(),
        }
    }

    fn cases(&mut self) -> Kind<'a> {
        let mut words = Vec::from_iter(self.required_word());
        let mut lists = Vec::new();
        self.require("in");
        loop {
            self.skip_lines();
            if self.eat_keyword("esac") {
                break;
            }
            self.eat("(");
            words.extend(self.required_word());
            while self.eat("|") {
                words.extend(self.required_word());
            }
            self.expect(")");
            lists.push(self.list());
            if !(self.eat(";;&") || self.eat(";;") || self.eat(";&")) {
                self.require("esac");
                break;
            }
        }
        Kind::Branches { words, lists }
    }

    fn test(&mut self) -> Kind<'a> {
        let mut words = Vec::new();
        loop {
            self.skip_lines();
            if self.eat_keyword("]]") {
                break;
            }
            match self.word() {
                Some(word) => words.push(word),
                None if matches!(self.peek(), None | Some(b';')) => break self.fail(),
                None => self.at += 1,
            }
        }
        Kind::Branches {
            words,
            lists: Vec::new(),
        }
    }

    fn arithmetic_word(&mut self) -> Option<Word<'a>> {
        let start = self.at;
        let part = self.arithmetic()?;
        Some(Word {
            raw: &self.source[start..self.at],
            start,
            parts: Some(vec![part]),
        })
    }
}
