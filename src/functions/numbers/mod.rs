//! Functions on numbers.

mod rounding;

use arrow::datatypes::DataType::{self, Float64, Int32, Int64};
use datafusion::functions::math;
use datafusion::logical_expr::Volatility;

pub(super) use self::rounding::round_half_up;
use super::operators::Operation;
use super::scalar::Param::{Any, Decimal, Double, Int, Integer};
use super::scalar::{Call, Function, Returns, Site, failure};
use crate::error::{Error, ErrorKind, Result};

const SAME: Returns = Returns::Argument(0);

pub(super) fn functions() -> Vec<Function> {
    let groups = [floating(), exact(), bitwise(), rounding::functions()];
    groups.into_iter().flatten().collect()
}

/// These give DOUBLE whatever they take, and NaN outside their domain.
fn floating() -> Vec<Function> {
    fn unary(name: &'static str, of: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Function {
        Function::new(name).form(&[Double], Float64, move |call| call.map(|x| Ok(of(x))))
    }
    fn binary(function: Function, of: fn(f64, f64) -> f64) -> Function {
        function.form(&[Double, Double], Float64, move |call| {
            call.map(|(x, y)| Ok(of(x, y)))
        })
    }
    let seeded = |_: &Site| Err(no_seed());
    vec![
        unary("exp", f64::exp),
        unary("ln", f64::ln),
        binary(unary("log", f64::ln), |base, x| x.log(base)),
        unary("log2", |x| x.log(2.0)),
        unary("log10", f64::log10),
        unary("sqrt", f64::sqrt),
        unary("cbrt", f64::cbrt),
        unary("sin", f64::sin),
        unary("cos", f64::cos),
        unary("tan", f64::tan),
        unary("cot", |x| (std::f64::consts::FRAC_PI_2 - x).tan()),
        unary("asin", f64::asin),
        unary("acos", f64::acos),
        unary("atan", f64::atan),
        unary("sinh", f64::sinh),
        unary("cosh", f64::cosh),
        unary("tanh", f64::tanh),
        unary("degrees", f64::to_degrees),
        unary("radians", f64::to_radians),
        binary(Function::new("atan2"), f64::atan2),
        binary(Function::new("power").also(&["pow"]), f64::powf),
        Function::new("e").form(&[], Float64, |call| call.map(|()| Ok(std::f64::consts::E))),
        Function::new("random")
            .also(&["rand"])
            .volatility(Volatility::Volatile)
            .engine_form(&[], Float64, math::random())
            .form(&[Integer], Returns::with(seeded), |_| Err(no_seed())),
    ]
}

fn no_seed() -> Error {
    ErrorKind::Unsupported
        .error("RANDOM with a seed is not supported: rows are computed in no fixed order")
}

/// These keep the type of what they take.
fn exact() -> Vec<Function> {
    vec![
        Function::new("abs")
            .form(&[Double], SAME, |call| call.map(|x: f64| Ok(x.abs())))
            .form(&[Integer], SAME, |call| {
                call.map(|x: i64| x.checked_abs().ok_or_else(overflow))
            })
            .form(&[Decimal], SAME, |call| {
                call.map(|x: i128| Ok(x.wrapping_abs()))
            }),
        Function::new("sign")
            .form(&[Double], SAME, |call| {
                call.map(|x: f64| Ok(if x == 0.0 { 0.0 } else { x.signum() }))
            })
            .form(&[Integer], SAME, |call| call.map(|x: i64| Ok(x.signum())))
            .form(&[Decimal], DataType::Decimal128(1, 0), |call| {
                call.map(|x: i128| Ok(x.signum()))
            }),
        remainder(),
        quotient("div", i64::checked_div, |x, y| (x / y).trunc()),
        quotient(
            "pmod",
            |x, y| Some(((i128::from(x.wrapping_rem(y)) + i128::from(y)) % i128::from(y)) as i64),
            |x, y| (x % y + y) % y,
        ),
        Function::new("factorial")
            .partial()
            .form(&[Integer], Int64, |call| {
                call.map(|n: i64| {
                    let product = (1..=n).try_fold(1, i64::checked_mul).filter(|_| n >= 0);
                    product.ok_or_else(|| failure(format!("FACTORIAL takes 0 to 20, not {n}")))
                })
            }),
    ]
}

/// The `%` operator. The first two forms give a `?` its type.
fn remainder() -> Function {
    let modulo = || Operation::Modulo.function();
    let returns = || Returns::with(move |site| site.type_from(&modulo()));
    Function::new("mod")
        .engine_form(&[Integer, Integer], returns(), modulo())
        .engine_form(&[Double, Double], returns(), modulo())
        .engine_form(&[Any, Any], returns(), modulo())
        .rewrite(move |args, _| Some(modulo().call(args.to_vec())))
}

fn quotient(
    name: &'static str,
    whole: fn(i64, i64) -> Option<i64>,
    floating: fn(f64, f64) -> f64,
) -> Function {
    let nonzero = |is_zero: bool| {
        if is_zero {
            Err(failure("Division by zero"))
        } else {
            Ok(())
        }
    };
    Function::new(name)
        .partial()
        .form(&[Integer, Integer], Returns::with(widest), move |call| {
            call.map(|(x, y)| nonzero(y == 0).and_then(|()| whole(x, y).ok_or_else(overflow)))
        })
        .form(&[Double, Double], Float64, move |call| {
            call.map(|(x, y)| nonzero(y == 0.0).map(|()| floating(x, y)))
        })
}

fn bitwise() -> Vec<Function> {
    let combine = |name, of: fn(i64, i64) -> i64| {
        Function::new(name).form(&[Integer, Integer], Returns::with(widest), move |call| {
            call.map(|(x, y)| Ok(of(x, y)))
        })
    };
    // As in Java, the distance counts modulo the width.
    let shift = |name, narrow: fn(i32, u32) -> i32, wide: fn(i64, u32) -> i64| {
        Function::new(name)
            .form(&[Int, Integer], Int32, move |call: &Call| {
                call.map(|(x, by): (i64, i64)| Ok(i64::from(narrow(x as i32, by as u32))))
            })
            .form(&[Integer, Integer], Int64, move |call| {
                call.map(|(x, by): (i64, i64)| Ok(wide(x, by as u32)))
            })
    };
    vec![
        combine("bitwise_and", |x, y| x & y),
        combine("bitwise_or", |x, y| x | y),
        combine("bitwise_xor", |x, y| x ^ y).also(&["xor"]),
        Function::new("bitwise_not").form(&[Integer], SAME, |call| call.map(|x: i64| Ok(!x))),
        shift("lshift", i32::wrapping_shl, i64::wrapping_shl).also(&["shiftleft"]),
        shift("rshift", i32::wrapping_shr, i64::wrapping_shr).also(&["shiftright"]),
        shift(
            "rshiftunsigned",
            |x, by| x.cast_unsigned().wrapping_shr(by).cast_signed(),
            |x, by| x.cast_unsigned().wrapping_shr(by).cast_signed(),
        )
        .also(&["shiftrightunsigned"]),
    ]
}

fn widest(site: &Site) -> Result<DataType> {
    Ok(if site.types.contains(&Int64) {
        Int64
    } else {
        Int32
    })
}

fn overflow() -> Error {
    failure("Arithmetic overflow: the result does not fit its type")
}
