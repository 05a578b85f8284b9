//! `PARSE_URL`, which cuts an address as Java does: nothing is decoded or normalized.

use crate::error::Result;
use crate::functions::scalar::Param::Text;
use crate::functions::scalar::{Function, TEXT};

/// Java refuses an address whose scheme it cannot open.
const SCHEMES: [&str; 6] = ["http", "https", "ftp", "file", "jar", "mailto"];

pub(super) fn function() -> Function {
    Function::new("parse_url")
        .form(&[Text, Text, Text], TEXT, |call| {
            call.map_or_null(parse_url)
        })
        .optional(1)
}

fn parse_url<'a>((url, part, key): (&'a str, &str, Option<&str>)) -> Result<Option<&'a str>> {
    let found = part_of(url.trim(), part);
    let Some(key) = key else { return Ok(found) };
    let query = found.filter(|_| part.eq_ignore_ascii_case("QUERY"));
    let value = |pair: &'a str| pair.strip_prefix(key)?.strip_prefix('=');
    Ok(query.and_then(|query| query.split('&').find_map(value)))
}

fn part_of<'a>(url: &'a str, part: &str) -> Option<&'a str> {
    let (scheme, rest) = url.split_once(':')?;
    let scheme = SCHEMES
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(scheme))?;
    let (rest, fragment) = cut(rest, '#');
    let (authority, file) = match rest.strip_prefix("//") {
        Some(rest) => {
            let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            (Some(authority), file)
        }
        None => (None, rest),
    };
    let (path, query) = cut(file, '?');
    let (user, server) = match cut(authority.unwrap_or_default(), '@') {
        (user, Some(server)) => (Some(user), server),
        (server, None) => (None, server),
    };
    let host = match server.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        Some(_) if !server.ends_with(']') => return None,
        _ => server,
    };
    let parts = [
        ("HOST", Some(host)),
        ("PATH", Some(path)),
        ("QUERY", query),
        ("REF", fragment),
        ("PROTOCOL", Some(scheme)),
        ("FILE", Some(file)),
        ("AUTHORITY", authority),
        ("USERINFO", user),
    ];
    parts
        .into_iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(part))?
        .1
}

fn cut(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}
