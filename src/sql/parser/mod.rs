//! Reads Dremio's grammar, by recursive descent and without backtracking.
//!
//! It knows no catalog and no function. This file is the cursor over the tokens
//! that the other files share.

mod call;
mod expr;
mod interval;
mod literal;
mod query;
mod statement;
mod table;
mod types;

use std::fmt::Display;

use super::ast::{Expr, Name, Query, References, Statement};
use super::lexer::{Kind, Lexer, Token};
use super::limits::{MAX_DEPTH, MAX_NAME_CHARS, MAX_STATEMENT_BYTES, MAX_TOKENS};
use super::text::{Text, excerpt};
use crate::error::{Error, ErrorKind, Result};
use crate::names::Quoting;

/// The words that must be quoted to be names. After a dot or `AS`, any word is a name.
pub const KEYWORDS: &[&str] = &[
    "ALL",
    "AND",
    "AS",
    "BETWEEN",
    "BY",
    "CASE",
    "CROSS",
    "DISTINCT",
    "ELSE",
    "END",
    "ESCAPE",
    "EXCEPT",
    "FALSE",
    "FETCH",
    "FOR",
    "FROM",
    "FULL",
    "GROUP",
    "HAVING",
    "ILIKE",
    "IN",
    "INNER",
    "INTERSECT",
    "INTO",
    "IS",
    "JOIN",
    "LATERAL",
    "LEFT",
    "LIKE",
    "LIMIT",
    "MINUS",
    "NATURAL",
    "NOT",
    "NULL",
    "OFFSET",
    "ON",
    "OR",
    "ORDER",
    "OUTER",
    "OVER",
    "QUALIFY",
    "RIGHT",
    "SELECT",
    "TABLE",
    "TABLESAMPLE",
    "THEN",
    "TRUE",
    "UNION",
    "USING",
    "VALUES",
    "WHEN",
    "WHERE",
    "WINDOW",
    "WITH",
];

pub(super) fn statement(text: Text, quoting: Quoting) -> Result<(Statement, References)> {
    Parser::new(text, quoting)?.whole(Parser::statement)
}

pub(super) fn query(text: Text, quoting: Quoting) -> Result<(Query, References)> {
    Parser::new(text, quoting)?.whole(Parser::query)
}

struct Parser<'a> {
    text: Text<'a>,
    quoting: Quoting,
    /// The last is [`Kind::End`].
    tokens: Vec<Token<'a>>,
    /// For each opening bracket, the index of the one that closes it.
    closers: Vec<usize>,
    next: usize,
    depth: usize,
    /// The deepest level of the expression being read. An operator pushes all
    /// that came before it one level down.
    deepest: usize,
    references: References,
    /// The `WITH` queries that can be named here, innermost last.
    visible_with: Vec<usize>,
}

impl<'a> Parser<'a> {
    fn new(text: Text<'a>, quoting: Quoting) -> Result<Self> {
        if text.sql.len() > MAX_STATEMENT_BYTES {
            let message = format!("The statement is longer than {MAX_STATEMENT_BYTES} bytes");
            return Err(ErrorKind::Validation.error(message));
        }
        let mut tokens: Vec<_> = Lexer::new(text.sql, quoting).take(MAX_TOKENS + 1).collect();
        if tokens.len() > MAX_TOKENS {
            let message =
                format!("The statement has more than {MAX_TOKENS} words, values and symbols");
            return Err(ErrorKind::Validation.error(message));
        }
        let at = tokens.last().map_or(0, |last| last.end());
        tokens.push(Token {
            kind: Kind::End,
            text: "",
            at,
        });
        Ok(Self {
            text,
            quoting,
            closers: match_brackets(text, &tokens)?,
            tokens,
            next: 0,
            depth: 0,
            deepest: 0,
            references: References::default(),
            visible_with: Vec::new(),
        })
    }

