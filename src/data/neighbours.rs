//! Graphs for networks that come without one: from where the sensors are, or from how their readings move.

use ndarray::{Array2, Axis, s};
use rayon::prelude::*;

use super::limits::MAX_COMPARED_SENSORS;
use super::moments::Moments;
use super::{Dataset, Edge, Graph, Notes};
use crate::Result;
use crate::error::ensure;

/// How many others each sensor chooses. Links go both ways, so a sensor can end with more.
pub(crate) const NEIGHBOURS: usize = 4;
const MIN_CORRELATION: f32 = 0.3;
/// Steps enough to know a correlation to about 0.02.
const SAMPLED_STEPS: usize = 2048;
/// Sensors whose correlations with all the others are held at once.
const BAND: usize = 256;

impl Graph {
    /// Links each point to the four nearest, with weight 1.
    pub fn from_points(points: &[[f64; 3]]) -> Result<Self> {
        check_count(points.len())?;
        let links = |(from, here): (usize, &[f64; 3])| {
            let nearness =
                |there: &[f64; 3]| -here.iter().zip(there).map(|(a, b)| (a - b) * (a - b)).sum::<f64>() as f32;
            strongest(from, points.iter().map(nearness))
        };
        let edges: Vec<Edge> = points.par_iter().enumerate().flat_map_iter(links).collect();
        Ok(Self::new(points.len(), edges.into_iter().map(|edge| Edge { weight: 1.0, ..edge }))?.symmetrised())
    }

    /// Links each sensor to the four whose training readings correlate best with its own, weighted by that.
    pub fn from_correlation(dataset: &Dataset, notes: &mut Notes) -> Result<Self> {
        let sensors = dataset.series().sensors();
        check_count(sensors)?;
        let directions = unit_directions(dataset);
        let band = |first: usize| {
            let correlations = directions.slice(s![first..sensors.min(first + BAND), ..]).dot(&directions.t());
            let rows = correlations.outer_iter().zip(first..);
            rows.flat_map(|(row, from)| strongest(from, row.iter().copied())).collect::<Vec<_>>()
        };
        let edges: Vec<Edge> = (0..sensors).into_par_iter().step_by(BAND).flat_map_iter(band).collect();
        let strong = edges.into_iter().filter(|edge| edge.weight >= MIN_CORRELATION);
        let graph = Self::new(sensors, strong.map(|edge| Edge { weight: edge.weight.min(1.0), ..edge }))?.symmetrised();
        notes.push(format!(
            "There is no graph, so each sensor is linked to up to {NEIGHBOURS} whose training readings correlate best \
             with its own: {} edges. Use --graph to give the roads.",
            graph.edges().len()
        ));
        Ok(graph)
    }
}

fn check_count(sensors: usize) -> Result<()> {
    ensure!(
        sensors <= MAX_COMPARED_SENSORS,
        "over {MAX_COMPARED_SENSORS} sensors need an edge list; give it with --graph"
    );
    Ok(())
}

/// Each sensor's centred training readings as a unit vector, in which a missing one is 0.
fn unit_directions(dataset: &Dataset) -> Array2<f32> {
    let steps = dataset.preparation().protocol.steps(dataset.series()).train.end;
    let count = steps.min(SAMPLED_STEPS);
    let sampled: Vec<usize> = (0..count).map(|index| index * steps / count).collect();
    let mut directions = dataset.targets().select(Axis(0), &sampled).reversed_axes();
    for mut sensor in directions.rows_mut() {
        let mean = Moments::of(sensor.iter().copied()).mean().unwrap_or(0.0) as f32;
        sensor.mapv_inplace(|value| if value.is_nan() { 0.0 } else { value - mean });
        let length = sensor.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32;
        sensor.mapv_inplace(|value| value / length.max(f32::MIN_POSITIVE));
    }
    directions
}

/// Edges to the other nodes with the highest scores, weighted by them. Ties go to the lower index.
fn strongest(from: usize, scores: impl Iterator<Item = f32>) -> Vec<Edge> {
    let edges = scores.zip(0..).map(|(weight, to)| Edge { from: from as u32, to, weight });
    let mut edges: Vec<Edge> = edges.filter(|edge| edge.to != edge.from).collect();
    if edges.len() > NEIGHBOURS {
        edges.select_nth_unstable_by(NEIGHBOURS, |a, b| b.weight.total_cmp(&a.weight).then(a.to.cmp(&b.to)));
        edges.truncate(NEIGHBOURS);
    }
    edges
}
