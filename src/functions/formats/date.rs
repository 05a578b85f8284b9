//! Prints and parses moments by a date format, under Joda's rules.

use chrono::{Datelike, NaiveDate, Utc};

use super::date_pattern::{self, DAY_FROM_SUNDAY, Token};
use crate::error::{ErrorKind, Result};
use crate::functions::calendar::{MONTHS, WEEKDAYS, Zone, date_of, moment_of};
use crate::functions::operators::DAY_MILLIS;

pub(super) struct DateFormat {
    tokens: Vec<Token>,
    can_parse: bool,
    /// The first of the hundred years that two digits can stand for.
    first_short_year: i64,
}

impl DateFormat {
    pub(super) fn dremio(format: &str) -> Result<Self> {
        date_pattern::dremio(format).map(Self::new)
    }

    pub(super) fn joda(format: &str) -> Result<Self> {
        date_pattern::joda(format).map(Self::new)
    }

    fn new(tokens: Vec<Token>) -> Self {
        Self {
            can_parse: names_one_moment(&tokens),
            tokens,
            first_short_year: i64::from(Utc::now().year()) - 80,
        }
    }

    pub(super) fn print(&self, millis: i64, out: &mut String) -> Result<()> {
        let (date, clock) = (date_of(millis)?, millis.rem_euclid(DAY_MILLIS));
        for token in &self.tokens {
            match *token {
                Token::Literal(ref text) => out.push_str(text),
                Token::Field(letter, count) => print_field(letter, count, date, clock, out),
            }
        }
        Ok(())
    }

    /// `None` for text that does not match.
    pub(super) fn parse(&self, text: &str) -> Result<Option<i64>> {
        if !self.can_parse {
            let message = "A format for reading dates cannot hold a week, a century, two ways to give the \
                day or the hour, or a weekday or an era without a year and a day";
            return Err(ErrorKind::Unsupported.error(message));
        }
        Ok(self.read(text).and_then(Fields::moment))
    }

    fn read(&self, text: &str) -> Option<Fields> {
        let (mut input, mut fields) = (Input(text), Fields::default());
        for (index, token) in self.tokens.iter().enumerate() {
            let (letter, count) = match *token {
                Token::Field(letter, count) => (letter, count),
                Token::Literal(ref text) => {
                    input.word(text)?;
                    continue;
                }
            };
            let mut number = |usual: usize| input.number(count.max(usual)).map(|(value, _)| value);
            match letter {
                'y' | 'Y' => {
                    let is_crowded = self.tokens.get(index + 1).is_some_and(is_numeric);
                    fields.year = Some(self.year(&mut input, count, is_crowded)?);
                }
                'M' if count >= 3 => fields.month = Some(input.name(&MONTHS)? + 1),
                'M' => fields.month = Some(number(2)?),
                'd' => fields.day = Some(number(2)?),
                'D' => fields.day_of_year = Some(number(3)?),
                'E' => fields.weekday = Some(input.name(&WEEKDAYS)?),
                'e' => fields.weekday = Some(within(number(1)?, 1, 7)? - 1),
                DAY_FROM_SUNDAY => fields.weekday = Some((within(number(1)?, 1, 7)? + 5) % 7),
                'H' => fields.hour = Some(number(2)?),
                'k' => fields.hour = Some(within(number(2)?, 1, 24)? % 24),
                'h' => fields.hour_of_half = within(number(2)?, 1, 12)? % 12,
                'K' => fields.hour_of_half = within(number(2)?, 0, 11)?,
                'a' => fields.half = input.name(&["AM", "PM"])?,
                'G' => fields.before_christ = input.name(&["AD", "BC"])? == 1,
                'm' => fields.minute = number(2)?,
                's' => fields.second = number(2)?,
                'S' => {
                    let (fraction, digits) = input.number(count.min(15))?;
                    fields.milli = fraction * 1_000 / 10_i64.pow(digits);
                }
                'Z' if count < 3 => fields.zone = Some(input.offset()?),
                _ => fields.zone = Some(input.zone()?),
            }
        }
        input.0.is_empty().then_some(fields)
    }

