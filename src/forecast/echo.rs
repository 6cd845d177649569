//! Input channels that repeat what a sensor read whole days ago.

use ndarray::{Array3, ArrayViewMut2, Axis, s};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data::{Dataset, Interval, Series};

const DAY: i64 = 86_400;
/// So many periods that are closed or missing are looked past: a long weekend's worth.
const SPARE_PERIODS: usize = 3;

/// A channel that holds the mean of a sensor's latest readings at the same time of day or week.
///
/// Where there are none, as in the first week of a series, it repeats the channel before it of the same `lead`, and
/// failing that the present reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Echo {
    /// The period.
    pub days: usize,
    /// The most readings in the mean.
    pub repeats: usize,
    /// How many steps after its own row it is about. With the horizon, the history's last row is about the last target.
    pub lead: usize,
}

impl Echo {
    /// The period in seconds.
    pub(super) fn seconds(self) -> i64 {
        self.days as i64 * DAY
    }

    /// The most steps that it looks back.
    pub(super) fn reach(self, interval: Interval) -> usize {
        (self.repeats + SPARE_PERIODS) * self.days * interval.steps_per_day()
    }

    /// The rows that it may repeat at `row`, newest first. None is later than `row`.
    fn sources(self, series: &Series, row: usize) -> Vec<usize> {
        let about = row + self.lead;
        let source = |periods: usize| {
            let seconds = periods as i64 * self.seconds();
            match series.timeline() {
                Some(timeline) => timeline.step_at(series.time(about)?.plus(-seconds)),
                None => about.checked_sub((seconds / series.interval()?.seconds()) as usize),
            }
        };
        (1..=self.repeats + SPARE_PERIODS).filter_map(source).filter(|&source| source <= row).collect()
    }
}

/// The seconds from the start of a series to the end of the step before `step`.
pub(super) fn seconds_before(series: &Series, step: usize) -> i64 {
    let by_clock = series.time(step).zip(series.time(0)).map(|(end, start)| end.seconds_since(start));
    by_clock.unwrap_or(series.interval().map_or(0, |interval| step as i64 * interval.seconds()))
}

/// Some `rows` of a model's inputs: the dataset's channels, and then the echoes.
pub(super) fn input_rows(dataset: &Dataset, echoes: &[Echo], rows: &[u32]) -> Array3<f32> {
    let (_, sensors, channels) = dataset.inputs().dim();
    let mut table = Array3::zeros((rows.len(), sensors, channels + echoes.len()));
    table.axis_iter_mut(Axis(0)).into_par_iter().zip(rows).for_each(|(mut inputs, &row)| {
        inputs.slice_mut(s![.., ..channels]).assign(&dataset.inputs().index_axis(Axis(0), row as usize));
        add_echoes(dataset, echoes, row as usize, inputs);
    });
    table
}

fn add_echoes(dataset: &Dataset, echoes: &[Echo], row: usize, mut inputs: ArrayViewMut2<f32>) {
    let (scaler, readings, first) = (&dataset.preparation().scaler, dataset.targets(), inputs.ncols() - echoes.len());
    for (index, echo) in echoes.iter().enumerate() {
        let sources = echo.sources(dataset.series(), row);
        let stand_in = echoes[..index].iter().rposition(|other| other.lead == echo.lead).map_or(0, |at| first + at);
        for (sensor, mut channels) in inputs.outer_iter_mut().enumerate() {
            let observed = sources.iter().map(|&source| readings[(source, sensor)]).filter(|value| !value.is_nan());
            let (sum, count) = observed.take(echo.repeats).fold((0.0, 0), |(sum, n), x| (sum + f64::from(x), n + 1));
            channels[first + index] = match count {
                0 => channels[stand_in],
                _ => ((sum / f64::from(count) - scaler.mean[0]) / scaler.std[0]) as f32,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::{Echo, input_rows};
    use crate::data::{Preparation, Protocol, Series, WindowShape};

    #[test]
    fn repeats_the_targets_of_earlier_days_and_looks_past_gaps() {
        let readings =
            Array2::from_shape_fn((96, 1), |(hour, _)| if hour == 40 { f32::NAN } else { hour as f32 + 1.0 });
        let series = Series::from_table(readings).unwrap().with_interval("1h".parse().unwrap());
        let protocol = Protocol { shape: WindowShape::recent(2, 2).unwrap(), ..Protocol::default() };
        let dataset = Preparation::fit(series, &protocol, &mut Vec::new()).unwrap();
        let echoes = [1, 2].map(|repeats| Echo { days: 1, repeats, lead: 2 });

        let scaler = &dataset.preparation().scaler;
        let hours = input_rows(&dataset, &echoes, &[5, 60, 62]).mapv(|x| f64::from(x) * scaler.std[0] + scaler.mean[0]);
        let hours: Vec<f64> = hours.iter().map(|reading| reading.round() - 1.0).collect();
        assert_eq!(hours, [5.0, 5.0, 5.0, 60.0, 38.0, 26.0, 62.0, 16.0, 16.0]);
    }
}
