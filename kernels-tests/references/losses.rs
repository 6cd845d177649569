//! The masked losses and their gradients.

use greenwave::device::{Device, Session};
use greenwave::kernel::{Choices, Precision};
use greenwave::ops::{Loss, MISSING};
use greenwave::tape::Tape;
use ndarray::IxDyn;

use super::Golden;

pub fn check(file: &Golden, device: &Device) {
    if !file.has("input.pred") {
        return;
    }
    let null = file.config["null_value"].as_f64().unwrap() as f32;
    let targets: Vec<f32> = file
        .input::<IxDyn>("input.target")
        .iter()
        .map(|&target| if target == null { MISSING } else { target })
        .collect();
    let mut tape = Tape::new(Precision::F32);
    let (forecasts, truth, weights) = (file.tracked(&mut tape, "pred"), tape.input([targets.len()]), tape.input([4]));
    let sums = tape.errors(forecasts, truth, 1.0, 0.0);
    tape.backward_from(sums, weights);
    let gradient = tape.gradient(forecasts);
    [sums, gradient].into_iter().for_each(|tensor| tape.output(tensor));
    let mut session = Session::new(device);
    let program = session.compile(tape, &Choices::default()).unwrap();

    for (name, loss) in [("masked_mae", Loss::Mae), ("masked_mse", Loss::Mse)] {
        let mut run = |targets: &[f32]| {
            let observed = targets.iter().filter(|&&target| target != MISSING).count();
            session.run::<f64>(program, &[targets, &loss.weights(observed, 1.0)]).unwrap()
        };
        let outputs = run(&targets);
        file.compare(&format!("loss.{name}"), [loss.of(&outputs[0])], 1e-4);
        file.compare("masked_mape", [outputs[0][2] / outputs[0][3]], 1e-4);
        file.compare(&format!("grad_input.pred.{name}"), outputs[1].clone(), 1e-3);
        let outputs = run(&vec![MISSING; targets.len()]);
        file.compare(&format!("loss.{name}_all_missing"), [loss.of(&outputs[0])], 0.0);
        assert!(outputs[1].iter().all(|&gradient| gradient == 0.0));
    }
}
