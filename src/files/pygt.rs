//! The JSON data sets of PyTorch Geometric Temporal, each of which holds a series and its graph.

use std::collections::{BTreeMap, HashMap};

use ndarray::Array2;
use serde::Deserialize;
use serde_json::Value;

use super::source::decode;
use crate::Result;
use crate::data::Edge;
use crate::data::series::{distinct_names, numbered};
use crate::error::{ensure, invalid};

pub struct Dataset {
    pub ids: Vec<String>,
    /// `(steps, sensors)`.
    pub readings: Array2<f32>,
    /// Between places in `ids`. The weights are the file's numbers.
    pub edges: Vec<Edge>,
}

/// Both layouts: a table with `edges` by index, or NetworkX's `nodes` and `links`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    #[serde(rename = "X", alias = "FX", alias = "block")]
    table: Vec<Vec<Option<f64>>>,
    node_ids: HashMap<String, usize>,
    edges: Vec<(u32, u32)>,
    weights: Vec<f32>,
    nodes: Vec<Node>,
    links: Vec<Link>,
}

#[derive(Deserialize)]
struct Node {
    id: Value,
    y: Vec<Option<f64>>,
}

#[derive(Deserialize)]
struct Link {
    source: Value,
    target: Value,
    weight: Option<f32>,
}

impl Dataset {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let file: File = serde_json::from_str(&decode(bytes)?)
            .map_err(|cause| invalid!("this is not a whole PyTorch Geometric Temporal data set: {cause}"))?;
        if file.nodes.is_empty() { Self::from_table(file) } else { Self::from_nodes(file) }
    }

    fn from_table(file: File) -> Result<Self> {
        let readings = rectangle(file.table.iter())?;
        let sensors = readings.ncols();
        let by_index: BTreeMap<usize, String> = file.node_ids.into_iter().map(|(id, index)| (index, id)).collect();
        ensure!(
            by_index.is_empty() || by_index.keys().copied().eq(0..sensors),
            "node_ids does not number the {sensors} columns"
        );
        let ids = if by_index.is_empty() { numbered(sensors) } else { by_index.into_values().collect() };

        let (count, weights) = (file.edges.len(), file.weights.len());
        ensure!(weights == 0 || weights == count, "there are {weights} weights for {count} edges");
        ensure!(
            file.edges.iter().all(|&(from, to)| (from.max(to) as usize) < sensors),
            "an edge leaves the {sensors} nodes"
        );
        let weights = file.weights.into_iter().chain(std::iter::repeat(1.0));
        let edges = file.edges.into_iter().zip(weights).map(|((from, to), weight)| Edge { from, to, weight }).collect();
        Ok(Self { ids, readings, edges })
    }

    fn from_nodes(file: File) -> Result<Self> {
        let label = |id: &Value| id.as_str().map_or_else(|| id.to_string(), String::from);
        let ids = distinct_names(file.nodes.iter().map(|node| label(&node.id)), file.nodes.len(), "sensor")?;
        let places: HashMap<&String, u32> = ids.iter().zip(0..).collect();
        let place = |id: &Value| {
            places.get(&label(id)).copied().ok_or_else(|| invalid!("a link ends at {id}, which is no node"))
        };
        let edge = |link: &Link| {
            Ok(Edge { from: place(&link.source)?, to: place(&link.target)?, weight: link.weight.unwrap_or(1.0) })
        };
        let edges = file.links.iter().map(edge).collect::<Result<_>>()?;
        Ok(Self { readings: rectangle(file.nodes.iter().map(|node| &node.y))?.reversed_axes(), ids, edges })
    }
}

fn rectangle<'a>(rows: impl Iterator<Item = &'a Vec<Option<f64>>>) -> Result<Array2<f32>> {
    let rows: Vec<_> = rows.collect();
    let width = rows.first().map_or(0, |row| row.len());
    ensure!(width > 0, "there are no readings under X, FX, block or nodes; save the series as CSV");
    ensure!(rows.iter().all(|row| row.len() == width), "the lists of readings are not all {width} long");
    Ok(Array2::from_shape_fn((rows.len(), width), |(row, column)| {
        rows[row][column].map_or(f32::NAN, |value| value as f32)
    }))
}
