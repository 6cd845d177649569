//! A model with all that it needs to forecast.

use ndarray::Array2;

use super::transfer::{inherit_graph, inherit_weights};
use super::{Architecture, Blueprint, Compute, Forecast, Intervals, Model, Options, Predictor, Trainer};
use crate::Result;
use crate::data::{Graph, Notes, Preparation, Scaler, SeasonalMean, Series, Time, node2vec};
use crate::error::ensure;
use crate::models::Gman;
use crate::nn::Weights;

/// A model, its weights, and how it prepares readings.
#[derive(Clone, Debug)]
pub struct Forecaster {
    /// All that was decided before training.
    pub blueprint: Blueprint,
    /// The weights, under the names of the authors' checkpoints.
    pub weights: Weights,
    /// How far off forecasts tend to be, once that has been measured on a validation part.
    pub intervals: Option<Intervals>,
    /// The baseline that was fitted to the same training part.
    pub seasonal_mean: SeasonalMean,
    /// The last time that it was trained on, if it was refitted to the whole series.
    pub refitted_until: Option<Time>,
}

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
    /// Trains a model from start to end. [`Trainer`] does the same in steps that can be watched and saved.
    pub fn train(
        series: &Series,
        graph: Option<Graph>,
        options: &Options,
        compute: &Compute,
        notes: &mut Notes,
    ) -> Result<Self> {
        let untrained = Self::untrained(series, Priors { graph, ..Priors::default() }, options, notes)?;
        let mut trainer = Trainer::new(untrained, series.clone(), compute)?;
        while !trainer.is_finished() {
            trainer.advance(|_| true)?;
        }
        Ok(trainer.conclude()?.forecaster)
    }

    /// Forecasts the steps after the end of `series`.
    pub fn predict(&self, series: &Series, compute: &Compute, notes: &mut Notes) -> Result<Forecast> {
        let (mut predictor, window) = Predictor::after(self, series.clone(), compute, notes)?;
        predictor.forecast(window)
    }

    /// Decides everything about a model of `series`, and draws its first weights.
    pub fn untrained(series: &Series, priors: Priors, options: &Options, notes: &mut Notes) -> Result<Self> {
        let Priors { mut graph, mut node_vectors, scaler, earlier } = priors;
        let before = earlier.as_ref().map(|earlier| &earlier.blueprint);
        let options = before.map_or(options.clone(), |before| options.after(&before.options));
        options.check()?;
        let is_gman = options.model == Some(Model::Gman);
        ensure!(is_gman || node_vectors.is_none(), "only GMAN has node vectors; add --model gman, or leave them out");

        let mut series = series.clone();
        if let Some(before) = before {
            series = before.preparation.conform_steps(series)?;
        } else if options.reads_only_the_target() && series.channels() > 1 {
            notes.push("As in the authors' PyTorch code, only the channel that is forecast is read.".into());
            let target = series.channel_names()[..1].to_vec();
            series = series.select_channels(&target)?;
        }
        let protocol = options.protocol(&series)?;
        let dataset = Preparation::fit(series, &protocol, notes)?;
        let (mut settings, mut preparation) = (options.settings(&dataset, notes)?, dataset.preparation().clone());
        // Weights mean something only under the scaler that they were trained with.
        if let Some(scaler) = scaler.or(before.map(|before| before.preparation.scaler.clone())) {
            scaler.check(preparation.channel_names.len())?;
            preparation.scaler = scaler;
        }

        graph = graph.map(Ok).or_else(|| inherit_graph(before?, &preparation.ids, notes)).transpose()?;
        let (sensors, nodes) = (preparation.ids.len(), graph.as_ref().map(Graph::nodes));
        ensure!(nodes.is_none_or(|nodes| nodes == sensors), "the graph does not have the series' {sensors} sensors");
        match (&mut settings.architecture, before.map(|before| &before.settings.architecture)) {
            (Architecture::Astgcn(_), _) if graph.is_none() => graph = Some(Graph::from_correlation(&dataset, notes)?),
            (Architecture::Astgcn(_), _) => {}
            (Architecture::Gman(gman), Some(Architecture::Gman(before))) => {
                (gman.node_vector_size, gman.learns_node_vectors) =
                    (before.node_vector_size, before.learns_node_vectors);
            }
            (Architecture::Gman(gman), _) => {
                let made = || Some(node2vec(graph.as_ref()?, gman.node_vector_size, settings.seed));
                node_vectors = node_vectors.or_else(made);
                gman.node_vector_size = node_vectors.as_ref().map_or(gman.node_vector_size, Array2::ncols);
                gman.learns_node_vectors = node_vectors.is_none();
                notes.extend(
                    gman.learns_node_vectors.then(|| "There is no graph, so the node vectors are learned.".into()),
                );
            }
        }
        if let Some(before) = before.filter(|before| before.options.periodic == options.periodic) {
            settings.echoes.clone_from(&before.settings.echoes);
        }

        let inherited = earlier.as_ref().map_or(Vec::new(), Self::trained_spans);
        if let Some(((_, end), (_, seen))) = preparation.training_span.zip(inherited.last().copied())
            && seen.seconds_since(end) > 0
        {
            notes.push(format!(
                "The earlier run trained on readings up to {seen}, so scores before then flatter this one."
            ));
        }
        let blueprint = Blueprint { options, settings, inherited, preparation, graph };
        let mut weights = blueprint.network()?.layout().initial(blueprint.settings.seed);
        if let Some(earlier) = &earlier {
            inherit_weights(earlier, &blueprint, &mut weights, notes)?;
        }
        weights.extend(node_vectors.map(|vectors| (Gman::NODE_VECTORS.into(), vectors.into_dyn())));
        Ok(Self {
            blueprint,
            weights,
            intervals: None,
            seasonal_mean: SeasonalMean::fit(&dataset),
            refitted_until: None,
        })
    }

    /// The first and last times of each stretch that the weights were trained on, as far as times are known.
    pub fn trained_spans(&self) -> Vec<(Time, Time)> {
        let own =
            self.blueprint.preparation.training_span.map(|(first, last)| (first, self.refitted_until.unwrap_or(last)));
        self.blueprint.inherited.iter().copied().chain(own).collect()
    }
}
