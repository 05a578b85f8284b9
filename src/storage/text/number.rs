//! Numbers in text, and the narrowest type that loses none of their digits.

use std::borrow::Cow;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};

use crate::config::DecimalMark;

/// Any decimal of this many digits survives a DOUBLE.
const DOUBLE_DIGITS: usize = f64::DIGITS as usize;
/// The most that programs print of a DOUBLE in exponent form.
const PRINTED_DOUBLE_DIGITS: usize = 19;

impl DecimalMark {
    /// `text` in ASCII, with a leading minus, a decimal point and no marks
    /// between its thousands.
    pub(super) fn plain(self, text: &str) -> Option<Cow<'_, str>> {
        let debit = debit(text);
        let (mark, thousands) = match self {
            Self::Point
                if debit.is_none() && text.bytes().all(|it| it != b',' && it.is_ascii()) =>
            {
                return Some(text.into());
            }
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        let sign = debit.map(|_| '-').into_iter();
        let text: String = sign
            .chain(debit.unwrap_or(text).chars().map(ascii))
            .collect();
        let (whole, fraction) = text.split_at(text.find(mark).unwrap_or(text.len()));
        let (sign, whole) = whole.split_at(usize::from(whole.starts_with('-')));
        let groups: Vec<_> = whole.split([thousands, '\u{a0}', '\u{202f}']).collect();
        if let [first, rest @ ..] = &groups[..]
            && !rest.is_empty()
        {
            let is_grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && rest.iter().all(|group| group.len() == 3);
            is_grouped.then_some(())?;
        }
        let fraction = fraction.replacen(mark, ".", 1);
        Some([sign, &groups.concat(), &fraction].concat().into())
    }
}

/// The amount of `(7.25)` or `7.25-`. A bare `(7)` is as likely a footnote.
pub(super) fn debit(text: &str) -> Option<&str> {
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
    let amount = text.strip_suffix('-').or_else(bracketed)?;
    amount.contains(['.', ',']).then_some(amount)
}

/// Undoes the minus sign of typesetters and the full-width forms of East Asia.
fn ascii(character: char) -> char {
    const FULL_WIDTH_OFFSET: u32 = '！' as u32 - '!' as u32;
    match character {
        '−' => '-',
        '，'..='９' => char::from((character as u32 - FULL_WIDTH_OFFSET) as u8),
        other => other,
    }
}

/// A finite number, as it is written.
pub(super) struct Literal<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: Option<i16>,
}

