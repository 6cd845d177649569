//! Starting from an earlier model, whose sensors may differ.

use std::collections::HashMap;

use ndarray::{Dimension, IxDyn};

use super::settings::Form;
use super::{Architecture, Blueprint, Forecaster, Options, Recipe, Settings};
use crate::data::{Edge, Graph, Notes, listed};
use crate::error::{ensure, invalid};
use crate::nn::Weights;
use crate::{Error, Result};

/// Takes over what the earlier data decided, and refuses changes under which the earlier weights would mean nothing.
pub(super) fn inherit_settings(before: &Blueprint, options: &Options, settings: &mut Settings) -> Result<()> {
    if before.options.periodic == options.periodic {
        settings.echoes.clone_from(&before.settings.echoes);
    }
    // The authors' ASTGCN forecasts in the readings' units, and the others in the scaler's.
    let is_unscaled = |settings: &Settings| settings.recipe == Recipe::Authors;
    let same_units = is_unscaled(settings) == is_unscaled(&before.settings);
    let is_alike = match (&mut settings.architecture, &before.settings.architecture) {
        (Architecture::Gman(now), Architecture::Gman(then)) => {
            (now.node_vector_size, now.learns_node_vectors) = (then.node_vector_size, then.learns_node_vectors);
            (now.heads, now.causal) == (then.heads, then.causal)
        }
        (now, then) => same_units && now == then,
    };
    if is_alike { Ok(()) } else { Err(unlike()) }
}

fn unlike() -> Error {
    invalid!("--from keeps the earlier run's model; leave out the flags that change its form or its recipe")
}

/// The earlier graph's edges among `ids`.
pub(super) fn inherit_graph(before: &Blueprint, ids: &[String], notes: &mut Notes) -> Option<Result<Graph>> {
    let (graph, nodes) = (before.graph.as_ref()?, places(&before.preparation.ids, ids));
    notes.push("The earlier run's graph is kept, in which a new sensor has no links. Use --graph for another.".into());
    let renumber = |edge: &Edge| {
        Some(Edge { from: nodes[edge.from as usize]? as u32, to: nodes[edge.to as usize]? as u32, ..*edge })
    };
    Some(Graph::new(ids.len(), graph.edges().iter().filter_map(renumber)))
}

/// Overwrites `weights` with the earlier ones. A new sensor copies a neighbour that is not new, if it has one.
pub(super) fn inherit_weights(
    earlier: &Forecaster,
    blueprint: &Blueprint,
    weights: &mut Weights,
    notes: &mut Notes,
) -> Result<()> {
    let (ids, earlier_ids) = (&blueprint.preparation.ids, &earlier.blueprint.preparation.ids);
    let own = places(ids, earlier_ids);
    let kept = own.iter().flatten().count();
    ensure!(kept > 0, "none of the sensors {} is among the earlier run's {}", listed(ids), listed(earlier_ids));
    notes.push(format!(
        "Training starts from the earlier run: {kept} sensors are kept, {} added and {} removed.",
        ids.len() - kept,
        earlier_ids.len() - kept
    ));
    if let Some((_, end)) = blueprint.preparation.training_span
        && let Some((_, seen)) = blueprint.inherited.iter().rfind(|(_, seen)| seen.seconds_since(end) > 0)
    {
        notes
            .push(format!("The earlier run trained on readings up to {seen}, so scores before then flatter this one."));
    }
    let roads = blueprint.graph.as_ref().map(Graph::symmetrised);
    let neighbour = |node: usize| roads.as_ref()?.edges_from(node as u32).iter().find_map(|edge| own[edge.to as usize]);
    let sources: Vec<Option<usize>> = (0..ids.len()).map(|node| own[node].or_else(|| neighbour(node))).collect();

    // The axes that count sensors are those that grow with them.
    let [one, two] = [1, 2].map(|nodes| {
        blueprint.settings.network(Form { sensors: nodes, ..blueprint.form() }, Some(&Graph::new(nodes, [])?))
    });
    let (one, two) = (one?, two?);
    if weights.len() != earlier.weights.len() {
        return Err(unlike());
    }
    for ((name, small), (_, large)) in one.layout().shapes().zip(two.layout().shapes()) {
        let counts_sensors = |axis: usize| small[axis] != large[axis];
        let shape = (0..small.len()).map(|axis| if counts_sensors(axis) { earlier_ids.len() } else { small[axis] });
        let old = earlier.weights.get(name).filter(|old| shape.eq(old.shape().iter().copied())).ok_or_else(unlike)?;
        let source = |mut index: IxDyn| {
            for axis in (0..index.ndim()).filter(|&axis| counts_sensors(axis)) {
                index[axis] = sources[index[axis]]?;
            }
            Some(old[index])
        };
        for (index, weight) in weights.get_mut(name).ok_or_else(unlike)?.indexed_iter_mut() {
            *weight = source(index).unwrap_or(*weight);
        }
    }
    Ok(())
}

/// The place of each of `ids` among `others`.
fn places(ids: &[String], others: &[String]) -> Vec<Option<usize>> {
    let place: HashMap<&String, usize> = others.iter().zip(0..).collect();
    ids.iter().map(|id| place.get(id).copied()).collect()
}
