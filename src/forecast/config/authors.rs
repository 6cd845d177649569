//! The `.conf` files of ASTGCN's PyTorch and MXNet code.

use std::collections::BTreeMap;
use std::str::FromStr;

use ini::{Ini, ParseOption};

use super::{Config, Sources};
use crate::Result;
use crate::data::{Notes, Segments, listed};
use crate::error::{ensure, invalid};
use crate::files::SeriesOptions;
use crate::forecast::{Model, Options, Recipe, ZeroRule};
use crate::models::AstgcnInit;
use crate::ops::Loss;

/// Keys that name a device or an output, or repeat what others say.
const UNUSED: [&str; 7] =
    ["ctx", "dataset_name", "start_epoch", "prediction_filename", "params_dir", "len_input", "in_channels"];

/// The keys that have not been taken yet, in lower case as Python has them.
struct Keys(BTreeMap<String, String>);

impl Keys {
    fn take<T: FromStr>(&mut self, key: &str) -> Result<Option<T>> {
        let value = self.0.remove(key).filter(|value| !value.is_empty() && value != "None");
        value.map(|value| value.parse().map_err(|_| invalid!("`{key}` cannot be {value:?}"))).transpose()
    }

    fn word(&mut self, key: &str) -> Option<String> {
        self.0.remove(key).map(|word| word.to_lowercase())
    }
}

pub fn parse(text: &str, notes: &mut Notes) -> Result<Config> {
    // A backslash belongs to a Windows path.
    let syntax = ParseOption { enabled_escape: false, ..ParseOption::default() };
    let file = Ini::load_from_str_opt(text, syntax).map_err(|cause| invalid!("this is not a .conf file: {cause}"))?;
    let pairs = file.iter().flat_map(|(_, section)| section.iter());
    let mut keys = Keys(pairs.map(|(key, value)| (key.to_lowercase(), value.to_owned())).collect());

    let is_mxnet = ["optimizer", "merge", "params_dir"].iter().any(|key| keys.0.contains_key(*key));
    ensure!(keys.word("optimizer").is_none_or(|name| name == "adam"), "the only `optimizer` is adam");
    ensure!(keys.take("merge")?.unwrap_or(0) == 0, "`merge` trains on the validation part; make it 0, and use --refit");
    let (loss, zeros) = if is_mxnet { (Loss::Mse, ZeroRule::Real) } else { loss(&mut keys, notes)? };
    if is_mxnet {
        notes.push("Inputs are scaled by channel, where the MXNet code scales each sensor and step apart.".into());
    }
    let model = match keys.word("model_name").as_deref() {
        Some("astgcn" | "astgcn_r") => Some(Model::Astgcn),
        Some("mstgcn" | "mstgcn_r") => Some(Model::Mstgcn),
        Some(other) => return Err(invalid!("`model_name` cannot be {other:?}; use astgcn_r or mstgcn_r")),
        None => None,
    };
    let [recent, days, weeks] = ["num_of_hours", "num_of_days", "num_of_weeks"].map(|key| keys.take(key));
    let segments = Segments { recent: recent?.unwrap_or(1), days: days?.unwrap_or(0), weeks: weeks?.unwrap_or(0) };
    let options = Options {
        model,
        recipe: Some(Recipe::Authors),
        segments: Some(segments),
        horizon: keys.take("num_for_predict")?,
        points_per_hour: keys.take("points_per_hour")?,
        layers: keys.take("nb_block")?,
        terms: keys.take("k")?,
        graph_filters: keys.take("nb_chev_filter")?,
        time_filters: keys.take("nb_time_filter")?,
        batch_size: keys.take("batch_size")?,
        epochs: keys.take("epochs")?,
        learning_rate: keys.take("learning_rate")?,
        init: is_mxnet.then_some(AstgcnInit::Mxnet),
        loss: Some(loss),
        zeros: Some(zeros),
        ..Options::default()
    };
    let sources = Sources {
        series: Vec::from_iter(keys.take("graph_signal_matrix_filename")?),
        graph: keys.take("adj_filename")?,
        reading: SeriesOptions { ids: keys.take("id_filename")?, ..SeriesOptions::default() },
        ..Sources::default()
    };
    let sensors = keys.take("num_of_vertices")?;
    let unknown: Vec<&String> = keys.0.keys().filter(|key| !UNUSED.contains(&key.as_str())).collect();
    ensure!(unknown.is_empty(), "the authors' code has no key {}; correct or remove it", listed(&unknown));
    Ok(Config { sources, options, sensors })
}

/// The loss that the PyTorch code really trains with, and whether it masks zeros.
fn loss(keys: &mut Keys, notes: &mut Notes) -> Result<(Loss, ZeroRule)> {
    let name = keys.word("loss_function").unwrap_or_else(|| "mae".into());
    let (loss, is_masked) = match name.as_str() {
        "mae" | "mse" => (Loss::Mae, false),
        "rmse" => (Loss::Mse, false),
        "masked_mae" => (Loss::Mae, true),
        "masked_mse" => (Loss::Mse, true),
        _ => return Err(invalid!("`loss_function` cannot be {name:?}; use mae, mse, rmse, masked_mae or masked_mse")),
    };
    if name == "mse" {
        notes.push(
            "`loss_function = mse` trains with MAE, as it does in the authors' code. Use --loss mse for MSE.".into(),
        );
    }
    let marker: f64 = keys.take("missing_value")?.unwrap_or(0.0);
    ensure!(
        !is_masked || marker == 0.0,
        "only a `missing_value` of 0 is masked; remove it, and use --missing {marker}"
    );
    if keys.word("metric_method").is_some_and(|method| (method == "mask") != is_masked) {
        notes.push("`metric_method` is ignored: the scores leave out the same readings as the loss.".into());
    }
    Ok((loss, if is_masked { ZeroRule::Missing } else { ZeroRule::Real }))
}
