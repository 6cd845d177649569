//! NumPy's `.npy` and `.npz` files.

use std::io::Read;

use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use npyz::{DType, NpyHeader, Order};

use super::element::Element;
use super::source::{Archive, damaged, guarded, unpack};
use crate::Result;
use crate::data::limits::count_values;
use crate::data::listed;
use crate::error::ensure;

/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;
/// A multiple of every element's size.
const PIECE_BYTES: u64 = 1 << 16;

/// Reads an array of any numeric type, byte order and memory order.
pub fn read_npy(mut stream: impl Read) -> Result<ArrayD<f32>> {
    let mut start = [0; 12];
    stream.read_exact(&mut start).map_err(damaged)?;
    // From version 2 the header's length has four bytes, and the parser would allocate whatever they claim.
    let [.., version, _, low, high, higher, highest] = start;
    let length = u32::from_le_bytes(if version == 1 { [low, high, 0, 0] } else { [low, high, higher, highest] });
    ensure!(length as usize <= MAX_HEADER_BYTES, "the array's header of {length} bytes is too long to be real");

    // The parser's time doubles with each open bracket. A plain array's header has one for itself and one for the shape.
    let rest = u64::from(length).saturating_sub(if version == 1 { 2 } else { 0 });
    let start = [&start[..], &unpack(stream.by_ref().take(rest))?].concat();
    let brackets = start[10..].iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= 2, "the array holds records, or its header is damaged; save it as floats");

    let mut stream = start.as_slice().chain(stream);
    let header = guarded(|| NpyHeader::from_reader(&mut stream).map_err(damaged))?;
    let DType::Plain(name) = header.dtype() else { return Err(damaged("its type is not a number")) };
    let element = Element::from_numpy(&name.to_string())?;
    let shape: Vec<usize> = header.shape().iter().map(|&length| length as usize).collect();
    let count = count_values(&shape)?;
    // Piece by piece, so that memory grows with what the file really holds.
    let (mut stream, mut values) = (stream.take(count as u64 * element.size as u64 + 8), Vec::new());
    while let piece @ [_, ..] = &unpack(stream.by_ref().take(PIECE_BYTES))?[..] {
        values.extend(element.decode(piece)?);
    }
    ensure!(values.len() == count, "the file is damaged or cut off: it has {} of {count} values", values.len());
    ArrayD::from_shape_vec(IxDyn(&shape).set_f(header.order() == Order::Fortran), values).map_err(damaged)
}

/// The arrays of an `.npz` file.
pub struct Npz<'a> {
    archive: Archive<'a>,
    pub keys: Vec<String>,
}

impl<'a> Npz<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let archive = Archive::open(bytes)?;
        let keys: Vec<_> =
            archive.names().iter().filter_map(|name| name.strip_suffix(".npy")).map(String::from).collect();
        ensure!(!keys.is_empty(), "this zip file holds no NumPy arrays; unpack it and name the file inside");
        ensure!(
            !keys.iter().any(|key| key == "format") || !keys.iter().any(|key| key == "shape"),
            "this is a SciPy sparse matrix; save its toarray() as .npy, or its entries as from,to,weight rows"
        );
        Ok(Self { archive, keys })
    }

    /// The array named `key`, or else the only one or the one named `data`.
    pub fn read(&mut self, key: Option<&str>) -> Result<ArrayD<f32>> {
        let key = key.unwrap_or(if let [only] = &self.keys[..] { only } else { "data" });
        ensure!(
            self.keys.iter().any(|name| name == key),
            "there is no array {key:?}; choose one of {} with --key",
            listed(&self.keys)
        );
        read_npy(self.archive.member(&format!("{key}.npy"))?)
    }
}
