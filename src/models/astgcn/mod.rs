//! ASTGCN (Guo et al., 2019), and MSTGCN, which is the same without attention.

mod block;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Dimensions, Inputs, Network, Over, Probes, WEEKDAYS};
use crate::Result;
use crate::data::limits::MAX_VALUES;
use crate::data::{Graph, Polynomials, Recursion, Segments};
use crate::error::ensure;
use crate::nn::{Init, Layout, Linear, Parameter, Pass};
use crate::ops::{Chebyshev, Dense, Order};
use crate::tape::{Tape, Tensor};
use block::Block;

/// A weight for each step must fit the workgroup memory of any GPU.
const LONGEST_HISTORY: usize = 2048;

/// How the vectors and the layer norms start. Matrices always start as Glorot's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum AstgcnInit {
    /// Biases are 0 and gains 1.
    #[default]
    Default,
    /// As in the authors' PyTorch code.
    Pytorch,
    /// As in the authors' MXNet code.
    Mxnet,
}

/// The form of an ASTGCN. The default is that of the authors' PyTorch code, with matrix polynomials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AstgcnSettings {
    /// Without attention, the model is MSTGCN.
    pub attention: bool,
    /// The number of blocks.
    pub blocks: usize,
    /// The number of Chebyshev terms, `K`.
    pub terms: usize,
    /// How the terms are formed.
    pub chebyshev: Recursion,
    /// The channels of the graph convolution.
    pub graph_filters: usize,
    /// The channels of the time convolution.
    pub time_filters: usize,
    /// The first block's stride, unless there are `segments`.
    pub stride: usize,
    /// With these, each period has a network of its own, and their forecasts are fused.
    pub segments: Option<Segments>,
    /// If not zero, the readings are mapped to so many channels, and embeddings of sensor, weekday and time are added.
    pub embedding: usize,
    /// How the parameters start.
    pub init: AstgcnInit,
}

impl Default for AstgcnSettings {
    fn default() -> Self {
        Self {
            attention: true,
            blocks: 2,
            terms: 3,
            chebyshev: Recursion::Matrix,
            graph_filters: 64,
            time_filters: 64,
            stride: 1,
            segments: None,
            embedding: 0,
            init: AstgcnInit::Default,
        }
    }
}

impl AstgcnSettings {
    /// The width of the embeddings unless another is chosen.
    pub const USUAL_EMBEDDING: usize = 32;

    /// How a convolution's bias starts.
    fn bias(&self, fan_in: usize) -> Init {
        match self.init {
            AstgcnInit::Pytorch if self.attention => Init::Uniform(0.0, 1.0),
            AstgcnInit::Pytorch => Init::within((fan_in as f64).sqrt().recip()),
            AstgcnInit::Default | AstgcnInit::Mxnet => Init::ZEROS,
        }
    }
}

/// ASTGCN or MSTGCN on one graph.
pub struct Astgcn {
    dimensions: Dimensions,
    layout: Layout,
    graph: Chebyshev,
    components: Vec<Component>,
}

impl Astgcn {
    /// The model on a graph, as it is given: the caller decides whether to symmetrise it.
    pub fn new(settings: &AstgcnSettings, dimensions: Dimensions, graph: &Graph) -> Result<Self> {
        Self::from_polynomials(settings, dimensions, &Polynomials::new(graph, settings.terms, settings.chebyshev)?)
    }

    /// The model on Chebyshev terms that were computed elsewhere.
    pub fn from_polynomials(
        settings: &AstgcnSettings,
        dimensions: Dimensions,
        polynomials: &Polynomials,
    ) -> Result<Self> {
        let (Dimensions { nodes, history, horizon, .. }, &AstgcnSettings { blocks, stride, .. }) =
            (dimensions, settings);
        dimensions.check()?;
        ensure!(
            polynomials.nodes == nodes,
            "the graph has {} nodes, but the series has {nodes} sensors",
            polynomials.nodes
        );
        ensure!(
            polynomials.terms == settings.terms,
            "the model has {} Chebyshev terms, not {}",
            settings.terms,
            polynomials.terms
        );
        ensure!((1..=64).contains(&blocks), "ASTGCN has 1 to 64 blocks, not {blocks}");
        let widths = [settings.graph_filters, settings.time_filters, settings.embedding.max(1)];
        ensure!(
            widths.iter().all(|width| (1..=4096).contains(width)),
            "ASTGCN's filters and embeddings are 1 to 4096 channels wide"
        );

        let squares = 2 * blocks * nodes * nodes * if settings.segments.is_some() { 3 } else { 1 };
        ensure!(
            !settings.attention || (squares <= MAX_VALUES && history <= LONGEST_HISTORY),
            "ASTGCN's attention over {nodes} sensors and {history} steps is too large: it takes at most {LONGEST_HISTORY} steps, \
             and {MAX_VALUES} weights for pairs of sensors; use --model mstgcn or gman"
        );

        let periods = match settings.segments {
            Some(Segments { weeks, days, recent }) => vec![("week.", weeks), ("day.", days), ("recent.", recent)],
            None => vec![("", stride)],
        };
        let (mut layout, mut components, mut first) = (Layout::default(), Vec::new(), 0);
        for (prefix, stride) in periods.into_iter().filter(|&(_, stride)| stride > 0) {
            let steps = if prefix.is_empty() { history } else { stride * horizon };
            ensure!(steps.is_multiple_of(stride), "a stride of {stride} does not divide a history of {steps} steps");
            components.push(Component::new(&mut layout, prefix, first..first + steps, stride, settings, dimensions));
            first += steps;
        }
        ensure!(first == history, "the stride or the segments cover {first} steps, but the history has {history}");
        Ok(Self { dimensions, layout, graph: Chebyshev::new(polynomials), components })
    }
}

