//! A forecaster and a series, together on a device.

use std::cell::RefCell;
use std::collections::VecDeque;

use ndarray::{Array2, Array3, ArrayView2, Axis, CowArray, s};

use super::echo::{input_rows, seconds_before};
use super::intervals::Sample;
use super::{Blueprint, Compute, Forecaster, Intervals};
use crate::Result;
use crate::data::{Dataset, Notes, SensorStatus, Series, Time};
use crate::error::{ensure, invalid};
use crate::kernel::Choices;
use crate::models::{AttentionMap, Batch, Learner};

/// The most errors that intervals are calibrated on.
const CALIBRATION_ERRORS: usize = 4_000_000;

/// Forecasts the windows of one series. A window is named by the step of its first target.
pub struct Predictor {
    pub(super) forecaster: Forecaster,
    pub(super) dataset: Dataset,
    pub(super) learner: Learner,
    /// The one window whose rows alone are on the device, if not all are.
    only: Option<usize>,
}

/// The forecast of one window. Arrays are `(horizon, sensors)`, in the readings' units and the model's sensor order.
#[derive(Clone, Debug)]
pub struct Forecast {
    /// The time of each step, if the series has times.
    pub times: Option<Vec<Time>>,
    /// The forecasts; NaN for a sensor that has never been observed.
    pub values: Array2<f32>,
    /// The lower and upper ends of the 90% intervals, if the model was calibrated.
    pub bounds: Option<[Array2<f32>; 2]>,
    /// How much each sensor's forecast has to go on.
    pub statuses: Vec<SensorStatus>,
    /// What the series holds for these steps; NaN where it has nothing.
    pub truth: Array2<f32>,
}

/// What a predictor can lend while its device is busy.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub forecaster: &'a Forecaster,
    pub dataset: &'a Dataset,
}

impl Predictor {
    /// For every window of `series`.
    pub fn new(forecaster: &Forecaster, series: Series, compute: &Compute, notes: &mut Notes) -> Result<Self> {
        let dataset = forecaster.blueprint.preparation.apply(series, notes)?;
        Self::on(forecaster.clone(), dataset, None, compute, Choices::default())
    }

    /// For the one window that follows `series`, which it also returns.
    pub fn after(
        forecaster: &Forecaster,
        series: Series,
        compute: &Compute,
        notes: &mut Notes,
    ) -> Result<(Self, usize)> {
        let Blueprint { settings, preparation, .. } = &forecaster.blueprint;
        let further = settings.echoes.iter().filter_map(|echo| Some(echo.reach(preparation.interval?))).max();
        let (dataset, window) = preparation.apply_to_end(series, further.unwrap_or(0), notes)?;
        let predictor = Self::on(forecaster.clone(), dataset, Some(window), compute, Choices::default())?;
        Ok((predictor.windows().map(|_| predictor)?, window))
    }

    pub(super) fn on(
        forecaster: Forecaster,
        dataset: Dataset,
        only: Option<usize>,
        compute: &Compute,
        choices: Choices,
    ) -> Result<Self> {
        let (echoes, windows) = (&forecaster.blueprint.settings.echoes, dataset.windows());
        let inputs: CowArray<f32, _> = match only {
            Some(window) => input_rows(&dataset, echoes, &Vec::from_iter(windows.history_rows(window))).into(),
            None if echoes.is_empty() => dataset.inputs().into(),
            None => input_rows(&dataset, echoes, &Vec::from_iter(0..=windows.padding_row())).into(),
        };
        let targets = dataset.targets().slice_move(if only.is_some() { s![..0, ..] } else { s![0.., ..] });
        let learner = forecaster.blueprint.learner(&forecaster.weights, (inputs.view(), targets), compute, choices)?;
        Ok(Self { forecaster, dataset, learner, only })
    }

    /// The series, as the model sees it.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// The windows that have all that the model reads behind them. It is an error if there is none.
    pub fn windows(&self) -> Result<Vec<usize>> {
        let (series, shape) = (self.dataset.series(), &self.dataset.preparation().protocol.shape);
        let mut windows = self.only.map_or_else(|| self.dataset.windows().within(0..series.steps()), |only| vec![only]);
        ensure!(
            !windows.is_empty(),
            "{} steps are too few for a window of {} steps back and {} ahead; give more readings",
            series.steps(),
            shape.reach(),
            shape.horizon()
        );
        if let Some(echo) = self.forecaster.blueprint.settings.echoes.iter().max_by_key(|echo| echo.days) {
            windows.retain(|&window| seconds_before(series, window) >= echo.seconds());
            ensure!(
                !windows.is_empty(),
                "the model reads {} days back; give at least that many days of readings",
                echo.days
            );
        }
        Ok(windows)
    }

