//! A command's words as options and operands, for a program whose options are only partly known.

use serde::Deserialize;

use crate::program::Program;
use crate::value::Value;

/// How a program reads its options.
#[derive(Clone, Debug, Default)]
pub struct Syntax<'a> {
    /// Lists of the options that take a value.
    pub values: Vec<&'a str>,
    pub style: Style,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Style {
    /// `-ab` is `-a -b`.
    #[default]
    Usual,
    /// Also, `--rec` is `--recursive`.
    Abbreviated,
    /// Also, the first word is options even without a dash.
    Tar,
    /// `-ab` is one option, and the same as `--ab`.
    OneDash,
}

pub struct Flag<'a> {
    /// Without dashes.
    pub name: &'a str,
    pub is_long: bool,
    /// The word that holds its value, if it has one, and that value.
    pub value: Option<(&'a Value, &'a str)>,
    /// The word after a flag that is not known to take a value.
    pub next: Option<&'a Value>,
    /// It comes right after such a flag, and may be its value.
    pub is_doubtful: bool,
}

pub struct Operand<'a> {
    pub word: &'a Value,
    pub index: usize,
    pub is_doubtful: bool,
}

pub struct Arguments<'a> {
    pub flags: Vec<Flag<'a>>,
    pub operands: Vec<Operand<'a>>,
    /// The index of `--`.
    pub separator: Option<usize>,
    style: Style,
}

impl<'a> Syntax<'a> {
    pub(crate) fn add(&mut self, program: &'a Program) {
        if !program.values.is_empty()
            && !self
                .values
                .iter()
                .any(|known| std::ptr::eq(*known, &*program.values))
        {
            self.values.push(&program.values);
        }
        if program.style > self.style {
            self.style = program.style;
        }
    }

    fn takes_value(&self, name: &str, is_long: bool) -> bool {
        let is_it =
            |option: &str| option.trim_start_matches('-') == name && (option.len() > 2) == is_long;
        self.values
            .iter()
            .any(|list| list.contains(name) && list.split_ascii_whitespace().any(is_it))
    }
}

impl<'a> Arguments<'a> {
    /// `words` are those after the program's name.
    pub fn read(words: &'a [Value], syntax: &Syntax) -> Self {
        let mut read = Self {
            flags: Vec::new(),
            operands: Vec::new(),
            separator: None,
            style: syntax.style,
        };
        let mut index = 0;
        let mut is_doubtful = false;
        while let Some(word) = words.get(index) {
            let is_flag = word.text.len() > 1 && word.text.starts_with('-')
                || index == 0 && syntax.style == Style::Tar;
            index += 1;
            if read.separator.is_some() || !is_flag {
                read.operands.push(Operand {
                    word,
                    index: index - 1,
                    is_doubtful,
                });
                is_doubtful = false;
            } else if word.text == "--" {
                read.separator = Some(index - 1);
                is_doubtful = false;
            } else {
                index += read.flags_of(word, &words[index..], syntax, is_doubtful);
                is_doubtful = read.flags.last().is_some_and(|flag| flag.value.is_none());
            }
        }
        read
    }

    /// Returns how many of the `following` words are values.
    fn flags_of(
        &mut self,
        word: &'a Value,
        following: &'a [Value],
        syntax: &Syntax,
        is_doubtful: bool,
    ) -> usize {
        let text = word.text.trim_start_matches('-');
        let mut taken = 0;
        let mut take = || {
            let word = following.get(taken)?;
            taken += 1;
            Some((word, word.text.as_str()))
        };
        let next = following.first();
        let is_number = text.starts_with(|first: char| first.is_ascii_digit())
            && text.bytes().all(|byte| byte.is_ascii_digit());
        if word.text.starts_with("--") || syntax.style == Style::OneDash || is_number {
            let (name, mut value) = match text.split_once('=') {
                Some((name, value)) => (name, Some((word, value))),
                None => (text, None),
            };
            let is_long = name.len() > 1;
            if value.is_none() && syntax.takes_value(name, is_long) {
                value = take();
            }
            self.flags.push(Flag {
                name,
                is_long,
                value,
                next,
                is_doubtful,
            });
            return taken;
        }
        for (at, letter) in text
            .char_indices()
            .take_while(|(_, letter)| letter.is_ascii_alphanumeric())
        {
            let (name, rest) = text[at..].split_at(letter.len_utf8());
            let has_value = syntax.takes_value(name, false) || rest.starts_with('=');
            let is_attached = has_value && !rest.is_empty() && word.text.starts_with('-');
            let value = if is_attached {
                Some((word, rest.trim_start_matches('=')))
            } else if has_value {
                take()
            } else {
                None
            };
            self.flags.push(Flag {
                name,
                is_long: false,
                value,
                next: if rest.is_empty() { next } else { None },
                is_doubtful,
            });
            if is_attached {
                break;
            }
        }
        taken
    }

    /// The flags that are one of `names`, which are written like `-f|--force`.
    pub fn named(&self, names: &str) -> impl Iterator<Item = &Flag<'a>> {
        self.flags.iter().filter(move |flag| {
            names.contains(flag.name) && names.split('|').any(|name| self.is(flag, name))
        })
    }

    fn is(&self, flag: &Flag, written: &str) -> bool {
        let name = written.trim_start_matches('-');
        if flag.is_long != (name.len() > 1) {
            return false;
        }
        let Some(rest) = name.strip_prefix(flag.name) else {
            return false;
        };
        // `--force` is an option of its own, and not short for `--force-with-lease`.
        rest.is_empty()
            || matches!(self.style, Style::Abbreviated | Style::Tar) && !rest.contains('-')
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = (&'a Value, &'a str)> {
        self.named(names).filter_map(|flag| {
            flag.value
                .or(flag.next.map(|next| (next, next.text.as_str())))
        })
    }

    /// The program only describes itself, or what it would do.
    pub fn is_help_or_dry_run(&self, has_short_help: bool) -> bool {
        let is_final =
            |flag: &Flag| flag.value.is_none() && flag.next.is_none() && !flag.is_doubtful;
        has_short_help && matches!(&self.flags[..], [only] if only.name == "h" && is_final(only))
            || self.flags.iter().any(|flag| match (flag.name, flag.value) {
                ("help", None) => !flag.is_doubtful,
                ("dry-run" | "dryrun", value) => {
                    value.is_none_or(|(_, text)| matches!(text, "true" | "client" | "server"))
                }
                _ => false,
            })
    }
}
