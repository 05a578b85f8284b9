//! The FROM clause.

use datafusion::logical_expr::JoinType;

use super::Parser;
use crate::error::Result;
use crate::names;
use crate::session::OptionValue;
use crate::sql::ast::{
    Alias, Expr, ExprKind, Join, JoinCondition, Name, Pivot, Table, TableKind, TableName, Unnest,
    Unpivot,
};
use crate::sql::lexer::Kind;

const JOINS: [(&str, JoinType); 8] = [
    ("JOIN", JoinType::Inner),
    ("INNER JOIN", JoinType::Inner),
    ("LEFT JOIN", JoinType::Left),
    ("LEFT OUTER JOIN", JoinType::Left),
    ("RIGHT JOIN", JoinType::Right),
    ("RIGHT OUTER JOIN", JoinType::Right),
    ("FULL JOIN", JoinType::Full),
    ("FULL OUTER JOIN", JoinType::Full),
];

const VERSIONS: [&str; 7] = [
    "AT BRANCH",
    "AT TAG",
    "AT COMMIT",
    "AT REF",
    "AT REFERENCE",
    "AT SNAPSHOT",
    "AT TIMESTAMP",
];

impl Parser<'_> {
    /// As in Dremio, a comma is a join like any other, so a later ON sees every table before it.
    pub(super) fn tables(&mut self) -> Result<Table> {
        self.nested(|parser| {
            let (at, first) = (parser.at(), parser.table()?);
            let mut joins = Vec::new();
            while let Some(join) = parser.join()? {
                joins.push(join);
            }
            Ok(if joins.is_empty() {
                first
            } else {
                TableKind::Joined(Box::new(first), joins).at(at)
            })
        })
    }

    fn join(&mut self) -> Result<Option<Join>> {
        if self.eat_any(&[",", "CROSS JOIN"]) {
            return Ok(Some(Join {
                kind: JoinType::Inner,
                table: self.table()?,
                condition: JoinCondition::None,
            }));
        }
        let natural = self.eat("NATURAL");
        let Some(kind) = self.choose(&JOINS) else {
            return if natural {
                Err(self.expected("JOIN"))
            } else {
                Ok(None)
            };
        };
        let mut table = self.table()?;
        // Report writers nest joins without brackets: a JOIN b JOIN c ON .. ON ..
        while !natural && JOINS.iter().any(|(phrase, _)| self.sees(phrase)) {
            let (at, inner) = (table.at, self.nested(Self::join)?);
            self.deepen()?;
            table = TableKind::Joined(Box::new(table), inner.into_iter().collect()).at(at);
        }
        let condition = if natural {
            JoinCondition::Natural
        } else if self.eat("ON") {
            JoinCondition::On(self.expr()?)
        } else if self.eat("USING") {
            JoinCondition::Using(self.bracketed_list(Self::any_name)?)
        } else {
            return Err(self.expected("ON or USING"));
        };
        Ok(Some(Join {
            kind,
            table,
            condition,
        }))
    }

    fn table(&mut self) -> Result<Table> {
        let mut table = self.plain_table()?;
        loop {
            self.refuse(&VERSIONS)?;
            let at = self.at();
            if self.sees("PIVOT (") {
                self.advance();
                table = TableKind::Pivot(Box::new(table), self.bracketed(Self::pivot)?).at(at);
            } else if self.sees("UNPIVOT (") || (self.sees("UNPIVOT") && self.ahead(2).is("NULLS"))
            {
                self.advance();
                table = TableKind::Unpivot(Box::new(table), self.unpivot()?).at(at);
            } else if table.alias.is_none() && (self.eat("AS") || self.sees_name()) {
                table.alias = Some(Alias {
                    name: self.name()?,
                    columns: self.column_names()?,
                });
                continue;
            } else {
                self.refuse(&["TABLESAMPLE"])?;
                return Ok(table);
            }
            self.deepen()?;
        }
    }

    fn plain_table(&mut self) -> Result<Table> {
        let (at, lateral) = (self.at(), self.eat("LATERAL"));
        if self.sees_bracketed_query() {
            Ok(TableKind::Derived {
                query: self.bracketed_query()?,
                lateral,
            }
            .at(at))
        } else if self.sees("(") {
            self.bracketed(Self::tables)
        } else if self.eat("{ OJ") {
            let joined = self.tables()?;
            self.expect("}").map(|()| joined)
        } else if self.eat("TABLE") {
            Ok(self.bracketed(Self::table_function)?.at(at))
        } else if self.ahead(1).is("(") && self.eat("UNNEST") {
            let lists = self.bracketed_list(Self::expr)?;
            Ok(TableKind::Unnest(Unnest {
                lists,
                ordinality: self.eat("WITH ORDINALITY"),
            })
            .at(at))
        } else {
            self.named_table()
        }
    }

    pub(super) fn named_table(&mut self) -> Result<Table> {
        let at = self.at();
        if !self.sees_name() {
            return Err(self.expected("a table"));
        }
        let path = self.path()?;
        let with_queries = &self.references.with_queries;
        let is_named = |index: &&usize| matches!(&path[..], [name] if names::same(name, &with_queries[**index].alias.name.text));
        let kind = match self.visible_with.iter().rfind(is_named) {
            Some(&index) => TableKind::With(index),
            None => TableKind::Named(self.refer_to(path, Vec::new(), at)),
        };
        Ok(kind.at(at))
    }

    /// Reads the name of a table or view in the catalog.
    pub(super) fn table_name(&mut self) -> Result<usize> {
        let (at, path) = (self.at(), self.path()?);
        Ok(self.refer_to(path, Vec::new(), at))
    }

    fn refer_to(
        &mut self,
        path: Vec<String>,
        options: Vec<(String, OptionValue)>,
        at: usize,
    ) -> usize {
        self.references.tables.push(TableName { path, options, at });
        self.references.tables.len() - 1
    }

    fn table_function(&mut self) -> Result<TableKind> {
        if self.sees("GENERATE_SERIES (") {
            self.advance();
            return self.bracketed_list(Self::expr).map(TableKind::Series);
        }
        let (at, path) = (self.at(), self.path()?);
        if self.sees("(") && !self.ahead(2).is("=>") {
            return Err(self.unsupported(
                at,
                format!("The table function {}", names::display_path(&path)),
            ));
        }
        let options = self.bracketed_list(|parser| {
            let name = parser.any_name()?.text;
            parser.expect("=>")?;
            Ok((name, parser.option_value()?))
        })?;
        Ok(TableKind::Named(self.refer_to(path, options, at)))
    }

    fn pivot(&mut self) -> Result<Pivot> {
        let aggregates = self.list(Self::aliased)?;
        self.expect("FOR")?;
        let axes = self
            .names()?
            .into_iter()
            .map(|name| ExprKind::Name(vec![name.text]).at(name.at))
            .collect();
        self.expect("IN")?;
        Ok(Pivot {
            aggregates,
            axes,
            points: self.bracketed_list(Self::pivot_point)?,
        })
    }

    /// Without an alias, a point is labelled with its values as they were written.
    fn pivot_point(&mut self) -> Result<(Vec<Expr>, String)> {
        let (first, values) = (self.next, self.row()?);
        let written = self.tokens[first..self.next]
            .iter()
            .filter(|token| !token.is_any(&["(", ")"]));
        let written: String = written
            .map(|token| if token.is(",") { "_" } else { token.text })
            .collect();
        Ok((values, self.label()?.unwrap_or(written)))
    }

    fn unpivot(&mut self) -> Result<Unpivot> {
        let include_nulls = self
            .choose(&[("INCLUDE NULLS", true), ("EXCLUDE NULLS", false)])
            .unwrap_or(false);
        self.bracketed(|parser| {
            let measures = parser.names()?;
            parser.expect("FOR")?;
            let axes = parser.names()?;
            parser.expect("IN")?;
            Ok(Unpivot {
                include_nulls,
                measures,
                axes,
                points: parser.bracketed_list(Self::unpivot_point)?,
            })
        })
    }

    fn unpivot_point(&mut self) -> Result<(Vec<Name>, Vec<Expr>)> {
        let (at, columns) = (self.at(), self.names()?);
        let label = columns
            .iter()
            .map(|name| name.text.as_str())
            .collect::<Vec<_>>()
            .join("_");
        let values = self
            .after("AS", Self::row)?
            .unwrap_or_else(|| vec![ExprKind::text(label).at(at)]);
        Ok((columns, values))
    }

    /// Several names in brackets, or one.
    fn names(&mut self) -> Result<Vec<Name>> {
        match self.peek().kind {
            Kind::Symbol => self.bracketed_list(Self::any_name),
            _ => Ok(vec![self.name()?]),
        }
    }
}
