//! A graph as its file holds it, and how it is fitted to a series.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use ndarray::{ArrayD, Ix2};

use crate::Result;
use crate::data::limits::MAX_SENSORS;
use crate::data::moments::Moments;
use crate::data::series::{distinct_names, is_numbered, numbered};
use crate::data::{Edge, Notes, listed};
use crate::error::{ensure, invalid};
use crate::files::EdgeValues;

/// With more pairs a node than this, a list of distances is a table of who is near whom, not of who is linked.
const MAX_ROAD_DEGREE: usize = 8;
/// The smallest weight that a table of distances keeps, as in DCRNN.
const MIN_WEIGHT: f32 = 0.1;

/// What a file's node labels are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Labels {
    /// The ends of listed edges: ids, or else indices.
    Endpoints,
    /// The ids of all nodes, in order.
    Ids,
    /// Only the positions of all nodes.
    Positions,
}

/// Edges between labels. Their weights are still the file's numbers.
#[derive(Clone, Debug)]
pub struct Links {
    pub labels: IndexSet<String>,
    pub kind: Labels,
    pub edges: Vec<Edge>,
    /// What the numbers are, if the file says.
    pub values: Option<EdgeValues>,
}

impl Links {
    /// No edges yet, between nodes that have `ids`.
    pub fn among(ids: &[String]) -> Result<Self> {
        let kind = if is_numbered(ids) { Labels::Positions } else { Labels::Ids };
        let labels = distinct_names(ids, ids.len(), "sensor")?.into_iter().collect();
        Ok(Self { labels, kind, edges: Vec::new(), values: None })
    }

    pub fn from_matrix(matrix: ArrayD<f32>, ids: Option<&[String]>) -> Result<Self> {
        let shape = matrix.shape().to_vec();
        let matrix = matrix.into_dimensionality::<Ix2>().ok().filter(|matrix| matrix.is_square());
        let matrix = matrix.ok_or_else(|| invalid!("an adjacency matrix must be square, not of shape {shape:?}"))?;
        let mut links = Self::among(&distinct_names(ids.unwrap_or(&numbered(shape[0])), shape[0], "sensor")?)?;
        matrix.indexed_iter().for_each(|((from, to), &value)| links.add_cell(from, to, value));
        Ok(links)
    }

    /// Adds a cell of a matrix, in which zero, infinity and blanks all mean "no edge".
    pub fn add_cell(&mut self, from: usize, to: usize, weight: f32) {
        if weight != 0.0 && weight.is_finite() {
            self.edges.push(Edge { from: from as u32, to: to as u32, weight });
        }
    }

    /// The nodes that the graph has by itself: up to its largest index if it has only small ones, else its ids.
    pub fn own_ids(&self) -> Vec<String> {
        let count = self.indices().and_then(|indices| indices.into_iter().max()).map(|largest| largest + 1);
        let count = count.filter(|&count| self.kind == Labels::Endpoints && count <= 2 * self.labels.len());
        count.map_or_else(|| self.labels.iter().cloned().collect(), numbered)
    }

    /// Renumbers the edges so that node `i` is `sensors[i]`, dropping those of other nodes. Gives each label's node.
    pub fn fit_to(&mut self, sensors: &[String], notes: &mut Notes) -> Result<Vec<Option<u32>>> {
        let nodes = self.find_nodes(sensors, notes)?;
        let renumber =
            |edge: &Edge| Some(Edge { from: nodes[edge.from as usize]?, to: nodes[edge.to as usize]?, ..*edge });
        self.edges = self.edges.iter().filter_map(renumber).collect();
        self.labels = sensors.iter().cloned().collect();
        self.kind = Labels::Ids;
        Ok(nodes)
    }