impl<'a> Literal<'a> {
    /// `007` and `+49` are codes, not numbers.
    pub fn parse(text: &'a str) -> Option<Self> {
        let digits =
            |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let unsigned = text.strip_prefix('-');
        let (whole, rest) = digits(unsigned.unwrap_or(text));
        let (fraction, rest) = match rest.strip_prefix('.') {
            Some(rest) => Some(digits(rest)).filter(|(fraction, _)| !fraction.is_empty())?,
            None => ("", rest),
        };
        let exponent = match rest {
            "" => None,
            _ => Some(rest.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
        let is_padded = whole.len() > 1 && whole.starts_with('0');
        (!is_padded && whole.len() + fraction.len() > 0).then_some(Self {
            is_negative: unsigned.is_some(),
            whole,
            fraction,
            exponent,
        })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    fn shift(&self) -> i64 {
        self.exponent.unwrap_or(0).into()
    }

    /// The value times ten to the `scale`, if that is a whole number that fits.
    pub fn scaled(&self, scale: i8) -> Option<i128> {
        let value = self.digits().try_fold(0_i128, |value, digit| {
            value.checked_mul(10)?.checked_add((digit - b'0').into())
        })?;
        let zeros = i64::from(scale) + self.shift() - self.fraction.len() as i64;
        let value = value.checked_mul(10_i128.checked_pow(zeros.try_into().ok()?)?)?;
        Some(if self.is_negative { -value } else { value })
    }

    /// Whether the nearest DOUBLE prints as the same digits.
    fn survives_double(&self, text: &str) -> bool {
        if self.exponent.is_none() && self.whole.len() + self.fraction.len() <= DOUBLE_DIGITS {
            return true;
        }
        let digits = [self.whole, self.fraction].concat();
        let digits = digits.trim_matches('0');
        let value = text.parse::<f64>().unwrap_or(f64::NAN).abs();
        if digits.is_empty() || !value.is_finite() || value == 0.0 {
            return digits.is_empty();
        }
        if self.exponent.is_some() {
            return digits.len() <= PRINTED_DOUBLE_DIGITS;
        }
        let printed = format!("{value:e}");
        let printed = printed.bytes().take_while(|byte| *byte != b'e');
        printed.filter(u8::is_ascii_digit).eq(digits.bytes())
    }
}

/// What it takes to hold every number of a column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Digits {
    whole: i64,
    scale: i64,
    /// Whether some value could be nothing but a number, unlike `Nan` or `(1.2)`.
    is_certain: bool,
    has_non_finite: bool,
    has_fraction: bool,
    exceeds_bigint: bool,
    exceeds_double: bool,
}

impl Digits {
    pub fn of(text: &str) -> Option<Self> {
        let Some(literal) = Literal::parse(text) else {
            let word = text.trim_start_matches(['-', '+']);
            let is_word = word.starts_with(['i', 'I', 'n', 'N']) && text.parse::<f64>().is_ok();
            return is_word.then(|| Self {
                has_non_finite: true,
                has_fraction: true,
                ..Self::default()
            });
        };
        let has_fraction = !literal.fraction.is_empty() || literal.exponent.is_some();
        let is_long = literal.whole.len() > i64::MAX.ilog10() as usize;
        Some(Self {
            whole: literal.whole.len() as i64 + literal.shift(),
            scale: literal.fraction.len() as i64 - literal.shift(),
            is_certain: true,
            has_non_finite: false,
            has_fraction,
            exceeds_bigint: is_long && text.parse::<i64>().is_err(),
            exceeds_double: !literal.survives_double(text),
        })
    }

    pub fn uncertain(self) -> Self {
        Self {
            is_certain: false,
            ..self
        }
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            is_certain: self.is_certain || other.is_certain,
            has_non_finite: self.has_non_finite || other.has_non_finite,
            has_fraction: self.has_fraction || other.has_fraction,
            exceeds_bigint: self.exceeds_bigint || other.exceeds_bigint,
            exceeds_double: self.exceeds_double || other.exceeds_double,
        }
    }

    /// Text, where no numeric type will do.
    pub fn data_type(self) -> DataType {
        let scale = self.scale.max(0);
        let precision = self.whole.max(0) + scale;
        if !self.is_certain {
            DataType::Utf8View
        } else if !self.has_fraction && !self.exceeds_bigint {
            DataType::Int64
        } else if self.has_fraction && !self.exceeds_double {
            DataType::Float64
        } else if !self.has_non_finite && precision <= DECIMAL128_MAX_PRECISION.into() {
            DataType::Decimal128(precision as u8, scale as i8)
        } else {
            DataType::Utf8View
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_gets_the_type_that_keeps_its_digits() {
        use DataType::*;
        let cases: &[(&[&str], Option<DataType>)] = &[
            (&["1", "-9223372036854775808"], Some(Int64)),
            (&["9223372036854775808"], Some(Decimal128(19, 0))),
            (
                &["1", "0.30000000000000004", "1e-300", "NaN"],
                Some(Float64),
            ),
            (&["0.5", "9007199254740993"], Some(Decimal128(17, 1))),
            (&["99999999999999.99"], Some(Decimal128(16, 2))),
            (&["1e999"], Some(Utf8View)),
            (&["Nan", "inf"], Some(Utf8View)),
            (&["007"], None),
            (&["+49"], None),
            (&["1."], None),
            (&["-"], None),
        ];
        for (texts, expected) in cases {
            let digits: Option<Vec<_>> = texts.iter().map(|text| Digits::of(text)).collect();
            let digits = digits.and_then(|all| all.into_iter().reduce(Digits::union));
            assert_eq!(&digits.map(Digits::data_type), expected, "{texts:?}");
        }
    }

    #[test]
    fn local_spellings_become_plain() {
        let cases = [
            (DecimalMark::Point, "-1,234,567.5", Some("-1234567.5")),
            (DecimalMark::Comma, "1.234,5", Some("1234.5")),
            (DecimalMark::Comma, "1\u{a0}234", Some("1234")),
            (DecimalMark::Point, "(1,200)", Some("-1200")),
            (DecimalMark::Comma, "7,25-", Some("-7.25")),
            (DecimalMark::Point, "−１２．５", Some("-12.5")),
            (DecimalMark::Point, "12,5", None),
            (DecimalMark::Comma, "0.125", None),
        ];
        for (mark, text, expected) in cases {
            assert_eq!(mark.plain(text).as_deref(), expected, "{text}");
        }
    }
}