impl Network for Astgcn {
    fn dimensions(&self) -> Dimensions {
        self.dimensions
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn order(&self) -> Order {
        Order::NodesFirst
    }

    fn parts(&self) -> Vec<Range<usize>> {
        self.components.iter().map(|component| component.steps.clone()).collect()
    }

    fn reads_calendar(&self) -> bool {
        self.components[0].embedding.is_some()
    }

    fn forward(&self, tape: &mut Tape, pass: &Pass, inputs: &Inputs, probes: &mut Probes) -> Tensor {
        let mut sum = None;
        for (component, &x) in self.components.iter().zip(&inputs.readings) {
            let x = match component.embedding.as_ref().zip(inputs.calendar) {
                Some((embedding, calendar)) => {
                    embedding.forward(tape, pass, x, calendar, component.steps.clone(), self.dimensions)
                }
                None => x,
            };
            let forecast = component.forward(tape, pass, &self.graph, x, probes);
            sum = Some(sum.map_or(forecast, |sum| tape.add(sum, forecast)));
        }
        sum.expect("there is a component")
    }
}

/// The network of one period.
struct Component {
    steps: Range<usize>,
    embedding: Option<Embedding>,
    blocks: Vec<Block>,
    head: Linear,
    fusion: Option<Parameter>,
}

impl Component {
    fn new(
        layout: &mut Layout,
        prefix: &str,
        steps: Range<usize>,
        stride: usize,
        settings: &AstgcnSettings,
        dimensions: Dimensions,
    ) -> Self {
        let (Dimensions { nodes, horizon, .. }, filters, length) =
            (dimensions, settings.time_filters, steps.len() / stride);
        let embedding =
            (settings.embedding > 0).then(|| Embedding::new(layout, prefix, settings.embedding, dimensions));
        let channels = if embedding.is_some() { settings.embedding } else { dimensions.channels };
        let block = |index| match index {
            0 => Block::new(layout, format!("{prefix}BlockList.0"), [nodes, steps.len(), channels], stride, settings),
            _ => Block::new(layout, format!("{prefix}BlockList.{index}"), [nodes, length, filters], 1, settings),
        };
        let blocks = (0..settings.blocks).map(block).collect();

        let kernel = layout.reserve([length * filters, horizon]);
        let view = kernel.view(0, [(horizon, 1), (length, filters * horizon), (1, 0), (filters, horizon)]);
        layout.name(format!("{prefix}final_conv.weight"), view, Init::glorot(length * filters, horizon * filters));
        let bias = layout.add(format!("{prefix}final_conv.bias"), [horizon], settings.bias(length * filters));
        // Fusion weights near zero, as the authors start them, only slow the first epochs down.
        let share = match settings.init {
            AstgcnInit::Default => Init::Constant(steps.len() as f32 / dimensions.history as f32),
            _ => Init::glorot(nodes, horizon),
        };
        let fusion = settings.segments.map(|_| layout.add(format!("{prefix}W"), [nodes, horizon], share));
        Self { steps, embedding, blocks, head: Linear { kernel, bias }, fusion }
    }

    fn forward(&self, tape: &mut Tape, pass: &Pass, graph: &Chebyshev, mut x: Tensor, probes: &mut Probes) -> Tensor {
        for block in &self.blocks {
            let steps = Over::Steps { first: [self.steps.start; 2], stride: self.steps.len() / x.shape()[2] };
            x = tape.block(|tape| block.forward(tape, pass, graph, x, steps, probes));
        }
        let [batch, nodes, steps, filters] = x.shape().axes();
        let forecast = self.head.on(pass, x.reshape([batch, nodes, steps * filters])).exact().record(tape);
        self.fusion.map_or(forecast, |fusion| tape.multiply(forecast, pass.get(fusion)))
    }
}

/// `x @ readings + sensors[n] + calendar[weekday] + calendar[7 + step of day]`.
struct Embedding {
    readings: Parameter,
    sensors: Parameter,
    calendar: Parameter,
}

impl Embedding {
    fn new(
        layout: &mut Layout,
        prefix: &str,
        width: usize,
        Dimensions { nodes, channels, steps_per_day, .. }: Dimensions,
    ) -> Self {
        Self {
            readings: layout.add(
                format!("{prefix}embedding.readings"),
                [channels, width],
                Init::glorot(channels, width),
            ),
            sensors: layout.add(format!("{prefix}embedding.sensors"), [nodes, width], Init::within(0.1)),
            // A time that training never saw then adds nothing.
            calendar: layout.add(format!("{prefix}embedding.calendar"), [WEEKDAYS + steps_per_day, width], Init::ZEROS),
        }
    }

    fn forward(
        &self,
        tape: &mut Tape,
        pass: &Pass,
        x: Tensor,
        calendar: Tensor,
        steps: Range<usize>,
        dimensions: Dimensions,
    ) -> Tensor {
        let batch = x.shape()[0];
        let mut calendar = calendar.narrow(0..batch * dimensions.history).reshape([batch, dimensions.history, 2]);
        if steps.len() < dimensions.history {
            let by_step = tape.swap_axes(calendar, 0).narrow(steps);
            calendar = tape.swap_axes(by_step, 0);
        }
        let codes = tape.one_hot(calendar, WEEKDAYS + dimensions.steps_per_day);
        let times = Dense::new(codes, pass.get(self.calendar)).exact().record(tape);
        let by_step = tape.swap_axes(x, 1);
        let embedded = Dense::new(by_step, pass.get(self.readings)).tables(pass.get(self.sensors), times).record(tape);
        tape.swap_axes(embedded, 1)
    }
}
