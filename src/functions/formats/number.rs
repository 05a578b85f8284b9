//! Java's `DecimalFormat` patterns, with the symbols of US English.

use super::digits::Digits;
use crate::error::Result;
use crate::functions::numbers::round_half_up;
use crate::functions::scalar::{failure, quoted};

/// The text before and after the digits.
#[derive(Default, Clone, PartialEq)]
struct Affixes {
    prefix: String,
    suffix: String,
}

#[derive(Default)]
pub(super) struct NumberFormat {
    positive: Affixes,
    negative: Affixes,
    /// The power of ten that `%` or `‰` multiplies by.
    shift: i32,
    least_whole: i64,
    /// Counts only with an exponent.
    most_whole: i64,
    least_fraction: i64,
    most_fraction: i64,
    /// The digits between two commas, or 0 for no commas.
    group: i64,
    always_shows_point: bool,
    exponent_digits: Option<usize>,
    half_up: bool,
}

/// One side of a pattern's semicolon.
#[derive(Default)]
struct Subpattern {
    affixes: Affixes,
    number: String,
    shift: i32,
}

impl NumberFormat {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        Self::read(pattern).ok_or_else(|| {
            failure(format!(
                "{} is not a number format, such as '#,##0.00'",
                quoted(pattern)
            ))
        })
    }

    /// `#,##0.00` with any number of places, rounding halves away from zero.
    pub(super) fn grouped(places: usize) -> Self {
        Self {
            negative: Affixes {
                prefix: "-".to_owned(),
                suffix: String::new(),
            },
            least_whole: 1,
            least_fraction: places as i64,
            most_fraction: places as i64,
            group: 3,
            half_up: true,
            ..Self::default()
        }
    }

    fn read(pattern: &str) -> Option<Self> {
        let mut characters = pattern.chars().peekable();
        let (positive, negative) = (subpattern(&mut characters)?, subpattern(&mut characters)?);
        let (mantissa, exponent) = match positive.number.split_once('E') {
            Some((mantissa, zeros)) => (mantissa, Some(zeros)),
            None => (positive.number.as_str(), None),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = whole.replace(',', "");
        let is_ordered = |digits: &str, first, then| {
            digits
                .trim_start_matches(first)
                .chars()
                .all(|digit| digit == then)
        };
        let is_valid = is_ordered(&digits, '#', '0')
            && is_ordered(fraction, '0', '#')
            && mantissa.contains(['#', '0'])
            && !whole.ends_with(',')
            && exponent.is_none_or(|zeros| !zeros.is_empty() && is_ordered(zeros, '0', '0'));
        let zeros = |digits: &str| digits.matches('0').count() as i64;
        // Java reads `#.##` as `0.##`, and `.##` as `.0#`.
        let implied_zero =
            !mantissa.contains('0') && mantissa.contains('.') && mantissa.contains('#');
        let negative = match negative.affixes {
            own if own != Affixes::default() && own != positive.affixes => own,
            _ => Affixes {
                prefix: format!("-{}", positive.affixes.prefix),
                ..positive.affixes.clone()
            },
        };
        is_valid.then(|| Self {
            positive: positive.affixes.clone(),
            negative,
            shift: positive.shift,
            least_whole: zeros(whole) + i64::from(implied_zero && !digits.is_empty()),
            most_whole: digits.len() as i64,
            least_fraction: zeros(fraction) + i64::from(implied_zero && digits.is_empty()),
            most_fraction: fraction.len() as i64,
            group: whole
                .rsplit_once(',')
                .map_or(0, |(_, last)| last.len() as i64),
            always_shows_point: mantissa.starts_with('.') || mantissa.ends_with('.'),
            exponent_digits: exponent.map(str::len),
            half_up: false,
        })
    }

    fn affixes(&self, negative: bool) -> &Affixes {
        if negative {
            &self.negative
        } else {
            &self.positive
        }
    }

    pub(super) fn print_double(&self, value: f64, out: &mut String) {
        let value = value * 10_f64.powi(self.shift);
        if value.is_nan() {
            out.push_str("NaN");
        } else if value.is_infinite() {
            let affixes = self.affixes(value < 0.0);
            out.extend([&affixes.prefix, "∞", &affixes.suffix]);
        } else {
            self.print_shifted(Digits::of_double(value), out);
        }
    }

    pub(super) fn print(&self, mut value: Digits, out: &mut String) {
        if value.len() > 0 {
            value.point += i64::from(self.shift);
        }
        self.print_shifted(value, out);
    }

    fn print_shifted(&self, value: Digits, out: &mut String) {
        let affixes = self.affixes(value.negative);
        out.push_str(&affixes.prefix);
        match self.exponent_digits {
            Some(width) => self.print_scientific(value, width, out),
            None => {
                let kept = value.point + self.most_fraction;
                self.print_digits(
                    &value.rounded(kept, self.half_up),
                    self.least_whole,
                    self.least_fraction,
                    out,
                );
            }
        }
        out.push_str(&affixes.suffix);
    }

    fn print_digits(
        &self,
        value: &Digits,
        least_whole: i64,
        least_fraction: i64,
        out: &mut String,
    ) {
        let fraction = least_fraction.max(value.len() - value.point);
        let whole = least_whole.max(value.point).max(i64::from(fraction == 0));
        for left in (0..whole).rev() {
            out.push(value.at(value.point - 1 - left));
            if left > 0
                && self.group > 0
                && left % self.group == 0
                && self.exponent_digits.is_none()
            {
                out.push(',');
            }
        }
        if fraction > 0 || self.always_shows_point {
            out.push('.');
        }
        out.extend((0..fraction).map(|place| value.at(value.point + place)));
    }

    /// With `#` among several whole digits, the exponent is a multiple of their number.
    fn print_scientific(&self, value: Digits, width: usize, out: &mut String) {
        let mut value = value.rounded(self.most_whole + self.most_fraction, self.half_up);
        let is_engineering = self.most_whole > self.least_whole.max(1);
        let least_whole = if is_engineering { 1 } else { self.least_whole };
        let exponent = match value.len() {
            0 => 0,
            _ if is_engineering => (value.point - 1).div_euclid(self.most_whole) * self.most_whole,
            _ => value.point - least_whole,
        };
        value.point -= exponent;
        let least_fraction = self.least_whole + self.least_fraction - value.point.max(least_whole);
        self.print_digits(&value, least_whole, least_fraction.max(0), out);
        let sign = if exponent < 0 { "-" } else { "" };
        let exponent = exponent.abs().to_string();
        out.extend([
            "E",
            sign,
            &"0".repeat(width.saturating_sub(exponent.len())),
            &exponent,
        ]);
    }

    /// As in Java, reading stops where the number does. The result is rounded
    /// to the pattern's places.
    pub(super) fn parse(&self, text: &str) -> Option<f64> {
        let read = |negative| {
            let affixes = self.affixes(negative);
            let (number, rest) = self.leading_number(text.strip_prefix(&affixes.prefix)?)?;
            let matched = affixes.prefix.len() + affixes.suffix.len();
            rest.starts_with(&affixes.suffix)
                .then_some((matched, if negative { -number } else { number }))
        };
        let (_, value) = [true, false]
            .into_iter()
            .filter_map(read)
            .max_by_key(|&(matched, _)| matched)?;
        Some(round_half_up(
            value / 10_f64.powi(self.shift),
            self.most_fraction,
        ))
    }

    fn leading_number<'a>(&self, text: &'a str) -> Option<(f64, &'a str)> {
        let run = |text: &'a str, commas: bool| {
            let is_part = |next: char| next.is_ascii_digit() || (commas && next == ',');
            text.split_at(text.find(|next| !is_part(next)).unwrap_or(text.len()))
        };
        let (whole, rest) = run(text, self.group > 0);
        let (fraction, mut rest) = rest
            .strip_prefix('.')
            .map_or(("", rest), |rest| run(rest, false));
        let mut spelling: String = whole.split(',').chain([".", fraction]).collect();
        if let Some(exponent) = rest.strip_prefix('E') {
            let (sign, unsigned) = exponent.split_at(usize::from(exponent.starts_with('-')));
            if let (digits, after) = run(unsigned, false)
                && !digits.is_empty()
            {
                spelling.extend(["e", sign, digits]);
                rest = after;
            }
        }
        Some((spelling.parse().ok()?, rest))
    }
}

