//! The autotuner: times a step with each variant, and takes the fastest at each site.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Trace;
use crate::device::Device;
use crate::kernel::{Choices, Precision, Variant};
use crate::plan::Plan;
use crate::{Error, Result};

/// Another variant must be this much faster than the untuned one, or noise would decide.
const MARGIN: f64 = 0.97;

/// One run of a step.
pub struct Attempt {
    /// Tensors that depend on every kernel, such as the gradients.
    pub results: Vec<Vec<f32>>,
    /// The time of each dispatch.
    pub trace: Trace,
}

/// Runs `attempt` with each variant that the device can use, while `patience` lasts, and chooses among those whose
/// results agree with the plain variant's. A variant that fails to compile or to fit is passed over.
pub fn tune(
    device: &Device,
    precision: Precision,
    patience: Duration,
    mut attempt: impl FnMut(&Choices) -> Result<Attempt>,
) -> Result<Choices> {
    let Some(limits) = device.limits() else { return Ok(Choices::default()) };
    let (start, untuned) = (Instant::now(), Choices::default().at("", &limits, precision));
    let plain = attempt(&Choices::everywhere(Variant::Plain))?;
    let likeliest_first = [untuned, Variant::Cooperative, Variant::Fine, Variant::Subgroup];
    let mut traces = Vec::new();
    for variant in likeliest_first.into_iter().filter(|variant| variant.is_eligible(&limits, precision)) {
        if variant != untuned && start.elapsed() > patience {
            break;
        }
        match attempt(&Choices::everywhere(variant)) {
            Ok(tried) if agrees(&tried.results, &plain.results, precision) => traces.push((variant, tried.trace)),
            Ok(_) | Err(Error::Device(_) | Error::TooLarge(_)) => {}
            Err(other) => return Err(other),
        }
    }
    traces.push((Variant::Plain, plain.trace));

    let mut best: BTreeMap<String, (f64, Variant)> = BTreeMap::new();
    for (variant, trace) in &traces {
        for kernel in trace.kernels() {
            let best = best.entry(kernel.name).or_insert((kernel.ms, *variant));
            if kernel.ms < MARGIN * best.0 {
                *best = (kernel.ms, *variant);
            }
        }
    }
    // Steps of other sizes have sites that were not timed. They get a variant that is known to be right.
    let everywhere = traces[0].0;
    let sites =
        best.into_iter().map(|(site, (_, variant))| (site, variant)).filter(|&(_, variant)| variant != everywhere);
    Ok(Choices { everywhere: Some(everywhere), sites: sites.collect() })
}

/// Rounding moves a few ReLU inputs across zero, so the comparison is of root mean squares and not of single numbers.
/// A tensor that is all but zero beside the others is only rounding noise. NaN never agrees.
pub(crate) fn agrees(got: &[Vec<f32>], want: &[Vec<f32>], precision: Precision) -> bool {
    let size = |numbers: &mut dyn ExactSizeIterator<Item = f32>| {
        let count = numbers.len() as f64;
        (numbers.map(|number| f64::from(number).powi(2)).sum::<f64>() / count).sqrt()
    };
    let tolerance = if precision == Precision::F16 { 0.2 } else { 0.02 };
    let noise = want.iter().map(|want| size(&mut want.iter().copied())).fold(0.0, f64::max) * 1e-2;
    let is_close = |(got, want): (&Vec<f32>, &Vec<f32>)| {
        size(&mut got.iter().zip(want).map(|(got, want)| got - want))
            <= tolerance * size(&mut want.iter().copied()).max(noise)
    };
    got.iter().zip(want).all(is_close)
}

/// What was found out about one plan on one adapter and driver. Losing it only costs the time to find out again.
pub struct Cache(Option<PathBuf>);

impl Cache {
    /// The entry of a `kind` for an untuned plan, under `GREENWAVE_CACHE` or the user's cache folder.
    pub fn new(kind: &str, device: &Device, plan: &Plan) -> Self {
        let mut hasher = DefaultHasher::new();
        (device.to_string(), plan.fingerprint()).hash(&mut hasher);
        let folder = std::env::var_os("GREENWAVE_CACHE")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::cache_dir()?.join("greenwave")));
        Self(folder.map(|folder| folder.join(format!("{kind}-{:016x}.json", hasher.finish()))))
    }

    /// What it holds, unless it is absent or damaged.
    pub fn read<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.0.as_ref()?).ok()?).ok()
    }

    /// Stores something, if that is possible.
    pub fn write(&self, value: &impl serde::Serialize) {
        if let Some(path) = &self.0 {
            _ = path.parent().map(std::fs::create_dir_all);
            _ = std::fs::write(path, serde_json::json!(value).to_string());
        }
    }
}
