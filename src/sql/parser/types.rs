//! The names of types.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field};
use datafusion::scalar::ScalarValue;

use super::Parser;
use crate::error::Result;
use crate::functions::operators::{TIME, TIMESTAMP};
use crate::sql::ast::{Expr, ExprKind, Type};
use crate::sql::lexer::Kind;
use crate::sql::text::suggestion;

const DECIMAL: DataType = DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0);

/// Each may also have the prefix `SQL_`, as in `{fn CONVERT(x, SQL_DOUBLE)}`.
const SCALARS: [(&str, DataType); 27] = [
    ("BOOLEAN", DataType::Boolean),
    ("BIT", DataType::Boolean),
    ("TINYINT", DataType::Int32),
    ("SMALLINT", DataType::Int32),
    ("INT", DataType::Int32),
    ("INTEGER", DataType::Int32),
    ("BIGINT", DataType::Int64),
    ("REAL", DataType::Float32),
    ("FLOAT", DataType::Float32),
    ("DOUBLE", DataType::Float64),
    // Dremio's connector for Tableau writes it.
    ("BINARY_DOUBLE", DataType::Float64),
    ("DECIMAL", DECIMAL),
    ("DEC", DECIMAL),
    ("NUMERIC", DECIMAL),
    ("CHAR", DataType::Utf8),
    ("CHARACTER", DataType::Utf8),
    ("VARCHAR", DataType::Utf8),
    ("LONGVARCHAR", DataType::Utf8),
    ("WCHAR", DataType::Utf8),
    ("WVARCHAR", DataType::Utf8),
    ("TEXT", DataType::Utf8),
    ("BINARY", DataType::Binary),
    ("VARBINARY", DataType::Binary),
    ("LONGVARBINARY", DataType::Binary),
    ("DATE", DataType::Date32),
    ("TIME", TIME),
    ("TIMESTAMP", TIMESTAMP),
];

impl Parser<'_> {
    pub(super) fn type_name(&mut self) -> Result<Type> {
        self.nested(|parser| {
            let mut own: Type = if parser.eat_any(&["ARRAY", "LIST"]) {
                DataType::new_list(parser.enclosed(Self::data_type)?, true).into()
            } else if parser.eat_any(&["ROW", "STRUCT"]) {
                DataType::Struct(parser.enclosed(|parser| parser.list(Self::member))?.into()).into()
            } else if parser.eat("MAP") {
                parser.enclosed(Self::map_entries)?.into()
            } else if parser.eat("INTERVAL") {
                parser.qualifier()?.into_type()
            } else {
                parser.scalar_type()?
            };
            while parser.eat("ARRAY") {
                parser.deepen()?;
                own = DataType::new_list(own.data_type, true).into();
            }
            Ok(own)
        })
    }

    /// Reads a type, as a NULL of that type.
    pub(super) fn typed_null(&mut self, at: usize) -> Result<Expr> {
        let null = Box::new(ExprKind::Literal(ScalarValue::Null).at(at));
        Ok(ExprKind::Cast(null, self.type_name()?).at(at))
    }

    fn data_type(&mut self) -> Result<DataType> {
        Ok(self.type_name()?.data_type)
    }

    /// In round or angle brackets.
    fn enclosed<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if !self.eat("<") {
            return self.bracketed(read);
        }
        let inner = read(self)?;
        self.expect(">").map(|()| inner)
    }

    fn member(&mut self) -> Result<Field> {
        let name = self.any_name()?.text;
        self.eat(":");
        Ok(Field::new(name, self.data_type()?, true))
    }

    fn map_entries(&mut self) -> Result<DataType> {
        let key = Field::new("key", self.data_type()?, false);
        self.expect(",")?;
        let value = Field::new("value", self.data_type()?, true);
        Ok(DataType::Map(
            Arc::new(Field::new_struct("entries", vec![key, value], false)),
            false,
        ))
    }

    fn scalar_type(&mut self) -> Result<Type> {
        if self.peek().kind != Kind::Word {
            return Err(self.expected("a type"));
        }
        let word = self.any_name()?;
        let name = word.text.to_ascii_uppercase();
        let bare = name
            .strip_prefix("SQL_TYPE_")
            .or(name.strip_prefix("SQL_"))
            .unwrap_or(&name);
        let Some((_, data_type)) = SCALARS.iter().find(|(known, _)| *known == bare) else {
            let hint = suggestion(bare, SCALARS.iter().map(|(known, _)| *known));
            return Err(self.error(word.at, format!("Unknown type '{}'{hint}", word.text)));
        };
        self.eat_any(&["PRECISION", "VARYING"]);
        let sizes = self.sizes()?;
        self.refuse(&["WITH TIME ZONE", "WITH LOCAL TIME ZONE"])?;
        self.eat("WITHOUT TIME ZONE");
        if self.eat("CHARACTER SET") {
            self.any_name()?;
        }
        match (data_type, sizes.as_slice()) {
            (_, []) | (&TIME | &TIMESTAMP | DataType::Binary, [_]) => Ok(data_type.clone().into()),
            (DataType::Utf8, &[length]) => Ok(Type {
                length: Some(length),
                ..DataType::Utf8.into()
            }),
            (&DECIMAL, &[precision @ 1..=38]) => {
                Ok(DataType::Decimal128(precision as u8, 0).into())
            }
            (&DECIMAL, &[precision @ 1..=38, scale]) if scale <= precision => {
                Ok(DataType::Decimal128(precision as u8, scale as i8).into())
            }
            (&DECIMAL, _) => Err(self.error(
                word.at,
                "A DECIMAL's precision must be 1 to 38, and its scale no larger",
            )),
            _ => Err(self.error(word.at, format!("{name} does not take this size"))),
        }
    }

    /// The numbers in brackets after a type, if any.
    pub(super) fn sizes(&mut self) -> Result<Vec<i64>> {
        if !self.sees("(") {
            return Ok(Vec::new());
        }
        self.bracketed_list(|parser| {
            let size = parser
                .peek()
                .text
                .parse()
                .map_err(|_| parser.expected("a whole number"))?;
            parser.advance();
            Ok(size)
        })
    }
}
