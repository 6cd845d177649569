//! GMAN's PyTorch port. It is another network than the authors', but in evaluation it converts to theirs exactly.

use ndarray::{Array1, Array2, ArrayView1, Ix2, s};

use super::Tensors;
use crate::Result;
use crate::data::{Notes, Series};
use crate::error::{ensure, invalid};
use crate::forecast::{Model, Options, Priors};
use crate::models::{GmanSettings, WEEKDAYS};
use crate::nn::Weights;

pub const ANCHOR: &str = "FC_1.convs.0.conv.weight";

/// Batch norm's epsilon in the port, and here.
const EPSILONS: [f32; 2] = [1e-5, 1e-3];

/// The options that the tensors show, and the weights that they come to.
pub fn convert(
    tensors: &Tensors,
    series: &Series,
    priors: &mut Priors,
    given: &Options,
    notes: &mut Notes,
) -> Result<(Options, Weights)> {
    ensure!(priors.scaler.is_some(), "a GMAN checkpoint holds no scaler; give --mean and --std from its training log");
    if priors.node_vectors.is_none() {
        let vectors = tensors.0.get("SE").and_then(|vectors| vectors.clone().into_dimensionality::<Ix2>().ok());
        let missing = || invalid!("a state dict holds no node vectors; give the SE file with --node-vectors");
        priors.node_vectors = Some(vectors.ok_or_else(missing)?);
    }
    let (nodes, sensors) = (priors.node_vectors.as_ref().map_or(0, Array2::nrows), series.sensors());
    ensure!(
        nodes == sensors,
        "the checkpoint has {nodes} sensors, but the series has {sensors}; give the series it was trained on"
    );

    let ([width, _, _, _], usual) = (tensors.shape(ANCHOR)?, GmanSettings::default());
    let heads = match (given.heads, given.head_size) {
        (Some(heads), _) => heads,
        (None, Some(size)) => width / size.max(1),
        (None, None) if width == usual.heads * usual.head_size => {
            notes.push(format!(
                "A checkpoint does not show its heads, so the usual {} are assumed. Use --heads if not.",
                usual.heads
            ));
            usual.heads
        }
        (None, None) => {
            return Err(invalid!("a checkpoint does not show its heads; give --heads, which is the port's d"));
        }
    };
    ensure!(
        heads > 0 && width.is_multiple_of(heads),
        "the checkpoint's {width} channels do not divide among {heads} heads"
    );
    let layers = tensors.count(|block| format!("STAttBlock_1.{block}.gatedFusion.FC_xs.convs.0.conv.weight"));

    // The port scales scores by the number of heads, where the size of one was meant.
    let query_gain = ((width / heads) as f32 / heads as f32).sqrt();
    let mut port = Port { tensors, width, query_gain, weights: Weights::new() };
    for (theirs, ours) in
        [("FC_1", "fc_in"), ("FC_2", "fc_out"), ("STEmbedding.FC_se", "se"), ("STEmbedding.FC_te", "te")]
    {
        port.mlp(theirs, ours)?;
    }
    port.attention("transformAttention", "transform")?;
    for (theirs, ours) in [("STAttBlock_1", "enc"), ("STAttBlock_2", "dec")] {
        (0..layers).try_for_each(|block| port.block(&format!("{theirs}.{block}"), &format!("{ours}.{block}")))?;
    }
    // The port's day has 288 steps whatever the interval, and longer steps use the first of them.
    if let Some((kernel, interval)) = port.weights.get_mut("te.0.kernel").zip(series.interval()) {
        let codes = (WEEKDAYS + interval.steps_per_day()).min(kernel.shape()[0]);
        *kernel = kernel.slice(s![..codes, ..]).to_owned().into_dyn();
    }
    let (layers, head_size) = (Some(layers), Some(width / heads));
    Ok((
        Options { model: Some(Model::Gman), layers, heads: Some(heads), head_size, ..Options::default() },
        port.weights,
    ))
}

struct Port<'a> {
    tensors: &'a Tensors,
    width: usize,
    query_gain: f32,
    weights: Weights,
}

/// A convolution and the batch norm that follows every one in the port.
struct Layer {
    kernel: Array2<f32>,
    bias: Array1<f32>,
    /// The gain over the deviation.
    slope: Array1<f32>,
    beta: Array1<f32>,
    mean: Array1<f32>,
    variance: Array1<f32>,
}

