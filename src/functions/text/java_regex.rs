//! Java's regular expressions, translated for `fancy_regex`.
//!
//! A pattern runs in linear time unless it looks around or refers back. Those
//! that do are stopped after a fixed amount of backtracking.

use std::ops::Range;

use fancy_regex::{Captures, RegexBuilder};

use crate::error::{Error, ErrorKind, Result};
use crate::functions::scalar::{Compiler, failure, quoted};

const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_BACKTRACKING: usize = 1_000_000;

const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

/// Patterns that test text. Their dot matches a line break.
pub(super) static MATCHING: Compiler<Regex> = Compiler::new(|source| Regex::new(source, true));
/// Patterns that cut or replace text. Their dot stops at a line break.
pub(super) static EDITING: Compiler<Regex> = Compiler::new(|source| Regex::new(source, false));

pub(super) struct Regex {
    compiled: fancy_regex::Regex,
    /// The user's pattern, quoted for messages.
    shown: String,
}

impl Regex {
    fn new(source: &str, dot_matches_all: bool) -> Result<Self> {
        let shown = quoted(source);
        let compiled = RegexBuilder::new(&translate(source, dot_matches_all))
            .delegate_size_limit(MAX_COMPILED_BYTES)
            .backtrack_limit(MAX_BACKTRACKING)
            .build()
            .map_err(|error| {
                let cause = match error {
                    // Its position is one in the translated pattern.
                    fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
                    other => other.to_string(),
                };
                failure(format!(
                    "Cannot use the regular expression {shown}: {cause}"
                ))
            })?;
        Ok(Self { compiled, shown })
    }

    pub(super) fn is_match(&self, text: &str) -> Result<bool> {
        self.compiled.is_match(text).map_err(|_| self.too_costly())
    }

    pub(super) fn groups<'t>(
        &self,
        text: &'t str,
        from: usize,
    ) -> Result<Option<Captures<'t, str>>> {
        self.compiled
            .captures_from_pos(text, from)
            .map_err(|_| self.too_costly())
    }

    /// The number of the group with this name or number.
    pub(super) fn group(&self, name: &str) -> Option<usize> {
        match name.parse() {
            Ok(number) => (number < self.compiled.captures_len()).then_some(number),
            Err(_) => self
                .compiled
                .capture_names()
                .position(|own| own == Some(name)),
        }
    }

    /// As in Java, an empty match may directly follow another match.
    pub(super) fn matches<'a>(
        &'a self,
        text: &'a str,
    ) -> impl Iterator<Item = Result<Range<usize>>> {
        let mut from = Some(0);
        std::iter::from_fn(move || {
            let found = match self.compiled.find_from_pos(text, from.take()?) {
                Ok(found) => found?.range(),
                Err(_) => return Some(Err(self.too_costly())),
            };
            from = match found.is_empty() {
                true => text[found.end..]
                    .chars()
                    .next()
                    .map(|next| found.end + next.len_utf8()),
                false => Some(found.end),
            };
            Some(Ok(found))
        })
    }

    fn too_costly(&self) -> Error {
        ErrorKind::Resource.error(format!(
            "The regular expression {} backtracks over the limit of {MAX_BACKTRACKING} times on one value",
            self.shown
        ))
    }
}

/// The flags that change how a pattern is translated.
#[derive(Clone, Copy, Default)]
struct Flags {
    dot_matches_all: bool,
    multiline: bool,
    ignore_case: bool,
    unicode_case: bool,
    unicode_classes: bool,
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    flags: Flags,
    /// The flags to restore at the end of each open group.
    outer: Vec<Flags>,
    class_depth: usize,
}

