//! Dremio's rules for names: matched ignoring case, shown as typed, and
//! grouped into paths of any depth.

use std::collections::HashSet;

use regex::{Regex, RegexBuilder};

use crate::error::{ErrorKind, Result};

/// The form in which names are compared.
pub fn fold(name: &str) -> String {
    name.to_lowercase()
}

pub fn same(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        return left.eq_ignore_ascii_case(right);
    }
    fold(left) == fold(right)
}

/// Makes names distinct, ignoring case, by appending a counter: `k`, `k0`.
pub fn make_unique(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut taken = HashSet::new();
    let mut next_suffix = std::collections::HashMap::<String, usize>::new();
    names
        .into_iter()
        .map(|name| {
            let mut candidate = name.clone();
            while !taken.insert(fold(&candidate)) {
                let suffix = next_suffix.entry(fold(&name)).or_default();
                candidate = format!("{name}{suffix}");
                *suffix += 1;
            }
            candidate
        })
        .collect()
}

/// The candidate that `misspelt` was most likely meant to be.
pub fn nearest<'a>(
    misspelt: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let misspelt = fold(misspelt);
    candidates
        .into_iter()
        .map(|name| {
            let likeness = strsim::normalized_damerau_levenshtein(&misspelt, &fold(name));
            (likeness, name)
        })
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, name)| name)
}

/// Splits `a."b.c".d` into its parts. Empty parts are dropped.
pub fn split_path(dotted: &str) -> Vec<String> {
    let mut quoted = false;
    dotted
        .split(|character| {
            quoted ^= character == '"';
            character == '.' && !quoted
        })
        .map(
            |part| match part.strip_prefix('"').and_then(|p| p.strip_suffix('"')) {
                Some(inner) => inner.replace("\"\"", "\""),
                None => part.to_owned(),
            },
        )
        .filter(|part| !part.is_empty())
        .collect()
}

/// Writes a path as SQL, quoting the parts that need it.
pub fn display_path(path: &[String]) -> String {
    let parts = path.iter().map(|part| {
        let plain = part.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && part.chars().all(|c| c.is_alphanumeric() || c == '_');
        if plain {
            part.clone()
        } else {
            format!("\"{}\"", part.replace('"', "\"\""))
        }
    });
    parts.collect::<Vec<_>>().join(".")
}

/// The character that quotes identifiers on a connection.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Quoting {
    #[default]
    DoubleQuote,
    BackTick,
    Bracket,
}

impl Quoting {
    /// Reads Dremio's spelling (`BACK_TICK`) or Drill's (the character itself).
    pub fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_uppercase().as_str() {
            "DOUBLE_QUOTE" | "\"" => Some(Self::DoubleQuote),
            "BACK_TICK" | "`" => Some(Self::BackTick),
            "BRACKET" | "[" => Some(Self::Bracket),
            _ => None,
        }
    }

    pub fn opening(self) -> char {
        match self {
            Self::DoubleQuote => '"',
            Self::BackTick => '`',
            Self::Bracket => '[',
        }
    }
}

/// A LIKE pattern over whole names, ignoring case. The default matches all.
#[derive(Debug, Clone, Default)]
pub struct NamePattern {
    regex: Option<Regex>,
    /// The characters before the first `%`, with `None` for each `_`.
    head: Vec<Option<char>>,
    /// Whether there is no `%`.
    is_closed: bool,
}

impl NamePattern {
    /// `escape` makes the character after it literal.
    pub fn like(pattern: &str, escape: char) -> Result<Self> {
        if pattern == "%" {
            return Ok(Self::default());
        }
        let (mut source, mut head, mut is_closed) = (String::from("^"), Vec::new(), true);
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            let literal = match character {
                _ if character == escape => Some(characters.next().unwrap_or(escape)),
                '%' => {
                    source += ".*";
                    is_closed = false;
                    continue;
                }
                '_' => None,
                _ => Some(character),
            };
            source += &literal.map_or(".".to_owned(), |it| regex::escape(&it.to_string()));
            head.extend(is_closed.then_some(literal));
        }
        source.push('$');
        RegexBuilder::new(&source)
            .case_insensitive(true)
            .dot_matches_new_line(true)
            .build()
            .map(|regex| Self {
                regex: Some(regex),
                head,
                is_closed,
            })
            .map_err(|_| ErrorKind::Validation.error("The name pattern is too long"))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.regex.as_ref().is_none_or(|regex| regex.is_match(name))
    }

    /// False only if no name that starts with `prefix` matches.
    pub fn admits_prefix(&self, prefix: &str) -> bool {
        let differ = |a: char, b: char| a.is_ascii() && b.is_ascii() && !a.eq_ignore_ascii_case(&b);
        let mut pairs = self.head.iter().zip(prefix.chars());
        (!self.is_closed || prefix.chars().count() <= self.head.len())
            && !pairs.any(|(wanted, found)| wanted.is_some_and(|wanted| differ(wanted, found)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_names_get_a_counter() {
        let names = ["Key", "key", "key0", "KEY"].map(String::from);
        assert_eq!(make_unique(names), ["Key", "key0", "key00", "KEY1"]);
    }

    #[test]
    fn a_displayed_path_splits_into_its_parts() {
        let path = ["lake", "eu.west", "a\"b", "2024"].map(String::from);
        assert_eq!(display_path(&path), r#"lake."eu.west"."a""b"."2024""#);
        assert_eq!(split_path(&display_path(&path)), path);
        assert_eq!(split_path(".a..b"), ["a", "b"]);
    }

    #[test]
    fn patterns_match_whole_names_ignoring_case() {
        let cases = [
            ("la%", "LAKE", true),
            ("la", "lake", false),
            ("l_ke", "lake", true),
            (r"l\_ke", "lake", false),
            (r"l\_ke", "l_ke", true),
            ("a.c", "abc", false),
            ("", "", true),
            ("", "a", false),
        ];
        for (pattern, name, expected) in cases {
            let matched = NamePattern::like(pattern, '\\').unwrap().matches(name);
            assert_eq!(matched, expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn a_prefix_is_ruled_out_by_its_start_or_its_length() {
        let cases = [
            ("lake", "LAKE", true),
            ("lake", "lake.", false),
            ("l_ke.eu", "lake.", true),
            ("la%", "lake.eu.", true),
            ("la%", "pond", false),
            ("%eu", "pond.", true),
        ];
        for (pattern, prefix, expected) in cases {
            let admitted = NamePattern::like(pattern, '\\')
                .unwrap()
                .admits_prefix(prefix);
            assert_eq!(admitted, expected, "{pattern} on {prefix}");
        }
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(nearest("ordres", ["Orders", "nation"]), Some("Orders"));
        assert_eq!(nearest("zzz", ["orders"]), None);
    }
}
