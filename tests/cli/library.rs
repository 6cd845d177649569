//! What the commands rely on in the library, at moments that a signal cannot be aimed at.

use greenwave::device::Device;
use greenwave::forecast::{Forecaster, Model, Options, Priors, Trainer};

use crate::support::*;

#[test]
fn training_can_stop_after_any_update_and_during_validation() {
    let (series, compute) = (series(flow(), &IDS), Device::cpu().into());
    let options = Options {
        model: Some(Model::Gman),
        history: Some(3),
        horizon: Some(2),
        heads: Some(1),
        dropout: Some(0.2),
        epochs: Some(2),
        refit: Some(true),
        ..Options::default()
    };
    let whole = Forecaster::train(&series, None, &options, &compute, &mut Vec::new()).unwrap();

    let untrained = Forecaster::untrained(&series, Priors::default(), &options, &mut Vec::new()).unwrap();
    let mut trainer = Trainer::new(untrained.clone(), series.clone(), &compute).unwrap();
    let (mut stops, mut stopped_validating) = (0, false);
    while !trainer.is_finished() {
        trainer.advance(|step| step.validating && std::mem::replace(&mut stopped_validating, true)).unwrap();
        trainer = Trainer::resume(untrained.clone(), series.clone(), trainer.checkpoint().unwrap(), &compute).unwrap();
        stops += 1;
    }
    assert_eq!(stops, 2 * 13 + 1 + 21);
    assert!(trainer.conclude().unwrap().forecaster.weights == whole.weights);
}
