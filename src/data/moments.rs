//! Means and deviations that skip missing readings.

/// A running weighted mean and variance (West's update, which stays accurate when the mean dwarfs the spread).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    weight: f64,
    mean: f64,
    squared_deviations: f64,
}

impl Moments {
    pub fn of(values: impl IntoIterator<Item = f32>) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value, 1.0));
        moments
    }

    pub fn add(&mut self, value: f32, weight: f64) {
        if !value.is_nan() && weight > 0.0 {
            let deviation = f64::from(value) - self.mean;
            self.weight += weight;
            self.mean += deviation * weight / self.weight;
            self.squared_deviations += weight * deviation * (f64::from(value) - self.mean);
        }
    }

    pub fn mean(self) -> Option<f64> {
        (self.weight > 0.0).then_some(self.mean)
    }

    /// The standard deviation, if the values vary.
    pub fn spread(self) -> Option<f64> {
        (self.squared_deviations > 0.0).then(|| (self.squared_deviations / self.weight).sqrt())
    }
}
