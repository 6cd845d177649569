//! Graphs, from any format, fitted to the sensors of a series.

mod delimited;
mod links;
mod places;

use std::path::{Path, PathBuf};

use self::links::Links;
use self::places::Places;
use super::ids::read_ids;
use super::numpy::{Npz, read_npy};
use super::pickle::Pickle;
use super::source::{Format, decode, read_with};
use super::{GraphOptions, pygt};
use crate::Result;
use crate::data::series::is_numbered;
use crate::data::{Graph, Notes};
use crate::error::{ensure, invalid};

/// A graph, and what its file said about it.
#[derive(Clone, Debug)]
pub struct GraphFile {
    /// The graph, with weights and never distances.
    pub graph: Graph,
    /// The id of each node.
    pub ids: Vec<String>,
    /// The distinct directed pairs as read, without self-loops, before any were dropped for being far apart.
    pub pairs: usize,
}

/// What a graph's file can hold.
enum Network {
    Links(Links),
    Places(Places),
}

/// Reads a graph whose node `i` is `sensors[i]`. With no sensors, it has the nodes that its file names.
pub fn read_graph(path: &Path, sensors: &[String], options: &GraphOptions, notes: &mut Notes) -> Result<GraphFile> {
    let listed_ids = options.ids.as_deref().map(read_ids).transpose()?;
    read_with(path, |bytes| {
        let (mut links, places) = match parse(&bytes, sensors, options, notes)? {
            Network::Links(links) => (links, None),
            Network::Places(places) => (Links::among(&places.ids)?, Some(places)),
        };
        ensure!(!links.labels.is_empty(), "the file lists no sensors");
        let ids =
            if sensors.is_empty() { listed_ids.clone().unwrap_or_else(|| links.own_ids()) } else { sensors.to_vec() };
        // The list names the series' columns if they have no ids, and otherwise the graph's positions.
        let targets = match &listed_ids {
            Some(listed) if is_numbered(&ids) => {
                ensure!(
                    listed.len() == ids.len(),
                    "--ids lists {} sensors, but the series has {}",
                    listed.len(),
                    ids.len()
                );
                listed
            }
            Some(listed) if places.is_none() => {
                links.fit_to(listed, notes)?;
                &ids
            }
            _ => &ids,
        };
        let nodes = links.fit_to(targets, notes)?;
        if let Some(places) = places {
            links.edges = places.nearest(&nodes, notes)?;
        }
        let pairs = links.weigh(options.edge_values, notes)?;
        if pairs == 0 {
            notes.push("No edge of the graph joins two of the sensors. Check that it is this network's.".into());
        }
        Ok(GraphFile { graph: Graph::new(ids.len(), links.edges)?, ids, pairs })
    })
}

/// The file that holds the graph of a series, in the formats that keep the two together.
pub fn companion_graph(series: &Path) -> Option<PathBuf> {
    if let Ok(folder) = series.read_dir() {
        let files = folder.flatten().map(|entry| entry.path());
        return companion_graph(&files.filter(|path| path.extension() == Some("dyna".as_ref())).min()?);
    }
    match series.extension()?.to_str()? {
        "json" => Some(series.into()),
        "dyna" => {
            ["rel", "geo"].into_iter().map(|extension| series.with_extension(extension)).find(|path| path.is_file())
        }
        _ => None,
    }
}

fn parse(bytes: &[u8], sensors: &[String], options: &GraphOptions, notes: &mut Notes) -> Result<Network> {
    Ok(Network::Links(match Format::of(bytes)? {
        Format::Text => return delimited::read(decode(bytes)?, sensors, options, notes),
        Format::Npy => Links::from_matrix(read_npy(bytes)?, None)?,
        Format::Zip => Links::from_matrix(Npz::open(bytes)?.read(None)?, None)?,
        Format::Pickle => from_pickle(bytes)?,
        Format::Json => {
            let dataset = pygt::Dataset::parse(bytes)?;
            Links { edges: dataset.edges, ..Links::among(&dataset.ids)? }
        }
        Format::Hdf5 | Format::Parquet => {
            return Err(invalid!("graphs are not read from HDF5 or Parquet; save it as CSV or .npy"));
        }
    }))
}

/// DCRNN's `[ids, index of each id, matrix]`, or a matrix alone.
fn from_pickle(mut bytes: &[u8]) -> Result<Links> {
    let pickle = Pickle::parse(&mut bytes)?;
    let parts = match pickle.list(pickle.root) {
        Some(&[ids, _, matrix]) => pickle.labels(ids).map(Some).zip(pickle.array(matrix)),
        _ => pickle.array(pickle.root).map(|matrix| (None, matrix)),
    };
    let (ids, matrix) = parts.ok_or_else(|| {
        invalid!("the pickle holds neither a matrix nor [ids, indices, matrix]; save the matrix as .npy")
    })?;
    Links::from_matrix(matrix, ids.as_deref())
}
