//! Graphs in delimited text: edge lists, matrices and coordinates.

use std::borrow::Cow;
use std::collections::BTreeMap;

use csv::StringRecord;
use indexmap::IndexSet;

use super::Network;
use super::links::{Labels, Links, without_point};
use super::places::Places;
use crate::Result;
use crate::data::series::numbered;
use crate::data::{Edge, Notes};
use crate::error::{ensure, invalid};
use crate::files::ids::SENSOR_NAMES;
use crate::files::text::{
    Row, Table, any_number, find_column, find_decimal_mark, is_missing, is_number, parse_number, plain_name,
};
use crate::files::{DecimalMark, EdgeValues, GraphOptions};

/// How the names of an edge's two columns start. They end alike, as in `from_station` and `to_station`.
const FROM: &[&str] = &["from", "source", "src", "origin", "start", "upstream", "u"];
const TO: &[&str] = &["to", "target", "dst", "destination", "dest", "end", "downstream", "v"];
/// Parts of a name that mark its column as distances.
const DISTANCE: &[&str] = &["dist", "cost", "length", "km", "mile", "meter", "metre"];
const LATITUDE: &[&str] = &["latitude", "lat", "y"];
const LONGITUDE: &[&str] = &["longitude", "lon", "lng", "long", "x"];

/// Tells which of the three a table is, and reads it. `sensors` helps to tell a header from a first edge.
pub fn read(text: Cow<str>, sensors: &[String], options: &GraphOptions, notes: &mut Notes) -> Result<Network> {
    let table = Table::new(text)?;
    table.note_footer(notes);
    table.check_first_row()?;
    let reader = Reader { table: &table, options };
    let (first, width) = (&table.sample[0], table.width);
    let column = |names| find_column(&first.cells, names);
    let is_numeric = |column: usize| table.sample.last().is_some_and(|row| is_number(row.cell(column)));

    if let Some((from, to)) = end_columns(&first.cells).filter(|_| !has_row_labels(&table)) {
        let others = || (0..width).filter(|&column| column != from && column != to);
        let mentions =
            |column: usize, parts: &[&str]| parts.iter().any(|part| plain_name(first.cell(column)).contains(part));
        let named = others()
            .find(|&column| mentions(column, &["weight"]))
            .or(others().find(|&column| mentions(column, DISTANCE)));
        let unnamed = others().find(|&column| {
            column > from.max(to) && is_numeric(column) && !plain_name(first.cell(column)).ends_with("id")
        });
        return reader.edges(1, [from, to], named.or(unnamed));
    }
    let id = column(SENSOR_NAMES).unwrap_or(0);
    if let Some((latitude, longitude)) = column(LATITUDE).zip(column(LONGITUDE)).filter(|_| !has_row_labels(&table)) {
        return reader.places(1, Some(id).filter(|id| ![latitude, longitude].contains(id)), [latitude, longitude]);
    }
    ensure!(
        column(&["latitude", "longitude"]).is_none(),
        "positions need both a latitude and a longitude; add the other column"
    );
    if let Some(coordinates) = column(&["coordinates"]) {
        return geojson_places(&table.rows()[1..], id, coordinates);
    }
    ensure!(
        width > 1 && (table.sample.len() > 1 || width <= 3),
        "this is a list of ids, not a graph; give it with --ids, and the edges with --graph"
    );
    if width > 3 || is_small_matrix(&table) {
        return reader.matrix();
    }
    let is_node =
        |cell: &String| sensors.contains(cell) || table.sample[1..].iter().any(|row| row.cells.contains(cell));
    let is_name = |cell: &String| !is_number(cell) && !is_node(cell);
    let has_header = first.cells.iter().take(2).all(is_name) && !is_number(first.cell(2));
    let skip = usize::from(has_header);
    let has_fractions = |column: usize| {
        let is_fraction = |cell: &str| any_number(cell).is_some_and(|number| number.fract() != 0.0);
        let is_sensor = |cell: &str| sensors.iter().any(|id| id == cell);
        table.sample.iter().map(|row| row.cell(column)).any(|cell| is_fraction(cell) && !is_sensor(cell))
    };
    match (width, has_fractions(0), has_fractions(1)) {
        (2, true, true) => reader.places(skip, None, [0, 1]),
        (3, false, true) => reader.places(skip, Some(0), [1, 2]),
        (_, false, false) => reader.edges(skip, [0, 1], (width == 3).then_some(2)),
        _ => Err(invalid!("the columns are not evident; head them from,to,weight or id,latitude,longitude")),
    }
}

