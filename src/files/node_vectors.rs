//! GMAN's `SE` files of node vectors, in word2vec's text format.

use std::collections::HashMap;
use std::path::Path;

use ndarray::Array2;

use super::source::{damaged, decode, read_with};
use crate::Result;
use crate::data::listed;
use crate::data::series::numbered;
use crate::error::{ensure, invalid};

/// Reads `(sensors, dimensions)`. Rows come in any order, each labelled by its sensor's id or else its index.
pub fn read_node_vectors(path: &Path, sensors: &[String]) -> Result<Array2<f32>> {
    read_with(path, |bytes| {
        let text = decode(&bytes)?;
        let separator = if text.contains('\n') { '\n' } else { '\r' };
        let words = text.split(separator).map(|line| line.split_whitespace().collect::<Vec<_>>());
        let mut lines = (1..).zip(words).filter(|(_, words)| !words.is_empty());
        let sizes: Option<Vec<usize>> =
            lines.next().and_then(|(_, words)| words.iter().map(|word| word.parse().ok()).collect());
        let Some(&[count, dimensions @ 1..=usize::MAX]) = sizes.as_deref() else {
            return Err(invalid!("the first line must give the number of vectors and their length, like \"325 64\""));
        };

        let mut vectors = HashMap::new();
        for (line, words) in lines {
            let finite = |word: &&str| word.parse::<f32>().ok().filter(|value| value.is_finite());
            let vector: Option<Vec<f32>> = words[1..].iter().map(finite).collect();
            let vector = vector.filter(|vector| vector.len() == dimensions);
            let vector =
                vector.ok_or_else(|| invalid!("line {line} must hold a node and {dimensions} finite numbers"))?;
            ensure!(vectors.insert(words[0], vector).is_none(), "line {line} gives node {} a second vector", words[0]);
        }
        ensure!(vectors.len() == count, "the file is cut off or padded: it has {} of {count} vectors", vectors.len());

        let gather = |labels: &[String]| {
            labels.iter().map(|label| vectors.get(label.as_str()).cloned()).collect::<Option<Vec<_>>>()
        };
        // Indices that all happen to be ids too must not be taken from a larger network's file.
        let rows = gather(sensors).filter(|_| count == sensors.len() || sensors != numbered(sensors.len()));
        let rows =
            rows.or_else(|| gather(&numbered(sensors.len())).filter(|_| count == sensors.len())).ok_or_else(|| {
                invalid!(
                    "its {count} vectors do not match the {} sensors {}; leave out --node-vectors to have them made",
                    sensors.len(),
                    listed(sensors)
                )
            })?;
        Array2::from_shape_vec((sensors.len(), dimensions), rows.concat()).map_err(damaged)
    })
}
