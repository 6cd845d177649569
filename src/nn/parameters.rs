//! A model's tensors on a device, with their gradients and the optimiser's state.

use super::{Layout, Parameter, Weights};
use crate::Result;
use crate::device::Session;
use crate::kernel::Precision;
use crate::ops::{Adam, AdamState, Dropout, Function};
use crate::tape::{Tape, Tensor, Variable};

/// The variables that hold a [`Layout`].
#[derive(Clone, Debug)]
pub struct Parameters {
    layout: Layout,
    fixed: Variable,
    trained: Variable,
    gradients: Variable,
    moments: [Variable; 2],
    scaling: Variable,
}

/// What a forward pass needs in training.
#[derive(Clone, Copy, Debug)]
pub struct Training {
    /// One number: how much of its moving statistics batch norm keeps.
    pub decay: Tensor,
    /// A [`Dropout::seed`].
    pub seed: Tensor,
}

/// The parameters as one tape sees them.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    buffers: [Tensor; 2],
    /// `None` in evaluation.
    pub training: Option<Training>,
}

impl Pass {
    /// The tensor of a parameter.
    pub fn get(&self, parameter: Parameter) -> Tensor {
        let Parameter { is_trained, offset, shape } = parameter;
        self.buffers[usize::from(is_trained)].narrow(offset..offset + shape.size()).reshape(shape)
    }

    /// Dropout at a rate, if this is training. Each use in a model needs a `salt` of its own.
    pub fn dropout(&self, rate: f64, salt: u8) -> Option<(Dropout, Tensor)> {
        self.training.filter(|_| rate > 0.0).map(|training| (Dropout { rate, salt }, training.seed))
    }
}

/// What is done to the gradients before an update.
#[derive(Clone, Copy, Debug, Default)]
pub struct Restraints {
    /// Adds the gradient of `weight_decay * sum(w^2) / 2` over all trained tensors.
    pub weight_decay: f64,
    /// Scales the gradients down so that their norm, all together, is at most this.
    pub gradient_norm: Option<f64>,
}

/// What Adam remembers between updates.
#[derive(Clone, Debug, PartialEq)]
pub struct OptimiserState {
    /// The moving means of the gradients and of their squares, under the names of the trained weights.
    pub moments: [Weights; 2],
    /// The state of loss scaling.
    pub scaling: [f32; 3],
}

impl Parameters {
    /// Variables for a layout. They hold zeros until they are [written](Self::write).
    pub fn new(layout: Layout) -> Self {
        let [trained, gradients, first, second] = [(); 4].map(|()| Variable::new([layout.size(true)]));
        let (fixed, scaling) = (Variable::new([layout.size(false)]), Variable::new([Adam::FIRST_SCALING.len()]));
        Self { layout, fixed, trained, gradients, moments: [first, second], scaling }
    }

    /// The layout.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Puts the parameters on a tape. In training, their gradients are tracked.
    pub fn pass(&self, tape: &mut Tape, training: Option<Training>) -> Pass {
        let trained = if training.is_some() {
            tape.trainable(&self.trained, &self.gradients)
        } else {
            tape.variable(&self.trained)
        };
        Pass { buffers: [tape.variable(&self.fixed), trained], training }
    }

    /// The weights for [`Tape::backward_from`], times the loss scale if the tape needs one.
    pub fn scaled(&self, tape: &mut Tape, weights: Tensor) -> Tensor {
        self.scaling(tape).map_or(weights, |scaling| tape.multiply(weights, scaling.narrow(0..1)))
    }

    /// Records an update by the gradients of a [`scaled`](Self::scaled) loss. `settings` holds [`Adam::settings`].
    pub fn update(&self, tape: &mut Tape, settings: Tensor) {
        self.update_restrained(tape, settings, Restraints::default());
    }

    /// As [`update`](Self::update), with weight decay or clipping.
    pub fn update_restrained(&self, tape: &mut Tape, settings: Tensor, restraints: Restraints) {
        let [values, mut gradients, first, second] =
            [self.trained, self.gradients, self.moments[0], self.moments[1]].map(|each| tape.variable(&each));
        let scaled = |tape: &mut Tape, number: f64| {
            let number = tape.constant([1], &[number as f32]);
            self.scaled(tape, number)
        };
        if restraints.weight_decay > 0.0 {
            let rate = scaled(tape, restraints.weight_decay);
            let decay = tape.multiply(values, rate);
            gradients = tape.add(gradients, decay);
        }
        if let Some(longest) = restraints.gradient_norm {
            let (zeros, longest) = (tape.variable(&Variable::new(values.shape())), scaled(tape, longest));
            let (squared_norm, floor) =
                (tape.errors(gradients, zeros, 1.0, 0.0).narrow(1..2), tape.multiply(longest, longest));
            let at_least = tape.maximum(squared_norm, floor);
            let inverse = tape.apply(Function::InverseSqrt, at_least);
            let factor = tape.multiply(inverse, longest);
            gradients = tape.multiply(gradients, factor);
        }
        let scaling = self.scaling(tape);
        tape.adam(AdamState { values, moments: [first, second], scaling }, gradients, settings);
    }

    /// Sets the weights, and starts loss scaling afresh. Names that the layout lacks are ignored.
    pub fn write(&self, session: &mut Session, weights: &Weights) -> Result<()> {
        session.write(&self.trained, &self.layout.pack(true, weights)?)?;
        session.write(&self.fixed, &self.layout.pack(false, weights)?)?;
        session.write(&self.scaling, &Adam::FIRST_SCALING)
    }

    /// The weights, once all submitted steps have ended.
    pub fn read(&self, session: &mut Session) -> Result<Weights> {
        let mut weights = self.layout.unpack(true, &session.read(&self.trained)?);
        weights.append(&mut self.layout.unpack(false, &session.read(&self.fixed)?));
        Ok(weights)
    }

    /// The gradients of the last step.
    pub fn read_gradients(&self, session: &mut Session) -> Result<Weights> {
        Ok(self.layout.unpack(true, &session.read(&self.gradients)?))
    }

    /// The optimiser's state.
    pub fn read_optimiser(&self, session: &mut Session) -> Result<OptimiserState> {
        let (first, second, scaling) =
            (session.read(&self.moments[0])?, session.read(&self.moments[1])?, session.read(&self.scaling)?);
        let moments = [first, second].map(|moment| self.layout.unpack(true, &moment));
        Ok(OptimiserState { moments, scaling: std::array::from_fn(|index| scaling[index]) })
    }

    /// Sets the optimiser's state. Call it after [`write`](Self::write).
    pub fn write_optimiser(&self, session: &mut Session, state: &OptimiserState) -> Result<()> {
        for (variable, moment) in self.moments.iter().zip(&state.moments) {
            session.write(variable, &self.layout.pack(true, moment)?)?;
        }
        session.write(&self.scaling, &state.scaling)
    }

    fn scaling(&self, tape: &mut Tape) -> Option<Tensor> {
        (tape.precision() == Precision::F16).then(|| tape.variable(&self.scaling))
    }
}
