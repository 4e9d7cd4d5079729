//! Decimal numbers, read eight digits at a time.
//!
//! A value is the text rounded to f64 and then to f32, as in scikit-learn. Its digits m and its
//! power of ten p give `m * 10^p` to within a few steps of f64. That settles the f32, which is 29
//! bits shorter, unless it lies next to the midpoint of two. The standard library reads the rest.

/// A u64 holds every number of this many digits.
const MAX_DIGITS: usize = 19;
/// The powers of ten that are exact in f64.
const POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
];
const SHIFTS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
/// Our two roundings and the reference's one move a value by fewer steps of f64 than this.
const MARGIN: u64 = 8;

/// Any finite number that fills `word`.
pub fn finite(word: &[u8]) -> Option<f64> {
    str::from_utf8(word).ok()?.parse().ok().filter(|value: &f64| value.is_finite())
}

/// The index at the start of `text`, and the text after it.
#[inline(always)]
pub fn index(text: &[u8]) -> Option<(i32, &[u8])> {
    let (value, count) = digits(text, 0);
    if !(1..=MAX_DIGITS).contains(&count) {
        return None;
    }
    Some((value.try_into().ok()?, &text[count..]))
}

/// The value at the start of `text`, and the text after it. None leaves it to [`finite`].
#[inline(always)]
pub fn quick_value(text: &[u8]) -> Option<(f32, &[u8])> {
    let (negative, text) = sign(text);
    let (whole, whole_digits) = match text {
        [digit @ b'0'..=b'9', b'.', ..] => (u64::from(digit - b'0'), 1),
        _ => digits(text, 0),
    };
    let mut rest = &text[whole_digits..];
    let (mut mantissa, mut decimals) = (whole, 0);
    if let [b'.', fraction @ ..] = rest {
        (mantissa, decimals) = digits(fraction, whole);
        rest = &fraction[decimals..];
    }
    let count = whole_digits + decimals;
    if count == 0 || (count > MAX_DIGITS && count - leading_zeros(text) > MAX_DIGITS) {
        return None;
    }
    let mut power = -(decimals as i64);
    if let [b'e' | b'E', exponent @ ..] = rest {
        let (negative, exponent) = sign(exponent);
        let (size, after) = index(exponent)?;
        power += i64::from(if negative { -size } else { size });
        rest = after;
    }
    let size = rounded(mantissa, power)?;
    Some((if negative { -size } else { size }, rest))
}

/// `mantissa * 10^power`, where f64 arithmetic is sure to round it rightly.
#[inline(always)]
fn rounded(mantissa: u64, power: i64) -> Option<f32> {
    let scale = POWERS.get(usize::try_from(power.unsigned_abs()).ok()?)?;
    let value = if power < 0 { mantissa as f64 / scale } else { mantissa as f64 * scale };
    let dropped = value.to_bits() % (1 << DROPPED_BITS);
    (dropped.abs_diff(1 << (DROPPED_BITS - 1)) > MARGIN).then_some(value as f32)
}

#[inline(always)]
fn sign(text: &[u8]) -> (bool, &[u8]) {
    let negative = text.first() == Some(&b'-');
    let signed = negative | (text.first() == Some(&b'+'));
    (negative, &text[usize::from(signed)..])
}

/// The zeros before the first other digit, on both sides of the point.
fn leading_zeros(text: &[u8]) -> usize {
    let zeros = |text: &[u8]| text.iter().take_while(|&&byte| byte == b'0').count();
    let whole = zeros(text);
    whole + text[whole..].strip_prefix(b".").map_or(0, zeros)
}

/// Appends the digits at the start of `text` to `value`, which may wrap, and counts them.
#[inline(always)]
fn digits(text: &[u8], mut value: u64) -> (u64, usize) {
    let mut count = 0;
    while let Some(bytes) = text[count..].first_chunk() {
        let (part, length) = eight_digits(*bytes);
        value = value.wrapping_mul(SHIFTS[length]).wrapping_add(part);
        if length < 8 {
            return (value, count + length);
        }
        count += 8;
    }
    while let Some(digit @ b'0'..=b'9') = text.get(count) {
        value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        count += 1;
    }
    (value, count)
}

/// The value and the number of the digits that `bytes` starts with, without a branch on either.
#[inline(always)]
fn eight_digits(bytes: [u8; 8]) -> (u64, usize) {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let digits = u64::from_le_bytes(bytes) ^ (EACH * u64::from(b'0'));
    // Adding 118 sets the top bit of a byte from 10. A carry spoils only the bytes after that one.
    let others = (digits.wrapping_add(EACH * 118) | digits) & (EACH * 128);
    let length = others.trailing_zeros() / 8;
    let digits = digits.unbounded_shl(64 - 8 * length);
    // Each product joins neighbours: digits into pairs, pairs into fours, and fours into all eight.
    let pairs = (digits.wrapping_mul((10 << 8) + 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul((100 << 16) + 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul((10_000 << 32) + 1) >> 32, length as usize)
}
