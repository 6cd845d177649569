//! The figures that describe a series and a graph to their user.

use std::borrow::Cow;

use serde::Serialize;

use super::{Cleaning, ClosedHours, Graph, Interval, Notes, Protocol, Series, Time, Zeros};

/// What a series holds, and what it lacks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SeriesSummary {
    /// Steps, absent rows included and closed hours not.
    pub steps: usize,
    /// Sensors.
    pub sensors: usize,
    /// Channels.
    pub channels: usize,
    /// The channels' names; the first is the target.
    pub channel_names: Vec<String>,
    /// Missing cells in all channels. Markers such as -1 count, and zeros do not.
    pub missing: usize,
    /// Steps at which no sensor has a reading of the target.
    pub empty_steps: usize,
    /// Sensors whose target is never anything but missing or zero.
    pub dead_sensors: Vec<String>,
    /// The sum of the target's observed readings.
    pub sum: f64,
    /// The smallest of them.
    pub min: Option<f32>,
    /// The largest of them.
    pub max: Option<f32>,
    /// How many of them are zero.
    pub zero_readings: usize,
    /// What training would take those zeros for.
    pub zeros: Zeros,
    /// The time of the first step.
    pub start: Option<Time>,
    /// The time of the last step.
    pub end: Option<Time>,
    /// The time between steps.
    pub interval_seconds: Option<i64>,
    /// The closed hours, if there are any.
    pub closed: Option<ClosedHours>,
}

impl SeriesSummary {
    /// Describes `series` as training under `protocol` would see it, even if it is too short to train on.
    pub fn new(series: &Series, protocol: &Protocol, notes: &mut Notes) -> Self {
        let cleaning = Cleaning::fit(series, protocol.steps(series).train.end, protocol.zeros, notes);
        let mut series = Cow::Borrowed(series);
        if series.values().fold(false, |found, &value| found | (value < 0.0)) {
            cleaning.remove_markers(series.to_mut(), notes);
        }

        let target = series.target();
        let (mut sum, mut min, mut max, mut zero_readings) = (0.0, f32::INFINITY, f32::NEG_INFINITY, 0);
        target.for_each(|&value| {
            if !value.is_nan() {
                (sum, min, max) = (sum + f64::from(value), min.min(value), max.max(value));
                zero_readings += usize::from(value == 0.0);
            }
        });
        let sensors = series.ids().iter().zip(target.columns());
        let dead = sensors.filter(|(_, readings)| readings.iter().all(|&value| value.is_nan() || value == 0.0));
        Self {
            steps: series.steps(),
            sensors: series.sensors(),
            channels: series.channels(),
            channel_names: series.channel_names().to_vec(),
            missing: series.values().iter().filter(|value| value.is_nan()).count(),
            empty_steps: target.outer_iter().filter(|step| step.iter().all(|value| value.is_nan())).count(),
            dead_sensors: dead.map(|(id, _)| id.clone()).collect(),
            sum,
            min: min.is_finite().then_some(min),
            max: max.is_finite().then_some(max),
            zero_readings,
            zeros: cleaning.zeros,
            start: series.time(0),
            end: series.time(series.steps() - 1),
            interval_seconds: series.interval().map(Interval::seconds),
            closed: series.timeline().map(|timeline| timeline.closed().clone()).filter(|closed| !closed.is_empty()),
        }
    }
}

/// What a graph looks like. Self-loops count in none of the figures.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GraphSummary {
    /// Nodes.
    pub nodes: usize,
    /// Distinct directed pairs, as read.
    pub edges: usize,
    /// Those that the graph keeps; fewer if the file was a table of distances.
    pub kept_edges: usize,
    /// Whether every edge has a reverse of the same weight.
    pub symmetric: bool,
    /// Separate networks, ignoring direction.
    pub components: usize,
    /// Nodes without any edge.
    pub isolated: usize,
    /// The most neighbours that a node has, ignoring direction.
    pub max_degree: usize,
}

impl GraphSummary {
    /// Describes `graph`. `pairs_read` is how many pairs its file listed, if it had one.
    pub fn new(graph: &Graph, pairs_read: Option<usize>) -> Self {
        let links = |edges: &[super::Edge]| edges.iter().filter(|edge| edge.from != edge.to).count();
        let undirected = graph.symmetrised();
        let degrees = || (0..graph.nodes() as u32).map(|node| links(undirected.edges_from(node)));
        Self {
            nodes: graph.nodes(),
            edges: pairs_read.unwrap_or(links(graph.edges())),
            kept_edges: links(graph.edges()),
            symmetric: undirected == *graph,
            components: undirected.strong_components().len(),
            isolated: degrees().filter(|&degree| degree == 0).count(),
            max_degree: degrees().max().unwrap_or(0),
        }
    }
}