    /// A year takes all the digits that it finds, unless a number follows it.
    fn year(&self, input: &mut Input, count: usize, is_crowded: bool) -> Option<i64> {
        let sign = if !is_crowded && input.word("-").is_some() {
            -1
        } else {
            1
        };
        let (year, digits) = input.number(if is_crowded { count } else { 9 })?;
        if (count, digits, sign) == (2, 2, 1) {
            return Some(self.first_short_year + (year - self.first_short_year).rem_euclid(100));
        }
        Some(year * sign)
    }
}

/// Joda reads the other formats too, but to dates that nobody would expect.
fn names_one_moment(tokens: &[Token]) -> bool {
    let has = |letters: &[char]| {
        tokens
            .iter()
            .any(|token| matches!(token, Token::Field(letter, _) if letters.contains(letter)))
    };
    let is_unclear = [
        has(&['C', 'w', 'x']),
        has(&['D']) && has(&['M', 'd']),
        has(&['H', 'k']) && has(&['h', 'K']),
        has(&['E', 'e', DAY_FROM_SUNDAY, 'G']) && !(has(&['y', 'Y']) && has(&['d', 'D'])),
    ];
    !is_unclear.contains(&true)
}

fn is_numeric(token: &Token) -> bool {
    match *token {
        Token::Field('M', count) => count < 3,
        Token::Field(letter, _) => !"GEazZ".contains(letter),
        Token::Literal(_) => false,
    }
}

fn within(value: i64, least: i64, most: i64) -> Option<i64> {
    (least..=most).contains(&value).then_some(value)
}

fn print_field(letter: char, count: usize, date: NaiveDate, clock: i64, out: &mut String) {
    let name = |full: &'static str| if count >= 4 { full } else { &full[..3] };
    let year = |year: i32| i64::from(if count == 2 { year.abs() % 100 } else { year });
    let hour = clock / 3_600_000;
    let number = match letter {
        'y' => year(date.year()),
        'Y' => year(date.year_ce().1.cast_signed()),
        'x' => year(date.iso_week().year()),
        'C' => (date.year().abs() / 100).into(),
        'M' if count >= 3 => return out.push_str(name(MONTHS[date.month0() as usize])),
        'M' => date.month().into(),
        'w' => date.iso_week().week().into(),
        'd' => date.day().into(),
        'D' => date.ordinal().into(),
        'E' => return out.push_str(name(WEEKDAYS[date.weekday() as usize])),
        'e' => date.weekday().number_from_monday().into(),
        DAY_FROM_SUNDAY => date.weekday().number_from_sunday().into(),
        'H' => hour,
        'k' => (hour + 23) % 24 + 1,
        'h' => (hour + 11) % 12 + 1,
        'K' => hour % 12,
        'm' => clock / 60_000 % 60,
        's' => clock / 1_000 % 60,
        'S' => {
            let digits = [100, 10, 1].map(|place| digit(clock / place));
            return out.extend(digits.into_iter().chain(std::iter::repeat('0')).take(count));
        }
        'a' => return out.push_str(if hour < 12 { "AM" } else { "PM" }),
        'G' => return out.push_str(if date.year() > 0 { "AD" } else { "BC" }),
        'Z' if count == 1 => return out.push_str("+0000"),
        'Z' if count == 2 => return out.push_str("+00:00"),
        'z' if count >= 4 => return out.push_str("Coordinated Universal Time"),
        _ => return out.push_str("UTC"),
    };
    if number < 0 {
        out.push('-');
    }
    print_padded(number.abs(), count, out);
}

/// By hand, since `write!` would take most of the time.
fn print_padded(number: i64, width: usize, out: &mut String) {
    if number >= 10 {
        print_padded(number / 10, width.saturating_sub(1), out);
    } else {
        out.extend(std::iter::repeat_n('0', width.saturating_sub(1)));
    }
    out.push(digit(number));
}

fn digit(number: i64) -> char {
    char::from(b'0' + (number % 10) as u8)
}

/// The text that is still to be read.
struct Input<'a>(&'a str);