    fn whole<T>(mut self, read: fn(&mut Self) -> Result<T>) -> Result<(T, References)> {
        let whole = read(&mut self)?;
        let mut ended = false;
        while self.eat(";") {
            ended = true;
        }
        match self.peek().kind {
            Kind::End => Ok((whole, self.references)),
            _ if ended => Err(self.error(self.at(), "Only one statement can be run at a time")),
            _ => Err(self.expected("the end of the statement")),
        }
    }

    fn token(&self, index: usize) -> Token<'a> {
        self.tokens[index.min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    fn ahead(&self, count: usize) -> Token<'a> {
        self.token(self.next + count)
    }

    fn at(&self) -> usize {
        self.peek().at
    }

    /// Where the last token that was read ends.
    fn end(&self) -> usize {
        self.token(self.next.saturating_sub(1)).end()
    }

    fn advance(&mut self) -> Token<'a> {
        self.next += 1;
        self.token(self.next - 1)
    }

    /// `phrase` is keywords or symbols, with a space between them.
    fn sees(&self, phrase: &str) -> bool {
        phrase
            .split(' ')
            .enumerate()
            .all(|(count, word)| self.ahead(count).is(word))
    }

    fn eat(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            self.next += phrase.split(' ').count();
        }
        seen
    }

    fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    /// The meaning of the first phrase that comes next.
    fn choose<T: Clone>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices
            .iter()
            .find(|(phrase, _)| self.eat(phrase))
            .map(|(_, meaning)| meaning.clone())
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        match phrase.split(' ').find(|word| !self.eat(word)) {
            Some(missing) if missing.starts_with(char::is_alphabetic) => {
                Err(self.expected(missing))
            }
            Some(missing) => Err(self.expected(format_args!("\"{missing}\""))),
            None => Ok(()),
        }
    }

    /// Reads what follows `phrase`, if that comes next.
    fn after<T>(
        &mut self,
        phrase: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(phrase).then(|| read(self)).transpose()
    }

    fn separated<T>(
        &mut self,
        separator: &str,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![read(self)?];
        while self.eat(separator) {
            items.push(read(self)?);
        }
        Ok(items)
    }

    fn list<T>(&mut self, read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let (at, items) = (self.at(), self.separated(",", read)?);
        self.text.check_length(items.len(), at).map(|()| items)
    }

    /// A list that may be of any length.
    fn values(&mut self) -> Result<Vec<Expr>> {
        self.separated(",", Self::expr)
    }

    fn bracketed<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inner = read(self)?;
        self.expect(")")?;
        Ok(inner)
    }

    fn bracketed_list<T>(&mut self, read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.bracketed(|parser| parser.list(read))
    }

    /// Reads one level further down.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let around = std::mem::replace(&mut self.deepest, self.depth);
        self.depth += 1;
        self.deepen()?;
        let inner = read(self)?;
        self.depth -= 1;
        self.deepest = self.deepest.max(around);
        Ok(inner)
    }

    fn deepen(&mut self) -> Result<()> {
        self.deepest += 1;
        if self.deepest > MAX_DEPTH {
            return Err(self.text.too_deep(self.at()));
        }
        Ok(())
    }

    fn sees_name(&self) -> bool {
        let token = self.peek();
        token.kind == Kind::Quoted || (token.kind == Kind::Word && !token.is_any(KEYWORDS))
    }

    fn name(&mut self) -> Result<Name> {
        if !self.sees_name() {
            return Err(self.expected("a name"));
        }
        self.any_name()
    }

    /// A name where even a keyword can only be one.
    fn any_name(&mut self) -> Result<Name> {
        let Token { kind, text, at } = self.peek();
        let opening = self.quoting.opening();
        let text = match kind {
            Kind::Word => text.to_owned(),
            Kind::Quoted if text.starts_with(opening) => unquote(text),
            Kind::Quoted => {
                let message = format!(
                    "This connection quotes names with {opening} and text with ', but found {}",
                    excerpt(text)
                );
                return Err(self.error(at, message));
            }
            _ => return Err(self.expected("a name")),
        };
        if text.is_empty() || text.chars().count() > MAX_NAME_CHARS {
            return Err(self.error(
                at,
                format!("A name must have 1 to {MAX_NAME_CHARS} characters"),
            ));
        }
        self.advance();
        Ok(Name { text, at })
    }

    /// Stops before `.*`.
    fn path(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.name()?.text];
        while !self.sees(". *") && self.eat(".") {
            parts.push(self.any_name()?.text);
            if parts.len() > MAX_DEPTH {
                return Err(self.text.too_deep(self.at()));
            }
        }
        Ok(parts)
    }

    fn error(&self, at: usize, message: impl Display) -> Error {
        self.text.error(ErrorKind::Parse, at, message)
    }

    fn unsupported(&self, at: usize, what: impl Display) -> Error {
        self.text.error(
            ErrorKind::Unsupported,
            at,
            format_args!("{what} is not supported"),
        )
    }

    /// Fails by name if one of `phrases` comes next.
    fn refuse(&self, phrases: &[&str]) -> Result<()> {
        match phrases.iter().find(|phrase| self.sees(phrase)) {
            Some(phrase) => Err(self.unsupported(self.at(), phrase)),
            None => Ok(()),
        }
    }

    fn expected(&self, what: impl Display) -> Error {
        let Token { kind, text, at } = self.peek();
        let message = match kind {
            Kind::End => format!("Expected {what}, but the statement ended"),
            Kind::Unclosed => format!(
                "The quote or comment that begins {} is never closed",
                excerpt(text)
            ),
            Kind::Text | Kind::Quoted => format!("Expected {what}, but found {}", excerpt(text)),
            _ if text == "@" || (kind == Kind::Number && text.starts_with('.')) => {
                format!(
                    "Expected {what}, but found \"{}\". A name that begins with a digit or @ needs quotes",
                    excerpt(text)
                )
            }
            _ => format!("Expected {what}, but found \"{}\"", excerpt(text)),
        };
        self.error(at, message)
    }
}

