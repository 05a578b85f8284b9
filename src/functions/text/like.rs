//! LIKE, ILIKE and SIMILAR TO. Dremio has no escape character unless one is
//! named; the engine's is always a backslash.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Datum, Scalar, StringViewArray};
use arrow::compute::kernels::comparison;
use arrow::datatypes::DataType::Boolean;
use arrow::error::ArrowError;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, Like, lit};
use datafusion::scalar::ScalarValue;

use super::java_regex::MATCHING;
use crate::error::{Error, Result};
use crate::functions::scalar::Param::Text;
use crate::functions::scalar::{Call, Function, failure, literal_text, quoted};

pub(super) fn functions() -> Vec<Function> {
    let like = |name, ignore_case| {
        Function::new(name)
            .form(&[Text, Text, Text], Boolean, move |call| {
                compare(call, ignore_case)
            })
            .optional(1)
            .rewrite(move |args, info| as_operator(args, info, ignore_case))
    };
    vec![
        like("like", false).also(&["col_like"]),
        like("ilike", true),
        Function::new("similar_to")
            .also(&["similar"])
            .form(&[Text, Text, Text], Boolean, similar_to)
            .optional(1),
    ]
}

/// The engine's operator prunes files by a pattern's prefix.
fn as_operator(args: &[Expr], info: &SimplifyContext, ignore_case: bool) -> Option<Expr> {
    let text_type = info
        .get_data_type(&args[0])
        .ok()
        .filter(|own| own.is_string())?;
    let escape = match args.get(2) {
        Some(escape) => Some(literal_text(escape)?),
        None => None,
    };
    let pattern = with_backslashes(literal_text(&args[1])?, escape).ok()?;
    let pattern = lit(ScalarValue::from(pattern).cast_to(&text_type).ok()?);
    let like = Like::new(
        false,
        Box::new(args[0].clone()),
        Box::new(pattern),
        None,
        ignore_case,
    );
    Some(Expr::Like(like))
}

fn compare(call: &Call, ignore_case: bool) -> Result<ArrayRef> {
    type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;
    let kernel: Kernel = if ignore_case {
        comparison::ilike
    } else {
        comparison::like
    };
    let (pattern, escape) = (
        call.column::<&str>(1),
        call.args().get(2).map(|_| call.column::<&str>(2)),
    );
    let translated = |row| {
        let escape = escape
            .as_ref()
            .map_or(Some(None), |escape| escape(row).map(Some));
        pattern(row)
            .zip(escape)
            .map(|(pattern, escape)| with_backslashes(pattern, escape))
            .transpose()
    };
    let count = call.args()[1..]
        .iter()
        .map(|arg| arg.len())
        .max()
        .unwrap_or(1);
    let patterns: StringViewArray = (0..count).map(translated).collect::<Result<_>>()?;
    let datum = |column: ArrayRef| -> Box<dyn Datum> {
        match column.len() {
            1 => Box::new(Scalar::new(column)),
            _ => Box::new(column),
        }
    };
    let (text, patterns) = (datum(Arc::clone(call.arg(0))), datum(Arc::new(patterns)));
    Ok(Arc::new(kernel(&*text, &*patterns)?))
}

fn with_backslashes(pattern: &str, escape: Option<&str>) -> Result<String> {
    let mut out = String::with_capacity(pattern.len());
    for symbol in symbols(pattern, escape, "%_")? {
        match symbol? {
            Symbol::Plain('\\') | Symbol::Escaped('\\') => out.push_str("\\\\"),
            Symbol::Escaped(wildcard @ ('%' | '_')) => out.extend(['\\', wildcard]),
            Symbol::Plain(other) | Symbol::Escaped(other) => out.push(other),
        }
    }
    Ok(out)
}

enum Symbol {
    Plain(char),
    Escaped(char),
}

/// The escape character may stand only before itself and one of `special`.
fn symbols<'a>(
    pattern: &'a str,
    escape: Option<&str>,
    special: &'a str,
) -> Result<impl Iterator<Item = Result<Symbol>> + use<'a>> {
    let single = |text: &str| {
        let complaint = |_| failure(format!("The escape {} is not one character", quoted(text)));
        text.parse::<char>().map_err(complaint)
    };
    let (escape, mut characters) = (escape.map(single).transpose()?, pattern.chars());
    Ok(std::iter::from_fn(move || {
        let character = characters.next()?;
        if Some(character) != escape {
            return Some(Ok(Symbol::Plain(character)));
        }
        let next = characters
            .next()
            .filter(|&next| next == character || special.contains(next));
        Some(
            next.map(Symbol::Escaped)
                .ok_or_else(|| misplaced_escape(pattern, special)),
        )
    }))
}

fn misplaced_escape(pattern: &str, special: &str) -> Error {
    failure(format!(
        "In the pattern {}, the escape character must stand before itself or one of {special}",
        quoted(pattern)
    ))
}

fn similar_to(call: &Call) -> Result<ArrayRef> {
    let mut latest = None;
    call.map(|(text, pattern, escape): (&str, &str, Option<&str>)| {
        let regex = match latest.take() {
            Some((source, regex)) if source == (pattern, escape) => regex,
            _ => MATCHING.get(&similar_as_regex(pattern, escape)?)?,
        };
        latest.insert(((pattern, escape), regex)).1.is_match(text)
    })
}

fn similar_as_regex(pattern: &str, escape: Option<&str>) -> Result<String> {
    const CLASSES: [(&str, &str); 7] = [
        ("ALPHA", r"\p{Alpha}"),
        ("UPPER", r"\p{Upper}"),
        ("LOWER", r"\p{Lower}"),
        ("DIGIT", r"\d"),
        ("SPACE", " "),
        ("WHITESPACE", r"\s"),
        ("ALNUM", r"\p{Alnum}"),
    ];
    let (mut out, mut depth) = (String::new(), 0_usize);
    for symbol in symbols(pattern, escape, "[]()|^-+*_%?{}")? {
        match symbol? {
            Symbol::Plain('%') if depth == 0 => out.push_str(".*"),
            Symbol::Plain('_') if depth == 0 => out.push('.'),
            Symbol::Escaped(literal) | Symbol::Plain(literal @ ('\\' | '$')) => {
                out.extend((!literal.is_alphanumeric()).then_some('\\'));
                out.push(literal);
            }
            Symbol::Plain(other) => {
                depth =
                    (depth + usize::from(other == '[')).saturating_sub(usize::from(other == ']'));
                out.push(other);
            }
        }
    }
    for (name, class) in CLASSES {
        for name in [name.to_owned(), name.to_lowercase()] {
            out = out.replace(&format!("[:{name}:]"), &format!("[{class}]"));
        }
    }
    Ok(format!(r"\A(?:{out})\z"))
}
