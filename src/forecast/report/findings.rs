//! What the report shows of a model, gathered in the pass that scores it.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};
use serde::Serialize;

use crate::Result;
use crate::data::{Dataset, ErrorSums, Parts, Time};
use crate::forecast::predictor::View;
use crate::forecast::{Evaluation, Predictor};
use crate::models::{AttentionMap, Over};

/// About how many readings are drawn against their forecasts. This keeps the page to a few megabytes.
const TRACED_READINGS: usize = 80_000;
const TRACED_STEPS: Range<usize> = 24..864;
/// Attention over sensors is shown among the first so many.
const SHOWN_SENSORS: u32 = 200;

/// A model's scores, and a closer look at its errors.
#[derive(Clone, Debug, Serialize)]
pub struct Findings {
    /// The scores.
    pub evaluation: Evaluation,
    parts: Parts<Stretch>,
    sensor_errors: Vec<Option<f32>>,
    /// The MAE by hour of the day, if the series has times.
    hour_errors: Option<Vec<Option<f32>>>,
    traces: Traces,
    attention: Vec<HeatMap>,
    /// The time of the first target in the window of the attention.
    attention_time: Option<Time>,
}

#[derive(Clone, Debug, Serialize)]
struct Stretch {
    steps: Range<usize>,
    span: Option<(Time, Time)>,
}

/// The last stretch of readings. Tables are by sensor, then by step.
#[derive(Clone, Debug, Serialize)]
struct Traces {
    first_step: usize,
    times: Option<Vec<Time>>,
    truth: Vec<Vec<f32>>,
    /// By how many steps ahead they were made: the forecasts, and the lower and upper ends of their intervals.
    ahead: BTreeMap<usize, [Vec<Vec<f32>>; 3]>,
}

#[derive(Clone, Debug, Serialize)]
struct HeatMap {
    layer: String,
    /// For attention over time, the step of each row and of each column. The first target is step 1.
    steps: Option<[Vec<i64>; 2]>,
    /// Row, column, weight, and so on.
    cells: Vec<(u32, u32, f32)>,
}

impl Findings {
    /// Scores the test part of the series that the model was made for.
    pub fn new(predictor: &mut Predictor) -> Result<Self> {
        let ((part, windows), dataset) = (predictor.last_part()?, predictor.dataset());
        let (last, mut sensors) = (windows[windows.len() - 1], vec![ErrorSums::default(); dataset.series().sensors()]);
        let (mut traces, mut hours) = (Traces::new(dataset, windows[0]..last + 1), [ErrorSums::default(); 24]);
        let evaluation = predictor.evaluate(part, &windows, |view, window, forecast| {
            for (((step, sensor), &forecast), &truth) in forecast.indexed_iter().zip(view.dataset.truth(window)) {
                sensors[sensor].add(forecast, truth);
                if let Some(time) = view.dataset.series().time(window + step) {
                    hours[time.second_of_day() as usize / 3600].add(forecast, truth);
                }
            }
            traces.add(view, window, forecast);
        })?;

        let maps = predictor.attention(last)?;
        let (dataset, series) = (predictor.dataset(), predictor.dataset().series());
        let errors = |sums: &[ErrorSums]| {
            sums.iter().map(|sums| (sums.count() > 0).then(|| rounded(sums.metrics().mae as f32, 4))).collect()
        };
        let stretch = |steps: &Range<usize>| Stretch {
            steps: steps.clone(),
            span: steps.clone().last().and_then(|last| series.time(steps.start).zip(series.time(last))),
        };
        Ok(Self {
            evaluation,
            parts: dataset.preparation().protocol.steps(series).map(stretch),
            sensor_errors: errors(&sensors),
            hour_errors: series.timeline().map(|_| errors(&hours)),
            traces,
            attention: maps.into_iter().map(|map| HeatMap::new(map, dataset)).collect(),
            attention_time: series.time(last),
        })
    }
}

impl Traces {
    fn new(dataset: &Dataset, windows: Range<usize>) -> Self {
        let (series, horizon) = (dataset.series(), dataset.preparation().protocol.shape.horizon());
        let count = (TRACED_READINGS / series.sensors()).clamp(TRACED_STEPS.start, TRACED_STEPS.end);
        let steps = windows.end.saturating_sub(count).max(windows.start)..windows.end + horizon - 1;
        let readings: Array2<f32> = dataset.targets().slice(s![steps.clone(), ..]).mapv(|reading| rounded(reading, 4));
        let empty = [(); 3].map(|()| vec![vec![f32::NAN; steps.len()]; series.sensors()]);
        Self {
            first_step: steps.start,
            times: series.timeline().map(|timeline| timeline.times()[steps].to_vec()),
            truth: readings.columns().into_iter().map(|sensor| sensor.to_vec()).collect(),
            ahead: BTreeMap::from([(1, empty.clone()), (horizon, empty)]),
        }
    }

    fn add(&mut self, view: View, window: usize, forecast: ArrayView2<f32>) {
        if window + forecast.nrows() <= self.first_step {
            return;
        }
        let bounds = view.forecaster.intervals.as_ref().map(|intervals| intervals.around(forecast));
        for (&ahead, tables) in &mut self.ahead {
            let Some(step) = (window + ahead - 1).checked_sub(self.first_step) else { continue };
            let sources = [forecast.view()].into_iter().chain(bounds.iter().flatten().map(|ends| ends.view()));
            for (table, source) in tables.iter_mut().zip(sources) {
                table
                    .iter_mut()
                    .zip(source.row(ahead - 1))
                    .for_each(|(sensor, &value)| sensor[step] = rounded(value, 4));
            }
        }
    }
}

impl HeatMap {
    fn new(AttentionMap { layer, over, mut weights }: AttentionMap, dataset: &Dataset) -> Self {
        let steps = match over {
            Over::Sensors => {
                weights.retain(|&(row, column, _)| row.max(column) < SHOWN_SENSORS);
                None
            }
            Over::Steps { first, stride } => {
                let counts =
                    weights.iter().fold([0, 0], |[rows, columns], &(i, j, _)| [rows.max(i + 1), columns.max(j + 1)]);
                let shape = &dataset.preparation().protocol.shape;
                let step = |side: usize, position: u32| shape.offset(first[side] + position as usize * stride) + 1;
                Some([0, 1].map(|side| (0..counts[side]).map(|position| step(side, position)).collect()))
            }
        };
        Self { layer, steps, cells: weights.into_iter().map(|(i, j, weight)| (i, j, rounded(weight, 2))).collect() }
    }
}

/// To so many significant digits, which are all that a picture shows and print shorter.
fn rounded(value: f32, digits: i32) -> f32 {
    if !value.is_normal() {
        return value;
    }
    let unit = 10_f64.powi(value.abs().log10().floor() as i32 + 1 - digits);
    ((f64::from(value) / unit).round() * unit) as f32
}
