//! Joining blocks of readings into one series, by time and by sensor id.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use ndarray::Array3;

use super::axis::{Axis, Stamp};
use super::block::Block;
use crate::Result;
use crate::data::series::missing;
use crate::data::{Notes, Series, listed};
use crate::error::{ensure, invalid};
use crate::files::SeriesOptions;
use crate::files::source::in_file;

/// One file's blocks, none of them empty.
pub struct SeriesFile {
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    /// Whether steps are five minutes long when neither the file nor the user says otherwise.
    pub five_minutes_by_default: bool,
}

impl SeriesFile {
    pub fn has_times(&self) -> bool {
        self.blocks[0].has_times()
    }
}

/// Files with times may overlap, leave gaps and come in any order. Files without are laid end to end.
pub fn join(files: &[SeriesFile], options: &SeriesOptions, notes: &mut Notes) -> Result<Series> {
    check_alike(files)?;
    let blocks: Vec<&Block> = files.iter().flat_map(|file| &file.blocks).collect();
    let (axis, steps_of_stamps) =
        if files[0].has_times() { by_time(files, options, notes)? } else { end_to_end(&blocks) };
    let ids: IndexSet<&String> = blocks.iter().flat_map(|block| &block.ids).collect();
    let channels = &blocks[0].channels;
    Series::check_size(axis.steps, ids.len())?;

    let mut values = missing([axis.steps, ids.len(), channels.len()])?;
    let mut repeats = Repeats::default();
    for (block, steps) in blocks.iter().zip(steps_of_stamps) {
        let sensors: Vec<usize> = block.ids.iter().filter_map(|id| ids.get_index_of(id)).collect();
        scatter(block, &steps, &sensors, &mut values, &mut repeats);
    }
    repeats.report(notes)?;

    let series = Series::new(values)?.with_ids(ids)?.with_channel_names(channels)?;
    match axis.timeline {
        Some(timeline) => series.with_timeline(timeline),
        None => Ok(series),
    }
}

fn check_alike(files: &[SeriesFile]) -> Result<()> {
    let (first, model) = (&files[0], &files[0].blocks[0]);
    for file in &files[1..] {
        let (block, other) = (&file.blocks[0], first.path.display());
        let problem = if file.has_times() != first.has_times() {
            invalid!("only one of this file and {other} has times, so they cannot be joined")
        } else if block.channels != model.channels {
            invalid!(
                "its channels are {}, but those of {other} are {}",
                listed(&block.channels),
                listed(&model.channels)
            )
        } else if !file.has_times() && block.ids != model.ids {
            invalid!("it has other sensors than {other}, and no times to join them by")
        } else {
            continue;
        };
        return Err(in_file(&file.path)(problem));
    }
    Ok(())
}

/// The axis, and for each block the step of each of its stamps.
fn by_time(files: &[SeriesFile], options: &SeriesOptions, notes: &mut Notes) -> Result<(Axis, Vec<Vec<usize>>)> {
    let mut distinct = IndexMap::new();
    let mut places: Vec<Vec<usize>> = Vec::new();
    for SeriesFile { path, blocks, .. } in files {
        for block in blocks {
            let place = block.stamps.iter().map(|(text, &line)| {
                let entry = distinct.entry(text);
                let place = entry.index();
                entry.or_insert(Stamp { text, path, line });
                place
            });
            places.push(place.collect());
        }
    }
    let stamps: Vec<Stamp> = distinct.into_values().collect();
    let axis = Axis::new(&stamps, files[0].blocks[0].date_order, options, notes)?;
    places.iter_mut().flatten().for_each(|place| *place = axis.step_of[*place]);
    Ok((axis, places))
}

fn end_to_end(blocks: &[&Block]) -> (Axis, Vec<Vec<usize>>) {
    let mut steps = 0;
    let place = |block: &&Block| {
        steps += block.rows.len();
        (steps - block.rows.len()..steps).collect()
    };
    let places = blocks.iter().map(place).collect();
    (Axis { timeline: None, steps, step_of: Vec::new() }, places)
}

#[derive(Default)]
struct Repeats {
    rows: usize,
    identical: usize,
    differing: usize,
}

fn scatter(block: &Block, steps: &[usize], sensors: &[usize], series: &mut Array3<f32>, repeats: &mut Repeats) {
    let (_, all_sensors, channels) = series.dim();
    let series = series.as_slice_mut().expect("a new array is contiguous");
    let rows = block.values.chunks(block.values.len() / block.rows.len());
    for (&(stamp, first_sensor), row) in block.rows.iter().zip(rows) {
        let step = &mut series[steps[stamp as usize] * all_sensors * channels..];
        let (mut repeated, mut differs) = (false, false);
        for (readings, sensor) in row.chunks(channels).zip(&sensors[first_sensor as usize..]) {
            for (cell, &reading) in step[sensor * channels..].iter_mut().zip(readings) {
                if cell.is_nan() {
                    *cell = reading;
                } else {
                    repeated = true;
                    differs |= *cell != reading && !reading.is_nan();
                }
            }
        }
        repeats.rows += 1;
        repeats.differing += usize::from(differs);
        repeats.identical += usize::from(repeated && !differs);
    }
}

impl Repeats {
    fn report(&self, notes: &mut Notes) -> Result<()> {
        let Self { rows, identical, differing } = *self;
        // A clock change repeats an hour. Far more than that means that some column was not understood.
        ensure!(
            differing <= 60 || 5 * differing < 2 * rows,
            "{differing} of {rows} rows repeat an earlier row's time with other readings; if each row is one sensor's, \
             name its id with --sensor-column, and if the time has two columns, join them"
        );
        if identical > 0 {
            notes.push(format!("{identical} rows repeat earlier ones and count once."));
        }
        if differing > 0 {
            notes.push(format!("{differing} rows repeat an earlier time with other readings; the first are kept."));
        }
        Ok(())
    }
}
