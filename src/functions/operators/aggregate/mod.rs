//! The aggregates whose engine versions give wrong answers: SUM, which wraps
//! around, and grouped MIN and MAX of floats, which lose NaN and infinity.

mod addend;
mod extreme;
mod fold;
mod sum;

pub use self::extreme::float_extreme;
pub(super) use self::sum::sum;
