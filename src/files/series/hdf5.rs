//! Data frames that pandas saved as HDF5, in its fixed or its table format.

use hdf5_reader::group::Group;
use hdf5_reader::{Attribute, ByteOrder, Dataset, Datatype, FilterRegistry, Hdf5File, OpenOptions};
use jiff::tz::TimeZone;

use super::block::Block;
use crate::Result;
use crate::data::limits::{MAX_BYTES, count_values};
use crate::data::series::missing;
use crate::data::{Series, listed};
use crate::error::{ensure, invalid};
use crate::files::SeriesOptions;
use crate::files::element::Element;
use crate::files::pickle::Pickle;
use crate::files::source::{check_claim, damaged};
use crate::files::text::from_unix_time;

const BLOSC_FILTER: u16 = 32001;

/// A frame has one group of columns for each type.
struct Columns {
    ids: Vec<String>,
    /// Row by row.
    values: Vec<f32>,
}

struct Frame {
    index: Vec<String>,
    /// The order of the columns.
    ids: Vec<String>,
    groups: Vec<Columns>,
}

/// Reads a frame with a row for each time and a column for each sensor.
pub fn read(bytes: Vec<u8>, options: &SeriesOptions) -> Result<Block> {
    let (mut filters, file_size) = (FilterRegistry::new(), bytes.len());
    filters.register(BLOSC_FILTER, Box::new(|_, chunk, _| Ok(unblosc(chunk).map_err(std::io::Error::other)?)));
    let open = OpenOptions {
        filter_registry: Some(filters),
        max_read_bytes: MAX_BYTES as usize,
        chunk_cache_bytes: 0,
        ..OpenOptions::default()
    };
    let file = Hdf5File::from_vec_with_options(bytes, open).map_err(damaged)?;
    let group = find_frame(&file, options.key.as_deref())?;
    let frame = match group.dataset("table") {
        Ok(table) => table_frame(&group, &table, file_size)?,
        Err(_) => fixed_frame(&group, file_size)?,
    };
    frame.into_block()
}

fn unblosc(chunk: &[u8]) -> Result<Vec<u8>> {
    let claimed = chunk.get(4..).and_then(<[u8]>::first_chunk).map_or(0, |&size| u32::from_le_bytes(size));
    check_claim(claimed.into(), chunk.len())?;
    blusc::convenience::blosc1_decompress(chunk).map_err(damaged)
}

fn find_frame(file: &Hdf5File, key: Option<&str>) -> Result<Group> {
    let mut frames = file.root_group().and_then(|root| root.groups()).map_err(damaged)?;
    frames.retain(|group| text(group.attribute("pandas_type")).starts_with("frame"));
    let names: Vec<&str> = frames.iter().map(Group::name).collect();
    match (key, &names[..]) {
        (Some(key), _) => {
            file.group(key).map_err(|_| invalid!("there is no frame {key:?}; the file has {}", listed(&names)))
        }
        (None, [_]) => Ok(frames.remove(0)),
        (None, []) => Err(invalid!(
            "there is no pandas data frame at the top of the file; name one with --key, or save it as .npy"
        )),
        (None, _) => Err(invalid!("the file holds several frames; choose one of {} with --key", listed(&names))),
    }
}

fn fixed_frame(group: &Group, file_size: usize) -> Result<Frame> {
    let dataset = |name: &str| {
        group.dataset(name).map_err(|cause| invalid!("the frame needs one level of times and one of sensors ({cause})"))
    };
    let axis = |name: &str| {
        let axis = dataset(name)?;
        let (kind, zone) = (text(axis.attribute("kind")), zone(axis.attribute("tz")));
        let size = axis.raw_element_size().map_err(damaged)?.max(1);
        Series::check_size(axis.shape().iter().product::<u64>() as usize, 0)?;
        contents(&axis, file_size)?
            .chunks(size)
            .map(|cell| label(cell, axis.dtype(), &kind, zone.as_ref()))
            .collect::<Result<Vec<_>>>()
    };
    let count = group.attribute("nblocks").and_then(|count| count.read_as_f64()).map_err(damaged)? as usize;
    let columns = |block: usize| {
        let (ids, values) = (axis(&format!("block{block}_items"))?, dataset(&format!("block{block}_values"))?);
        ensure!(values.attribute("value_type").is_err(), "{}", not_numbers(&ids));
        Ok(Columns { values: element(values.dtype(), &ids)?.decode(&contents(&values, file_size)?)?, ids })
    };
    Ok(Frame { groups: (0..count).map(columns).collect::<Result<_>>()?, index: axis("axis1")?, ids: axis("axis0")? })
}

