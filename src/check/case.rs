//! One use of an operation, on random inputs.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::Result;
use crate::device::{Device, Program, Session};
use crate::kernel::{Choices, Precision, Shape};
use crate::plan::launches_behind;
use crate::tape::{Tape, Tensor, Variable};

/// A named function that records operations on random inputs, and returns the results to check.
///
/// ```
/// use greenwave::check::{Case, gradient_error};
///
/// let case = Case::new("product of two", |draw| {
///     let (x, y) = (draw.input("x", [3, 5]), draw.input("y", [5]));
///     vec![draw.multiply(x, y)]
/// });
/// assert!(gradient_error(&case)? < 1e-6);
/// # Ok::<(), greenwave::Error>(())
/// ```
#[derive(Clone)]
pub struct Case {
    /// What it is called in reports.
    pub name: String,
    record: Arc<Record>,
}

type Record = dyn Fn(&mut Draw) -> Vec<Tensor> + Send + Sync;

/// A tape that can also draw random tensors.
pub struct Draw {
    pub(super) tape: Tape,
    random: Pcg64,
    /// Every variable, with its numbers.
    pub(super) numbers: Vec<(Variable, Vec<f64>)>,
    /// The differentiable inputs: each one's name, its index among the variables, and its tensor.
    pub(super) inputs: Vec<(&'static str, usize, Tensor)>,
    /// The name of each output of the tape. The results come first, then the gradients.
    pub(super) outputs: Vec<String>,
    /// For each result, the index among the variables of the weights that its gradient starts from.
    pub(super) seeds: Vec<Option<usize>>,
}

impl Case {
    /// A case.
    pub fn new(name: impl Into<String>, record: impl Fn(&mut Draw) -> Vec<Tensor> + Send + Sync + 'static) -> Self {
        Self { name: name.into(), record: Arc::new(record) }
    }

    /// The tape of the case and of its gradients.
    pub fn tape(&self, precision: Precision) -> Tape {
        self.draw(precision, false).tape
    }

    /// The names of the kernels that it launches on a device, but for the copies that set it up.
    pub fn kernels(&self, device: &Device) -> BTreeSet<String> {
        launches_behind(&self.tape(Precision::F32), &device.target())
            .into_iter()
            .flatten()
            .filter(|name| name != "transfer")
            .collect()
    }

    /// If it `accumulates`, every input's gradient already holds something when the case's own is added.
    pub(super) fn draw(&self, precision: Precision, accumulates: bool) -> Draw {
        let (numbers, inputs, outputs, seeds) = Default::default();
        let mut draw =
            Draw { tape: Tape::new(precision), random: Pcg64::seed_from_u64(0), numbers, inputs, outputs, seeds };
        let mut seeds = Vec::new();
        for (index, result) in (self.record)(&mut draw).into_iter().enumerate() {
            draw.outputs.push(format!("output {index}"));
            draw.tape.output(result);
            // The operation sits in the middle of a graph, so a rule that ignored its incoming gradient would fail.
            draw.seeds.push(draw.tape.is_tracked(result).then_some(draw.numbers.len()));
            seeds
                .extend(draw.tape.is_tracked(result).then(|| (result, draw.fixed(result.shape(), |_, random| random))));
        }
        for (_, _, input) in draw.inputs.clone().into_iter().filter(|_| accumulates) {
            seeds.push((input, draw.fixed(input.shape(), |_, random| random / 16.0)));
        }
        draw.tape.backward_from_all(&seeds);
        for (name, _, input) in draw.inputs.clone() {
            let gradient = draw.tape.gradient(input);
            draw.outputs.push(format!("gradient of {name}"));
            draw.tape.output(gradient);
        }
        draw
    }
}

impl Draw {
    /// A differentiable activation, uniform on `±1`.
    pub fn input(&mut self, name: &'static str, shape: impl Into<Shape>) -> Tensor {
        self.differentiable(name, shape.into(), Tape::activation, |_, random| random)
    }

    /// A differentiable matrix or vector in f32, scaled so that a product with it keeps its input's size.
    pub fn weight(&mut self, name: &'static str, shape: impl Into<Shape>) -> Tensor {
        let shape = shape.into();
        let scale = f64::from(1 << (shape.rows().ilog2() / 2)).recip();
        self.shaped(name, shape, |_, random| random * scale)
    }

    /// A differentiable tensor in f32, whose element at each index is made from a random number on `±1`.
    pub fn shaped(&mut self, name: &'static str, shape: impl Into<Shape>, make: impl Fn(usize, f64) -> f64) -> Tensor {
        self.differentiable(name, shape.into(), Tape::copy, make)
    }

    /// As [`shaped`](Self::shaped), for a variable that has no gradient.
    pub fn fixed(&mut self, shape: impl Into<Shape>, make: impl Fn(usize, f64) -> f64) -> Tensor {
        let variable = Variable::new(shape);
        // Odd multiples of 1/1024 are exact in f16, and so are their products in f32. No device then rounds a ReLU's
        // input across zero, which would look like a wrong gradient.
        let random = |index| make(index, f64::from(2 * self.random.random_range(-512..512) + 1) / 1024.0);
        self.numbers.push((variable, (0..variable.shape().size()).map(random).collect()));
        self.tape.variable(&variable)
    }

    fn differentiable(
        &mut self,
        name: &'static str,
        shape: Shape,
        copy: fn(&mut Tape, Tensor) -> Tensor,
        make: impl Fn(usize, f64) -> f64,
    ) -> Tensor {
        let variable = self.fixed(shape, make);
        // A copy can share a buffer with others, as parameters do, where the adapter has few bindings.
        let tensor = copy(&mut self.tape, variable);
        self.tape.track(tensor);
        self.inputs.push((name, self.numbers.len() - 1, tensor));
        tensor
    }

    /// Moves the tape to a device.
    pub(super) fn compile(&mut self, device: &Device, choices: &Choices) -> Result<(Session, Program)> {
        let mut session = Session::new(device);
        self.numbers.iter().try_for_each(|(variable, numbers)| session.write(variable, numbers))?;
        let program = session.compile(std::mem::take(&mut self.tape), choices)?;
        Ok((session, program))
    }
}

impl Deref for Draw {
    type Target = Tape;

    fn deref(&self) -> &Tape {
        &self.tape
    }
}

impl DerefMut for Draw {
    fn deref_mut(&mut self) -> &mut Tape {
        &mut self.tape
    }
}
