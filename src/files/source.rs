//! A file's bytes, and what kind of file they make.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use flate2::bufread::MultiGzDecoder;
use rayon::prelude::*;
use zip::ZipArchive;

use super::memory::zeroed;
use crate::data::limits::{HARMLESS_BYTES, MAX_BYTES, MAX_EXPANSION, MAX_GZIP_EXPANSION};
use crate::error::{ensure, invalid};
use crate::{Error, Result};

/// Bytes read or unpacked at a time.
const PIECE: usize = 4 << 20;

/// The kinds of file that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Npy,
    Zip,
    Hdf5,
    Parquet,
    Pickle,
    Json,
    Text,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        Ok(match bytes {
            [] => return Err(invalid!("the file is empty")),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            [0x89, b'H', b'D', b'F', ..] => Self::Hdf5,
            [b'P', b'A', b'R', b'1', 0x15, ..] => Self::Parquet,
            [0x80, 2..=5, ..] | [b'(', b'l' | b'd', b'p', b'0' | b'1', ..] | [b']', b'q', ..] => Self::Pickle,
            _ if bytes.starts_with(b"cnumpy.") => Self::Pickle,
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [0xfd, b'7', b'z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
                return Err(invalid!("of packed files only gzip is read; unpack it first"));
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => return Err(workbook()),
            _ if bytes.starts_with(b"MATLAB ") => {
                return Err(invalid!("MATLAB files are not read; save it as .npy or CSV"));
            }
            _ if text(&bytes[..bytes.len().min(64)]).0.trim_start().starts_with('{') => Self::Json,
            _ => Self::Text,
        })
    }
}

/// Hands the bytes of `path`, gunzipped if need be, to `parse`, and names the file in its errors.
pub fn read_with<T>(path: &Path, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
    let size = fs::metadata(path).map_err(Error::io(path))?.len();
    check_size(size).map_err(in_file(path))?;
    let bytes = read_bytes(path, size as usize).map_err(Error::io(path))?;
    let bytes = if bytes.starts_with(&[0x1f, 0x8b]) { gunzip(&bytes) } else { Ok(bytes) };
    bytes.and_then(parse).map_err(in_file(path))
}

/// As [`read_with`], for a file of text.
pub fn read_text<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    read_with(path, |bytes| parse(&decode(&bytes)?))
}

/// Large files are read in parallel, because touching fresh memory takes longer than parsing what is put in it.
fn read_bytes(path: &Path, size: usize) -> io::Result<Vec<u8>> {
    if size <= PIECE {
        // A pipe has no size, and may have no end.
        let mut bytes = Vec::with_capacity(size);
        return File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes).map(|_| bytes);
    }
    let mut bytes = zeroed(size)?;
    bytes.par_chunks_mut(PIECE).enumerate().try_for_each(|(index, piece)| {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start((index * PIECE) as u64))?;
        file.read_exact(piece)
    })?;
    Ok(bytes)
}

/// Checks the expansion piece by piece, so that a bomb is stopped early however large it is.
fn gunzip(packed: &[u8]) -> Result<Vec<u8>> {
    let (mut stream, mut bytes) = (MultiGzDecoder::new(packed), Vec::new());
    while append(stream.by_ref().take(PIECE as u64), &mut bytes)? > 0 {
        let most = most_unpacked(packed.len() - stream.get_ref().len(), MAX_GZIP_EXPANSION);
        ensure!(bytes.len() as u64 <= most, "it unpacks to over {MAX_GZIP_EXPANSION} times its size; gunzip it first");
    }
    Ok(bytes)
}

fn most_unpacked(packed: usize, expansion: u64) -> u64 {
    (packed as u64).saturating_mul(expansion).max(HARMLESS_BYTES)
}

/// Refuses a header that claims more bytes than the limit, or than a file of `file_size` could unpack to.
pub fn check_claim(claimed: u64, file_size: usize) -> Result<()> {
    check_size(claimed)?;
    let is_credible = claimed <= most_unpacked(file_size, MAX_EXPANSION);
    if is_credible { Ok(()) } else { Err(damaged(format!("its {file_size} bytes claim to hold {claimed}"))) }
}

/// Makes a complaint about data into one about the file that it came from.
pub fn in_file(path: &Path) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Invalid(problem) => Error::File { path: path.into(), problem },
        other => other,
    }
}

/// The error for a file that a library could not decode.
pub fn damaged(cause: impl Display) -> Error {
    invalid!("the file is damaged or cut off ({cause}); copy or export it again")
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, malformed) = text(bytes);
    // Binary files show themselves early. A later NUL is refused with its cell.
    if malformed || text.bytes().take(1 << 16).any(|byte| byte == 0) {
        let line = text.split(['\u{fffd}', '\0']).next().map_or(0, |before| before.matches('\n').count()) + 1;
        return Err(invalid!("line {line} is not UTF-8 text; if the file is a table, save it as \"CSV UTF-8\""));
    }
    Ok(text)
}

fn text(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (text, malformed)
}

/// A zip file in memory.
pub struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let archive = Self(ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?);
        if archive.names().iter().any(|name| name == "xl/workbook.xml") { Err(workbook()) } else { Ok(archive) }
    }

    pub fn names(&self) -> Vec<String> {
        self.0.file_names().flatten().map(String::from).collect()
    }

    /// A member as a stream, so that its header can be checked before the rest is unpacked.
    pub fn member(&mut self, name: &str) -> Result<impl Read> {
        let member = self.0.by_name(name).map_err(damaged)?;
        check_size(member.size())?;
        Ok(member)
    }
}

/// Reads a stream to its end. Memory grows with what it really holds, not with what a header claims.
pub fn unpack(stream: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    append(stream, &mut bytes).map(|_| bytes)
}

/// Gives how many bytes it added.
fn append(stream: impl Read, bytes: &mut Vec<u8>) -> Result<usize> {
    let count = stream.take(MAX_BYTES + 1).read_to_end(bytes).map_err(|cause| match cause.kind() {
        io::ErrorKind::OutOfMemory => invalid!("it does not fit in memory once unpacked; use a part of it"),
        _ => damaged(cause),
    })?;
    check_size(bytes.len() as u64).map(|()| count)
}

fn check_size(bytes: u64) -> Result<()> {
    ensure!(bytes <= MAX_BYTES, "{bytes} bytes pass the limit of {} GiB for one file; split it", MAX_BYTES >> 30);
    Ok(())
}

fn workbook() -> Error {
    invalid!("Excel workbooks are not read; save the sheet as \"CSV UTF-8\"")
}

/// Runs another crate's parser, some of which panic on damaged input. Such a panic becomes an error, unprinted.
pub fn guarded<T>(parse: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |details| {
            if !GUARDED.get() {
                report(details);
            }
        }));
    });
    let outer = GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(parse));
    GUARDED.set(outer);
    outcome.unwrap_or_else(|_| Err(damaged("its structure is inconsistent")))
}
