//! Everything that is decided, fitted and drawn before the first update.

use bytesize::ByteSize;
use ndarray::Array2;

use super::transfer::{inherit_graph, inherit_settings, inherit_weights};
use super::{Architecture, Blueprint, Forecaster, Model, Options};
use crate::data::{Dataset, Graph, Notes, Preparation, Scaler, SeasonalMean, Series, node2vec};
use crate::device::Device;
use crate::error::ensure;
use crate::models::Gman;
use crate::nn::Weights;
use crate::{Error, Result};

/// The host holds the latest and the best weights and Adam's two moments, and a checkpoint's copy of each.
const HOST_BYTES_PER_PARAMETER: u64 = 8 * size_of::<f32>() as u64;

/// What a model may be given besides readings.
#[derive(Clone, Debug, Default)]
pub struct Priors {
    /// The roads. Without them, ASTGCN links sensors that correlate, and GMAN learns its node vectors.
    pub graph: Option<Graph>,
    /// GMAN's vector for each sensor, in place of those that node2vec would make.
    pub node_vectors: Option<Array2<f32>>,
    /// A scaler, in place of the one fitted to the training part.
    pub scaler: Option<Scaler>,
    /// A model to start from. Its options hold wherever the new ones are open.
    pub earlier: Option<Forecaster>,
}

impl Forecaster {
    /// Decides everything about a model of `series`, and draws its first weights.
    pub fn untrained(series: &Series, priors: Priors, options: &Options, notes: &mut Notes) -> Result<Self> {
        let Priors { graph, mut node_vectors, scaler, earlier } = priors;
        let before = earlier.as_ref().map(|earlier| &earlier.blueprint);
        let options = before.map_or(options.clone(), |before| options.after(&before.options));
        options.check()?;
        let is_gman = options.model == Some(Model::Gman);
        ensure!(is_gman || node_vectors.is_none(), "only GMAN has node vectors; add --model gman, or leave them out");

        let dataset = fit(series.clone(), &options, before, notes)?;
        let mut preparation = dataset.preparation().clone();
        let mut settings =
            options.settings(dataset.series(), &preparation.protocol, preparation.cleaning.mostly_zero, notes)?;
        // Weights mean something only under the scaler that they were trained with.
        if let Some(scaler) = scaler.or(before.map(|before| before.preparation.scaler.clone())) {
            scaler.check(preparation.channel_names.len())?;
            preparation.scaler = scaler;
        }

        let correlated = |notes: &mut Notes| (!is_gman).then(|| Graph::from_correlation(&dataset, notes));
        let graph = graph.map(Ok).or_else(|| inherit_graph(before?, &preparation.ids, notes));
        let (graph, sensors) = (graph.or_else(|| correlated(notes)).transpose()?, preparation.ids.len());
        ensure!(
            graph.iter().all(|graph| graph.nodes() == sensors),
            "the graph does not have the series' {sensors} sensors"
        );
        if let Some(before) = before {
            inherit_settings(before, &options, &mut settings)?;
        } else if let Architecture::Gman(gman) = &mut settings.architecture {
            node_vectors =
                node_vectors.or_else(|| Some(node2vec(graph.as_ref()?, gman.node_vector_size, settings.seed)));
            gman.learns_node_vectors = node_vectors.is_none();
            match &node_vectors {
                Some(vectors) => gman.node_vector_size = vectors.ncols(),
                None => notes.push("There is no graph, so the node vectors are learned.".into()),
            }
        }

        let inherited = earlier.as_ref().map_or(Vec::new(), Self::trained_spans);
        let blueprint = Blueprint { options, settings, inherited, preparation, graph };
        let mut weights = first_weights(&blueprint)?;
        earlier.iter().try_for_each(|earlier| inherit_weights(earlier, &blueprint, &mut weights, notes))?;
        weights.extend(node_vectors.map(|vectors| (Gman::NODE_VECTORS.into(), vectors.into_dyn())));
        Ok(Self {
            blueprint,
            weights,
            intervals: None,
            seasonal_mean: SeasonalMean::fit(&dataset),
            refitted_until: None,
        })
    }
}

/// Prepares the channels that the model will read.
fn fit(mut series: Series, options: &Options, before: Option<&Blueprint>, notes: &mut Notes) -> Result<Dataset> {
    if let Some(before) = before {
        series = before.preparation.conform_steps(series)?;
    } else if options.reads_only_the_target() && series.channels() > 1 {
        notes.push("As in the authors' PyTorch code, only the channel that is forecast is read.".into());
        let target = series.channel_names()[..1].to_vec();
        series = series.select_channels(&target)?;
    }
    let protocol = options.protocol(&series)?;
    Preparation::fit(series, &protocol, notes)
}

/// ASTGCN's weights grow with the square of the sensors, and a failed allocation would end the process.
fn first_weights(blueprint: &Blueprint) -> Result<Weights> {
    let network = blueprint.network()?;
    let needed = network.layout().trained_count() as u64 * HOST_BYTES_PER_PARAMETER;
    match Device::cpu().free_bytes().filter(|&free| free < needed) {
        None => Ok(network.layout().initial(blueprint.settings.seed)),
        Some(free) => Err(Error::TooLarge(format!(
            "its parameters alone need {} of the host's {}; use fewer sensors or filters, or another --model",
            ByteSize(needed).display().si(),
            ByteSize(free).display().si()
        ))),
    }
}
