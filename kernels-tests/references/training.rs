//! What every golden model is put through: its outputs, its gradients and ten updates.

use greenwave::device::{Device, Session};
use greenwave::kernel::{Choices, Precision};
use greenwave::nn::{Layout, Parameters, Pass, Training, Weights};
use greenwave::ops::{Adam, Loss, MISSING};
use greenwave::tape::{Tape, Tensor};
use ndarray::{ArrayD, IxDyn};

use super::Golden;

const NO_INPUTS: &[&[f32]] = &[];

/// A forward pass. Its loss is the sum of `terms * weights`.
pub struct Recorded {
    pub output: Tensor,
    pub terms: Tensor,
    pub weights: Vec<f32>,
    /// The inputs whose gradients the file may hold.
    pub inputs: Vec<(String, Tensor)>,
}

impl Golden {
    /// The loss that the config names, and the targets, with NaN for those that it masks.
    pub fn loss(&self) -> (Loss, ArrayD<f32>) {
        let name = self.config["loss"].as_str().unwrap();
        let null = name.starts_with("masked_").then(|| self.config["null_value"].as_f64().unwrap_or(0.0) as f32);
        let loss = serde_json::from_value(name.trim_start_matches("masked_").into()).unwrap();
        (loss, self.input::<IxDyn>("input.target").mapv(|target| if Some(target) == null { f32::NAN } else { target }))
    }

    /// What turns an output into a forecast.
    pub fn scale_and_shift(&self) -> (f64, f64) {
        (self.config["std"].as_f64().unwrap_or(1.0), self.config["mean"].as_f64().unwrap_or(0.0))
    }

    pub fn scored(&self, tape: &mut Tape, output: Tensor, inputs: Vec<(String, Tensor)>) -> Recorded {
        let ((loss, targets), (scale, shift)) = (self.loss(), self.scale_and_shift());
        let marked: Vec<f32> = targets.iter().map(|&target| if target.is_nan() { MISSING } else { target }).collect();
        let observed = targets.iter().filter(|target| !target.is_nan()).count();
        let targets = tape.constant(targets.shape(), &marked);
        Recorded {
            output,
            terms: tape.errors(output, targets, scale, shift),
            weights: loss.weights(observed, 1.0).into(),
            inputs,
        }
    }

    pub fn adam(&self) -> Adam {
        if self.config["optimizer"]["name"] == "adam_tf" { Adam::Tensorflow } else { Adam::Pytorch }
    }

    /// The learning rate and batch norm's decay of each update.
    pub fn schedule(&self) -> Vec<(f64, f64)> {
        let optimiser = &self.config["optimizer"];
        let listed = |name: &str, update: usize| self.has(name).then(|| self.tensor(name)[update]);
        let at = |update| {
            (listed("lrs", update).or(optimiser["lr"].as_f64()).unwrap(), listed("bn_decays", update).unwrap_or(0.5))
        };
        (0..optimiser["steps"].as_u64().unwrap_or(0) as usize).map(at).collect()
    }

    fn is_dead(&self, name: &str) -> bool {
        self.config["zero_grad_params"].as_array().is_some_and(|names| names.iter().any(|dead| dead == name))
    }
}

pub fn check(
    file: &Golden,
    device: &Device,
    layout: &Layout,
    start: &Weights,
    forward: impl Fn(&mut Tape, &Pass) -> Recorded,
) {
    let (parameters, mut session) = (Parameters::new(layout.clone()), Session::new(device));
    parameters.write(&mut session, start).unwrap();

    let mut tape = Tape::new(Precision::F32);
    let pass = parameters.pass(&mut tape, None);
    let output = forward(&mut tape, &pass).output;
    tape.output(output);
    let evaluation = file.has("output_eval").then(|| session.compile(tape, &Choices::default()).unwrap());
    let check_evaluation = |session: &mut Session, name: &str, limit: f64| {
        evaluation
            .inspect(|&program| file.compare(name, session.run::<f64>(program, NO_INPUTS).unwrap().remove(0), limit));
    };
    check_evaluation(&mut session, "output_eval", 1e-4);

    let mut tape = Tape::new(Precision::F32);
    let (settings, decay, seed) = (tape.input([2]), tape.input([1]), tape.constant([2], &[0.0; 2]));
    let pass = parameters.pass(&mut tape, Some(Training { decay, seed }));
    let Recorded { output, terms, weights, inputs } = forward(&mut tape, &pass);
    let seeds = tape.constant(terms.shape(), &weights);
    tape.backward_from(terms, seeds);
    parameters.update(&mut tape, settings);
    let gradients: Vec<Tensor> = inputs.iter().map(|&(_, input)| tape.gradient(input)).collect();
    [output, terms].into_iter().chain(gradients).for_each(|tensor| tape.output(tensor));
    let program = session.compile(tape, &Choices::default()).unwrap();
    let step = |session: &mut Session, number: u64, (rate, decay): (f64, f64)| {
        let outputs = session.run::<f64>(program, &[&file.adam().settings(rate, number)[..], &[decay as f32]]).unwrap();
        (outputs[1].iter().zip(&weights).map(|(term, &weight)| term * f64::from(weight)).sum::<f64>(), outputs)
    };

    let schedule = file.schedule();
    let (loss, outputs) = step(&mut session, 1, schedule.first().copied().unwrap_or((0.0, 1.0)));
    file.compare("output", outputs[0].clone(), 1e-4);
    file.compare("loss", [loss], 1e-4);
    for name in file.names("grad_input.") {
        let index =
            inputs.iter().position(|(known, _)| known == name).unwrap_or_else(|| panic!("{name} has no gradient"));
        file.compare(&format!("grad_input.{name}"), outputs[2 + index].clone(), 1e-3);
    }
    let gradients = parameters.read_gradients(&mut session).unwrap();
    for name in file.names("grad.") {
        match file.is_dead(name) {
            true => file.compare_absolutely(&format!("grad.{name}"), &gradients[name], 1e-4),
            false => file.compare(&format!("grad.{name}"), gradients[name].iter().copied(), 1e-3),
        }
    }
    if schedule.is_empty() {
        return;
    }

    // Adam turns the rounding noise in a gradient that is truly zero into real steps, so those are held still.
    let hold_dead_parameters = |session: &mut Session| {
        let mut weights = parameters.read(session).unwrap();
        weights.extend(start.clone().into_iter().filter(|(name, _)| file.is_dead(name)));
        parameters.write(session, &weights).unwrap();
        weights
    };
    let mut losses = vec![loss];
    for (number, &update) in (2..).zip(&schedule[1..]) {
        hold_dead_parameters(&mut session);
        losses.push(step(&mut session, number, update).0);
    }
    file.compare("losses", losses, 1e-4);
    let weights = hold_dead_parameters(&mut session);
    for name in file.names("param_after.") {
        match name.ends_with("moving_var") {
            true => file.compare(&format!("param_after.{name}"), weights[name].iter().copied(), 1e-3),
            false => file.compare_absolutely(&format!("param_after.{name}"), &weights[name], 1e-3),
        }
    }
    check_evaluation(&mut session, "output_eval_after", 1e-3);
    file.compare("output_after", step(&mut session, 1, (0.0, 1.0)).1.remove(0), 1e-3);
}
