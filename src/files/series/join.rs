//! Joining blocks of readings into one series, by time and by sensor id.

use std::path::PathBuf;

use indexmap::IndexSet;
use ndarray::Array3;

use super::axis::{Axis, Stamp};
use super::block::Block;
use crate::Result;
use crate::data::limits::count_values;
use crate::data::series::{is_numbered, missing};
use crate::data::{Notes, Series, listed};
use crate::error::{ensure, invalid};
use crate::files::SeriesOptions;
use crate::files::source::{damaged, in_file};

/// A series may have this many cells for each reading, once it is too large to be harmless.
const MAX_CELLS_PER_READING: usize = 1000;
const HARMLESS_CELLS: usize = 1 << 24;

/// One file's readings, of which there is at least one.
pub struct SeriesFile {
    pub path: PathBuf,
    pub block: Block,
    /// Whether steps are five minutes long when neither the file nor the user says otherwise.
    pub five_minutes_by_default: bool,
}

impl SeriesFile {
    pub fn has_times(&self) -> bool {
        self.block.has_times()
    }
}

/// Files with times may overlap, leave gaps and come in any order. Files without are laid end to end.
pub fn join(files: Vec<SeriesFile>, options: &SeriesOptions, notes: &mut Notes) -> Result<Series> {
    check_alike(&files)?;
    let axis = if files[0].has_times() {
        Axis::new(&files.iter().flat_map(stamps).collect::<Vec<_>>(), files[0].block.date_order, options, notes)?
    } else {
        let steps = files.iter().map(|file| file.block.rows.len()).sum();
        Axis { timeline: None, steps, step_of: (0..steps).collect() }
    };
    let mut blocks: Vec<Block> = files.into_iter().map(|file| file.block).collect();
    let ids: IndexSet<String> = blocks.iter().flat_map(|block| block.ids.clone()).collect();
    let channels = blocks[0].channels.clone();
    let shape = [axis.steps, ids.len(), channels.len()];
    check_shape(shape, blocks.iter().map(|block| block.values.len()).sum())?;

    let values = match &mut blocks[..] {
        [only] if is_in_order(only, &axis) => open_gaps(std::mem::take(only), &axis, shape)?,
        _ => scatter_all(blocks, &axis, &ids, shape, notes)?,
    };
    let series = Series::new(values)?.with_ids(ids)?.with_channel_names(channels)?;
    match axis.timeline {
        Some(timeline) => series.with_timeline(timeline),
        None => Ok(series),
    }
}

fn stamps(file: &SeriesFile) -> impl Iterator<Item = Stamp<'_>> {
    file.block.stamps.iter().map(|(text, &line)| Stamp { text, path: &file.path, line })
}

fn check_alike(files: &[SeriesFile]) -> Result<()> {
    let (first, model) = (&files[0], &files[0].block);
    for file in &files[1..] {
        let (block, other) = (&file.block, first.path.display());
        let (channels, expected) = (&block.channels, &model.channels);
        // A wide table or an array does not name its channels.
        let by_position = channels.len() == expected.len() && (is_numbered(channels) || is_numbered(expected));
        let problem = if file.has_times() != first.has_times() {
            invalid!("only one of this file and {other} has times, so they cannot be joined")
        } else if channels != expected && !by_position {
            invalid!("its channels are {}, but those of {other} are {}", listed(channels), listed(expected))
        } else if !file.has_times() && block.ids != model.ids {
            invalid!("it has other sensors than {other}, and no times to join them by")
        } else {
            continue;
        };
        return Err(in_file(&file.path)(problem));
    }
    Ok(())
}

fn check_shape(shape @ [steps, sensors, _]: [usize; 3], readings: usize) -> Result<()> {
    Series::check_size(steps, sensors)?;
    ensure!(
        count_values(&shape)? <= HARMLESS_CELLS.max(readings.saturating_mul(MAX_CELLS_PER_READING)),
        "{readings} readings would leave {steps} steps of {sensors} sensors almost empty; check the times, and name \
         the right columns with --time-column and --sensor-column"
    );
    Ok(())
}

/// Whether each row is a whole step, later than the row before.
fn is_in_order(block: &Block, axis: &Axis) -> bool {
    block.values.len() == block.rows.len() * block.ids.len() * block.channels.len()
        && block.rows.iter().map(|&(stamp, _)| axis.step_of[stamp as usize]).is_sorted_by(|a, b| a < b)
}

/// Moves each row to its step within the block's own memory, which spares the usual file a copy.
fn open_gaps(Block { mut values, rows, .. }: Block, axis: &Axis, shape: [usize; 3]) -> Result<Array3<f32>> {
    let (width, mut end) = (shape[1] * shape[2], axis.steps);
    values.reserve_exact(end * width - values.len());
    values.resize(end * width, f32::NAN);
    for (row, &(stamp, _)) in rows.iter().enumerate().rev() {
        let step = axis.step_of[stamp as usize];
        if step > row {
            values.copy_within(row * width..(row + 1) * width, step * width);
        }
        values[(step + 1) * width..end * width].fill(f32::NAN);
        end = step;
    }
    Array3::from_shape_vec(shape, values).map_err(damaged)
}

fn scatter_all(
    blocks: Vec<Block>,
    axis: &Axis,
    ids: &IndexSet<String>,
    shape: [usize; 3],
    notes: &mut Notes,
) -> Result<Array3<f32>> {
    let (mut values, mut repeats, mut steps) = (missing(shape)?, Repeats::default(), &axis.step_of[..]);
    for block in blocks {
        let sensors: Vec<usize> = block.ids.iter().filter_map(|id| ids.get_index_of(id)).collect();
        scatter(&block, steps, &sensors, &mut values, &mut repeats);
        steps = &steps[if block.has_times() { block.stamps.len() } else { block.rows.len() }..];
    }
    repeats.report(notes)?;
    Ok(values)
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
