//! Series in Parquet files, wide or long.

use std::collections::HashMap;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use parquet::basic::{Compression, LogicalType, TimeUnit};
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use parquet::schema::types::ColumnDescriptor;

use super::block::Block;
use super::columns::Columns;
use crate::Result;
use crate::data::Notes;
use crate::data::limits::count_values;
use crate::error::{ensure, invalid};
use crate::files::source::{check_claim, damaged};
use crate::files::text::{from_unix_time, parse_number};
use crate::files::{DecimalMark, SeriesOptions};

const SAMPLE_ROWS: usize = 50;

/// Reads a flat table. Its columns take their roles as a CSV file's do.
pub fn read(bytes: Vec<u8>, options: &SeriesOptions, notes: &mut Notes) -> Result<Block> {
    let file_size = bytes.len();
    let file = SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(damaged)?;
    let metadata = file.metadata().file_metadata();
    let schema = metadata.schema_descr().columns();
    let is_flat = schema.iter().all(|column| column.path().parts().len() == 1 && column.max_rep_level() == 0);
    ensure!(is_flat, "the table has nested columns; save one with plain columns of times, ids and readings");
    check_claim(count_values(&[metadata.num_rows() as usize, schema.len()])? as u64, file_size)?;
    let groups = file.metadata().row_groups();
    let rows = groups.iter().try_fold(0, |rows: i64, group| rows.checked_add(group.num_rows().checked_abs()?));
    ensure!(rows == Some(metadata.num_rows()), "{}", damaged("its counts of rows disagree"));
    for column in groups.iter().flat_map(|group| group.columns()) {
        check_claim(column.uncompressed_size() as u64, file_size)?;
        ensure!(
            !matches!(column.compression(), Compression::BROTLI(_) | Compression::LZO),
            "Brotli and LZO compression are not read; save it with compression='snappy'"
        );
    }

    let header: Vec<String> = schema.iter().map(|column| column.name().into()).collect();
    let zones = pandas_zones(metadata).unwrap_or_default();
    let text = |fields: &[&Field], column: usize| cell(fields[column], &schema[column], &zones);
    let mut rows = file.get_row_iter(None).map_err(damaged)?.map(|row| row.map_err(damaged));
    let first: Vec<Row> = rows.by_ref().take(SAMPLE_ROWS).collect::<Result<_>>()?;
    let cells = |fields: Vec<&Field>| (0..header.len()).map(|column| text(&fields, column)).collect();
    let sample: Vec<Vec<String>> = first.iter().map(fields).map(cells).collect();
    let sample: Vec<Vec<&str>> = sample.iter().map(|row| row.iter().map(String::as_str).collect()).collect();
    let columns = Columns::find(Some(&header), &sample, options, notes)?;

    let mut block = columns.empty_block()?;
    for (number, row) in (1..).zip(first.into_iter().map(Ok).chain(rows)) {
        let row = row?;
        let fields = fields(&row);
        columns.start_row(&mut block, number, |column| text(&fields, column))?;
        for &column in &columns.values {
            let reading = match *fields[column] {
                Field::Double(value) => Some(value),
                Field::Float(value) => Some(value.into()),
                Field::Str(ref word) if options.is_missing(word) => Some(f64::NAN),
                _ => parse_number(&text(&fields, column), DecimalMark::Point),
            };
            let word =
                || invalid!("row {number}, column {}: {} is not a number; correct it", header[column], fields[column]);
            block.values.push(reading.ok_or_else(word)? as f32);
        }
    }
    Ok(block)
}

fn fields(row: &Row) -> Vec<&Field> {
    row.get_column_iter().map(|(_, field)| field).collect()
}

/// A field as a CSV file would hold it.
fn cell(field: &Field, column: &ColumnDescriptor, zones: &HashMap<String, TimeZone>) -> String {
    let timestamp =
        if let Some(LogicalType::Timestamp(timestamp)) = column.logical_type_ref() { Some(timestamp) } else { None };
    let is_instant = timestamp.is_some_and(|timestamp| timestamp.is_adjusted_to_u_t_c);
    let zone = is_instant.then(|| zones.get(column.name()).cloned().unwrap_or(TimeZone::UTC));
    let (count, units_per_second) = match *field {
        Field::Null => return String::new(),
        Field::Str(ref text) => return text.trim().into(),
        Field::Date(days) => (i64::from(days) * 86_400, 1),
        Field::TimestampMillis(count) => (count, 1_000),
        Field::TimestampMicros(count) => (count, 1_000_000),
        Field::Long(count) if timestamp.is_some_and(|timestamp| timestamp.unit == TimeUnit::NANOS) => {
            (count, 1_000_000_000)
        }
        _ => return field.to_string(),
    };
    from_unix_time(count, units_per_second, zone.as_ref())
        .map_or_else(|| "out of range".into(), |time| time.to_string())
}

/// Parquet stores instants. pandas records beside them the zone whose wall clock they were taken by.
fn pandas_zones(metadata: &FileMetaData) -> Option<HashMap<String, TimeZone>> {
    let entry = metadata.key_value_metadata()?.iter().find(|entry| entry.key == "pandas")?;
    let pandas: serde_json::Value = serde_json::from_str(entry.value.as_ref()?).ok()?;
    let zone = |column: &serde_json::Value| {
        let zone = DateTimeParser::new().parse_time_zone(column["metadata"]["timezone"].as_str()?).ok()?;
        Some((column["field_name"].as_str()?.into(), zone))
    };
    Some(pandas["columns"].as_array()?.iter().filter_map(zone).collect())
}
