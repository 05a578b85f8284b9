//! Cuts SQL into tokens, and a script into statements. It never fails: what it
//! cannot read becomes a token for the parser to refuse.

use crate::names::Quoting;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// A name in quotes of any kind.
    Quoted,
    /// A string, with its prefix if it has one: `X'0A'`.
    Text,
    Number,
    Symbol,
    /// A string, name or comment that runs to the end of the input.
    Unclosed,
    End,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub at: usize,
}

impl Token<'_> {
    /// Whether this is the given keyword or symbol.
    pub fn is(self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn end(self) -> usize {
        self.at + self.text.len()
    }
}

const PAIRS: [&str; 7] = ["<=", ">=", "<>", "!=", "||", "=>", "::"];
const TEXT_PREFIXES: [&str; 7] = ["X", "N", "U&", "_UTF8", "_UTF16", "_LATIN1", "_ISO-8859-1"];

pub(super) struct Lexer<'a> {
    sql: &'a str,
    at: usize,
    quoting: Quoting,
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a str, quoting: Quoting) -> Self {
        Self {
            sql,
            at: 0,
            quoting,
        }
    }

    fn skip_blanks(&mut self) {
        loop {
            let rest = self.sql[self.at..]
                .trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            self.at = self.sql.len() - rest.len();
            if rest.starts_with("--") || rest.starts_with("//") {
                self.at += rest.find(['\n', '\r']).unwrap_or(rest.len());
            } else if let Some(length) = rest.strip_prefix("/*").and_then(|body| body.find("*/")) {
                self.at += length + "/**/".len();
            } else {
                return;
            }
        }
    }

    /// Where brackets quote names, `a[0]`, `a['k']` and `ARRAY[` still index and build lists.
    fn bracket_opens_name(&self) -> bool {
        let (before, after) = (&self.sql[..self.at], &self.sql[self.at + 1..]);
        let indexes = before.ends_with(|c| is_word_part(c) || c == ']' || c == ')')
            && after.starts_with(|c: char| c.is_ascii_digit() || c == '\'');
        self.quoting == Quoting::Bracket && !indexes
    }

    fn measure(&self, rest: &str, first: char) -> (Kind, usize) {
        let quoted = |kind, opening: usize, closing| match quoted_length(&rest[opening..], closing)
        {
            Some(length) => (kind, opening + length),
            None => (Kind::Unclosed, rest.len()),
        };
        let starts_text = |prefix: &&&str| {
            rest.as_bytes().get(prefix.len()) == Some(&b'\'')
                && rest[..prefix.len()].eq_ignore_ascii_case(prefix)
        };
        match first {
            '\'' => quoted(Kind::Text, 1, '\''),
            '"' | '`' => quoted(Kind::Quoted, 1, first),
            '[' if self.bracket_opens_name() => quoted(Kind::Quoted, 1, ']'),
            '/' if rest.starts_with("/*") => (Kind::Unclosed, rest.len()),
            '0'..='9' => (Kind::Number, number_length(rest)),
            '.' if digits(&rest[1..]) > 0 => (Kind::Number, number_length(rest)),
            _ if is_word_part(first) => match TEXT_PREFIXES.iter().find(starts_text) {
                Some(prefix) => quoted(Kind::Text, prefix.len() + 1, '\''),
                None => (
                    Kind::Word,
                    rest.find(|c| !is_word_part(c)).unwrap_or(rest.len()),
                ),
            },
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => (Kind::Symbol, 2),
            _ => (Kind::Symbol, first.len_utf8()),
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        let (at, rest) = (self.at, &self.sql[self.at..]);
        let (kind, length) = self.measure(rest, rest.chars().next()?);
        self.at += length;
        Some(Token {
            kind,
            text: &rest[..length],
            at,
        })
    }
}

fn is_word_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_' || character == '$'
}

/// The length up to and including the first `closing` that is not doubled.
fn quoted_length(body: &str, closing: char) -> Option<usize> {
    let mut length = 0;
    loop {
        length += body[length..].find(closing)? + 1;
        if !body[length..].starts_with(closing) {
            return Some(length);
        }
        length += 1;
    }
}

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn number_length(text: &str) -> usize {
    let mut length = digits(text);
    if let Some(fraction) = text[length..].strip_prefix('.') {
        length += 1 + digits(fraction);
    }
    if let Some(signed) = text[length..].strip_prefix(['e', 'E']) {
        let exponent = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        if digits(exponent) > 0 {
            length = text.len() - exponent.len() + digits(exponent);
        }
    }
    length
}

/// Cuts a script at the semicolons that end its statements. Returns the whole
/// statements, and what follows the last of them unless that is only comments.
pub fn split_script(script: &str) -> (Vec<&str>, Option<&str>) {
    let mut statements = Vec::new();
    let mut start = None;
    for token in Lexer::new(script, Quoting::default()) {
        if token.is(";") {
            statements.extend(start.take().map(|start| script[start..token.at].trim_end()));
        } else {
            start.get_or_insert(token.at);
        }
    }
    (statements, start.map(|start| &script[start..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_keep_their_spelling() {
        let sql = "a.\"b\"\"c\"<>.5e-3 -- note\n x'0A'/* ; */1e é$1 'it''s";
        let texts: Vec<_> = Lexer::new(sql, Quoting::DoubleQuote)
            .map(|token| token.text)
            .collect();
        assert_eq!(
            texts,
            [
                "a",
                ".",
                "\"b\"\"c\"",
                "<>",
                ".5e-3",
                "x'0A'",
                "1",
                "e",
                "é$1",
                "'it''s"
            ]
        );
    }

    #[test]
    fn scripts_are_cut_only_at_bare_semicolons() {
        let cases: [(&str, &[&str], Option<&str>); 6] = [
            ("a; b ;", &["a", "b"], None),
            (";; -- only; a comment", &[], None),
            ("a ';' \";\" `;`; b", &["a ';' \";\" `;`"], Some("b")),
            ("a /* ; */ b; /* c */", &["a /* ; */ b"], None),
            ("a; 'open;\n", &["a"], Some("'open;\n")),
            ("a; /* open;", &["a"], Some("/* open;")),
        ];
        for (script, statements, rest) in cases {
            assert_eq!(
                split_script(script),
                (statements.to_vec(), rest),
                "{script}"
            );
        }
    }
}
