//! The aggregates whose types or answers differ from the engine's.

mod composed;
mod ordering;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray, StringViewBuilder};
use arrow::compute::{self, kernels::numeric};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::execution::FunctionRegistry;
use datafusion::functions_aggregate::approx_distinct::approx_distinct_udaf;
use datafusion::functions_aggregate::approx_percentile_cont::approx_percentile_cont_udaf;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::correlation::corr_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::covariance::{covar_pop_udaf, covar_samp_udaf};
use datafusion::functions_aggregate::median::median_udaf;
use datafusion::functions_aggregate::regr::{regr_sxx_udaf, regr_syy_udaf};
use datafusion::functions_aggregate::variance::{var_pop_udaf, var_samp_udaf};
use datafusion::logical_expr::AggregateUDF;
use datafusion::scalar::ScalarValue;

use self::composed::{Composed, Order, Settings, Types};
use super::nested::joined;
use super::operators::{Kind, cast_array, working_type};
use super::scalar::{TEXT, failure};
use crate::error::Result;

/// Needs Dremio's SUM to be registered.
pub(super) fn register(registry: &mut dyn FunctionRegistry) -> datafusion::error::Result<()> {
    let of_one = |name, engine| Composed::new(name, vec![engine], doubles::<1>);
    let of_two = |name, engine| Composed::new(name, vec![engine], doubles::<2>).without_distinct();
    let percentile = |name| {
        Composed::new(name, vec![array_agg_udaf()], doubles::<2>)
            .with_setting()
            .order(Order::OfValues)
    };
    let aggregates = [
        Composed::new(
            "avg",
            vec![registry.udaf("sum")?, count_udaf()],
            exact_addend,
        )
        .finish(average),
        of_one("stddev_samp", var_samp_udaf())
            .also(&["stddev"])
            .finish(root),
        of_one("stddev_pop", var_pop_udaf()).finish(root),
        of_one("var_samp", var_samp_udaf()).also(&["variance"]),
        of_one("var_pop", var_pop_udaf()),
        of_one("median", median_udaf()),
        of_two("corr", corr_udaf()),
        of_two("covar_pop", covar_pop_udaf()),
        of_two("covar_samp", covar_samp_udaf()),
        of_two("regr_sxx", regr_sxx_udaf()),
        of_two("regr_syy", regr_syy_udaf()),
        of_two("approx_percentile", approx_percentile_cont_udaf()),
        percentile("percentile_cont")
            .finish(|lists, settings| percentiles(lists, settings, interpolated)),
        percentile("percentile_disc")
            .finish(|lists, settings| percentiles(lists, settings, actual)),
        Composed::new("ndv", vec![approx_distinct_udaf()], countable)
            .also(&["approx_count_distinct"])
            .never_null()
            .finish(|counts, _| Ok(compute::cast(&counts[0], &DataType::Int64)?)),
        Composed::new("array_agg", vec![array_agg_udaf()], listed)
            .never_null()
            .order(Order::OfRows)
            .finish(empty_for_null),
        Composed::new("listagg", vec![array_agg_udaf()], texts)
            .with_setting()
            .order(Order::OfRows)
            .finish(concatenated),
    ];
    for aggregate in aggregates {
        registry.register_udaf(Arc::new(AggregateUDF::new_from_impl(aggregate)))?;
    }
    Ok(())
}

fn doubles<const COUNT: usize>(given: &[DataType]) -> Option<Types> {
    let fits = |own| matches!(Kind::of(own), Kind::Null | Kind::Text) || Kind::of(own).is_number();
    (given.len() == COUNT && given.iter().all(fits)).then(|| Types {
        arguments: vec![DataType::Float64; COUNT],
        result: DataType::Float64,
    })
}

/// Decimals and large integers are added exactly, so that their average does
/// not depend on the order of the rows.
fn exact_addend(given: &[DataType]) -> Option<Types> {
    let mut types = doubles::<1>(given)?;
    match working_type(&given[0]) {
        DataType::Int64 => types.arguments[0] = DataType::Decimal128(19, 0),
        decimal @ DataType::Decimal128(..) => types.arguments[0] = decimal,
        _ => {}
    }
    Some(types)
}

fn countable(given: &[DataType]) -> Option<Types> {
    let [own] = given else { return None };
    // The engine estimates every type but these.
    let counted = match Kind::of(own) {
        Kind::Float => TEXT,
        _ => working_type(own),
    };
    Some(Types {
        arguments: vec![counted],
        result: DataType::Int64,
    })
}

