//! `value[key]` and `value.key`: an element from 0, a member or a map's entry.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;

use super::{element_type, elements, equality, nth, pick, search_type};
use crate::error::{ErrorKind, Result};
use crate::functions::scalar::Param::{Any, Integer, List, Map, Struct, Text};
use crate::functions::scalar::{Call, Function, Returns, Site, literal_text, quoted, with_nulls};
use crate::names;

pub(super) fn function() -> Function {
    let member_type = |site: &Site| {
        let (_, field) = member(&site.types[0], site.word(1, "member name")?)?;
        Ok(field.data_type().clone())
    };
    Function::new("item")
        .form(
            &[List, Integer],
            Returns::with(|site| Ok(element_type(&site.types[0]))),
            |call| {
                let read = call.values::<(Range<usize>, i64)>();
                let place = |row| read(row).and_then(|(list, index)| nth(list, index));
                pick(elements(call.arg(0)), (0..call.rows()).map(place))
            },
        )
        .form(&[Struct, Text], Returns::with(member_type), |call| {
            let (position, _) = member(call.arg(0).data_type(), call.word(1))?;
            with_nulls(call.arg(0).as_struct().column(position), call.nulls())
        })
        .form(&[Map, Any], Returns::with(entry_type), entry)
        .rewrite(as_field_access)
}

/// A member spelt exactly so wins over one that differs in case.
fn member<'a>(row: &'a DataType, name: &str) -> Result<(usize, &'a FieldRef)> {
    let fields: &[FieldRef] = match row {
        DataType::Struct(fields) => fields,
        _ => &[],
    };
    let members = || fields.iter().enumerate();
    let exact = members().find(|(_, field)| field.name() == name);
    exact
        .or_else(|| members().find(|(_, field)| names::same(field.name(), name)))
        .ok_or_else(|| {
            let nearest = names::nearest(name, fields.iter().map(|field| field.name().as_str()));
            let hint = nearest.map_or(String::new(), |nearest| {
                format!(". Did you mean {}?", quoted(nearest))
            });
            ErrorKind::Validation.error(format!("The struct has no member {}{hint}", quoted(name)))
        })
}

/// The engine's access reads only that member from Parquet. It ignores a null
/// struct, though, which matters where the member cannot be null itself.
fn as_field_access(args: &[Expr], info: &SimplifyContext) -> Option<Expr> {
    let row = info.get_data_type(&args[0]).ok()?;
    let (_, field) = member(&row, literal_text(&args[1])?).ok()?;
    let is_safe = field.is_nullable() || !info.nullable(&args[0]).ok()?;
    is_safe.then(|| get_field(args[0].clone(), field.name().as_str()))
}

fn entry_type(site: &Site) -> Result<DataType> {
    if let DataType::Map(entries, _) = &site.types[0]
        && let DataType::Struct(entry) = entries.data_type()
        && let [key, value] = &entry[..]
    {
        return search_type(key.data_type(), &site.types[1]).map(|_| value.data_type().clone());
    }
    Err(site.unfit())
}

/// Of two entries with one key, the last counts.
fn entry(call: &Call) -> Result<ArrayRef> {
    let maps = call.arg(0).as_map();
    let (is_sought, read) = (
        equality(maps.keys(), call.arg(1))?,
        call.values::<Range<usize>>(),
    );
    let place = |row| read(row)?.rfind(|&entry| is_sought(entry, row));
    pick(maps.values(), (0..call.rows()).map(place))
}
