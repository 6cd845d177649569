//! Masked errors, summed on the device. Every loss and metric is one of these sums over the count.

use ndarray::{Ix1, Zip};
use serde::{Deserialize, Serialize};

use super::sums::Sums;
use crate::kernel::{Footprint, Launch, Operand, Shader};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "errors.wgsl", source: include_str!("../../shaders/errors.wgsl") };

/// A target that is not scored. Shaders may assume that NaN never occurs.
pub const MISSING: f32 = f32::MIN;

/// What training minimises, over the targets that are not [`MISSING`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    /// The mean absolute error.
    #[default]
    Mae,
    /// The mean squared error.
    Mse,
}

impl Loss {
    /// The weights that turn the [sums of errors](Tape::errors) of a batch with `observed` targets into its loss, in
    /// multiples of `unit`. They are what [`Tape::backward_from`] needs.
    pub fn weights(self, observed: usize, unit: f64) -> [f32; 4] {
        let share = 1.0 / observed.max(1) as f64;
        match self {
            Self::Mae => [(share / unit) as f32, 0.0, 0.0, 0.0],
            Self::Mse => [0.0, (share / (unit * unit)) as f32, 0.0, 0.0],
        }
    }

    /// The loss, from the [sums of errors](Tape::errors). It is zero if no target was observed.
    pub fn of(self, sums: &[f64]) -> f64 {
        sums[self as usize] / sums[3].max(1.0)
    }
}

impl Tape {
    /// Four sums over the targets that are not [`MISSING`], of the error `e = output * scale + shift - target`:
    /// `|e|`, `e * e`, `|e / target|` where the target is not zero, and 1.
    #[track_caller]
    pub fn errors(&mut self, output: Tensor, targets: Tensor, scale: f64, shift: f64) -> Tensor {
        assert_eq!(output.shape().size(), targets.shape().size(), "each output needs one target");
        self.record(
            Errors { scale, shift },
            Call::new().input("output", output).fixed("targets", targets).output("sums", [4]),
        )[0]
    }
}

struct Errors {
    scale: f64,
    shift: f64,
}

impl Errors {
    /// The error and the weight of its relative form, unless the target is missing.
    fn of<F: Real>(&self, output: F, target: F) -> Option<(f64, f64)> {
        let target = Some(target.get()).filter(|&target| target > MISSING.into())?;
        Some((output.get() * self.scale + self.shift - target, if target == 0.0 { 0.0 } else { target.abs().recip() }))
    }

    fn launch(&self, name: &str, turns: usize, gpu: &Launcher) -> (Launch, Footprint) {
        let (items, threads) = (gpu.tensor("output").shape.size(), Launch::ITEMS_PER_GROUP);
        let footprint = Footprint::each(1, threads * turns);
        let launch = Launch::new(name, SHADER, items.div_ceil(threads * turns), threads)
            .constants([("TURNS", turns), ("ROW_THREADS", 1), ("SCRATCH", threads)])
            .size("items", items)
            .real("scale", self.scale)
            .real("shift", self.shift)
            .real("missing", MISSING.into())
            .with(
                [("forecasts", "output"), ("targets", "targets")]
                    .map(|(name, port)| Operand::read(name, gpu.tensor(port)).within(footprint)),
            );
        (launch.flops(8 * items), footprint)
    }
}

impl Op for Errors {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let mut sums = ndarray::Array1::zeros(4);
        Zip::from(host.input::<Ix1>("output")).and(host.input::<Ix1>("targets")).for_each(|&output, &target| {
            if let Some((error, relative)) = self.of(output, target) {
                sums += &ndarray::aview1(&[error.abs(), error * error, error.abs() * relative, 1.0]);
            }
        });
        host.output::<Ix1>("sums").assign(&sums.mapv(F::of));
    }

    fn backward<F: Real>(&self, host: &mut Host<F>) {
        let weights = host.gradient::<Ix1>("sums").mapv(F::get);
        let elements = Zip::from(host.gradient_of::<Ix1>("output"))
            .and(host.input::<Ix1>("output"))
            .and(host.input::<Ix1>("targets"));
        elements.for_each(|sum, &output, &target| {
            if let Some((error, relative)) = self.of(output, target) {
                let sign = if error == 0.0 { 0.0 } else { error.signum() };
                *sum += F::of(self.scale * (sign * (weights[0] + relative * weights[2]) + 2.0 * error * weights[1]));
            }
        });
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let ((launch, _), mut sums) = (self.launch("errors", 8, gpu), Sums::default());
        let partials = gpu.scratch([launch.groups, 4]);
        gpu.launch(launch.with(Operand::write("partials", partials).by_quads()));
        sums.add(partials, gpu.tensor("sums"));
        sums.launch("errors", gpu);
    }

    fn launch_backward(&self, gpu: &mut Launcher) {
        let (launch, footprint) = self.launch("errors.gradient", 1, gpu);
        let operands = [
            Operand::read("weights", gpu.gradient("sums")),
            Operand::write("gradient", gpu.gradient_of("output")).within(footprint),
        ];
        gpu.launch(launch.with(operands));
    }
}