fn listed(given: &[DataType]) -> Option<Types> {
    let [own] = given else { return None };
    Some(Types {
        arguments: vec![own.clone()],
        result: DataType::new_list(own.clone(), true),
    })
}

fn texts(given: &[DataType]) -> Option<Types> {
    let (own, separator) = given
        .split_first()
        .filter(|(own, rest)| rest.len() <= 1 && Kind::of(own) != Kind::Other)?;
    // Other values are spelt at the end, by Dremio's cast.
    let own = if own.is_null() { TEXT } else { own.clone() };
    Some(Types {
        arguments: [own]
            .into_iter()
            .chain(separator.iter().map(|_| DataType::Utf8))
            .collect(),
        result: TEXT,
    })
}

fn average(parts: &[ArrayRef], _: &Settings) -> Result<ArrayRef> {
    let double = |part| compute::cast(part, &DataType::Float64);
    Ok(numeric::div(&double(&parts[0])?, &double(&parts[1])?)?)
}

/// A sliding window can leave a variance a little below zero.
fn root(variances: &[ArrayRef], _: &Settings) -> Result<ArrayRef> {
    let root = |variance: f64| if variance < 0.0 { 0.0 } else { variance.sqrt() };
    Ok(Arc::new(
        variances[0]
            .as_primitive::<Float64Type>()
            .unary::<_, Float64Type>(root),
    ))
}

fn empty_for_null(parts: &[ArrayRef], _: &Settings) -> Result<ArrayRef> {
    let (field, offsets, values, _) = parts[0].as_list::<i32>().clone().into_parts();
    Ok(Arc::new(ListArray::try_new(field, offsets, values, None)?))
}

/// Where each group's values lie, or `None` for a group without any.
fn groups(lists: &ListArray) -> impl Iterator<Item = Option<Range<usize>>> {
    let ranges = lists
        .offsets()
        .windows(2)
        .map(|ends| ends[0] as usize..ends[1] as usize);
    ranges
        .enumerate()
        .map(|(group, range)| (lists.is_valid(group) && !range.is_empty()).then_some(range))
}

fn concatenated(parts: &[ArrayRef], settings: &Settings) -> Result<ArrayRef> {
    let lists = parts[0].as_list::<i32>();
    let texts = cast_array(lists.values(), &TEXT)?;
    let separator = settings.constant.try_as_str().flatten().unwrap_or_default();
    let (mut column, mut text) = (StringViewBuilder::with_capacity(lists.len()), String::new());
    for group in groups(lists) {
        text.clear();
        let written = group
            .map(|group| joined(&texts, group, separator, &mut text))
            .transpose()?;
        column.append_option(written.map(|()| &text));
    }
    Ok(Arc::new(column.finish()))
}

/// Finds a fraction's value among `count`, given a way to get the one of any rank from 0.
type Method = fn(fraction: f64, count: usize, ranked: &mut dyn FnMut(usize) -> f64) -> f64;

fn percentiles(parts: &[ArrayRef], settings: &Settings, method: Method) -> Result<ArrayRef> {
    let ScalarValue::Float64(Some(fraction @ 0.0..=1.0)) = settings.constant else {
        return Err(failure("A percentile must be a constant from 0 to 1"));
    };
    let lists = parts[0].as_list::<i32>();
    let mut values = lists
        .values()
        .as_primitive::<Float64Type>()
        .values()
        .to_vec();
    let mut percentile = |group: Range<usize>| {
        let (count, values) = (group.len(), &mut values[group]);
        method(fraction, count, &mut |rank| {
            let rank = if settings.descending {
                count - 1 - rank
            } else {
                rank
            };
            *values.select_nth_unstable_by(rank, f64::total_cmp).1
        })
    };
    Ok(Arc::new(
        groups(lists)
            .map(|group| group.map(&mut percentile))
            .collect::<Float64Array>(),
    ))
}

fn interpolated(fraction: f64, count: usize, ranked: &mut dyn FnMut(usize) -> f64) -> f64 {
    let rank = fraction * (count - 1) as f64;
    let below = ranked(rank as usize);
    match rank.fract() {
        0.0 => below,
        part => below + part * (ranked(rank as usize + 1) - below),
    }
}

/// The first value whose share of the rows reaches the fraction.
fn actual(fraction: f64, count: usize, ranked: &mut dyn FnMut(usize) -> f64) -> f64 {
    // Comparing shares undoes a product such as 0.07 * 100 = 7.000000000000001.
    let rows = (fraction * count as f64) as usize;
    let reaches = rows as f64 / count as f64 >= fraction;
    ranked((rows + usize::from(!reaches)).clamp(1, count) - 1)
}