impl Layer {
    /// The kernel and the bias with the batch norm folded in.
    fn folded(self) -> (Array2<f32>, Array1<f32>) {
        (self.kernel * &self.slope, (self.bias - self.mean) * self.slope + self.beta)
    }
}

impl Port<'_> {
    fn block(&mut self, theirs: &str, ours: &str) -> Result<()> {
        self.attention(&format!("{theirs}.spatialAttention"), &format!("{ours}.spatial"))?;
        self.attention(&format!("{theirs}.temporalAttention"), &format!("{ours}.temporal"))?;
        let [spatial, temporal] = ["xs", "xt"].map(|side| self.layer(&format!("{theirs}.gatedFusion.FC_{side}"), 0));
        let ((spatial, spatial_bias), (temporal, bias)) = (spatial?.folded(), temporal?.folded());
        ensure!(spatial_bias.len() == bias.len(), "the gate of {theirs} is not the port's");
        self.weights.insert(format!("{ours}.gate.s.kernel"), spatial.into_dyn());
        self.linear(&format!("{ours}.gate.t"), (temporal, bias + spatial_bias));
        self.mlp(&format!("{theirs}.gatedFusion.FC_h"), &format!("{ours}.gate.out"))
    }

    fn attention(&mut self, theirs: &str, ours: &str) -> Result<()> {
        for (from, to, gain) in
            [("FC_q", "q", self.query_gain), ("FC_k", "k", 1.0), ("FC_v", "v", 1.0), ("FC", "out.0", 1.0)]
        {
            self.activated(&format!("{ours}.{to}"), self.layer(&format!("{theirs}.{from}"), 0)?, gain);
        }
        self.linear(&format!("{ours}.out.1"), (Array2::eye(self.width), Array1::zeros(self.width)));
        Ok(())
    }

    fn mlp(&mut self, theirs: &str, ours: &str) -> Result<()> {
        self.activated(&format!("{ours}.0"), self.layer(theirs, 0)?, 1.0);
        self.linear(&format!("{ours}.1"), self.layer(theirs, 1)?.folded());
        Ok(())
    }

    fn activated(&mut self, name: &str, layer: Layer, gain: f32) {
        let gamma = layer.slope * (&layer.variance + EPSILONS[1]).sqrt() * gain;
        let vectors = [
            ("gamma", gamma),
            ("beta", layer.beta * gain),
            ("moving_mean", layer.mean),
            ("moving_var", layer.variance),
        ];
        self.weights.extend(vectors.map(|(part, vector)| (format!("{name}.{part}"), vector.into_dyn())));
        self.linear(name, (layer.kernel, layer.bias));
    }

    fn linear(&mut self, name: &str, (kernel, bias): (Array2<f32>, Array1<f32>)) {
        self.weights.extend([(format!("{name}.kernel"), kernel.into_dyn()), (format!("{name}.bias"), bias.into_dyn())]);
    }

    fn layer(&self, module: &str, index: usize) -> Result<Layer> {
        let name = |part: &str| format!("{module}.convs.{index}.{part}");
        let [outputs, inputs, _, _] = self.tensors.shape(&name("conv.weight"))?;
        let misshapen =
            |part: &str| invalid!("the tensor {} does not have the shape that the port gives it", name(part));
        let vector = |part: &str| -> Result<Array1<f32>> {
            let vector: Option<ArrayView1<f32>> =
                self.tensors.get(&name(part))?.view().into_shape_with_order(outputs).ok();
            vector.map(|vector| vector.to_owned()).ok_or_else(|| misshapen(part))
        };
        let kernel = self
            .tensors
            .get(&name("conv.weight"))?
            .to_shape((outputs, inputs))
            .map_err(|_| misshapen("conv.weight"))?;
        let variance = vector("batch_norm.running_var")?;
        Ok(Layer {
            bias: if self.tensors.0.contains_key(&name("conv.bias")) {
                vector("conv.bias")?
            } else {
                Array1::zeros(outputs)
            },
            kernel: kernel.t().to_owned(),
            slope: vector("batch_norm.weight")? / (&variance + EPSILONS[0]).sqrt(),
            beta: vector("batch_norm.bias")?,
            mean: vector("batch_norm.running_mean")?,
            variance,
        })
    }
}
