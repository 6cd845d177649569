//! A short path from each sensor's own window to its forecast, beside any network.

use std::ops::Range;

use super::{Dimensions, Inputs, Network, Probes, WEEKDAYS};
use crate::nn::{Init, Layout, Linear, Parameter, Pass};
use crate::ops::{Dense, Function, Order};
use crate::tape::{Tape, Tensor};

/// A sensor's level is the mean of so many of its latest readings.
const LEVEL_STEPS: usize = 3;
/// Departures from the level are a fraction of the readings' spread, and this brings them back to about 1.
const GAIN: f32 = 4.0;
/// The network's forecast is only noise at first.
const FIRST_SHARE: f32 = 0.1;

/// The form of a [`Bypass`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BypassSettings {
    /// The channels of the MLP.
    pub width: usize,
    /// How many of the last input channels are in the units of the first, which is the one forecast.
    pub echoes: usize,
    /// Whether the MLP also embeds the time of day and the weekday.
    pub reads_calendar: bool,
}

/// Adds a small MLP, shared by all sensors, to a network's forecast. Both work on departures from each sensor's level.
///
/// All of a window's readings are close to that level, and what foretells the future is in their small differences.
/// Networks that see the raw readings spend most of their epochs on finding those.
pub struct Bypass<N> {
    network: N,
    echoes: usize,
    layout: Layout,
    level: Parameter,
    window: Parameter,
    sensors: Parameter,
    calendar: Option<Parameter>,
    residual: [Linear; 2],
    output: Linear,
    direct: Parameter,
    share: Parameter,
}

impl<N: Network> Bypass<N> {
    /// Wraps a network that forecasts its first channel, in the same units.
    pub fn new(network: N, BypassSettings { width, echoes, reads_calendar }: BypassSettings) -> Self {
        let Dimensions { nodes, channels, history, horizon, steps_per_day } = network.dimensions();
        let (mut layout, inputs) = (network.layout().clone(), history * channels);
        let codes = WEEKDAYS + steps_per_day;
        Self {
            level: layout.add("bypass.level", [1, width], Init::within(1.0)),
            window: layout.add("bypass.window", [inputs, width], Init::within((inputs as f64).sqrt().recip())),
            sensors: layout.add("bypass.sensors", [nodes, width], Init::ZEROS),
            calendar: reads_calendar.then(|| layout.add("bypass.calendar", [codes, width], Init::ZEROS)),
            residual: [0, 1]
                .map(|layer| Linear::pytorch(&mut layout, &format!("bypass.residual.{layer}"), width, width)),
            output: Linear::pytorch(&mut layout, "bypass.output", width, horizon),
            direct: layout.add("bypass.direct", [inputs, horizon], Init::ZEROS),
            share: layout.add("bypass.share", [horizon], Init::Constant(FIRST_SHARE)),
            network,
            echoes,
            layout,
        }
    }

    /// `[batch, nodes, ..]` from the network's order, or back.
    fn reordered(&self, tape: &mut Tape, x: Tensor) -> Tensor {
        if self.order() == Order::NodesFirst { x } else { tape.swap_axes(x, 1) }
    }

    /// Each sensor's level, and each part of its window as departures from that. All are `[batch, 1, nodes, _]`.
    fn centred(&self, tape: &mut Tape, parts: &[Tensor]) -> (Tensor, Vec<Tensor>) {
        let (Dimensions { nodes, channels, .. }, batch) = (self.dimensions(), parts[0].shape()[0]);
        let flattened = |&part: &Tensor| {
            self.reordered(tape, part).reshape([batch, 1, nodes, part.shape().size() / (batch * nodes)])
        };
        let parts: Vec<Tensor> = parts.iter().map(flattened).collect();

        let recent = parts[parts.len() - 1];
        let mut shares = vec![0.0; recent.shape().width()];
        let steps = LEVEL_STEPS.min(shares.len() / channels);
        shares.rchunks_mut(channels).take(steps).for_each(|step| step[0] = 1.0 / steps as f32);
        let level = Dense::new(recent, tape.constant([shares.len(), 1], &shares)).exact().record(tape);

        let centre = |part: Tensor| {
            let is_levelled =
                (0..part.shape().width()).map(|at| at % channels == 0 || at % channels + self.echoes >= channels);
            let (lowering, gains): (Vec<f32>, Vec<f32>) =
                is_levelled.map(|is| if is { (-1.0, GAIN) } else { (0.0, 1.0) }).unzip();
            let departures =
                Dense::new(level, tape.constant([1, lowering.len()], &lowering)).residual(part).record(tape);
            let gains = tape.constant([gains.len()], &gains);
            tape.multiply(departures, gains)
        };
        (level, parts.into_iter().map(centre).collect())
    }