/// One array of records, each an index and then the groups of columns. The names are in pickled attributes.
fn table_frame(group: &Group, table: &Dataset, file_size: usize) -> Result<Frame> {
    let Datatype::Compound { size: size @ 1.., fields } = table.dtype() else {
        return Err(damaged("the table has no records"));
    };
    let (index, fields) = fields.split_first().ok_or_else(|| damaged("the table has no index"))?;
    let bytes = contents(table, file_size)?;
    let cells = |offset: u32, length: usize| {
        let cell = |record| <[u8]>::get(record, offset as usize..offset as usize + length);
        bytes
            .chunks(*size as usize)
            .map(cell)
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| damaged("a field leaves its record"))
    };
    let unnamed = || invalid!("the table's column names cannot be read; save it with format='fixed'");
    let mut groups = Vec::new();
    for field in fields {
        let names = unpickle(table.attribute(&format!("{}_kind", field.name)));
        let ids = names.and_then(|names| names.labels(names.root)).ok_or_else(unnamed)?;
        ensure!(
            !text(table.attribute(&format!("{}_dtype", field.name))).starts_with("datetime"),
            "{}",
            not_numbers(&ids)
        );
        let element = element(&field.datatype, &ids)?;
        groups.push(Columns {
            values: element.decode(&cells(field.byte_offset, ids.len() * element.size)?.concat())?,
            ids,
        });
    }
    // `[(1, [names])]`
    let order = unpickle(group.attribute("non_index_axes"));
    let ids =
        order.and_then(|axes| axes.labels(*axes.list(*axes.list(axes.root)?.first()?)?.get(1)?)).ok_or_else(unnamed)?;
    let (kind, zone) = (text(table.attribute("index_kind")), zone(group.attribute("info")));
    let stamps = cells(index.byte_offset, hdf5_reader::dtype_element_size(&index.datatype).map_err(damaged)?)?;
    let index =
        stamps.into_iter().map(|cell| label(cell, &index.datatype, &kind, zone.as_ref())).collect::<Result<_>>()?;
    Ok(Frame { index, ids, groups })
}

impl Frame {
    fn into_block(self) -> Result<Block> {
        let (rows, width) = (self.index.len(), self.ids.len());
        Series::check_size(rows, width)?;
        let held: usize = self.groups.iter().map(|group| group.values.len()).sum();
        ensure!(held == rows * width, "{}", damaged("the values do not fit the axes"));
        let mut block = Block::wide(&self.ids)?;
        block.values = missing([rows, width, 1])?.into_raw_vec_and_offset().0;
        for Columns { ids, values } in self.groups.iter().filter(|group| !group.ids.is_empty()) {
            let columns: Option<Vec<usize>> = ids.iter().map(|id| block.ids.get_index_of(id)).collect();
            let columns = columns
                .filter(|_| values.len() == rows * ids.len())
                .ok_or_else(|| damaged("the values do not fit the axes"))?;
            for (row, readings) in block.values.chunks_mut(width).zip(values.chunks(ids.len())) {
                columns.iter().zip(readings).for_each(|(&column, &reading)| row[column] = reading);
            }
        }
        (1..).zip(&self.index).for_each(|(row, stamp)| block.start_row(row, Some(stamp), None));
        Ok(block)
    }
}

