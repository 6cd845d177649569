//! Adam on flat buffers, with dynamic loss scaling for half precision.

use ndarray::{Ix1, Zip};
use serde::{Deserialize, Serialize};

use crate::kernel::{Footprint, Launch, Operand, Shader};
use crate::tape::{Call, Host, Launcher, Op, Real, Tape, Tensor};

const SHADER: Shader = Shader { name: "adam.wgsl", source: include_str!("../../shaders/adam.wgsl") };

const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

/// The loss scale doubles after this many steps without overflow, up to where it started.
const PATIENCE: usize = 500;

/// The two forms of Adam, which differ in where epsilon enters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Adam {
    /// Epsilon is added after the bias correction.
    #[default]
    Pytorch,
    /// Epsilon is added before the bias correction.
    Tensorflow,
}

impl Adam {
    /// What [`AdamState::scaling`] starts as. The scale lifts the gradient of a mean over 100,000 targets to about 1.
    pub const FIRST_SCALING: [f32; 3] = [65_536.0, 0.0, 0.0];

    /// The two numbers that [`Tape::adam`] needs for an update, counted from 1.
    pub fn settings(self, rate: f64, update: u64) -> [f32; 2] {
        let [first, second] = DECAYS.map(|decay| 1.0 - decay.powf(update as f64));
        let epsilon = if self == Self::Pytorch { EPSILON * second.sqrt() } else { EPSILON };
        [(rate * second.sqrt() / first) as f32, epsilon as f32]
    }
}

/// What an update changes.
#[derive(Clone, Copy, Debug)]
pub struct AdamState {
    /// The parameters.
    pub values: Tensor,
    /// The moving means of the gradients and of their squares.
    pub moments: [Tensor; 2],
    /// The factor by which the gradients are scaled, the steps since it changed, and a zero. With it, an update whose
    /// gradients overflowed is skipped, and halves the factor.
    pub scaling: Option<Tensor>,
}

impl Tape {
    /// One Adam update, by the [`settings`](Adam::settings) that a tensor holds. If a third number follows them, the
    /// values are first multiplied by it, which is AdamW's weight decay.
    #[track_caller]
    pub fn adam(&mut self, state: AdamState, gradients: Tensor, settings: Tensor) {
        let [first, second] = state.moments;
        assert!(
            [first, second, gradients].iter().all(|other| other.shape() == state.values.shape()),
            "Adam's tensors differ in shape"
        );
        assert!(
            matches!(*settings.shape(), [2 | 3]) && state.scaling.is_none_or(|scaling| *scaling.shape() == [3]),
            "Adam has two or three settings"
        );
        let call = Call::new().state("values", state.values).state("first", first).state("second", second);
        self.record(
            Update,
            call.state("scaling", state.scaling).fixed("gradients", gradients).fixed("settings", settings),
        );
    }
}

struct Update;

impl Op for Update {
    fn forward<F: Real>(&self, host: &mut Host<F>) {
        let (gradients, settings, mut unscale) =
            (host.input::<Ix1>("gradients"), host.input::<Ix1>("settings"), F::one());
        if let Some(mut scaling) = host.try_output::<Ix1>("scaling") {
            let (scale, calm_steps) = (scaling[0].get(), scaling[1].index() + 1);
            let overflowed = gradients.iter().any(|gradient| !gradient.is_finite());
            let factor = if overflowed {
                0.5
            } else if calm_steps == PATIENCE {
                2.0
            } else {
                1.0
            };
            scaling[0] = F::of((scale * factor).min(Adam::FIRST_SCALING[0].into()));
            scaling[1] = F::of(if factor == 1.0 { calm_steps as f64 } else { 0.0 });
            if overflowed {
                return;
            }
            unscale = F::of(scale.recip());
        }
        let ([keep_first, keep_second], [take_first, take_second]) =
            (DECAYS.map(F::of), DECAYS.map(|decay| F::of(1.0 - decay)));
        let [values, first, second] = ["values", "first", "second"].map(|name| host.output::<Ix1>(name));
        let kept = settings.get(2).copied().unwrap_or(F::one());
        Zip::from(values).and(first).and(second).and(gradients).par_for_each(|value, first, second, &gradient| {
            let gradient = gradient * unscale;
            *first = keep_first * *first + take_first * gradient;
            *second = keep_second * *second + take_second * gradient * gradient;
            *value = kept * *value - settings[0] * *first / (second.sqrt() + settings[1]);
        });
    }

    fn launch_forward(&self, gpu: &mut Launcher) {
        let (size, scaling) = (gpu.tensor("values").shape.size(), gpu.try_tensor("scaling"));
        let along = |operand: Operand| operand.by_quads().within(Footprint::each(1, 4 * Launch::ITEMS_PER_GROUP));
        let over_gradients = |name: &str, gpu: &Launcher| {
            Launch::per_item(name, SHADER, size.div_ceil(4))
                .size("elements", size)
                .with(along(Operand::read("gradients", gpu.tensor("gradients"))))
        };
        if let Some(scaling) = scaling {
            gpu.launch(over_gradients("adam.check", gpu).with(Operand::update("scaling", scaling)));
        }
        let update = over_gradients("adam", gpu)
            .with(["values", "first", "second"].map(|name| along(Operand::update(name, gpu.tensor(name)))))
            .with(Operand::read("settings", gpu.tensor("settings")))
            .with(scaling.map(|scaling| Operand::read("scaling", scaling)))
            .constants([("SETTINGS", gpu.tensor("settings").shape.size())])
            .real("take_first", 1.0 - DECAYS[0])
            .real("take_second", 1.0 - DECAYS[1]);
        gpu.launch(update.flops(12 * size));
        if let Some(scaling) = scaling {
            let rescale = Launch::new("adam.rescale", SHADER, 1, 1).constants([("PATIENCE", PATIENCE)]);
            gpu.launch(
                rescale.real("largest", Adam::FIRST_SCALING[0].into()).with(Operand::update("scaling", scaling)),
            );
        }
    }
}
