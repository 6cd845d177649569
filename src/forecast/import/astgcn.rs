//! ASTGCN and MSTGCN, whose tensors already have the names and shapes used here.

use super::Tensors;
use crate::Result;
use crate::data::{Segments, Series};
use crate::error::ensure;
use crate::forecast::{Model, Options, Priors};
use crate::models::AstgcnInit;

pub const ANCHOR: &str = "BlockList.0.time_conv.weight";

/// The options that the tensors show.
pub fn describe(tensors: &Tensors, series: &Series, priors: &Priors, given: &Options) -> Result<Options> {
    ensure!(
        priors.graph.is_some(),
        "a checkpoint does not hold its graph; give the one it was trained on with --graph"
    );
    let [time_filters, graph_filters, _, _] = tensors.shape(ANCHOR)?;
    let [_, channels, _, _] = tensors.shape("BlockList.0.residual_conv.weight")?;
    let [horizon, strided, _, _] = tensors.shape("final_conv.weight")?;
    let attends = tensors.0.contains_key("BlockList.0.TAt.Ve");
    let convolution = if attends { "cheb_conv_SAt" } else { "cheb_conv" };
    ensure!(
        channels == 1 || channels == series.channels(),
        "the checkpoint reads {channels} channels, but the series has {}; choose them with --channels",
        series.channels()
    );
    let found = Options {
        model: Some(if attends { Model::Astgcn } else { Model::Mstgcn }),
        horizon: Some(horizon),
        layers: Some(tensors.count(|block| format!("BlockList.{block}.time_conv.weight"))),
        terms: Some(tensors.count(|term| format!("BlockList.0.{convolution}.Theta.{term}"))),
        graph_filters: Some(graph_filters),
        time_filters: Some(time_filters),
        init: (channels > 1).then_some(AstgcnInit::Mxnet),
        ..Options::default()
    };

    // MSTGCN's tensors show only the length that is left after the stride.
    let stated = given.history.or(given.segments.map(|segments| segments.recent.saturating_mul(horizon)));
    let history = if attends { tensors.shape::<2>("BlockList.0.TAt.Ve")?[0] } else { stated.unwrap_or(strided) };
    ensure!(
        history.is_multiple_of(strided),
        "the checkpoint's history is a multiple of {strided} steps, not {history}"
    );
    if strided != horizon || channels > 1 {
        return Ok(Options { history: Some(history), stride: Some(history / strided), ..found });
    }
    let is_hourly = series.interval().is_some_and(|interval| interval.steps_per_day() == 24 * horizon);
    ensure!(
        is_hourly || given.points_per_hour.is_some(),
        "the checkpoint does not show how far back its history of {history} steps starts; give its --config, or \
         --points-per-hour {horizon} if it read the steps just before the targets"
    );
    Ok(Options {
        history: Some(history),
        segments: Some(Segments { recent: history / horizon, days: 0, weeks: 0 }),
        ..found
    })
}
