//! Literals, with the types that Dremio gives them.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::scalar::ScalarValue;

use super::{Parser, unquote};
use crate::error::Result;
use crate::functions::operators::{TIME, TIMESTAMP, cast_array};
use crate::sql::ast::ExprKind;
use crate::sql::lexer::Kind;
use crate::sql::text::excerpt;

/// Each type's keyword, and its letters in a JDBC escape.
const TEMPORAL: [(&str, &str, DataType); 3] = [
    ("DATE", "d", DataType::Date32),
    ("TIME", "t", TIME),
    ("TIMESTAMP", "ts", TIMESTAMP),
];

impl Parser<'_> {
    pub(super) fn literal(&mut self) -> Result<Option<ExprKind>> {
        let (first, second) = (self.peek(), self.ahead(1));
        let value = match first.kind {
            Kind::Number => self.number("")?,
            Kind::Text if first.text.starts_with(['x', 'X']) => self.bytes()?,
            Kind::Text => self.string()?.into(),
            Kind::Symbol if first.is("-") && second.kind == Kind::Number => {
                self.advance();
                self.number("-")?
            }
            Kind::Symbol if first.is("{") => return self.escaped_literal(),
            Kind::Word if self.eat("NULL") => ScalarValue::Null,
            Kind::Word if self.eat_any(&["TRUE", "FALSE"]) => first.is("TRUE").into(),
            Kind::Word if self.sees_interval() => return self.interval().map(Some),
            Kind::Word if second.kind == Kind::Text => {
                match TEMPORAL.iter().find(|(name, ..)| first.is(name)) {
                    Some((name, _, data_type)) => self.temporal(name, data_type)?,
                    None => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        Ok(Some(ExprKind::Literal(value)))
    }

    fn escaped_literal(&mut self) -> Result<Option<ExprKind>> {
        let second = self.ahead(1);
        let literal = if let Some((name, _, data_type)) =
            TEMPORAL.iter().find(|(_, letters, _)| second.is(letters))
        {
            self.advance();
            ExprKind::Literal(self.temporal(name, data_type)?)
        } else if second.is("INTERVAL") {
            self.advance();
            self.interval()?
        } else {
            return Ok(None);
        };
        self.expect("}").map(|()| Some(literal))
    }

    fn temporal(&mut self, name: &str, data_type: &DataType) -> Result<ScalarValue> {
        let (at, text) = (self.advance().at, self.string()?);
        let value = ScalarValue::from(text.as_str())
            .to_array()
            .and_then(|text| Ok(cast_array(&text, data_type)?));
        let value = value
            .and_then(|value| ScalarValue::try_from_array(&value, 0))
            .ok()
            .filter(|value| !value.is_null());
        value.ok_or_else(|| self.error(at, format!("'{}' is not a valid {name}", excerpt(&text))))
    }

    fn number(&mut self, sign: &str) -> Result<ScalarValue> {
        let token = self.advance();
        let written = format!("{sign}{}", token.text);
        number(&written).ok_or_else(|| {
            self.error(
                token.at,
                format!("The number {} is out of range", excerpt(&written)),
            )
        })
    }

    fn bytes(&mut self) -> Result<ScalarValue> {
        let token = self.advance();
        let bytes = hex::decode(unquote(&token.text[1..]));
        let bytes = bytes.map_err(|_| {
            self.error(
                token.at,
                "A binary literal must be pairs of hexadecimal digits",
            )
        })?;
        Ok(ScalarValue::Binary(Some(bytes)))
    }

    /// Pieces of text on successive lines are one string.
    pub(super) fn string(&mut self) -> Result<String> {
        let token = self.peek();
        let (Kind::Text, Some(opening)) = (token.kind, token.text.find('\'')) else {
            return Err(self.expected("text in single quotes"));
        };
        let mut text = unquote(&self.advance().text[opening..]);
        while self.peek().kind == Kind::Text
            && self.peek().text.starts_with('\'')
            && self.text.sql[self.end()..self.at()].contains('\n')
        {
            text += &unquote(self.advance().text);
        }
        if !token.text.starts_with(['u', 'U']) {
            return Ok(text);
        }
        let escape = self.after("UESCAPE", |parser| parser.nested(Self::string))?;
        let escape = escape
            .and_then(|escape| escape.chars().next())
            .unwrap_or('\\');
        unescape(&text, escape).ok_or_else(|| {
            self.error(
                token.at,
                "A Unicode escape must be 4 hexadecimal digits, or + and 6",
            )
        })
    }
}

/// The narrowest of INTEGER, BIGINT and DECIMAL that holds a number. With an
/// exponent, or a fraction too long for a DECIMAL, it is a DOUBLE.
fn number(written: &str) -> Option<ScalarValue> {
    if let Ok(whole) = written.parse::<i64>() {
        return Some(i32::try_from(whole).map_or(whole.into(), ScalarValue::from));
    }
    let (whole, fraction) = written.split_once('.').unwrap_or((written, ""));
    let precision = whole.trim_start_matches(['-', '0']).len() + fraction.len();
    if precision <= DECIMAL128_MAX_PRECISION.into()
        && let Ok(digits) = format!("{whole}{fraction}").parse()
    {
        return Some(ScalarValue::Decimal128(
            Some(digits),
            precision.max(1) as u8,
            fraction.len() as i8,
        ));
    }
    let approximate = written
        .parse::<f64>()
        .ok()
        .filter(|value| value.is_finite());
    approximate
        .filter(|_| written.contains(['.', 'e', 'E']))
        .map(ScalarValue::from)
}

/// Reads the escapes of `U&'...'`, which may be surrogate pairs.
fn unescape(text: &str, escape: char) -> Option<String> {
    let mut units = Vec::new();
    let mut rest = text;
    while let Some((plain, escaped)) = rest.split_once(escape) {
        units.extend(plain.encode_utf16());
        if let Some(after) = escaped.strip_prefix(escape) {
            units.extend_from_slice(escape.encode_utf16(&mut [0; 2]));
            rest = after;
        } else if let Some(long) = escaped.strip_prefix('+') {
            let character = char::from_u32(u32::from_str_radix(long.get(..6)?, 16).ok()?)?;
            units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
            rest = &long[6..];
        } else {
            units.push(u16::from_str_radix(escaped.get(..4)?, 16).ok()?);
            rest = &escaped[4..];
        }
    }
    units.extend(rest.encode_utf16());
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_takes_the_narrowest_type() {
        let decimal = |digits, precision, scale| {
            Some(ScalarValue::Decimal128(Some(digits), precision, scale))
        };
        let cases = [
            ("-2147483648", Some(i32::MIN.into())),
            ("2147483648", Some(2_147_483_648_i64.into())),
            ("9223372036854775808", decimal(1 << 63, 19, 0)),
            ("2.50", decimal(250, 3, 2)),
            ("-0.05", decimal(-5, 2, 2)),
            ("0.", decimal(0, 1, 0)),
            ("1.5e3", Some(1500.0.into())),
            ("1e999", None),
            (&"9".repeat(39), None),
        ];
        for (written, expected) in cases {
            assert_eq!(number(written), expected, "{written}");
        }
    }
}