impl Input<'_> {
    fn word(&mut self, word: &str) -> Option<()> {
        let (start, rest) = self.0.split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then(|| self.0 = rest)
    }

    /// The index of one of `names`, in full or by its first three letters.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let mut is_next = |name: &str| {
            self.word(name)
                .or_else(|| self.word(name.get(..3)?))
                .is_some()
        };
        (0..)
            .zip(names)
            .find(|(_, name)| is_next(name))
            .map(|(index, _)| index)
    }

    /// A number of up to `most` digits, and how many it had.
    fn number(&mut self, most: usize) -> Option<(i64, u32)> {
        let digits = self
            .0
            .bytes()
            .take(most.min(18))
            .take_while(u8::is_ascii_digit);
        let (value, count) = digits.fold((0, 0), |(value, count), digit| {
            (value * 10 + i64::from(digit - b'0'), count + 1)
        });
        self.0 = &self.0[count as usize..];
        (count > 0).then_some((value, count))
    }

    fn offset(&mut self) -> Option<Zone> {
        let of_length = |length| {
            let (offset, rest) = self.0.split_at_checked(length)?;
            Some((Zone::offset(offset)?, rest))
        };
        let (zone, rest) = [6, 5, 3, 1].into_iter().find_map(of_length)?;
        self.0 = rest;
        Some(zone)
    }

    fn zone(&mut self) -> Option<Zone> {
        let is_part = |next: char| next.is_ascii_alphanumeric() || "/_+-:".contains(next);
        let (name, rest) = self
            .0
            .split_at(self.0.find(|next| !is_part(next)).unwrap_or(self.0.len()));
        self.0 = rest;
        Zone::named(name)
    }
}

#[derive(Default)]
struct Fields {
    year: Option<i64>,
    before_christ: bool,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    /// Monday is 0.
    weekday: Option<i64>,
    hour: Option<i64>,
    hour_of_half: i64,
    /// 0 before noon, 1 after.
    half: i64,
    minute: i64,
    second: i64,
    milli: i64,
    zone: Option<Zone>,
}

impl Fields {
    fn moment(self) -> Option<i64> {
        // Joda's choice, which lets 29 February stand without a year.
        let usual_year = if self.month.or(self.day).or(self.day_of_year).is_some() {
            2000
        } else {
            1970
        };
        let year = self.year.map_or(
            usual_year,
            |year| if self.before_christ { 1 - year } else { year },
        );
        let (month, day) = match (self.day, self.day_of_year) {
            (None, Some(ordinal)) => {
                let date = NaiveDate::from_yo_opt(year.try_into().ok()?, ordinal.try_into().ok()?)?;
                (date.month().into(), date.day().into())
            }
            _ => (self.month.unwrap_or(1), self.day.unwrap_or(1)),
        };
        let hour = self.hour.unwrap_or(self.half * 12 + self.hour_of_half);
        let mut local = moment_of([year, month, day, hour, self.minute, self.second, self.milli])?;
        // A weekday moves the date within its week.
        if let Some(weekday) = self.weekday {
            local += (weekday - date_of(local).ok()?.weekday() as i64) * DAY_MILLIS;
        }
        self.zone
            .map_or(Some(local), |zone| zone.instant(local).ok())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const YEARS_1_TO_9999: std::ops::Range<i64> = -62_135_596_800_000..253_402_300_800_000;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_printed_moment_parses_back(millis in YEARS_1_TO_9999) {
            let formats = [
                DateFormat::dremio("YYYYMMDDHH24MISSFFF"),
                DateFormat::dremio("DAY, DD MONTH YYYY AD HH:MI:SS.FFFFFF PM TZO"),
                DateFormat::dremio("D DDD/YYYY\"T\"HH24.MI.SS,FFF TZD"),
                DateFormat::joda("e MMM d y 'o''clock' k m s SSS Z"),
            ];
            for format in formats.map(Result::unwrap) {
                let mut text = String::new();
                format.print(millis, &mut text).unwrap();
                prop_assert_eq!(format.parse(&text).unwrap(), Some(millis), "{}", text);
            }
        }

        #[test]
        fn no_format_or_text_panics(
            format in "(YYYY|y|MM|MON|DD|D|HH|F|S|TZO|TZD|Z|E|\"|'|é|-){0,8}",
            text in "[0-9]{0,20}[-+:éZ0-9a-c]{0,8}",
        ) {
            for format in [DateFormat::dremio(&format), DateFormat::joda(&format)].into_iter().flatten() {
                prop_assert_eq!(format.parse(&text).is_ok(), format.can_parse);
            }
        }
    }
}
