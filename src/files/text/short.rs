//! Short decimals, which most readings are, found and parsed many bytes at a time.

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const POWERS_OF_TEN: [f32; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// Calls `visit` with the start and end of each cell of a line without quotes, until it gives `None`.
///
/// Finding the ends apart from the numbers lets the processor parse several cells at once.
#[inline]
pub fn each_cell(line: &[u8], delimiter: u8, mut visit: impl FnMut(usize, usize) -> Option<()>) -> Option<()> {
    let (blocks, rest) = line.as_chunks::<64>();
    let (mut last, mut start) = ([0; 64], 0);
    last[..rest.len()].copy_from_slice(rest);
    last[rest.len()] = delimiter;
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let mut ends = bits_of(block, delimiter);
        while ends != 0 {
            let end = 64 * index + ends.trailing_zeros() as usize;
            visit(start, end)?;
            (start, ends) = (end + 1, ends & (ends - 1));
        }
    }
    Some(())
}

/// A bit for each byte, set where it is `wanted`.
#[inline]
fn bits_of(block: &[u8; 64], wanted: u8) -> u64 {
    let matches = block.map(|byte| u8::from(byte == wanted));
    let gather = |&eight: &[u8; 8]| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    matches.as_chunks().0.iter().rfold(0, |bits, eight| bits << 8 | gather(eight))
}

/// The first `length` of `bytes`, if they are an unsigned decimal of up to seven bytes.
///
/// Seven digits and their power of ten are exact in `f32`, so the one division rounds as a full parser would.
#[inline]
pub fn parse_short(bytes: &[u8; 8], length: usize, point: u8) -> Option<f32> {
    if !(1..8).contains(&length) {
        return None;
    }
    // The cell moves to the high bytes, behind leading zeros.
    let digits = (u64::from_le_bytes(*bytes) ^ (EACH_BYTE * u64::from(b'0'))) << (64 - 8 * length);
    let others = ((digits.wrapping_add(EACH_BYTE * 0x76) | digits) >> 7) & EACH_BYTE;
    if others == 0 {
        return Some(eight_digits(digits) as f32);
    }
    let without_point = digits ^ (others * u64::from(point ^ b'0'));
    if !others.is_power_of_two() || without_point & (others * 0xff) != 0 || length == 1 {
        return None;
    }
    let whole = without_point & (others - 1);
    let mantissa = eight_digits(without_point ^ whole | whole << 8);
    Some(mantissa as f32 / POWERS_OF_TEN[7 - others.trailing_zeros() as usize / 8])
}

/// Joins a digit a byte, the first in the lowest: into pairs, then fours, then all eight.
fn eight_digits(digits: u64) -> i32 {
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i32
}

#[cfg(test)]
mod tests {
    use super::{each_cell, parse_short};

    fn parse(text: &str) -> Option<f32> {
        parse_short(format!("{text},9.99999").as_bytes().first_chunk().unwrap(), text.len(), b'.')
    }

    #[test]
    fn agrees_with_the_standard_parser() {
        for number in (0..1000).chain((1000..1_000_000).step_by(97)) {
            let digits = number.to_string();
            let pointed = (0..=digits.len()).map(|at| format!("{}.{}", &digits[..at], &digits[at..]));
            for text in pointed.chain([digits.clone(), format!("0{digits}")]) {
                assert_eq!(parse(&text), Some(text.parse::<f64>().unwrap() as f32), "{text}");
            }
        }
    }

    #[test]
    fn leaves_other_forms_to_it() {
        for text in ["", ".", "-1", "1.2.3", "1..", "1,2", "1:2", "1/2", "1e3", "12345678", "1234.567", "é", "1é9"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn finds_the_cells_that_splitting_does() {
        let line = "12.5,,7,NA,1234567890,".repeat(9);
        for length in 0..line.len() {
            let (line, mut cells) = (&line[..length], Vec::new());
            each_cell(line.as_bytes(), b',', |start, end| line.get(start..end).map(|cell| cells.push(cell)));
            assert_eq!(cells, line.split(',').collect::<Vec<_>>());
        }
    }
}
