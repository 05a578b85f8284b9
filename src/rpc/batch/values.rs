//! The fixed-width values that some format spells differently from Arrow.

use arrow::buffer::Buffer;

pub(super) const DECIMAL_WIDTH: usize = 16;
pub(super) const SPARSE_WIDTH: usize = 24;
pub(super) const INTERVAL_WIDTH: usize = 8;
pub(super) const PADDED_INTERVAL_WIDTH: usize = 12;

const SPARSE_DIGITS_PER_WORD: u32 = 9;
const SPARSE_BASE: u128 = 10_u128.pow(SPARSE_DIGITS_PER_WORD);
const SPARSE_SIGN: u32 = 1 << 31;

/// Rewrites each value of `FROM` bytes as one of `TO` bytes.
pub(super) fn respell<const FROM: usize, const TO: usize>(
    values: &[u8],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) -> Buffer {
    let converted = values.as_chunks().0.iter().map(|value| convert(*value));
    Buffer::from_vec(converted.collect::<Vec<_>>().into_flattened())
}

pub(super) fn swap_endianness(decimal: [u8; DECIMAL_WIDTH]) -> [u8; DECIMAL_WIDTH] {
    i128::from_le_bytes(decimal).to_be_bytes()
}

/// Pads a value with zeros, or drops its padding.
pub(super) fn resize<const FROM: usize, const TO: usize>(value: [u8; FROM]) -> [u8; TO] {
    std::array::from_fn(|at| value.get(at).copied().unwrap_or(0))
}

/// A big-endian two's complement number of up to 16 bytes.
pub(super) fn from_variable(bytes: &[u8]) -> Option<i128> {
    let is_negative = bytes.first().is_some_and(|first| first & 0x80 != 0);
    let mut extended = [if is_negative { 0xff } else { 0 }; DECIMAL_WIDTH];
    extended[DECIMAL_WIDTH.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(extended))
}

/// A sparse fraction is padded with zeros until it fills whole words. Returns
/// the range of the last word's real digits, and the factor that pads them.
fn last_word(scale: i8) -> (u128, u128) {
    let scale = u32::from(scale.unsigned_abs());
    let padding = 10_u128.pow(scale.next_multiple_of(SPARSE_DIGITS_PER_WORD) - scale);
    (SPARSE_BASE / padding, padding)
}

/// DECIMAL38SPARSE: the magnitude in six words, most significant first.
pub(super) fn to_sparse(unscaled: i128, scale: i8) -> [u8; SPARSE_WIDTH] {
    let (range, padding) = last_word(scale);
    let mut words = [0_u32; 6];
    words[5] = (unscaled.unsigned_abs() % range * padding) as u32;
    let mut rest = unscaled.unsigned_abs() / range;
    for word in words[..5].iter_mut().rev() {
        if rest == 0 {
            break;
        }
        (*word, rest) = ((rest % SPARSE_BASE) as u32, rest / SPARSE_BASE);
    }
    if unscaled < 0 {
        words[0] |= SPARSE_SIGN;
    }
    std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4])
}

pub(super) fn from_sparse(bytes: &[u8; SPARSE_WIDTH], scale: i8) -> Option<i128> {
    let (range, padding) = last_word(scale);
    let words = bytes.as_chunks().0;
    let word = |at: usize| u128::from(u32::from_le_bytes(words[at]) & !SPARSE_SIGN);
    let leading = (0..5).try_fold(0_u128, |sum, at| {
        sum.checked_mul(SPARSE_BASE)?.checked_add(word(at))
    })?;
    let magnitude = leading.checked_mul(range)?.checked_add(word(5) / padding)?;
    let magnitude = i128::try_from(magnitude).ok()?;
    let is_negative = u32::from_le_bytes(words[0]) & SPARSE_SIGN != 0;
    Some(if is_negative { -magnitude } else { magnitude })
}
