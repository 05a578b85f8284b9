//! Functions that reduce each list to one value.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{ArrowNativeTypeOp, DataType, Decimal128Type, Float64Type, Int64Type};

use super::{element_type, elements, is_null, pick};
use crate::error::Result;
use crate::functions::operators::{Decimal, Kind, cast_array};
use crate::functions::scalar::Param::List;
use crate::functions::scalar::{Call, Function, Output, Returns, Site, failure};

pub(super) fn functions() -> Vec<Function> {
    let double = |site: &Site| sum_type(site).map(|_| DataType::Float64);
    vec![
        extreme("array_min", Ordering::Less),
        extreme("array_max", Ordering::Greater),
        Function::new("array_sum").form(&[List], Returns::with(sum_type), |call| {
            match call.result_type() {
                DataType::Int64 => sums::<Int64Type>(call, |sum, _| Some(sum)),
                DataType::Float64 => sums::<Float64Type>(call, |sum, _| Some(sum)),
                _ => {
                    let sums = sums::<Decimal128Type>(call, |sum, _| Some(sum))?;
                    sums.as_primitive::<Decimal128Type>()
                        .validate_decimal_precision(38)?;
                    Ok(sums)
                }
            }
        }),
        // Null elements add nothing, and still count.
        Function::new("array_avg").form(&[List], Returns::with(double), |call| {
            sums::<Float64Type>(call, |sum, count| (count > 0).then(|| sum / count as f64))
        }),
    ]
}

/// A null element makes the answer null.
fn extreme(name: &'static str, better: Ordering) -> Function {
    let returns = Returns::with(|site: &Site| Ok(element_type(&site.types[0])));
    Function::new(name).form(&[List], returns, move |call| {
        let elements = elements(call.arg(0));
        let compare = make_comparator(elements, elements, SortOptions::default())?;
        let (read, is_null) = (call.values::<Range<usize>>(), is_null(elements));
        let best = |row| {
            let list = read(row).filter(|list| !list.clone().any(&is_null))?;
            list.reduce(|best, next| {
                if compare(next, best) == better {
                    next
                } else {
                    best
                }
            })
        };
        pick(elements, (0..call.rows()).map(best))
    })
}

fn sum_type(site: &Site) -> Result<DataType> {
    let element = element_type(&site.types[0]);
    match Kind::of(&element) {
        Kind::Integer | Kind::Null => Ok(DataType::Int64),
        Kind::Float => Ok(DataType::Float64),
        Kind::Decimal => Ok(Decimal::new(38, Decimal::of(&element).scale).data_type()),
        _ => Err(site.invalid("needs a list of numbers")),
    }
}

/// `finish` is given each list's sum and length.
fn sums<T: ArrowPrimitiveType<Native: Output>>(
    call: &Call,
    finish: fn(T::Native, usize) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let elements = cast_array(elements(call.arg(0)), call.result_type())?;
    let (values, is_null) = (elements.as_primitive::<T>().values(), is_null(&elements));
    call.map_or_null(|list: Range<usize>| {
        let mut present = list.clone().filter(|&place| !is_null(place));
        let sum = present.try_fold(T::Native::ZERO, |sum, place| sum.add_checked(values[place]));
        Ok(finish(sum.map_err(failure)?, list.len()))
    })
}
