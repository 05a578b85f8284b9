//! The statements that are allowed. Any other is refused by name.

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::{Parser, unquote};
use crate::error::{Error, Result};
use crate::session::OptionValue;
use crate::sql::ast::{
    Aliased, Body, ExprKind, Name, Query, Select, SelectItem, Statement, TableKind,
};
use crate::sql::lexer::Kind;
use crate::sql::text::{excerpt, suggestion};
use crate::sql::{Command, JobAction};

const VERBS: [&str; 16] = [
    "SELECT", "WITH", "VALUES", "USE", "ALTER", "SET", "RESET", "SHOW", "DESCRIBE", "EXPLAIN",
    "CREATE", "INSERT", "DROP", "CANCEL", "PAUSE", "RESUME",
];

/// What begins a statement in Dremio or Drill, and none here.
const REFUSED_VERBS: [&str; 20] = [
    "ANALYZE", "BEGIN", "CALL", "COMMIT", "COMPACT", "COPY", "DELETE", "GRANT", "LOAD", "MERGE",
    "OPTIMIZE", "REFRESH", "REVOKE", "ROLLBACK", "START", "TRIGGER", "TRUNCATE", "UPDATE",
    "UPSERT", "VACUUM",
];

const REFLECTION_WORDS: [&str; 5] = [
    "REFLECTION",
    "REFLECTIONS",
    "ACCELERATION",
    "MATERIALIZATION",
    "MATERIALIZED",
];

const JOB_ACTIONS: [(&str, JobAction); 3] = [
    ("CANCEL QUERY", JobAction::Cancel),
    ("PAUSE QUERY", JobAction::Pause),
    ("RESUME QUERY", JobAction::Resume),
];

/// How much of a table Dremio rereads. Here the next query always sees it all.
const REFRESH_MODES: [&str; 8] = [
    "FOR ALL FILES",
    "FOR ALL PARTITIONS",
    "AUTO PROMOTION",
    "AVOID PROMOTION",
    "FORCE UPDATE",
    "LAZY UPDATE",
    "DELETE WHEN MISSING",
    "MAINTAIN WHEN MISSING",
];