    /// `[batch, 1, width]`: the embedding of each sample's first target step.
    fn times(&self, tape: &mut Tape, pass: &Pass, calendar: Option<Tensor>, batch: usize) -> Tensor {
        let Dimensions { history, horizon, steps_per_day, .. } = self.dimensions();
        let Some((table, calendar)) = self.calendar.zip(calendar) else {
            let width = pass.get(self.sensors).shape().width();
            return tape.constant([batch, 1, width], &vec![0.0; batch * width]);
        };
        let targets = calendar.narrow(batch * history..batch * (history + horizon)).reshape([batch, horizon, 2]);
        let first = tape.swap_axes(targets, 0).at(0).reshape([batch, 1, 2]);
        let codes = tape.one_hot(first, WEEKDAYS + steps_per_day);
        Dense::new(codes, pass.get(table)).exact().record(tape)
    }

    fn mlp(&self, tape: &mut Tape, pass: &Pass, level: Tensor, window: &[Tensor], times: Tensor) -> Tensor {
        let embedded = Dense::new(level, pass.get(self.level)).tables(pass.get(self.sensors), times).record(tape);
        let hidden = Dense::add_joined(tape, embedded, window, pass.get(self.window));
        let inner = self.residual[0].on(pass, hidden).record(tape);
        let hidden = self.residual[1].on(pass, tape.apply(Function::Relu, inner)).residual(hidden).record(tape);
        let hidden = tape.apply(Function::Relu, hidden);
        let output = self.output.on(pass, hidden).exact().record(tape);
        Dense::add_joined(tape, output, window, pass.get(self.direct))
    }
}

impl<N: Network> Network for Bypass<N> {
    fn dimensions(&self) -> Dimensions {
        self.network.dimensions()
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn order(&self) -> Order {
        self.network.order()
    }

    fn parts(&self) -> Vec<Range<usize>> {
        self.network.parts()
    }

    fn reads_calendar(&self) -> bool {
        self.calendar.is_some() || self.network.reads_calendar()
    }

    fn couples_samples(&self) -> bool {
        self.network.couples_samples()
    }

    fn forward(&self, tape: &mut Tape, pass: &Pass, inputs: &Inputs, probes: &mut Probes) -> Tensor {
        let (Dimensions { nodes, channels, horizon, .. }, batch) = (self.dimensions(), inputs.readings[0].shape()[0]);
        let (level, window) = self.centred(tape, &inputs.readings);
        let times = self.times(tape, pass, inputs.calendar, batch);
        let own = self.mlp(tape, pass, level, &window, times).reshape([batch, nodes, horizon]);

        let unflattened = |part: &Tensor| {
            self.reordered(tape, part.reshape([batch, nodes, part.shape().width() / channels, channels]))
        };
        let centred = Inputs { readings: window.iter().map(unflattened).collect(), calendar: inputs.calendar };
        let forecast = self.network.forward(tape, pass, &centred, probes);
        let forecast = self.reordered(tape, forecast);
        let shared = tape.multiply(forecast, pass.get(self.share));
        let departure = tape.add(own, shared);

        let (shrink, ones) = (tape.constant([1], &[GAIN.recip()]), tape.constant([1, horizon], &vec![1.0; horizon]));
        let departure = tape.multiply(departure, shrink);
        let forecast = Dense::new(level.reshape([batch, nodes, 1]), ones).residual(departure).exact().record(tape);
        self.reordered(tape, forecast)
    }
}
