//! The Planetoid form of the citation graphs (Yang, Cohen and Salakhutdinov, 2016), which holds their standard split.

use std::path::Path;

use ndarray::{Array2, Ix2};

use super::pickle::Pickle;
use super::source::{read_text, read_with};
use crate::Result;
use crate::data::Parts;
use crate::data::limits::count_values;
use crate::error::{ensure, invalid};

/// The standard split validates on this many nodes after those that it trains on.
const VALIDATION: usize = 500;

/// A graph whose nodes have features and classes.
#[derive(Clone, Debug)]
pub struct Citations {
    /// `(nodes, features)`.
    pub features: Array2<f32>,
    /// Each node's class.
    pub labels: Vec<usize>,
    /// The distinct pairs of a source and a target.
    pub edges: Vec<(u32, u32)>,
    /// The nodes of each part.
    pub parts: Parts<Vec<usize>>,
}

/// Reads the files `ind.<name>.allx`, `.ally`, `.tx`, `.ty`, `.y`, `.graph` and `.test.index` of a folder.
pub fn read_planetoid(folder: &Path, name: &str) -> Result<Citations> {
    let path = |part: &str| folder.join(format!("ind.{name}.{part}"));
    let matrix = |part: &str| {
        read_with(&path(part), |bytes| {
            matrix(&Pickle::parse(&mut &bytes[..])?).ok_or_else(|| invalid!("it holds no matrix"))
        })
    };
    let test: Vec<usize> = read_text(&path("test.index"), |text| {
        text.split_whitespace()
            .map(|index| index.parse().map_err(|_| invalid!("`{index:.20}` is no node's index")))
            .collect()
    })?;
    let (known, known_classes, tested, tested_classes, trained) =
        (matrix("allx")?, matrix("ally")?, matrix("tx")?, matrix("ty")?, matrix("y")?.nrows());
    let nodes = test.iter().map(|node| node.saturating_add(1)).fold(known.nrows(), usize::max);
    let fits = known.ncols() == tested.ncols()
        && known.nrows() == known_classes.nrows()
        && [tested.nrows(), tested_classes.nrows()] == [test.len(); 2];
    ensure!(fits && trained < known.nrows(), "the files of {name} in {} differ in their sizes", folder.display());
    count_values(&[nodes, known.ncols()])?;

    let (mut features, mut labels) = (Array2::zeros((nodes, known.ncols())), vec![0; nodes]);
    let rows =
        known.outer_iter().zip(known_classes.outer_iter()).chain(tested.outer_iter().zip(tested_classes.outer_iter()));
    for (node, (row, classes)) in (0..known.nrows()).chain(test.iter().copied()).zip(rows) {
        features.row_mut(node).assign(&row);
        labels[node] = classes.iter().position(|&marked| marked > 0.0).unwrap_or(0);
    }
    let edges = read_with(&path("graph"), |bytes| {
        edges(&Pickle::parse(&mut &bytes[..])?, nodes)
            .ok_or_else(|| invalid!("it holds no lists of neighbours among {nodes} nodes"))
    })?;
    let validation = (trained..known.nrows().min(trained + VALIDATION)).collect();
    Ok(Citations { features, labels, edges, parts: Parts { train: (0..trained).collect(), validation, test } })
}

/// A NumPy matrix, or one of SciPy's in compressed rows.
fn matrix(pickle: &Pickle) -> Option<Array2<f32>> {
    if let Some(dense) = pickle.array(pickle.root) {
        return dense.into_dimensionality::<Ix2>().ok();
    }
    let fields = &pickle.object(pickle.object(pickle.root)?.state?)?.items;
    let field = |name: &str| fields.iter().find(|&&(key, _)| pickle.text(key) == Some(name)).map(|&(_, value)| value);
    let shape: [usize; 2] =
        pickle.sizes(field("_shape")?).filter(|shape| count_values(shape).is_ok())?.try_into().ok()?;
    let [starts, columns, values] =
        ["indptr", "indices", "data"].map(|name| Some(pickle.array(field(name)?)?.into_raw_vec_and_offset().0));
    let (starts, columns, values) =
        (starts.filter(|starts| starts.len() == shape[0] + 1 && starts.is_sorted())?, columns?, values?);
    let mut dense = Array2::zeros(shape);
    for (row, bounds) in starts.windows(2).enumerate() {
        for entry in bounds[0] as usize..bounds[1] as usize {
            *dense.get_mut((row, *columns.get(entry)? as usize))? = *values.get(entry)?;
        }
    }
    Some(dense)
}

fn edges(pickle: &Pickle, nodes: usize) -> Option<Vec<(u32, u32)>> {
    let node = |id| u32::try_from(pickle.int(id)?).ok().filter(|&node| (node as usize) < nodes);
    let mut edges = std::collections::BTreeSet::new();
    for &(source, neighbours) in &pickle.object(pickle.root)?.items {
        for &target in pickle.list(neighbours)? {
            edges.insert((node(source)?, node(target)?));
        }
    }
    Some(edges.into_iter().collect())
}