/// A pattern that Java would refuse is left for the compiler to refuse.
fn translate(source: &str, dot_matches_all: bool) -> String {
    let mut translator = Translator {
        rest: source,
        out: String::new(),
        flags: Flags {
            dot_matches_all,
            ..Flags::default()
        },
        outer: Vec::new(),
        class_depth: 0,
    };
    while let Some(character) = translator.next() {
        translator.symbol(character);
    }
    translator.out
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn take_while(&mut self, most: usize, wanted: fn(u8) -> bool) -> &'a str {
        let length = self
            .rest
            .bytes()
            .take(most)
            .take_while(|&byte| wanted(byte))
            .count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn take(&mut self, prefix: char) -> bool {
        self.rest.starts_with(prefix) && self.next().is_some()
    }

    fn symbol(&mut self, character: char) {
        match (character, self.class_depth) {
            ('\\', _) => self.escape(),
            ('[', _) => {
                self.class_depth += 1;
                self.out.push('[');
                if self.take('^') {
                    self.out.push('^');
                }
                if self.take(']') {
                    self.literal(']');
                }
            }
            (']', 1..) => {
                self.class_depth -= 1;
                self.out.push(']');
            }
            // Java has no `[:alpha:]`, `~~` or `--` in a class.
            (':', 1..) if self.out.ends_with('[') => self.out.push_str("::"),
            ('~', 1..) => self.literal('~'),
            ('-', 1..) if self.out.ends_with('-') => self.literal('-'),
            ('(', 0) => self.group(),
            (')', 0) => {
                self.flags = self.outer.pop().unwrap_or(self.flags);
                self.out.push(')');
            }
            ('.', 0) if self.flags.dot_matches_all => self.out.push_str("(?s:.)"),
            ('.', 0) => self.class(LINE_ENDS, true),
            ('$', 0) if self.flags.multiline => self.out.push_str(r"(?=[\r\n]|\z)"),
            ('$', 0) => self.end_of_last_line(),
            _ if !character.is_ascii() => self.literal(character),
            _ => self.out.push(character),
        }
    }

    fn end_of_last_line(&mut self) {
        self.out.push_str(r"(?=\r?\n?\z)");
    }

    fn literal(&mut self, character: char) {
        let Flags {
            ignore_case,
            unicode_case,
            unicode_classes,
            ..
        } = self.flags;
        // Unless told otherwise, Java ignores the case of ASCII letters only.
        let keeps_case = ignore_case && !(unicode_case || unicode_classes || character.is_ascii());
        let code = u32::from(character);
        self.out
            .push_str(&match keeps_case && self.class_depth == 0 {
                true => format!(r"(?-i:\x{{{code:X}}})"),
                false => format!(r"\x{{{code:X}}}"),
            });
    }

    fn class(&mut self, members: &str, negated: bool) {
        self.out
            .extend(["[", if negated { "^" } else { "" }, members, "]"]);
    }

    fn group(&mut self) {
        let (start, before) = (self.rest, self.flags);
        let letters = match self.take('?') {
            true => self.take_while(usize::MAX, |byte| b"idmsuxU-".contains(&byte)),
            false => "",
        };
        let end = self
            .next()
            .filter(|end| !letters.is_empty() && matches!(end, ':' | ')'));
        let Some(end) = end else {
            self.rest = start;
            self.outer.push(before);
            return self.out.push('(');
        };
        let (mut on, mut passed) = (true, String::new());
        for letter in letters.chars() {
            match letter {
                '-' => on = false,
                's' => self.flags.dot_matches_all = on,
                'm' => self.flags.multiline = on,
                'i' => self.flags.ignore_case = on,
                'u' => self.flags.unicode_case = on,
                'U' => self.flags.unicode_classes = on,
                _ => {}
            }
            passed.extend("imx-".contains(letter).then_some(letter));
        }
        let passed = passed.trim_end_matches('-');
        if end == ':' {
            self.outer.push(before);
        }
        if end == ':' || !passed.is_empty() {
            self.out.push_str(&format!("(?{passed}{end}"));
        }
    }

    fn escape(&mut self) {
        let Some(letter) = self.next() else {
            return self.out.push('\\');
        };
        let (negated, is_ascii_only) = (letter.is_ascii_uppercase(), !self.flags.unicode_classes);
        match letter {
            'Q' => {
                let (text, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                self.rest = rest;
                text.chars().for_each(|character| self.literal(character));
            }
            'd' | 'D' if is_ascii_only => self.class("0-9", negated),
            'w' | 'W' if is_ascii_only => self.class("0-9A-Za-z_", negated),
            's' | 'S' if is_ascii_only => self.class(r"\x20\t-\r", negated),
            'h' | 'H' => self.class(r"\t\p{Zs}\x{180E}", negated),
            'v' | 'V' => self.class(&format!(r"\x0B\f{LINE_ENDS}"), negated),
            'R' => self.out.push_str(&format!(r"(?:\r\n|[\x0B\f{LINE_ENDS}])")),
            'Z' => self.end_of_last_line(),
            'p' | 'P' if self.rest.starts_with('{') => self.property(letter),
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) {
                    3
                } else {
                    2
                };
                let digits = self.take_while(most, |byte| (b'0'..b'8').contains(&byte));
                self.literal(u8::from_str_radix(digits, 8).unwrap_or(0).into());
            }
            'c' if self.rest.starts_with(|next: char| next.is_ascii()) => {
                let control = self.next().map_or(0, |next| next as u8 ^ 0x40);
                self.literal(control.into());
            }
            _ if letter.is_ascii_alphanumeric() => self.out.extend(['\\', letter]),
            _ => self.literal(letter),
        }
    }

    fn property(&mut self, letter: char) {
        #[rustfmt::skip]
        const POSIX: [&str; 13] = [
            "Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print",
            "Punct", "Space", "Upper", "XDigit",
        ];
        let (name, rest) = self.rest[1..].split_once('}').unwrap_or_default();
        self.rest = rest;
        if POSIX.contains(&name) && !self.flags.unicode_classes {
            return self.class(&format!("[:{}:]", name.to_lowercase()), letter == 'P');
        }
        let name = name.strip_prefix("Is").unwrap_or(name);
        self.out.push_str(&format!(r"\{letter}{{{name}}}"));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_pattern_compiles_or_is_refused(source in r"[\\()\[\]{}?:^$.*QEpPc0ix\-é]{0,12}") {
            if let Ok(regex) = Regex::new(&source, false) {
                prop_assert!(regex.matches("é(x)\n").count() <= 6);
            }
        }

        #[test]
        fn quoted_text_matches_itself(text in r"[ -DF-~é\n]{0,12}") {
            let regex = Regex::new(&format!(r"\A\Q{text}\E\z"), false).unwrap();
            prop_assert!(regex.is_match(&text).unwrap());
        }
    }
}