/// The columns of an edge's ends. Of several pairs, such as `from` and `from_name`, the one with the shortest names.
fn end_columns(header: &[String]) -> Option<(usize, usize)> {
    let endings = |starts: &[&str]| -> BTreeMap<String, usize> {
        let of_column = |(name, column): (&String, usize)| {
            let name = plain_name(name);
            starts.iter().filter_map(|start| Some((name.strip_prefix(start)?.into(), column))).collect::<Vec<_>>()
        };
        header.iter().zip(0..).flat_map(of_column).collect()
    };
    let (from, to) = (endings(FROM), endings(TO));
    let pairs = from.iter().filter_map(|(ending, &from)| Some((ending.len(), (from, *to.get(ending)?))));
    pairs.min().map(|(_, pair)| pair)
}

/// Whether the first column repeats the header, as in a matrix labelled on both sides.
fn has_row_labels(table: &Table) -> bool {
    let (header, rows) = (&table.sample[0], &table.sample[1..]);
    !rows.is_empty() && rows.iter().all(|row| header.cells[1..].contains(&row.cells[0]))
}

/// Two or three columns are usually an edge list; a matrix shows itself by its labels or its even diagonal.
fn is_small_matrix(table: &Table) -> bool {
    let rows = &table.sample[table.sample.len().saturating_sub(table.width)..];
    let diagonal = |index: usize| parse_number(rows[index].cell(index), DecimalMark::Point);
    let is_even = || [0.0, 1.0].into_iter().any(|value| (0..table.width).all(|index| diagonal(index) == Some(value)));
    let labelled = !is_number(table.sample[0].cell(0)) && has_row_labels(table);
    (table.width..=table.width + 1).contains(&table.sample.len()) && (labelled || is_even())
}

/// LibCity's `[longitude, latitude]`.
fn geojson_places(rows: &[Row], id: usize, coordinates: usize) -> Result<Network> {
    let place = |row: &Row| {
        let [longitude, latitude] = serde_json::from_str(row.cell(coordinates))
            .map_err(|_| invalid!("line {}: {:?} is not a [longitude, latitude]", row.line, row.cell(coordinates)))?;
        Ok((row.cell(id).to_string(), [latitude, longitude]))
    };
    let (ids, coordinates) = rows.iter().map(place).collect::<Result<_>>()?;
    Ok(Network::Places(Places { ids, coordinates }))
}

struct Reader<'a> {
    table: &'a Table<'a>,
    options: &'a GraphOptions,
}

