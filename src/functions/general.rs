//! Functions that take values of any type.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::DataType;
use datafusion::functions::core;
use datafusion::logical_expr::ScalarUDF;

use super::operators::{Kind, working_type};
use super::scalar::Param::Any;
use super::scalar::{Function, Returns, Site, TEXT, with_nulls};

pub(super) fn functions() -> Vec<Function> {
    vec![
        extreme("greatest", core::greatest()),
        extreme("least", core::least()),
        Function::new("typeof").form(&[Any], TEXT, |call| {
            let (name, value) = (type_name(call.arg(0).data_type()), call.column::<()>(0));
            call.each_row(|row| Ok(Some(value(row).map_or("NULL", |()| name))))
        }),
        null_test("isnull", true),
        null_test("isnotnull", false),
        // Lets the tests see what a fault in a function does.
        #[cfg(debug_assertions)]
        Function::new("debug_panic").form(&[Any], DataType::Int64, |_| {
            panic!("debug_panic was called")
        }),
    ]
}

/// The engine skips nulls. In Dremio one null makes the answer null.
fn extreme(name: &'static str, engine: Arc<ScalarUDF>) -> Function {
    let for_type = Arc::clone(&engine);
    let returns = Returns::with(move |site: &Site| site.type_from(&for_type));
    Function::new(name)
        .form(&[Any], returns, move |call| {
            with_nulls(&call.run(&engine)?, call.nulls())
        })
        .repeating()
}

fn null_test(name: &'static str, if_null: bool) -> Function {
    Function::new(name).form(&[Any], DataType::Boolean, move |call| {
        let value = call.column::<()>(0);
        let answers = (0..call.rows()).map(|row| value(row).is_none() == if_null);
        Ok(Arc::new(answers.collect::<BooleanArray>()))
    })
}

/// The names of Dremio's vectors, which are not those of SQL.
fn type_name(data_type: &DataType) -> &'static str {
    match (Kind::of(data_type), working_type(data_type)) {
        (Kind::Null, _) => "NULL",
        (Kind::Boolean, _) => "BIT",
        (Kind::Integer, DataType::Int32) => "INT",
        (Kind::Integer, _) => "BIGINT",
        (Kind::Decimal, _) => "DECIMAL",
        (Kind::Float, DataType::Float32) => "FLOAT4",
        (Kind::Float, _) => "FLOAT8",
        (Kind::Text, _) => "VARCHAR",
        (Kind::Binary, _) => "VARBINARY",
        (Kind::Date, _) => "DATE",
        (Kind::Time, _) => "TIME",
        (Kind::Timestamp, _) => "TIMESTAMP",
        (Kind::YearMonth, _) => "INTERVALYEAR",
        (Kind::DayTime, _) | (_, DataType::Interval(_)) => "INTERVALDAY",
        (_, DataType::Struct(_)) => "STRUCT",
        (_, DataType::Map(..)) => "MAP",
        (_, DataType::Union(..)) => "UNION",
        (Kind::Other, _) => "LIST",
    }
}