/// Reads up to a semicolon or the end.
fn subpattern(characters: &mut std::iter::Peekable<std::str::Chars>) -> Option<Subpattern> {
    let (mut found, mut in_quotes, mut after_number) = (Subpattern::default(), false, false);
    while let Some(character) = characters.next() {
        let has_number = !found.number.is_empty();
        let literal = match character {
            '\'' if characters.next_if_eq(&'\'').is_some() => '\'',
            '\'' => {
                in_quotes = !in_quotes;
                continue;
            }
            _ if in_quotes => character,
            ';' => break,
            '#' | '0' | ',' | '.' | 'E' if character != 'E' || (has_number && !after_number) => {
                found.number.push(character);
                continue;
            }
            '%' | '‰' if found.shift != 0 => return None,
            '%' | '‰' => {
                found.shift = if character == '%' { 2 } else { 3 };
                character
            }
            '¤' => '$',
            _ => character,
        };
        after_number = has_number;
        let Affixes { prefix, suffix } = &mut found.affixes;
        if has_number { suffix } else { prefix }.push(literal);
    }
    (!in_quotes).then_some(found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2048, ..ProptestConfig::default() })]

        #[test]
        fn fixed_places_agree_with_rust(thousandths in -99_999_999_i32..99_999_999) {
            let (value, mut text) = (f64::from(thousandths) / 1_000.0, String::new());
            NumberFormat::new("0.00").unwrap().print_double(value, &mut text);
            prop_assert_eq!(text, format!("{value:.2}"));
        }

        #[test]
        fn any_pattern_prints_something_or_is_refused(pattern in "[#0,.E;'%é-]{0,9}", value: f64) {
            if let Ok(format) = NumberFormat::new(&pattern) {
                let mut text = String::new();
                format.print_double(value, &mut text);
                prop_assert!(!text.is_empty());
                format.parse(&text);
            }
        }
    }
}