impl Reader<'_> {
    fn edges(&self, skip: usize, ends: [usize; 2], value: Option<usize>) -> Result<Network> {
        let name = value.filter(|_| skip == 1).map(|column| plain_name(self.table.sample[0].cell(column)));
        let is_distance =
            name.is_some_and(|name| !name.contains("weight") && DISTANCE.iter().any(|part| name.contains(part)));
        let values = is_distance.then_some(EdgeValues::Distance);
        let mut links = Links { labels: IndexSet::new(), kind: Labels::Endpoints, edges: Vec::new(), values };
        self.each_row(skip, value.as_slice(), |line, record, numbers| {
            let weight = numbers.first().map_or(1.0, |&number| number as f32);
            ensure!(!weight.is_nan(), "line {line} has no value for its edge; fill it in or remove the row");
            let ends = ends.map(|column| record[column].trim());
            ensure!(!ends.contains(&""), "line {line} lacks an end of its edge; fill it in or remove the row");
            let [from, to] = ends.map(|label| links.labels.insert_full(label.into()).0 as u32);
            links.edges.extend(weight.is_finite().then_some(Edge { from, to, weight }));
            Ok(())
        })?;
        ensure!(
            !links.labels.is_empty(),
            "the file lists no edges; leave out --graph to link sensors by their readings"
        );
        Ok(Network::Links(links))
    }

    fn places(&self, skip: usize, id: Option<usize>, columns: [usize; 2]) -> Result<Network> {
        let mut places = Places { ids: Vec::new(), coordinates: Vec::new() };
        self.each_row(skip, &columns, |line, record, numbers| {
            ensure!(
                numbers.iter().all(|number| number.is_finite()),
                "line {line} lacks a coordinate; fill it in or remove the row"
            );
            places.ids.push(id.map_or_else(|| places.ids.len().to_string(), |column| record[column].trim().into()));
            places.coordinates.push([numbers[0], numbers[1]]);
            Ok(())
        })?;
        Ok(Network::Places(places))
    }

    /// A matrix may have labels above it, to its left, or both. Its shape tells which.
    fn matrix(&self) -> Result<Network> {
        let (first, width) = (&self.table.sample[0], self.table.width);
        let mut row_labels = Vec::new();
        self.each_row(0, &[], |_, record, _| {
            row_labels.push(record[0].trim().to_string());
            Ok(())
        })?;
        let corner_is_label = !is_number(first.cell(0)) && (!is_missing(first.cell(0)) || has_row_labels(self.table));
        let (above, left) = match row_labels.len() {
            rows if rows == width => (corner_is_label, corner_is_label),
            rows if rows == width + 1 => (true, false),
            rows if rows + 1 == width && row_labels.iter().collect::<IndexSet<_>>().len() == rows => (false, true),
            rows => {
                return Err(invalid!(
                    "{rows} rows of {width} cells are not a square matrix; if they are edges, head them from,to,weight"
                ));
            }
        };
        let columns: Vec<usize> = (usize::from(left)..width).collect();
        let mut links = Links::among(&match (above, left) {
            (true, _) => columns.iter().map(|&column| first.cell(column).into()).collect(),
            (false, true) => row_labels,
            (false, false) => numbered(width),
        })?;
        let mut positions = 0..;
        self.each_row(usize::from(above), &columns, |line, record, numbers| {
            let label = record[0].trim();
            let labelled = || links.labels.get_index_of(label).or(links.labels.get_index_of(&without_point(label)));
            let from = if left { labelled() } else { positions.next() };
            let from = from.ok_or_else(|| invalid!("line {line} is labelled {:?}, but no column is", &record[0]))?;
            numbers.iter().enumerate().for_each(|(to, &number)| links.add_cell(from, to, number as f32));
            Ok(())
        })?;
        Ok(Network::Links(links))
    }

    /// Visits each filled row below the first `skip`, with the numbers in its `columns`.
    fn each_row(
        &self,
        skip: usize,
        columns: &[usize],
        mut visit: impl FnMut(usize, &StringRecord, &[f64]) -> Result<()>,
    ) -> Result<()> {
        let mark = self.options.decimal.map_or_else(|| find_decimal_mark(self.table, skip, columns), Ok)?;
        let (mut records, mut record) = (self.table.records(&self.table.below(skip)), StringRecord::new());
        while let Some(line) = records.read(&mut record) {
            if record.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            self.table.check_width(line, &record)?;
            let number = |&column: &usize| {
                let cell = &record[column];
                parse_number(cell, mark).ok_or_else(|| invalid!("line {line}: {cell:?} is not a number; correct it"))
            };
            visit(line, &record, &columns.iter().map(number).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }
}