    /// Makes the numbers weights, and gives how many distinct pairs of different nodes were listed.
    pub fn weigh(&mut self, stated: Option<EdgeValues>, notes: &mut Notes) -> Result<usize> {
        let above_one = self.edges.iter().any(|edge| edge.weight > 1.0 + 1e-6);
        let values =
            stated.or(self.values).unwrap_or(if above_one { EdgeValues::Distance } else { EdgeValues::Weight });
        // A list of every pair is a matrix written out, in which zero means "no edge".
        let is_matrix = self.edges.len() == self.labels.len().pow(2);
        self.edges.retain(|edge| edge.weight != 0.0 || !(is_matrix || values == EdgeValues::Weight));
        if let Some(edge) = self.edges.iter().find(|edge| edge.weight < 0.0 && values != EdgeValues::Ignore) {
            let (from, to) = (&self.labels[edge.from as usize], &self.labels[edge.to as usize]);
            return Err(invalid!("the edge from {from} to {to} has the value {}; none may be negative", edge.weight));
        }
        let pairs: HashSet<_> =
            self.edges.iter().map(|edge| (edge.from, edge.to)).filter(|(from, to)| from != to).collect();
        let spread = Moments::of(self.edges.iter().map(|edge| edge.weight)).spread().map(|spread| spread as f32);

        let mut say = |what: String| {
            notes.push(format!("Edge values are distances, so {what}. Use --edge-values weight if not."))
        };
        match (values, spread.filter(|_| pairs.len() > MAX_ROAD_DEGREE * self.labels.len())) {
            (EdgeValues::Weight, _) => {}
            (EdgeValues::Distance, Some(spread)) => {
                self.edges.iter_mut().for_each(|edge| edge.weight = (-(edge.weight / spread).powi(2)).exp());
                self.edges.retain(|edge| edge.weight >= MIN_WEIGHT);
                say(format!(
                    "a weight is exp(-(distance/{spread})^2), and the {} from {MIN_WEIGHT} up are kept",
                    self.edges.len()
                ));
            }
            (EdgeValues::Distance | EdgeValues::Ignore, _) => {
                self.edges.iter_mut().for_each(|edge| edge.weight = 1.0);
                if values == EdgeValues::Distance {
                    say("each listed pair is a link of weight 1".into());
                }
            }
        }
        Ok(pairs.len())
    }

    /// The sensor that each label stands for.
    fn find_nodes(&self, sensors: &[String], notes: &mut Notes) -> Result<Vec<Option<u32>>> {
        let (labels, count): (Vec<&String>, _) = (self.labels.iter().collect(), sensors.len());
        let mut node_of: HashMap<String, u32> = sensors.iter().map(|id| without_point(id)).zip(0..).collect();
        node_of.extend(sensors.iter().cloned().zip(0..));
        let node = |label: &String| node_of.get(label).or_else(|| node_of.get(&without_point(label))).copied();
        let by_id: Vec<Option<u32>> = labels.iter().copied().map(node).collect();
        let unknown: Vec<&String> = labels.iter().copied().filter(|label| node(label).is_none()).collect();
        let in_order = || (0..count as u32).map(Some).collect();

        if self.kind == Labels::Positions {
            ensure!(
                labels.len() == count,
                "the graph has {} nodes but the series has {count} sensors; to match them by id, list the nodes with --ids",
                labels.len()
            );
            return Ok(if unknown.is_empty() { by_id } else { in_order() });
        }
        if unknown.is_empty() {
            return Ok(by_id);
        }
        if self.kind == Labels::Ids && is_numbered(sensors) && labels.len() == count {
            notes.push("The series has no ids, so its columns are taken in the order of the graph's nodes.".into());
            return Ok(in_order());
        }
        let indices = self.indices().filter(|indices| indices.iter().all(|&index| index < count));
        if let Some(indices) = indices.filter(|_| self.kind == Labels::Endpoints) {
            notes.push(
                "The graph's endpoints are not the sensors' ids, so they are read as column numbers from 0.".into(),
            );
            return Ok(indices.into_iter().map(|index| Some(index as u32)).collect());
        }
        ensure!(
            !is_numbered(sensors),
            "the graph does not fit the series: its nodes {} are not among the columns 0 to {}; number them from 0, or \
             list the columns' ids with --ids",
            listed(&unknown),
            count - 1
        );
        ensure!(
            unknown.len() < labels.len(),
            "the graph does not fit the series: none of its nodes {} is among the sensors {}",
            listed(&labels),
            listed(sensors)
        );
        notes.push(format!("{} sensors are only in the graph and are dropped: {}.", unknown.len(), listed(&unknown)));
        Ok(by_id)
    }

    /// The labels as indices, if all could be. NumPy writes `3.0e+00` for one, but nothing writes `003`.
    fn indices(&self) -> Option<Vec<usize>> {
        let index = |label: &String| {
            let padded = matches!(label.as_bytes(), [b'0', b'0'..=b'9', ..]);
            let whole = |number: &f64| number.fract() == 0.0 && (0.0..MAX_SENSORS as f64).contains(number);
            label.parse::<f64>().ok().filter(whole).filter(|_| !padded).map(|number| number as usize)
        };
        self.labels.iter().map(index).collect()
    }
}

/// An id that passed through a column of floats, such as `767541.0` or `7.67541e+05`, as it was before.
pub fn without_point(id: &str) -> String {
    let whole = id.parse::<f64>().ok().filter(|number| id.contains('.') && number.fract() == 0.0);
    whole.map_or_else(|| id.into(), |number| number.to_string())
}
