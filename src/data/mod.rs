//! Readings, road graphs, and what the models derive from them on the host.
//!
//! A [`Protocol`] says how to cut a [`Series`] into windows. [`Preparation::fit`] learns from the training part how to
//! clean, fill and scale it, and gives a [`Dataset`]: tables of inputs and targets whose rows [`Windows`] picks.

mod baselines;
mod cleaning;
mod dataset;
mod graph;
mod laplacian;
pub mod limits;
mod metrics;
pub(crate) mod moments;
pub(crate) mod neighbours;
mod node2vec;
mod polynomials;
mod preparation;
mod protocol;
mod scaler;
pub(crate) mod series;
mod simulation;
mod split;
mod summary;
mod time;
mod timeline;
mod window;

pub use baselines::{BaselineScores, SeasonalMean, last_value};
pub use cleaning::{Cleaning, Zeros};
pub use dataset::{Dataset, SensorStatus};
pub use graph::{Edge, Graph};
pub use laplacian::largest_laplacian_eigenvalue;
pub use metrics::{ErrorSums, Metrics, Scorer, Scores};
pub use node2vec::node2vec;
pub use polynomials::{Polynomials, Recursion};
pub use preparation::Preparation;
pub use protocol::{Convention, Protocol};
pub use scaler::Scaler;
pub use series::Series;
pub use simulation::simulate;
pub use split::{Parts, Split};
pub use summary::{GraphSummary, SeriesSummary};
pub use time::{Interval, Time};
pub use timeline::{ClosedHours, Timeline};
pub use window::{CalendarStep, Segments, WindowShape, Windows};

/// Sentences that tell the user what was assumed or skipped. The library appends to them and never prints.
pub type Notes = Vec<String>;

/// The first few of `names`, for a message.
pub(crate) fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 6;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("{:.40}", name.as_ref())).collect();
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    shown.join(", ") + &more
}

/// Three values with commas between them.
fn three<T: std::str::FromStr>(text: &str) -> Option<[T; 3]> {
    let values: Option<Vec<T>> = text.split(',').map(|value| value.trim().parse().ok()).collect();
    values?.try_into().ok()
}
