//! Function calls, the keywords that some take among their arguments, and windows.

use datafusion::logical_expr::WindowFrameUnits;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::scalar::ScalarValue;

use super::Parser;
use super::expr::Precedence;
use crate::error::Result;
use crate::sql::ast::{Bound, Call, Expr, ExprKind, Frame, Name, Window};
use crate::sql::lexer::Kind;

const UNITS: [&str; 19] = [
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "hour",
    "minute",
    "second",
    "millisecond",
    "microsecond",
    "nanosecond",
    "dow",
    "doy",
    "isodow",
    "isoyear",
    "epoch",
    "decade",
    "century",
    "millennium",
];

const FRAME_UNITS: [(&str, WindowFrameUnits); 3] = [
    ("ROWS", WindowFrameUnits::Rows),
    ("RANGE", WindowFrameUnits::Range),
    ("GROUPS", WindowFrameUnits::Groups),
];

const NULL_TREATMENTS: [(&str, NullTreatment); 2] = [
    ("IGNORE NULLS", NullTreatment::IgnoreNulls),
    ("RESPECT NULLS", NullTreatment::RespectNulls),
];

/// The unit that a word such as `DAY`, `days` or `SQL_TSI_DAY` names.
pub(super) fn time_unit(word: &str) -> Option<&'static str> {
    let word = word.to_ascii_lowercase();
    let word = word.strip_prefix("sql_tsi_").unwrap_or(&word);
    let word = match word.strip_suffix('s').unwrap_or(word) {
        "frac_second" => "nanosecond",
        "dayofweek" => "dow",
        "dayofyear" => "doy",
        other => other,
    };
    UNITS.into_iter().find(|unit| *unit == word)
}

