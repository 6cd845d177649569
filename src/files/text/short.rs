//! Short decimals, which most readings are, parsed eight bytes at a time and without branching on their length.

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const POWERS_OF_TEN: [f32; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// The unsigned decimal of up to seven bytes that `bytes` starts with, and its length.
///
/// Seven digits and their power of ten are exact in `f32`, so the one division rounds as a full parser would.
#[inline]
pub fn parse_short(bytes: &[u8; 8], point: u8) -> Option<(f32, usize)> {
    let word = u64::from_le_bytes(*bytes);
    let digits = word ^ (EACH_BYTE * u64::from(b'0'));
    let others = flag_above(digits, 9);
    let points = !flag_above(word ^ (EACH_BYTE * u64::from(point)), 0) & (EACH_BYTE << 7);
    let ends = others & !points;
    let (whole, length) = (others.trailing_zeros() / 8, ends.trailing_zeros() / 8);
    // Only the first byte that is not a digit may be a point.
    let second_other = (others & others.wrapping_sub(1)).trailing_zeros() / 8;
    if whole == 0 || length == 8 || second_other < length {
        return None;
    }
    let before_point = (1 << (8 * whole)) - 1;
    let joined = (digits & before_point) | (digits >> 8 & !before_point);
    let count = length - u32::from(whole < length);
    let mantissa = eight_digits(joined << (64 - 8 * count));
    Some((mantissa as f32 / POWERS_OF_TEN[(count - whole) as usize % 8], length as usize))
}

/// The top bit of each byte that is above `limit`.
fn flag_above(word: u64, limit: u64) -> u64 {
    (((word & (EACH_BYTE * 0x7f)) + EACH_BYTE * (0x7f - limit)) | word) & (EACH_BYTE << 7)
}

/// Joins a digit a byte, the first in the lowest: into pairs, then fours, then all eight.
fn eight_digits(digits: u64) -> i32 {
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i32
}

#[cfg(test)]
mod tests {
    use super::parse_short;

    fn parse(text: &str) -> Option<(f32, usize)> {
        parse_short(format!("{text},9.99999").as_bytes().first_chunk().unwrap(), b'.')
    }

    #[test]
    fn agrees_with_the_standard_parser() {
        for number in (0..1000).chain((1000..1_000_000).step_by(97)) {
            let digits = number.to_string();
            let pointed = (1..=digits.len()).map(|at| format!("{}.{}", &digits[..at], &digits[at..]));
            for text in pointed.chain([digits.clone(), format!("0{digits}")]) {
                assert_eq!(parse(&text), Some((text.parse::<f64>().unwrap() as f32, text.len())), "{text}");
            }
        }
    }

    #[test]
    fn leaves_other_forms_to_it() {
        for text in ["", ".", ".5", "-1", "1.2.3", "1..", "12345678", "1234.567", "é"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
