//! A small simulated road network, for the demo and for tests.

use ndarray::{Array2, s};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

use super::timeline::SATURDAY;
use super::{Edge, Graph, Interval, Series, Time, Timeline};
use crate::Result;

const MAIN_ROAD: usize = 11;
const SENSORS: usize = 16;
/// The sensor of the main road at which the side road joins it.
const JUNCTION: usize = 6;
const INTERVAL_SECONDS: i64 = 900;
const STEPS: usize = 21 * 96;
const JAMS: usize = 70;
const OUTAGES: usize = 6;

/// Three weeks of speeds in km/h, every 15 minutes, from 16 sensors on a freeway and a road that joins it.
///
/// There are rush hours, quiet weekends, slow days, jams that travel upstream, and a few outages.
pub fn simulate(seed: u64) -> (Series, Graph) {
    try_simulate(&mut Pcg64::seed_from_u64(seed)).expect("the simulated network is valid for every seed")
}

fn try_simulate(rng: &mut Pcg64) -> Result<(Series, Graph)> {
    let timeline = Timeline::regular("2024-03-04 00:00".parse()?, Interval::from_seconds(INTERVAL_SECONDS)?, STEPS)?;
    let free_flow: Vec<f32> = (0..SENSORS).map(|_| rng.random_range(95.0..115.0)).collect();
    let crowding: Vec<f32> = (0..SENSORS).map(|_| rng.random_range(0.25..0.45)).collect();
    let jams = jams(rng);

    let mut speeds = Array2::zeros((STEPS, SENSORS));
    let mut weather = 0.0;
    for (step, &time) in timeline.times().iter().enumerate() {
        weather = 0.99 * weather + 0.007 * rng.sample::<f32, _>(StandardNormal);
        for sensor in 0..SENSORS {
            let pace = (1.0 - crowding[sensor] * demand(time)) * (1.0 - jams[(step, sensor)]) * (1.0 + weather);
            let speed = free_flow[sensor] * pace + rng.sample::<f32, _>(StandardNormal);
            speeds[(step, sensor)] = (speed.max(3.0) * 10.0).round() / 10.0;
        }
    }
    for _ in 0..OUTAGES {
        let (start, length) = (rng.random_range(0..STEPS - 24), rng.random_range(4..24));
        speeds.slice_mut(s![start..start + length, rng.random_range(0..SENSORS)]).fill(f32::NAN);
    }

    let id =
        |sensor| if sensor < MAIN_ROAD { format!("A{}", sensor + 1) } else { format!("B{}", sensor + 1 - MAIN_ROAD) };
    let edge = |from: usize| downstream(from).map(|to| Edge { from: from as u32, to: to as u32, weight: 1.0 });
    let series = Series::from_table(speeds)?.with_ids((0..SENSORS).map(id))?.with_timeline(timeline)?;
    Ok((series, Graph::new(SENSORS, (0..SENSORS).filter_map(edge))?))
}

fn downstream(sensor: usize) -> Option<usize> {
    match sensor + 1 {
        MAIN_ROAD => None,
        SENSORS => Some(JUNCTION),
        next => Some(next),
    }
}

/// How full the roads are, from 0 to 1.
fn demand(time: Time) -> f32 {
    let hour = time.second_of_day() as f32 / 3600.0;
    let peak = |at: f32, width: f32| (-((hour - at) / width).powi(2)).exp();
    if time.weekday() < SATURDAY { peak(8.0, 1.5) + 0.9 * peak(17.5, 2.0) } else { 0.35 * peak(14.0, 3.5) }
}

/// The share of its speed that each sensor loses to jams at each step.
fn jams(rng: &mut Pcg64) -> Array2<f32> {
    let mut loss = Array2::<f32>::zeros((STEPS, SENSORS));
    for _ in 0..JAMS {
        let (origin, start) = (rng.random_range(0..SENSORS), rng.random_range(0..STEPS));
        let (length, depth) = (rng.random_range(12..32), rng.random_range(0.35..0.7_f32));
        for sensor in 0..SENSORS {
            let route = std::iter::successors(Some(sensor), |&sensor| downstream(sensor));
            let Some(hops) = route.take(6).position(|sensor| sensor == origin) else { continue };
            // The tail of the queue reaches the next sensor upstream half an hour later, a little weaker.
            for (age, step) in (start + 2 * hops..STEPS).take(length).enumerate() {
                let swell = (std::f32::consts::PI * (age as f32 + 0.5) / length as f32).sin();
                loss[(step, sensor)] = loss[(step, sensor)].max(depth * swell * 0.9_f32.powi(hops as i32));
            }
        }
    }
    loss
}
