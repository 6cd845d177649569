//! A new forecaster from the tape's operations: sensors embed their history, attend to each other, and forecast.

use std::sync::Arc;

use greenwave::data::{Preparation, Protocol, Scorer, simulate};
use greenwave::device::{Device, Selector};
use greenwave::models::{Batch, Dimensions, Inputs, Learner, Network, Objective, Probes, Setup, Update};
use greenwave::nn::{Init, Layout, Linear, MultiHeadAttention, Parameter, Pass};
use greenwave::ops::{Function, Order};
use greenwave::tape::{Tape, Tensor};

const WIDTH: usize = 32;

struct SensorAttention {
    dimensions: Dimensions,
    layout: Layout,
    embed: Linear,
    sensors: Parameter,
    attention: MultiHeadAttention,
    head: Linear,
}

impl SensorAttention {
    fn new(dimensions: Dimensions) -> Self {
        let mut layout = Layout::default();
        Self {
            embed: Linear::pytorch(&mut layout, "embed", dimensions.history * dimensions.channels, WIDTH),
            sensors: layout.add("sensors", [dimensions.nodes, WIDTH], Init::within(0.1)),
            attention: MultiHeadAttention::new(&mut layout, "attention.", WIDTH, 4),
            head: Linear::pytorch(&mut layout, "head", 2 * WIDTH, dimensions.horizon),
            dimensions,
            layout,
        }
    }
}

impl Network for SensorAttention {
    fn dimensions(&self) -> Dimensions {
        self.dimensions
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn order(&self) -> Order {
        Order::NodesFirst
    }

    // This only records shapes. The gradient, the plan and the update follow from it.
    fn forward(&self, tape: &mut Tape, pass: &Pass, inputs: &Inputs, _: &mut Probes) -> Tensor {
        let [batch, nodes, steps, channels] = inputs.readings[0].shape().axes();
        let history = self.embed.on(pass, inputs.readings[0].reshape([batch, nodes, steps * channels])).record(tape);
        let embedded = tape.add(history, pass.get(self.sensors));
        let own = tape.apply(Function::Relu, embedded);
        let others = self.attention.record(tape, pass, [own; 3], false);
        self.head.on_joined(tape, pass, &[own, others])
    }
}

fn main() -> greenwave::Result<()> {
    let dataset = Preparation::fit(simulate(0).0, &Protocol::default(), &mut Vec::new())?;
    let (parts, scaler) = (dataset.parts()?, &dataset.preparation().scaler);
    let network = Arc::new(SensorAttention::new(Dimensions::usual(dataset.series().sensors())));
    let objective =
        Objective { scale: scaler.std[0], shift: scaler.mean[0], unit: scaler.std[0], ..Objective::default() };
    let (device, weights, setup) =
        (Device::open(Selector::Auto)?, network.layout().initial(0), Setup { objective, ..Setup::default() });
    let mut learner = Learner::new(&device, network, &weights, (dataset.inputs(), dataset.targets()), setup)?;

    // A stride that shares no factor with the count visits the windows in a scattered order.
    let update = |number: u64| {
        let chosen: Vec<usize> =
            (0..32).map(|index| parts.train[(32 * number as usize + index) * 7919 % parts.train.len()]).collect();
        Update { batch: Batch::new(dataset.windows(), &chosen), number, rate: 3e-3, decay: 0.0, seed: 0 }
    };
    learner.train((1..=500).map(update), |_loss, _targets| {})?;

    let (mut scorer, mut windows) = (Scorer::default(), parts.test.iter());
    learner.forecast(parts.test.chunks(32).map(|chosen| Batch::new(dataset.windows(), chosen)), |forecasts| {
        forecasts
            .outer_iter()
            .zip(&mut windows)
            .for_each(|(forecast, &window)| scorer.add(forecast, dataset.truth(window)));
        Ok(())
    })?;
    println!("Test MAE on simulated traffic: {:.2}", scorer.scores().pooled.mae);
    Ok(())
}
