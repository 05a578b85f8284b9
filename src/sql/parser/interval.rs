//! Intervals and the qualifiers that give their units.

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::logical_expr::Operator;
use datafusion::scalar::ScalarValue;

use super::Parser;
use super::call::time_unit;
use super::expr::Precedence;
use crate::error::Result;
use crate::functions::operators::DAY_MILLIS;
use crate::sql::ast::{Expr, ExprKind, Type};
use crate::sql::lexer::Kind;
use crate::sql::text::excerpt;

/// A unit, its length in months or milliseconds, and what is written before it.
type Field = (&'static str, i64, char);

/// A qualifier is a run of the fields of one of these.
const RUNS: [(IntervalUnit, &[Field]); 4] = [
    (
        IntervalUnit::YearMonth,
        &[("year", 12, ' '), ("month", 1, '-')],
    ),
    (IntervalUnit::YearMonth, &[("quarter", 3, ' ')]),
    (IntervalUnit::DayTime, &[("week", 7 * DAY_MILLIS, ' ')]),
    (
        IntervalUnit::DayTime,
        &[
            ("day", DAY_MILLIS, ' '),
            ("hour", 3_600_000, ' '),
            ("minute", 60_000, ':'),
            ("second", 1000, ':'),
        ],
    ),
];

#[derive(Clone, Copy)]
pub(super) struct Qualifier {
    kind: IntervalUnit,
    fields: &'static [Field],
}

impl Qualifier {
    fn between(first: &str, last: &str) -> Option<Self> {
        let (first, last) = (time_unit(first)?, time_unit(last)?);
        RUNS.iter().find_map(|&(kind, run)| {
            let index = |unit| run.iter().position(|field| field.0 == unit);
            let fields = run.get(index(first)?..=index(last)?)?;
            (!fields.is_empty()).then_some(Self { kind, fields })
        })
    }

    fn last_unit(self) -> &'static str {
        self.fields[self.fields.len() - 1].0
    }

    pub(super) fn into_type(self) -> Type {
        Type {
            unit: Some(self.last_unit()),
            ..DataType::Interval(self.kind).into()
        }
    }

    /// The months or milliseconds in text such as `-1 02:03:04.5`.
    fn count(self, text: &str) -> Option<i64> {
        let whole = |digits: &str| {
            digits
                .bytes()
                .all(|b| b.is_ascii_digit())
                .then(|| digits.parse::<i64>().ok())?
        };
        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
        let mut total = 0;
        if self.last_unit() == "second"
            && let Some((before, fraction)) = rest.split_once('.')
        {
            whole(fraction)?;
            (rest, total) = (before, whole(&format!("{fraction:0<3}")[..3])?);
        }
        for (&(_, larger, _), &(_, length, separator)) in
            self.fields.iter().zip(&self.fields[1..]).rev()
        {
            let (before, digits) = rest.rsplit_once(separator)?;
            total += whole(digits)?
                .checked_mul(length)
                .filter(|part| *part < larger)?;
            rest = before;
        }
        let total = whole(rest)?
            .checked_mul(self.fields[0].1)?
            .checked_add(total)?;
        Some(if text.starts_with('-') { -total } else { total })
    }

    fn value(self, count: i64) -> Option<ScalarValue> {
        Some(match self.kind {
            IntervalUnit::YearMonth => ScalarValue::IntervalYearMonth(Some(count.try_into().ok()?)),
            _ => ScalarValue::new_interval_dt(
                (count / DAY_MILLIS).try_into().ok()?,
                (count % DAY_MILLIS) as i32,
            ),
        })
    }
}

impl Parser<'_> {
    /// A column may also be called `interval`.
    pub(super) fn sees_interval(&self) -> bool {
        let signed = self.ahead(1).is_any(&["-", "+"]);
        let amount = self.ahead(1 + usize::from(signed));
        self.sees("INTERVAL")
            && match amount.kind {
                Kind::Text => true,
                Kind::Number => !signed || time_unit(self.ahead(3).text).is_some(),
                _ => !signed && amount.is_any(&["(", "?"]),
            }
    }

    pub(super) fn interval(&mut self) -> Result<ExprKind> {
        let at = self.advance().at;
        if self.peek().is_any(&["(", "?"]) {
            let amount = Box::new(self.expr_above(Precedence::Postfix)?);
            return Ok(ExprKind::Cast(amount, self.qualifier()?.into_type()));
        }
        let sign = self.choose(&[("-", -1), ("+", 1)]).unwrap_or(1);
        let written = match self.peek().kind {
            Kind::Number => self.advance().text.to_owned(),
            _ => self.string()?,
        };
        // PostgreSQL's generators put the unit inside the quotes.
        let inner_unit = written
            .trim()
            .split_once(' ')
            .and_then(|(amount, unit)| Some((amount, Qualifier::between(unit, unit)?)));
        let (amount, qualifier) = match inner_unit {
            Some(both) => both,
            None => (written.trim(), self.qualifier()?),
        };
        let value = qualifier
            .count(amount)
            .and_then(|count| qualifier.value(sign * count));
        let value = value.ok_or_else(|| {
            let literal = excerpt(&self.text.sql[at..self.end()]);
            self.error(at, format!("{literal} is not a valid interval"))
        })?;
        Ok(ExprKind::Interval(value, qualifier.last_unit()))
    }

    pub(super) fn qualifier(&mut self) -> Result<Qualifier> {
        let at = self.at();
        let first = self.interval_field()?;
        let last = self.after("TO", Self::interval_field)?.unwrap_or(first);
        Qualifier::between(first, last).ok_or_else(|| {
            let written = &self.text.sql[at..self.end()];
            self.error(
                at,
                format!("An interval cannot be counted in {}", excerpt(written)),
            )
        })
    }

    fn interval_field(&mut self) -> Result<&'static str> {
        let unit = time_unit(self.peek().text)
            .ok_or_else(|| self.expected("a unit of time, such as DAY"))?;
        self.advance();
        self.sizes()?;
        Ok(unit)
    }

    /// `(a - b) DAY TO SECOND` or `(a - b) MONTH`, given what was in the brackets.
    pub(super) fn qualified_difference(&mut self, inner: Expr) -> Result<ExprKind> {
        let has_qualifier = self
            .peek()
            .is_any(&["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"]);
        let (later, earlier) = match inner.kind {
            ExprKind::Binary(later, Operator::Minus, earlier) if has_qualifier => (later, earlier),
            other => return Ok(other),
        };
        let qualifier = self.qualifier()?;
        let difference = match qualifier.kind {
            IntervalUnit::YearMonth => {
                let unit = ExprKind::text(qualifier.last_unit()).at(inner.at);
                ExprKind::call("timestampdiff", vec![unit, *earlier, *later])
            }
            _ => ExprKind::Binary(later, Operator::Minus, earlier),
        };
        Ok(ExprKind::Cast(
            Box::new(difference.at(inner.at)),
            qualifier.into_type(),
        ))
    }
}