fn match_brackets(text: Text, tokens: &[Token]) -> Result<Vec<usize>> {
    let mut closers = vec![tokens.len(); tokens.len()];
    let mut open = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token.text {
            "(" if open.len() == MAX_DEPTH => return Err(text.too_deep(token.at)),
            "(" => open.push(index),
            ")" => open
                .pop()
                .into_iter()
                .for_each(|opening| closers[opening] = index),
            _ => {}
        }
    }
    Ok(closers)
}

/// What stands between two quotes, in which a doubled closing quote is one.
fn unquote(quoted: &str) -> String {
    let (body, closing) = quoted[1..].split_at(quoted.len() - 2);
    body.replace(&closing.repeat(2), closing)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: [&str; 32] = [
        "(", ")", ",", ".", "*", "-", "[", "]", "{", "}", "?", "'", "\"", "`", "/*", "1", "1.5e",
        "a", "é", "'1-2'", "U&'\\", "X'", "DATE", "INTERVAL", "DAY", "TO", "CAST(", "{fn", "JOIN",
        "UNNEST", "PIVOT", " ",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_or_refused_with_its_place(
            start in prop::sample::select(&["SELECT ", "SELECT 1 FROM ", "CREATE TABLE ", "ALTER ", "SET ", ""][..]),
            pieces in prop::collection::vec(prop::sample::select([&PIECES[..], KEYWORDS].concat()), 0..10),
            separator in prop::sample::select(&["", " "][..]),
            quoting in prop::sample::select(&[Quoting::DoubleQuote, Quoting::BackTick, Quoting::Bracket][..]),
        ) {
            let sql = format!("{start}{}", pieces.join(separator));
            if let Err(error) = statement(Text { sql: &sql, view: None }, quoting) {
                prop_assert!(error.message.contains("(line 1, column "), "{sql}: {error}");
            }
        }
    }
}
