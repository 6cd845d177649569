//! Trains ASTGCN on arrays and forecasts, in ten lines.

use greenwave::data::{Graph, Series};
use greenwave::device::{Device, Selector};
use greenwave::forecast::{Forecaster, Options};
use ndarray::Array2;

fn main() -> greenwave::Result<()> {
    // Speeds as (steps, sensors), and roads as (sensors, sensors): here, a wave that moves along a line of six.
    let speeds =
        Array2::from_shape_fn((600, 6), |(step, sensor)| 60.0 + 9.0 * (0.2 * step as f32 - sensor as f32).sin());
    let roads = Array2::from_shape_fn((6, 6), |(from, to)| f32::from(to == from + 1));

    let (series, graph) = (Series::from_table(speeds)?, Graph::from_dense(roads.view())?);
    let (compute, mut notes) = (Device::open(Selector::Auto)?.into(), Vec::new());
    let options = Options { epochs: Some(5), horizon: Some(6), ..Options::default() };
    let forecaster = Forecaster::train(&series, Some(graph), &options, &compute, &mut notes)?;
    println!("{:.1}", forecaster.predict(&series, &compute, &mut notes)?.values);
    Ok(())
}