impl From<Command> for Statement {
    fn from(command: Command) -> Self {
        Self::Command(Box::new(command))
    }
}

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        if self
            .peek()
            .is_any(&["SELECT", "WITH", "VALUES", "TABLE", "("])
        {
            return self.query().map(Statement::Query);
        }
        if let Some(action) = self.choose(&JOB_ACTIONS) {
            return Ok(Command::Job {
                action,
                id: self.string()?,
            }
            .into());
        }
        let verb = self.advance();
        match verb.text.to_ascii_uppercase().as_str() {
            "USE" => self.use_schema(),
            "ALTER" => self.alter(),
            "SET" => self.set(),
            "RESET" => self.reset(),
            "SHOW" => self.show(),
            "DESCRIBE" | "DESC" => self.describe(),
            "EXPLAIN" => self.explain(),
            "CREATE" => self.create(),
            "INSERT" => self.insert(),
            "DROP" => self.drop(),
            _ if verb.is_any(&REFUSED_VERBS) => Err(self.refusal(1)),
            _ if verb.is_any(&VERBS) => Err(self.expected("QUERY")),
            _ if verb.kind == Kind::Word => {
                let (word, hint) = (excerpt(verb.text), suggestion(verb.text, VERBS));
                Err(self.error(
                    verb.at,
                    format!("No statement begins with \"{word}\"{hint}"),
                ))
            }
            _ => {
                self.next = 0;
                Err(self.expected("a statement"))
            }
        }
    }

    /// Refuses the statement by its first `words` words.
    fn refusal(&self, words: usize) -> Error {
        let words = self
            .tokens
            .iter()
            .take(words)
            .take_while(|token| token.kind == Kind::Word);
        self.refusal_of(&words.map(|word| word.text.to_uppercase()).join(" "))
    }

    fn refusal_of(&self, name: &str) -> Error {
        if let Some(word) = self
            .tokens
            .iter()
            .find(|token| token.is_any(&REFLECTION_WORDS))
        {
            return self.unsupported(word.at, "Managing reflections");
        }
        self.unsupported(self.token(0).at, excerpt(name))
    }

    /// Refuses the statement by its words up to the next, if there is a next.
    fn refusal_or_expected(&self, what: &str) -> Error {
        match self.peek().kind {
            Kind::Word => self.refusal(self.next + 1),
            _ => self.expected(what),
        }
    }

    fn sees_end(&self) -> bool {
        self.peek().kind == Kind::End || self.sees(";")
    }

    fn use_schema(&mut self) -> Result<Statement> {
        let names_version = matches!(self.ahead(1).kind, Kind::Word | Kind::Quoted);
        if names_version
            && self
                .peek()
                .is_any(&["BRANCH", "TAG", "COMMIT", "REF", "REFERENCE"])
        {
            return Err(self.refusal(2));
        }
        let path = if self.sees_end() {
            Vec::new()
        } else {
            self.path()?
        };
        Ok(Command::Use(path).into())
    }

    fn alter(&mut self) -> Result<Statement> {
        if self.eat("SESSION") {
            if self.eat("RESET") {
                return self.reset();
            }
            self.expect("SET")?;
            return self.set();
        }
        if !self.eat_any(&["TABLE", "PDS", "DATASET", "VDS", "VIEW"]) {
            return Err(self.refusal_or_expected("SESSION or TABLE"));
        }
        let path = self.path()?;
        if !self.eat_any(&["REFRESH METADATA", "FORGET METADATA"]) {
            let change = self.peek().text.to_uppercase();
            return Err(self.refusal_of(&format!("ALTER TABLE ... {change}")));
        }
        loop {
            if self.eat_any(&["FOR FILES", "FOR PARTITIONS"]) {
                self.bracketed_list(Self::expr)?;
            } else if !self.eat_any(&REFRESH_MODES) {
                return Ok(Command::Refresh(path).into());
            }
        }
    }

    /// Drill's driver quotes the name with back-ticks, whatever the connection's quoting.
    fn option_name(&mut self) -> Result<String> {
        if self.peek().kind == Kind::Quoted && !self.ahead(1).is(".") {
            return Ok(unquote(self.advance().text));
        }
        Ok(self.path()?.join("."))
    }

    fn set(&mut self) -> Result<Statement> {
        let name = self.option_name()?;
        self.expect("=")?;
        Ok(Command::Set {
            name,
            value: self.option_value()?,
        }
        .into())
    }

    fn reset(&mut self) -> Result<Statement> {
        if self.eat("ALL") {
            return Ok(Command::ResetAll.into());
        }
        Ok(Command::Reset(self.option_name()?).into())
    }

    pub(super) fn option_value(&mut self) -> Result<OptionValue> {
        let value = self.expr()?;
        let option = match value.kind {
            ExprKind::Name(parts) => Some(OptionValue::String(parts.join("."))),
            ExprKind::Literal(ScalarValue::Utf8(text)) => text.map(OptionValue::String),
            ExprKind::Literal(ScalarValue::Boolean(flag)) => flag.map(OptionValue::Boolean),
            ExprKind::Literal(ScalarValue::Int32(whole)) => {
                whole.map(i64::from).map(OptionValue::Long)
            }
            ExprKind::Literal(ScalarValue::Int64(whole)) => whole.map(OptionValue::Long),
            ExprKind::Literal(ScalarValue::Float64(number)) => number.map(OptionValue::Double),
            ExprKind::Literal(ScalarValue::Decimal128(digits, _, scale)) => {
                digits.map(|digits| OptionValue::Double(digits as f64 / 10_f64.powi(scale.into())))
            }
            _ => None,
        };
        option.ok_or_else(|| {
            self.error(
                value.at,
                "An option's value must be text, a number, TRUE or FALSE",
            )
        })
    }

    fn show(&mut self) -> Result<Statement> {
        if self.eat_any(&["SCHEMAS", "DATABASES"]) {
            return Ok(Statement::ShowSchemas {
                like: self.after("LIKE", Self::string)?,
            });
        }
        if self.eat_any(&["CREATE VIEW", "CREATE VDS"]) {
            return Ok(Statement::ShowCreateView { path: self.path()? });
        }
        let Some(only_views) = self.choose(&[("TABLES", false), ("VIEWS", true)]) else {
            self.eat("CREATE");
            return Err(self.refusal_or_expected("SCHEMAS, TABLES or VIEWS"));
        };
        let schema = if self.eat_any(&["FROM", "IN"]) {
            self.path()?
        } else {
            Vec::new()
        };
        Ok(Statement::ShowTables {
            schema,
            like: self.after("LIKE", Self::string)?,
            only_views,
        })
    }

    fn describe(&mut self) -> Result<Statement> {
        if self.sees_query() {
            return Ok(Statement::Describe {
                query: self.query()?,
                column: None,
            });
        }
        if self.peek().is_any(&["FUNCTION", "PIPE"]) && self.ahead(1).kind == Kind::Word {
            return Err(self.refusal(2));
        }
        self.eat("TABLE");
        let at = self.at();
        let table = TableKind::Named(self.table_name()?).at(at);
        let query = Body::all_of(table).into_query(at..self.end());
        let column = self.sees_name().then(|| self.name()).transpose()?;
        Ok(Statement::Describe { query, column })
    }

    fn explain(&mut self) -> Result<Statement> {
        let analyze = self.eat("ANALYZE");
        if self.eat("PLAN") {
            self.eat_any(&[
                "EXCLUDING ATTRIBUTES",
                "INCLUDING ATTRIBUTES",
                "INCLUDING ALL ATTRIBUTES",
            ]);
            self.eat_any(&["WITH IMPLEMENTATION", "WITHOUT IMPLEMENTATION", "WITH TYPE"]);
            self.refuse(&["AS JSON", "AS XML"])?;
            self.eat("AS TEXT");
            self.expect("FOR")?;
        }
        if self.peek().is_any(&["INSERT", "CREATE", "JSON"]) || self.peek().is_any(&REFUSED_VERBS) {
            return Err(self.unsupported(
                self.at(),
                format!("EXPLAIN {}", self.peek().text.to_uppercase()),
            ));
        }
        Ok(Statement::Explain {
            query: self.query()?,
            analyze,
        })
    }

    fn create(&mut self) -> Result<Statement> {
        let or_replace = self.eat("OR REPLACE");
        if self.eat_any(&["VIEW", "VDS"]) {
            let (path, columns) = (self.path()?, self.column_names()?);
            let query = self.definition()?;
            if self.references.parameters > 0 {
                return Err(self.error(query.span.start, "A view cannot have parameters (?)"));
            }
            return Ok(Statement::CreateView {
                path,
                columns,
                query,
                or_replace,
            });
        }
        if or_replace || !self.eat("TABLE") {
            return Err(self.refusal_or_expected("VIEW or TABLE"));
        }
        let if_not_exists = self.eat("IF NOT EXISTS");
        let path = self.path()?;
        let has_types = self.sees("(") && self.ahead(2).kind == Kind::Word;
        let empty = has_types.then(|| self.empty_table()).transpose()?;
        let columns = self.column_names()?;
        if self.eat("STORE AS ( TYPE =>") {
            let (at, format) = (self.at(), self.string()?);
            if !format.eq_ignore_ascii_case("parquet") {
                return Err(self.unsupported(at, "Storing a table other than as Parquet"));
            }
            self.expect(")")?;
        }
        self.refuse(&[
            "PARTITION BY",
            "HASH PARTITION",
            "ROUNDROBIN PARTITION",
            "STRIPED PARTITION",
            "DISTRIBUTE BY",
            "LOCALSORT BY",
            "CLUSTER BY",
            "STORE AS",
            "TBLPROPERTIES",
            "LOCATION",
        ])?;
        self.eat("WITH SINGLE WRITER");
        let query = empty.map_or_else(|| self.definition(), Ok)?;
        Ok(Statement::CreateTable {
            path,
            columns,
            query,
            if_not_exists,
        })
    }

    /// Reads columns with their types, as a query that gives no rows.
    fn empty_table(&mut self) -> Result<Query> {
        let at = self.at();
        let items = self.bracketed_list(|parser| {
            let Name { text, at } = parser.any_name()?;
            let value = parser.typed_null(at)?;
            parser.refuse(&["NOT NULL", "DEFAULT", "PRIMARY KEY"])?;
            Ok(SelectItem::Value(Aliased {
                value,
                alias: Some(text),
            }))
        })?;
        let filter = Some(ExprKind::Literal(false.into()).at(at));
        Ok(Body::Select(Box::new(Select {
            items,
            filter,
            ..Select::default()
        }))
        .into_query(at..self.end()))
    }

    fn definition(&mut self) -> Result<Query> {
        self.expect("AS")?;
        self.query()
    }

    /// A list of names in brackets, or none.
    pub(super) fn column_names(&mut self) -> Result<Vec<Name>> {
        if self.sees("(") && !self.sees_bracketed_query() {
            return self.bracketed_list(Self::any_name);
        }
        Ok(Vec::new())
    }

    fn insert(&mut self) -> Result<Statement> {
        self.expect("INTO")?;
        let (table, columns) = (self.table_name()?, self.column_names()?);
        Ok(Statement::Insert {
            table,
            columns,
            query: self.query()?,
        })
    }

    fn drop(&mut self) -> Result<Statement> {
        let Some(is_view) = self.choose(&[("VIEW", true), ("VDS", true), ("TABLE", false)]) else {
            return Err(self.refusal_or_expected("VIEW or TABLE"));
        };
        let (if_exists, path) = (self.eat("IF EXISTS"), self.path()?);
        Ok(match is_view {
            true => Command::DropView { path, if_exists }.into(),
            false => Command::DropTable { path, if_exists }.into(),
        })
    }
}
