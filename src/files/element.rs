//! Numbers as binary arrays store them.

use crate::Result;
use crate::error::invalid;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    /// NumPy's letter for it: `f`, `i`, `u` or `b`.
    pub kind: char,
    pub size: usize,
    pub big_endian: bool,
}

impl Element {
    /// Reads a NumPy type such as `<f4`.
    pub fn from_numpy(name: &str) -> Result<Self> {
        let mut letters = name.trim_start_matches(['<', '>', '|', '=']).chars();
        let (kind, size) = (letters.next().unwrap_or('?'), letters.as_str().parse().unwrap_or(0));
        let element = Self { kind, size, big_endian: name.starts_with('>') };
        element.decode(&[]).map(|_| element)
    }

    /// Every whole element of `bytes`. A value too large for `f32` becomes infinite.
    pub fn decode(self, bytes: &[u8]) -> Result<Vec<f32>> {
        fn all<const SIZE: usize>(bytes: &[u8], swap: bool, convert: impl Fn([u8; SIZE]) -> f32) -> Vec<f32> {
            let element = |&(mut bytes): &[u8; SIZE]| {
                if swap {
                    bytes.reverse();
                }
                convert(bytes)
            };
            bytes.as_chunks().0.iter().map(element).collect()
        }
        macro_rules! all {
            ($type:ty) => {
                all(bytes, self.big_endian, |bytes| <$type>::from_le_bytes(bytes) as f32)
            };
        }
        Ok(match (self.kind, self.size) {
            ('f', 2) => all(bytes, self.big_endian, |bytes| half::f16::from_le_bytes(bytes).to_f32()),
            ('f', 4) => all(bytes, self.big_endian, f32::from_le_bytes),
            ('f', 8) => all!(f64),
            ('i', 1) => all!(i8),
            ('i', 2) => all!(i16),
            ('i', 4) => all!(i32),
            ('i', 8) => all!(i64),
            ('u' | 'b', 1) => all!(u8),
            ('u', 2) => all!(u16),
            ('u', 4) => all!(u32),
            ('u', 8) => all!(u64),
            (kind, _) => return Err(invalid!("the array is of type '{kind}', not of numbers; save it as floats")),
        })
    }
}
