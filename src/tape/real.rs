//! The two number types of the host.

use std::iter::Sum;

use ndarray::NdFloat;
use rten_simd::{SimdOp, SimdUnaryOp};

use super::{Host, Node};

/// `f32`, in which the CPU device trains, or `f64`, in which it is the oracle of the tests.
pub trait Real: NdFloat + Sum + Default + sealed::Sealed {
    /// The nearest number of this type.
    fn of(number: f64) -> Self;

    /// This number as an `f64`.
    fn get(self) -> f64;

    /// Replaces each number by its logistic function.
    fn sigmoid(numbers: &mut [Self]);

    /// Replaces a row of scores by its softmax.
    fn softmax(scores: &mut [Self]);

    /// Replaces each number by its exponential.
    fn exponentiate(numbers: &mut [Self]);

    /// The index that this number stands for.
    fn index(self) -> usize {
        self.get() as usize
    }
}

pub(crate) mod sealed {
    pub trait Sealed: Sized {
        #[expect(private_interfaces, reason = "the trait cannot be named outside the crate")]
        fn run(node: &super::Node, host: &mut super::Host<Self>);
    }
}

#[expect(private_interfaces, reason = "the trait cannot be named outside the crate")]
impl sealed::Sealed for f32 {
    fn run(node: &Node, host: &mut Host<Self>) {
        node.op.run_f32(host, node.forward.is_some());
    }
}

#[expect(private_interfaces, reason = "the trait cannot be named outside the crate")]
impl sealed::Sealed for f64 {
    fn run(node: &Node, host: &mut Host<Self>) {
        node.op.run_f64(host, node.forward.is_some());
    }
}

impl Real for f32 {
    fn of(number: f64) -> Self {
        number as f32
    }

    fn get(self) -> f64 {
        self.into()
    }

    fn sigmoid(numbers: &mut [Self]) {
        rten_vecmath::Sigmoid {}.map_mut(numbers);
    }

    fn softmax(scores: &mut [Self]) {
        rten_vecmath::Softmax::new_mut(scores).dispatch();
    }

    fn exponentiate(numbers: &mut [Self]) {
        rten_vecmath::Exp {}.map_mut(numbers);
    }
}

impl Real for f64 {
    fn of(number: f64) -> Self {
        number
    }

    fn get(self) -> f64 {
        self
    }

    fn sigmoid(numbers: &mut [Self]) {
        numbers.iter_mut().for_each(|x| *x = 1.0 / (1.0 + (-*x).exp()));
    }

    fn softmax(scores: &mut [Self]) {
        let highest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        scores.iter_mut().for_each(|score| *score = (*score - highest).exp());
        let total: f64 = scores.iter().sum();
        scores.iter_mut().for_each(|weight| *weight /= total);
    }

    fn exponentiate(numbers: &mut [Self]) {
        numbers.iter_mut().for_each(|x| *x = x.exp());
    }
}
