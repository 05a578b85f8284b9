//! Queries and their clauses.

use datafusion::scalar::ScalarValue;

use super::Parser;
use crate::error::Result;
use crate::sql::ast::{
    Alias, Aliased, Body, Expr, ExprKind, Grouping, Query, Select, SelectItem, SetOperator,
    SetStep, SortKey, WithQuery,
};
use crate::sql::lexer::Kind;

/// What may follow a query in brackets, if they are part of a larger query.
const QUERY_CONTINUATIONS: [&str; 9] = [
    ")",
    "UNION",
    "EXCEPT",
    "MINUS",
    "INTERSECT",
    "ORDER",
    "LIMIT",
    "OFFSET",
    "FETCH",
];

impl Parser<'_> {
    pub(super) fn sees_query(&self) -> bool {
        self.is_query(self.next)
    }

    /// Tells `((SELECT 1) UNION ...)` from `((SELECT 1) + 1)` and `((SELECT 1) a JOIN ...)`.
    pub(super) fn sees_bracketed_query(&self) -> bool {
        self.sees("(") && self.is_query(self.next + 1)
    }

    fn is_query(&self, mut index: usize) -> bool {
        while self.token(index).is("(") {
            if !self
                .token(self.closers[index] + 1)
                .is_any(&QUERY_CONTINUATIONS)
            {
                return false;
            }
            index += 1;
        }
        self.token(index).is_any(&["SELECT", "WITH", "VALUES"])
    }

    pub(super) fn bracketed_query(&mut self) -> Result<Box<Query>> {
        self.bracketed(Self::query).map(Box::new)
    }

    pub(super) fn query(&mut self) -> Result<Query> {
        self.nested(|parser| {
            let (start, visible) = (parser.at(), parser.visible_with.len());
            if parser.eat("WITH") {
                if parser.sees("RECURSIVE") {
                    return Err(parser.unsupported(start, "WITH RECURSIVE"));
                }
                parser.list(Self::with_query)?;
            }
            let body = parser.unions()?;
            let order_by = parser.order_by()?;
            let (offset, limit) = parser.row_range()?;
            Ok(Query {
                with: parser.visible_with.split_off(visible),
                body,
                order_by,
                offset: offset.map(Box::new),
                limit: limit.map(Box::new),
                span: start..parser.end(),
            })
        })
    }

    fn with_query(&mut self) -> Result<()> {
        let alias = Alias {
            name: self.name()?,
            columns: self.column_names()?,
        };
        self.expect("AS")?;
        let query = self.bracketed(Self::query)?;
        self.visible_with.push(self.references.with_queries.len());
        self.references
            .with_queries
            .push(WithQuery { alias, query });
        self.text.check_length(self.visible_with.len(), self.at())
    }

    fn unions(&mut self) -> Result<Body> {
        let operators = [
            ("UNION", SetOperator::Union),
            ("EXCEPT", SetOperator::Except),
            ("MINUS", SetOperator::Except),
        ];
        self.set_operations(&operators, |parser| {
            parser.set_operations(&[("INTERSECT", SetOperator::Intersect)], Self::body)
        })
    }

    fn set_operations(
        &mut self,
        operators: &[(&str, SetOperator)],
        operand: fn(&mut Self) -> Result<Body>,
    ) -> Result<Body> {
        let first = operand(self)?;
        let mut steps = Vec::new();
        while let (at, Some(operator)) = (self.at(), self.choose(operators)) {
            let all = self
                .choose(&[("ALL", true), ("DISTINCT", false)])
                .unwrap_or(false);
            steps.push(SetStep {
                operator,
                all,
                operand: operand(self)?,
                at,
            });
        }
        Ok(if steps.is_empty() {
            first
        } else {
            Body::Set(Box::new(first), steps)
        })
    }

    fn body(&mut self) -> Result<Body> {
        if self.eat("SELECT") {
            Ok(Body::Select(Box::new(self.select()?)))
        } else if self.eat("VALUES") {
            self.separated(",", Self::row).map(Body::Values)
        } else if self.eat("TABLE") {
            self.named_table().map(Body::all_of)
        } else if self.sees("(") {
            self.bracketed_query().map(Body::Nested)
        } else {
            Err(self.expected("a query"))
        }
    }

    /// Several values in brackets, or one.
    pub(super) fn row(&mut self) -> Result<Vec<Expr>> {
        if self.eat("( )") {
            return Ok(Vec::new());
        }
        let value = self.expr()?;
        Ok(match value.kind {
            ExprKind::Row(values) => values,
            _ => vec![value],
        })
    }

    fn select(&mut self) -> Result<Select> {
        if self.sees("TOP") && self.ahead(1).kind == Kind::Number {
            return Err(self.error(
                self.at(),
                "Write LIMIT at the end of the query in place of TOP",
            ));
        }
        self.refuse(&["DISTINCT ON"])?;
        Ok(Select {
            distinct: self
                .choose(&[("DISTINCT", true), ("ALL", false)])
                .unwrap_or(false),
            items: self.list(Self::select_item)?,
            from: self.after("FROM", Self::tables)?,
            filter: self.after("WHERE", Self::expr)?,
            group_by: self
                .after("GROUP BY", |parser| parser.list(Self::grouping))?
                .unwrap_or_default(),
            having: self.after("HAVING", Self::expr)?,
            windows: self
                .after("WINDOW", |parser| parser.list(Self::named_window))?
                .unwrap_or_default(),
            qualify: self.after("QUALIFY", Self::expr)?,
        })
    }

    fn select_item(&mut self) -> Result<SelectItem> {
        let at = self.at();
        let parts = (0..)
            .step_by(2)
            .take_while(|&count| self.ahead(count + 1).is("."))
            .count();
        if !self.ahead(2 * parts).is("*") {
            return self.aliased().map(SelectItem::Value);
        }
        let qualifier = if parts == 0 { Vec::new() } else { self.path()? };
        self.eat(".");
        self.expect("*")?;
        Ok(SelectItem::Star { qualifier, at })
    }

    pub(super) fn aliased(&mut self) -> Result<Aliased> {
        Ok(Aliased {
            value: self.expr()?,
            alias: self.label()?,
        })
    }

    pub(super) fn label(&mut self) -> Result<Option<String>> {
        if self.eat("AS") {
            return match self.peek().kind {
                Kind::Text => self.string().map(Some),
                _ if self.sees("FROM") => Err(self.expected("a name")),
                _ => Ok(Some(self.any_name()?.text)),
            };
        }
        self.sees_name().then(|| Ok(self.name()?.text)).transpose()
    }

    fn grouping(&mut self) -> Result<Grouping> {
        if self.eat("GROUPING SETS") {
            self.bracketed_list(Self::grouping).map(Grouping::Sets)
        } else if self.ahead(1).is("(") && self.eat("ROLLUP") {
            self.bracketed_list(Self::row).map(Grouping::Rollup)
        } else if self.ahead(1).is("(") && self.eat("CUBE") {
            self.bracketed_list(Self::row).map(Grouping::Cube)
        } else {
            self.row().map(Grouping::Keys)
        }
    }

    pub(super) fn order_by(&mut self) -> Result<Vec<SortKey>> {
        Ok(self
            .after("ORDER BY", |parser| parser.list(Self::sort_key))?
            .unwrap_or_default())
    }

    fn sort_key(&mut self) -> Result<SortKey> {
        let value = self.expr()?;
        let descending = self
            .choose(&[("DESC", true), ("ASC", false)])
            .unwrap_or(false);
        let nulls_first = self
            .choose(&[("NULLS FIRST", true), ("NULLS LAST", false)])
            .unwrap_or(descending);
        Ok(SortKey {
            value,
            descending,
            nulls_first,
        })
    }

    /// The offset and the limit.
    fn row_range(&mut self) -> Result<(Option<Expr>, Option<Expr>)> {
        let mut limit = self.limit()?;
        let offset = self.after("OFFSET", Self::expr)?;
        if offset.is_some() {
            self.eat_any(&["ROWS", "ROW"]);
        }
        if limit.is_none() {
            limit = self.limit()?;
        }
        Ok((offset, limit))
    }

    fn limit(&mut self) -> Result<Option<Expr>> {
        if self.eat("LIMIT ALL") {
            return Ok(None);
        }
        if self.eat("{ LIMIT") {
            let count = self.expr()?;
            return self.expect("}").map(|()| Some(count));
        }
        if !self.eat_any(&["FETCH FIRST", "FETCH NEXT"]) {
            return self.after("LIMIT", Self::expr);
        }
        let count = match self.peek().is_any(&["ROW", "ROWS"]) {
            true => ExprKind::Literal(ScalarValue::from(1)).at(self.at()),
            false => self.expr()?,
        };
        self.refuse(&["PERCENT"])?;
        self.eat_any(&["ROWS", "ROW"]);
        self.refuse(&["WITH TIES"])?;
        self.expect("ONLY").map(|()| Some(count))
    }
}
