//! `report.html`: one page that needs no network.

mod findings;

pub use findings::Findings;

use serde_json::json;

use super::{Blueprint, Epoch};
use crate::Result;
use crate::error::invalid;

/// The page for a model, the epochs that trained it, and what was found of it.
pub fn report(blueprint: &Blueprint, epochs: &[Epoch], findings: &Findings) -> Result<String> {
    #[derive(serde::Serialize)]
    struct Page<'a> {
        #[serde(flatten)]
        about: serde_json::Value,
        // Apart from the rest, whose numbers would be widened to f64 and print twice as long.
        findings: &'a Findings,
    }

    let Blueprint { settings, preparation, graph, .. } = blueprint;
    let links = graph.iter().flat_map(|graph| graph.edges()).filter(|edge| edge.from != edge.to);
    let about = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "model": settings.architecture.model().to_string(),
        "parameters": blueprint.network()?.layout().trained_count(),
        "settings": settings,
        "ids": preparation.ids,
        "channels": preparation.channel_names,
        "interval": preparation.interval.map(|interval| interval.seconds()),
        "history": preparation.protocol.shape.history(),
        "split": preparation.protocol.split,
        "zeros": preparation.cleaning.zeros,
        "links": links.map(|edge| [edge.from, edge.to]).collect::<Vec<_>>(),
        "epochs": epochs,
        "winners": findings.evaluation.winning_baselines(),
    });
    let data = serde_json::to_string(&Page { about, findings }).map_err(|cause| invalid!("{cause}"))?;
    // With no `<` in it, a sensor's name cannot end the element that holds it.
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        data = data.replace('<', "\\u003c"),
        script = concat!(include_str!("charts.js"), include_str!("network.js"), include_str!("page.js")),
    ))
}