fn contents(dataset: &Dataset, file_size: usize) -> Result<Vec<u8>> {
    count_values(&dataset.shape().iter().map(|&length| length as usize).collect::<Vec<_>>())?;
    check_claim(dataset.raw_byte_len().map_err(damaged)? as u64, file_size)?;
    dataset
        .read_raw_bytes()
        .map_err(|cause| invalid!("{cause}; the file is damaged, or needs saving with complib='zlib'"))
}

fn not_numbers(ids: &[String]) -> String {
    format!(
        "the columns {} do not hold numbers; save a frame indexed by time, with a column for each sensor",
        listed(ids)
    )
}

fn element(datatype: &Datatype, ids: &[String]) -> Result<Element> {
    let (kind, size, order) = match *datatype {
        Datatype::FloatingPoint { size, byte_order } => ('f', size, byte_order),
        Datatype::FixedPoint { size, signed, byte_order } => (if signed { 'i' } else { 'u' }, size, byte_order),
        Datatype::Array { ref base, .. } => return element(base, ids),
        _ => return Err(invalid!("{}", not_numbers(ids))),
    };
    Ok(Element { kind, size: size.into(), big_endian: order == ByteOrder::BigEndian })
}

/// One entry of an axis, as text. `kind` is pandas' name for its type.
fn label(cell: &[u8], datatype: &Datatype, kind: &str, zone: Option<&TimeZone>) -> Result<String> {
    let number = match (datatype, cell.try_into()) {
        (Datatype::String { .. }, _) => return Ok(String::from_utf8_lossy(cell).trim_end_matches('\0').into()),
        (Datatype::FixedPoint { byte_order: ByteOrder::LittleEndian, .. }, Ok(bytes)) => i64::from_le_bytes(bytes),
        (Datatype::FixedPoint { byte_order: ByteOrder::LittleEndian, size: ..8, .. }, _) => {
            cell.iter().rfold(0, |number, &byte| number << 8 | i64::from(byte))
        }
        _ => return Err(invalid!("an axis of the frame holds neither times, integers nor strings; convert it to one")),
    };
    let units_per_second = match kind {
        "datetime64" | "datetime64[ns]" => 1_000_000_000,
        "datetime64[us]" => 1_000_000,
        "datetime64[ms]" => 1_000,
        "datetime64[s]" => 1,
        _ => return Ok(number.to_string()),
    };
    let time = from_unix_time(number, units_per_second, zone).filter(|_| number != i64::MIN);
    Ok(time.ok_or_else(|| invalid!("the index has a time that is NaT or out of range; drop that row"))?.to_string())
}

fn text(attribute: hdf5_reader::error::Result<Attribute>) -> String {
    attribute.and_then(|attribute| attribute.read_string()).unwrap_or_default()
}

fn unpickle(attribute: hdf5_reader::error::Result<Attribute>) -> Option<Pickle> {
    Pickle::parse(&mut &attribute.ok()?.raw_data[..]).ok()
}

/// The zone that an attribute names, in plain or somewhere in a pickle.
fn zone(attribute: hdf5_reader::error::Result<Attribute>) -> Option<TimeZone> {
    let attribute = attribute.ok()?;
    let named = |name: &str| TimeZone::get(name.rsplit("zoneinfo/").next()?).ok();
    named(&text(Ok(attribute.clone()))).or_else(|| {
        let pickle = unpickle(Ok(attribute))?;
        (0..pickle.values.len()).find_map(|id| match pickle.call(id) {
            // `timezone(timedelta(days, seconds, 0))`
            Some(("timezone", &[delta, ..])) => {
                let &[days, seconds, ..] = pickle.call(delta)?.1 else { return None };
                let seconds = pickle.int(days)?.checked_mul(86_400)?.checked_add(pickle.int(seconds)?)?;
                Some(jiff::tz::Offset::from_seconds(seconds.try_into().ok()?).ok()?.to_time_zone())
            }
            _ => named(pickle.text(id)?),
        })
    })
}