impl Parser<'_> {
    pub(super) fn sees_call(&self) -> bool {
        self.ahead(1).is("(")
            && (self.sees_name() || self.peek().is_any(&["LEFT", "RIGHT", "LIKE", "ILIKE"]))
    }

    /// What follows `{fn`.
    pub(super) fn escaped_call(&mut self) -> Result<ExprKind> {
        match self.ahead(1).is("(") {
            true => self.call(),
            false => Ok(ExprKind::call(
                &self.any_name()?.text.to_lowercase(),
                Vec::new(),
            )),
        }
    }

    pub(super) fn call(&mut self) -> Result<ExprKind> {
        let name = self.any_name()?.text.to_lowercase();
        let inner = self.bracketed(|parser| match name.as_str() {
            "cast" => parser.cast("AS"),
            "convert" => parser.cast(","),
            "array" if parser.sees_query() => {
                Err(parser.unsupported(parser.at(), "ARRAY of a query, unlike ARRAY_AGG,"))
            }
            "row" => parser.list(Self::expr).map(ExprKind::Row),
            "extract" => parser.extract(),
            "position" => parser.position(),
            "trim" => parser.trim(),
            "substring" | "substr" => parser.keyword_arguments(&name, &["FROM", "FOR"]),
            "overlay" => parser.keyword_arguments(&name, &["PLACING", "FROM", "FOR"]),
            "floor" | "ceil" | "ceiling" => parser.rounding(&name),
            "timestampadd" | "timestampdiff" | "date_part" | "date_trunc" => {
                parser.unit_first(&name)
            }
            "try_convert_from" => parser.try_convert_from(),
            _ => parser.arguments(name),
        })?;
        match inner {
            ExprKind::Call(call) => self.call_clauses(call),
            other => Ok(other),
        }
    }

    fn arguments(&mut self, name: String) -> Result<ExprKind> {
        let distinct = self
            .choose(&[("DISTINCT", true), ("ALL", false)])
            .unwrap_or(false);
        let at = self.at();
        let arguments = if name == "count" && !distinct && self.eat("*") {
            vec![ExprKind::Literal(ScalarValue::Int64(Some(1))).at(at)]
        } else if self.sees(")") {
            Vec::new()
        } else {
            self.list(Self::argument)?
        };
        self.refuse(&["ON OVERFLOW"])?;
        let (nulls, order_by) = (self.choose(&NULL_TREATMENTS), self.order_by()?);
        Ok(ExprKind::Call(Box::new(Call {
            name,
            arguments,
            distinct,
            order_by,
            nulls,
            ..Call::default()
        })))
    }

    fn argument(&mut self) -> Result<Expr> {
        let at = self.at();
        match self.sees("SELECT") {
            true => Ok(ExprKind::Subquery(Box::new(self.query()?)).at(at)),
            false => self.expr(),
        }
    }

    fn call_clauses(&mut self, mut call: Box<Call>) -> Result<ExprKind> {
        if self.eat("WITHIN GROUP") {
            call.order_by = self.bracketed(Self::order_by)?;
        }
        if self.eat("FILTER ( WHERE") {
            call.filter = Some(self.expr()?);
            self.expect(")")?;
        }
        call.nulls = self.choose(&NULL_TREATMENTS).or(call.nulls);
        call.over = self.after("OVER", |parser| match parser.sees("(") {
            true => parser.bracketed(Self::window),
            false => Ok(Window {
                base: Some(parser.name()?),
                ..Window::default()
            }),
        })?;
        Ok(ExprKind::Call(call))
    }

    fn cast(&mut self, separator: &str) -> Result<ExprKind> {
        let value = self.expr()?;
        self.expect(separator)?;
        Ok(ExprKind::Cast(Box::new(value), self.type_name()?))
    }

    fn try_convert_from(&mut self) -> Result<ExprKind> {
        let (at, value) = (self.at(), self.expr()?);
        self.expect("AS")?;
        Ok(ExprKind::call(
            "try_convert_from",
            vec![value, self.typed_null(at)?],
        ))
    }

    fn unit(&mut self) -> Result<Expr> {
        let token = self.peek();
        let unit = time_unit(token.text.trim_matches('\''))
            .ok_or_else(|| self.expected("a unit of time, such as DAY"))?;
        self.advance();
        Ok(ExprKind::text(unit).at(token.at))
    }

    fn extract(&mut self) -> Result<ExprKind> {
        let unit = self.unit()?;
        self.expect("FROM")?;
        Ok(ExprKind::call("date_part", vec![unit, self.expr()?]))
    }

    fn unit_first(&mut self, name: &str) -> Result<ExprKind> {
        let is_unit =
            time_unit(self.peek().text.trim_matches('\'')).is_some() && self.ahead(1).is(",");
        let must_be_unit = name.starts_with("timestamp") && self.peek().kind == Kind::Word;
        let mut arguments = vec![if is_unit || must_be_unit {
            self.unit()?
        } else {
            self.expr()?
        }];
        self.expect(",")?;
        arguments.extend(self.list(Self::expr)?);
        Ok(ExprKind::call(name, arguments))
    }

    fn rounding(&mut self, name: &str) -> Result<ExprKind> {
        let mut arguments = self.list(Self::expr)?;
        let Some(unit) = self.after("TO", Self::unit)? else {
            return Ok(ExprKind::call(name, arguments));
        };
        if name != "floor" {
            return Err(self.unsupported(unit.at, "CEIL to a unit of time"));
        }
        arguments.insert(0, unit);
        Ok(ExprKind::call("date_trunc", arguments))
    }

    fn position(&mut self) -> Result<ExprKind> {
        let mut arguments = vec![self.expr_above(Precedence::Membership)?];
        if !self.eat(",") {
            self.expect("IN")?;
        }
        arguments.push(self.expr()?);
        if !self.eat_any(&["FROM", ","]) {
            return Ok(ExprKind::call("position", arguments));
        }
        arguments.push(self.expr()?);
        Ok(ExprKind::call("locate", arguments))
    }

    fn trim(&mut self) -> Result<ExprKind> {
        let name = self
            .choose(&[
                ("LEADING", "ltrim"),
                ("TRAILING", "rtrim"),
                ("BOTH", "btrim"),
            ])
            .unwrap_or("btrim");
        let mut arguments = if self.sees("FROM") {
            Vec::new()
        } else {
            self.list(Self::expr)?
        };
        if self.eat("FROM") {
            arguments.insert(0, self.expr()?);
        }
        Ok(ExprKind::call(name, arguments))
    }

    /// Arguments with either commas or `keywords` between them.
    fn keyword_arguments(&mut self, name: &str, keywords: &[&str]) -> Result<ExprKind> {
        let mut arguments = vec![self.expr()?];
        for keyword in keywords {
            if !self.eat_any(&[keyword, ","]) {
                break;
            }
            arguments.push(self.expr()?);
        }
        Ok(ExprKind::call(name, arguments))
    }

    pub(super) fn named_window(&mut self) -> Result<(Name, Window)> {
        let name = self.name()?;
        self.expect("AS")?;
        Ok((name, self.bracketed(Self::window)?))
    }

    fn window(&mut self) -> Result<Window> {
        let has_base = self.sees_name()
            && !self
                .peek()
                .is_any(&["PARTITION", "ROWS", "RANGE", "GROUPS"]);
        Ok(Window {
            base: has_base.then(|| self.name()).transpose()?,
            partition_by: self
                .after("PARTITION BY", |parser| parser.list(Self::row))?
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
            order_by: self.order_by()?,
            frame: self.frame()?,
        })
    }

    fn frame(&mut self) -> Result<Option<Frame>> {
        let (at, Some(units)) = (self.at(), self.choose(&FRAME_UNITS)) else {
            return Ok(None);
        };
        let (has_end, start) = (self.eat("BETWEEN"), self.bound()?);
        let end = if has_end {
            self.expect("AND").and_then(|()| self.bound())?
        } else {
            Bound::CurrentRow
        };
        self.eat("EXCLUDE NO OTHERS");
        self.refuse(&["EXCLUDE"])?;
        Ok(Some(Frame {
            units,
            start,
            end,
            at,
        }))
    }

    fn bound(&mut self) -> Result<Bound> {
        if self.eat("CURRENT ROW") {
            return Ok(Bound::CurrentRow);
        }
        let distance = (!self.eat("UNBOUNDED")).then(|| self.expr()).transpose()?;
        match self.choose(&[("PRECEDING", true), ("FOLLOWING", false)]) {
            Some(true) => Ok(Bound::Preceding(distance)),
            Some(false) => Ok(Bound::Following(distance)),
            None => Err(self.expected("PRECEDING or FOLLOWING")),
        }
    }
}
