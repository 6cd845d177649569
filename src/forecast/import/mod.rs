//! Checkpoints of the authors' PyTorch code, as forecasters.

mod astgcn;
mod gman;

use super::{Forecaster, Layered, Model, Options, Priors, Recipe};
use crate::Result;
use crate::data::{Notes, Series, listed};
use crate::error::{ensure, invalid};
use crate::nn::Weights;

/// A state dict, whose tensors are looked up with an error in mind.
struct Tensors(Weights);

impl Tensors {
    /// The tensors beside the one named `anchor`, without what a wrapper such as `DataParallel` put before their names.
    fn beside(tensors: &Weights, anchor: &str) -> Option<Self> {
        let prefix = tensors.keys().filter_map(|name| name.strip_suffix(anchor)).min_by_key(|prefix| prefix.len())?;
        Some(Self(
            tensors
                .iter()
                .filter_map(|(name, array)| Some((name.strip_prefix(prefix)?.into(), array.clone())))
                .collect(),
        ))
    }

    fn get(&self, name: &str) -> Result<&ndarray::ArrayD<f32>> {
        self.0.get(name).ok_or_else(|| invalid!("the checkpoint lacks {name}, so it is not of the authors' model"))
    }

    fn shape<const AXES: usize>(&self, name: &str) -> Result<[usize; AXES]> {
        let shape = self.get(name)?.shape();
        let axes = shape.try_into().ok().filter(|_| !shape.contains(&0));
        axes.ok_or_else(|| {
            invalid!("the tensor {name} has the shape {shape:?}, which the authors' model never gives it")
        })
    }

    /// How many of the tensors that `name` numbers there are.
    fn count(&self, name: impl Fn(usize) -> String) -> usize {
        (0..).take_while(|&index| self.0.contains_key(&name(index))).count()
    }
}

impl Forecaster {
    /// The model in a state dict of ASTGCN or MSTGCN, or of GMAN's PyTorch port, for the sensors of `series` in order.
    ///
    /// Sizes come from the tensors, and `options` must agree with them.
    pub fn import(
        tensors: &Weights,
        series: &Series,
        mut priors: Priors,
        options: &Options,
        notes: &mut Notes,
    ) -> Result<Self> {
        ensure!(
            options.recipe.is_none_or(|recipe| recipe == Recipe::Authors),
            "a checkpoint is always read by the authors' recipe; leave out --recipe"
        );
        let (found, weights) = if let Some(tensors) = Tensors::beside(tensors, astgcn::ANCHOR) {
            (astgcn::describe(&tensors, series, &priors, options)?, tensors.0)
        } else if let Some(tensors) = Tensors::beside(tensors, gman::ANCHOR) {
            gman::convert(&tensors, series, &mut priors, options, notes)?
        } else {
            let names: Vec<&String> = tensors.keys().collect();
            return Err(invalid!(
                "these are not the tensors of ASTGCN, MSTGCN or GMAN's PyTorch port: {}",
                listed(&names)
            ));
        };
        let found = Options { recipe: Some(Recipe::Authors), ..found };
        let contradicted = found.flags_unlike(&options.or(&found));
        ensure!(contradicted.is_empty(), "the checkpoint contradicts {}; leave that out", contradicted.join(" and "));

        let mut forecaster = Self::untrained(series, priors, &found.or(options), notes)?;
        for (name, tensor) in &mut forecaster.weights {
            match weights.get(name) {
                Some(given) if given.shape() == tensor.shape() => tensor.assign(given),
                Some(given) => {
                    let (given, needed) = (given.shape(), tensor.shape());
                    return Err(invalid!(
                        "the checkpoint's {name} is {given:?}, but this series needs {needed:?}; give the series that it was trained on"
                    ));
                }
                None => ensure!(
                    found.model == Some(Model::Gman) && name == crate::models::Gman::NODE_VECTORS,
                    "the checkpoint lacks {name}, so it is not of the model that the flags describe"
                ),
            }
            ensure!(
                tensor.iter().all(|weight| weight.is_finite()),
                "the checkpoint's {name} is not finite; give an earlier epoch"
            );
        }
        Ok(forecaster)
    }
}
