//! The files of a run: each says which format and run it belongs to, and carries its own checksum.
//!
//! A checksum kept in another file could not be replaced in the same instant as the file that it describes.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::replace_file;
use crate::error::invalid;
use crate::nn::Weights;
use crate::{Error, Result};

/// The version of the run folder. It rises when an older greenwave would misread what a newer one writes.
const FORMAT: u64 = 1;
/// The only key of a safetensors file's metadata, so that the same tensors always give the same bytes.
const METADATA_KEY: &str = "greenwave";

/// All that every format must keep, so that any version can name a later one.
#[derive(Deserialize)]
struct Version {
    format: u64,
    greenwave: String,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u64,
    greenwave: &'a str,
    run: u32,
    crc32: u32,
    #[serde(borrow)]
    content: &'a RawValue,
}

/// What a file holds besides tensors, and the id of its run.
pub struct Sealed<T> {
    pub run: u32,
    pub content: T,
}

pub fn write_json(path: &Path, run: u32, content: &RawValue) -> Result<()> {
    let text = seal(run, content, &[])?;
    replace_file(path, |file| writeln!(file, "{text}").map_err(Error::io(path)))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Sealed<T>> {
    unseal(path, &read(path)?, &[])
}

pub fn write_tensors<'a>(
    path: &Path,
    run: u32,
    content: &impl Serialize,
    tensors: impl IntoIterator<Item = (String, ArrayViewD<'a, f32>)>,
) -> Result<()> {
    let arrays: Vec<_> = tensors.into_iter().collect();
    let standard: Vec<_> = arrays.iter().map(|(_, array)| array.as_standard_layout()).collect();
    let mut views = Vec::new();
    for ((name, _), array) in arrays.iter().zip(&standard) {
        let bytes = bytemuck::cast_slice(array.as_slice().expect("the layout is standard"));
        views.push((name.clone(), TensorView::new(Dtype::F32, array.shape().to_vec(), bytes).map_err(unwritable)?));
    }
    let metadata = HashMap::from([(METADATA_KEY.into(), seal(run, &compact(content)?, &views)?)]);
    let bytes = safetensors::serialize(views, Some(metadata)).map_err(unwritable)?;
    replace_file(path, |file| file.write_all(&bytes).map_err(Error::io(path)))
}

pub fn read_tensors<T: DeserializeOwned>(path: &Path) -> Result<Sealed<(T, Weights)>> {
    let bytes = read(path)?;
    let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|cause| damaged(path, cause))?;
    let envelope = header.metadata().as_ref().and_then(|metadata| metadata.get(METADATA_KEY));
    let views = SafeTensors::deserialize(&bytes).map_err(|cause| damaged(path, cause))?.tensors();
    let Sealed { run, content } = unseal(path, envelope.map_or(&[], String::as_bytes), &views)?;
    let array = |(name, view): (String, TensorView)| {
        let numbers = view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        Ok((name, ArrayD::from_shape_vec(view.shape(), numbers).map_err(|cause| damaged(path, cause))?))
    };
    Ok(Sealed { run, content: (content, views.into_iter().map(array).collect::<Result<_>>()?) })
}

pub fn compact(content: &impl Serialize) -> Result<Box<RawValue>> {
    serde_json::value::to_raw_value(content).map_err(unwritable)
}

pub fn indented(content: &impl Serialize) -> Result<Box<RawValue>> {
    serde_json::to_string_pretty(content).and_then(RawValue::from_string).map_err(unwritable)
}

pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    let problem = format!("the run is damaged ({cause}); restore this file from a copy, or train again");
    Error::File { path: path.into(), problem }
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    invalid!("the run cannot be stored: {cause}")
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => damaged(path, "the file is missing"),
        _ => Error::io(path)(cause),
    })
}

fn seal(run: u32, content: &RawValue, tensors: &[(String, TensorView)]) -> Result<String> {
    let (greenwave, crc32) = (env!("CARGO_PKG_VERSION"), checksum(content, tensors));
    serde_json::to_string(&Envelope { format: FORMAT, greenwave, run, crc32, content }).map_err(unwritable)
}

fn unseal<T: DeserializeOwned>(path: &Path, text: &[u8], tensors: &[(String, TensorView)]) -> Result<Sealed<T>> {
    let Version { format, greenwave } = serde_json::from_slice(text).map_err(|cause| damaged(path, cause))?;
    if format > FORMAT {
        let problem = format!(
            "this run is in format {format}, from greenwave {greenwave}, and this version reads up to format {FORMAT}; \
             install a newer greenwave"
        );
        return Err(Error::File { path: path.into(), problem });
    }
    let Envelope { run, crc32, content, .. } = serde_json::from_slice(text).map_err(|cause| damaged(path, cause))?;
    if crc32 != checksum(content, tensors) {
        return Err(damaged(path, "its checksum does not match"));
    }
    Ok(Sealed { run, content: serde_json::from_str(content.get()).map_err(|cause| damaged(path, cause))? })
}

fn checksum(content: &RawValue, tensors: &[(String, TensorView)]) -> u32 {
    let (mut hasher, mut tensors) = (crc32fast::Hasher::new(), Vec::from_iter(tensors));
    // Line by line, so that a checkout on Windows may change the line ends.
    content.get().lines().for_each(|line| hasher.update(line.as_bytes()));
    tensors.sort_by_key(|(name, _)| name);
    for (name, tensor) in tensors {
        hasher.update(name.as_bytes());
        tensor.shape().iter().for_each(|&extent| hasher.update(&(extent as u64).to_le_bytes()));
        hasher.update(tensor.data());
    }
    hasher.finalize()
}