    /// Forecasts one window.
    pub fn forecast(&mut self, window: usize) -> Result<Forecast> {
        let mut result = None;
        self.for_each(&[window], |forecast| {
            result = Some(forecast);
            Ok(())
        })?;
        Ok(result.expect("each window has a forecast"))
    }

    /// Forecasts windows in turn, in constant memory.
    pub fn for_each(&mut self, windows: &[usize], mut receive: impl FnMut(Forecast) -> Result<()>) -> Result<()> {
        self.each_window(windows, |View { forecaster, dataset }, window, values| {
            let (mut values, statuses) = (values.to_owned(), dataset.statuses(window));
            for (mut sensor, _) in
                values.columns_mut().into_iter().zip(&statuses).filter(|(_, status)| **status == SensorStatus::NoData)
            {
                sensor.fill(f32::NAN);
            }
            receive(Forecast {
                times: dataset
                    .series()
                    .timeline()
                    .map(|timeline| timeline.times()[window..][..values.nrows()].to_vec()),
                bounds: forecaster.intervals.as_ref().map(|intervals| intervals.around(values.view())),
                truth: dataset.truth(window).to_owned(),
                values,
                statuses,
            })
        })
    }

    /// Each layer's attention in one window.
    pub fn attention(&mut self, window: usize) -> Result<Vec<AttentionMap>> {
        self.check(&[window])?;
        self.learner.attention(&batch(&self.dataset, self.only, &[window]))
    }

    /// Fits the forecaster's intervals to its errors on `windows`.
    pub(super) fn calibrate(&mut self, windows: &[usize]) -> Result<()> {
        let (horizon, sensors) = (self.dataset.preparation().protocol.shape.horizon(), self.dataset.series().sensors());
        let count = windows.len().min(CALIBRATION_ERRORS.div_ceil(horizon * sensors));
        let spread: Vec<usize> = (0..count).map(|index| windows[index * windows.len() / count]).collect();
        let mut samples = Vec::new();
        self.each_window(&spread, |view, window, forecast| {
            let pairs = forecast.indexed_iter().zip(view.dataset.truth(window)).filter(|(_, truth)| !truth.is_nan());
            samples.extend(
                pairs.map(|(((step, sensor), &forecast), &truth)| Sample::new([step, sensor], forecast, truth)),
            );
            Ok(())
        })?;
        let is_bounded = self.forecaster.blueprint.floor() == 0.0;
        self.forecaster.intervals = Intervals::fit(samples, [horizon, sensors], is_bounded);
        Ok(())
    }

    pub(super) fn each_window(
        &mut self,
        windows: &[usize],
        mut receive: impl FnMut(View, usize, ArrayView2<f32>) -> Result<()>,
    ) -> Result<()> {
        self.check(windows)?;
        self.each_batch(windows.chunks(self.forecaster.blueprint.settings.batch_size), |view, windows, forecasts| {
            let mut forecasts = windows.iter().zip(forecasts.axis_iter(Axis(0)));
            forecasts.try_for_each(|(&window, forecast)| receive(view, window, forecast))
        })
    }

    pub(super) fn each_batch<'a>(
        &mut self,
        batches: impl Iterator<Item = &'a [usize]>,
        mut receive: impl FnMut(View, &[usize], Array3<f32>) -> Result<()>,
    ) -> Result<()> {
        let view = View { forecaster: &self.forecaster, dataset: &self.dataset };
        let (floor, in_flight) = (view.forecaster.blueprint.floor(), RefCell::new(VecDeque::new()));
        let batches = batches.inspect(|&windows| in_flight.borrow_mut().push_back(windows));
        self.learner.forecast(batches.map(|windows| batch(view.dataset, self.only, windows)), |forecasts| {
            ensure!(
                forecasts.fold(true, |all, forecast| all & forecast.is_finite()),
                "the forecasts are not finite: training has diverged, or readings are far beyond those it saw; \
                 check their units, lower --learning-rate, or use --precision f32"
            );
            let windows = in_flight.borrow_mut().pop_front().expect("each forecast answers a batch");
            receive(view, windows, forecasts.mapv_into(|forecast| forecast.max(floor)))
        })
    }

    fn check(&self, windows: &[usize]) -> Result<()> {
        let is_known =
            |&window: &usize| self.only.is_none_or(|only| only == window) && self.dataset.windows().fits(window);
        windows
            .iter()
            .find(|window| !is_known(window))
            .map_or(Ok(()), |window| Err(invalid!("there is no window {window}")))
    }
}

fn batch(dataset: &Dataset, only: Option<usize>, windows: &[usize]) -> Batch {
    let mut batch = Batch::new(dataset.windows(), windows);
    if only.is_some() {
        let history = batch.history_rows.len() / batch.size;
        batch.history_rows = (0..history as u32).cycle().take(batch.history_rows.len()).collect();
    }
    batch
}
