//! From what the user chose, and what the data allows, to [`Settings`].

use super::echo::seconds_before;
use super::{Architecture, Echo, Model, Options, Recipe, Schedule, Settings, ZeroRule};
use crate::Result;
use crate::data::{Convention, Notes, Protocol, Recursion, Segments, Series, Split, WindowShape};
use crate::error::{ensure, invalid};
use crate::models::{AstgcnInit, AstgcnSettings, GmanSettings};
use crate::ops::Loss;

const USUAL_STEPS: usize = 12;
const BEST_BYPASS: usize = 128;
const WIDEST_BYPASS: usize = 4096;
const MOST_EPOCHS: usize = 1_000_000;
const ONE_RECENT_SEGMENT: Segments = Segments { recent: 1, days: 0, weeks: 0 };
const GMAN_FLAGS: &[&str] = &["--heads", "--head-size", "--causal", "--dropout"];
const ASTGCN_FLAGS: &[&str] = &[
    "--chebyshev",
    "--segments",
    "--embeddings",
    "--terms",
    "--graph-filters",
    "--time-filters",
    "--stride",
    "--points-per-hour",
    "--init",
];

impl Options {
    /// How `series` is cut into windows and parts.
    pub fn protocol(&self, series: &Series) -> Result<Protocol> {
        let (split, zeros) = match self.convention() {
            Convention::Default => (Split::default(), ZeroRule::Auto),
            Convention::AstgcnAuthors => (Split::default(), ZeroRule::Real),
            Convention::GmanAuthors => (Split::GMAN, ZeroRule::Missing),
        };
        Ok(Protocol {
            shape: self.shape(series)?,
            split: self.split.unwrap_or(split),
            convention: self.convention(),
            zeros: self.zeros.unwrap_or(zeros).meaning(),
        })
    }

    /// Refuses choices that contradict each other, whatever the data.
    pub fn check(&self) -> Result<()> {
        let &Self { segments, stride, points_per_hour, dropout, .. } = self;
        let model = self.model.unwrap_or_default();
        let mut foreign = self.flags_unlike(&Self::default());
        foreign.retain(|flag| if model == Model::Gman { ASTGCN_FLAGS } else { GMAN_FLAGS }.contains(&flag.as_str()));
        ensure!(
            foreign.is_empty(),
            "{model} has no {}; leave that out, or choose another --model",
            foreign.join(" or ")
        );
        ensure!(
            points_per_hour.is_none() || self.convention() == Convention::AstgcnAuthors,
            "--points-per-hour belongs to --recipe authors; otherwise give --interval"
        );
        ensure!(segments.is_none() || stride.is_none(), "--segments sets the stride; leave out --stride");
        ensure!(self.batch_size != Some(0), "--batch-size must be at least 1");
        ensure!((1..=MOST_EPOCHS).contains(&self.epochs.unwrap_or(1)), "--epochs must be 1 to {MOST_EPOCHS}");
        ensure!(self.bypass <= Some(WIDEST_BYPASS), "--bypass must be 0 to {WIDEST_BYPASS}");
        ensure!(
            self.bypass <= Some(0) || self.recipe != Some(Recipe::Authors),
            "the authors' code has no --bypass; choose another --recipe"
        );
        ensure!(dropout.is_none_or(|share| (0.0..1.0).contains(&share)), "--dropout must be at least 0 and below 1");
        ensure!(
            self.learning_rate.is_none_or(|rate| rate > 0.0 && rate.is_finite()),
            "--learning-rate must be a number above 0"
        );
        ensure!(self.weight_decay.is_none_or(|rate| (0.0..=100.0).contains(&rate)), "--weight-decay must be 0 to 100");
        Ok(())
    }

    /// ASTGCN's PyTorch code drops every channel but the target.
    pub(super) fn reads_only_the_target(&self) -> bool {
        self.convention() == Convention::AstgcnAuthors && self.init != Some(AstgcnInit::Mxnet)
    }

    /// `mostly_zero` says whether the training readings are.
    pub(super) fn settings(
        &self,
        series: &Series,
        protocol: &Protocol,
        mostly_zero: bool,
        notes: &mut Notes,
    ) -> Result<Settings> {
        let (schedule, learning_rate, weight_decay, epochs, patience) = match self.convention() {
            Convention::Default if self.is_best() => (Schedule::Cosine, 4e-3, 0.2, 30, 10),
            Convention::Default => (Schedule::Cosine, 3e-3, 0.0, 30, 10),
            Convention::AstgcnAuthors => (Schedule::Constant, 1e-3, 0.0, 80, 0),
            Convention::GmanAuthors => (Schedule::Staircase, 1e-3, 0.0, 1000, 10),
        };
        let is_sparse = self.convention() == Convention::Default && mostly_zero;
        if is_sparse && self.loss.is_none() {
            notes.push("Most readings are zero, so the loss is MSE: MAE would forecast nothing.".into());
        }
        if self.convention() == Convention::AstgcnAuthors
            && let Some(skipped @ 1..) = protocol.shape.lags().iter().min().map(|lag| lag - 1)
        {
            notes.push(format!(
                "As in the authors' code, the newest {skipped} steps are not read. --history reads them."
            ));
        }
        Ok(Settings {
            recipe: self.recipe.unwrap_or_default(),
            architecture: match self.model.unwrap_or_default() {
                Model::Gman => Architecture::Gman(self.gman()),
                Model::Astgcn | Model::Mstgcn => Architecture::Astgcn(self.astgcn()),
            },
            echoes: self.echoes(series, protocol, notes)?,
            bypass: self.bypass(series, notes),
            loss: self.loss.unwrap_or(if is_sparse { Loss::Mse } else { Loss::Mae }),
            schedule,
            learning_rate: self.learning_rate.unwrap_or(learning_rate),
            weight_decay: self.weight_decay.unwrap_or(weight_decay),
            epochs: self.epochs.unwrap_or(epochs),
            patience: Some(self.patience.unwrap_or(patience)).filter(|&epochs| epochs > 0),
            batch_size: self.batch_size.unwrap_or(32),
            seed: self.seed.unwrap_or(0),
            refit: self.refit.unwrap_or(false),
        })
    }

    fn convention(&self) -> Convention {
        match (self.recipe, self.model) {
            (Some(Recipe::Authors), Some(Model::Gman)) => Convention::GmanAuthors,
            (Some(Recipe::Authors), _) => Convention::AstgcnAuthors,
            _ => Convention::Default,
        }
    }

    fn is_best(&self) -> bool {
        self.recipe == Some(Recipe::Best)
    }

    fn shape(&self, series: &Series) -> Result<WindowShape> {
        let (horizon, by_authors) =
            (self.horizon.unwrap_or(USUAL_STEPS), self.convention() == Convention::AstgcnAuthors);
        let usual = (by_authors && self.history.is_none() && self.stride.is_none()).then_some(ONE_RECENT_SEGMENT);
        let Some(segments) = self.segments.or(usual) else {
            return WindowShape::recent(self.history.unwrap_or(USUAL_STEPS), horizon);
        };
        let interval =
            || series.interval().ok_or_else(|| invalid!("segments need the time between steps; give --interval"));
        let shape = match self.points_per_hour {
            Some(steps) => WindowShape::hourly_segments(segments, horizon, steps)?,
            None if by_authors => WindowShape::hourly_segments(segments, horizon, interval()?.steps_per_day() / 24)?,
            None => WindowShape::periodic(segments, horizon, interval()?)?,
        };
        ensure!(
            self.history.is_none_or(|history| history == shape.history()),
            "the segments make a history of {} steps; leave out --history",
            shape.history()
        );
        // The authors split the windows, and the other recipes the steps.
        let share = if by_authors { 1.0 } else { self.split.unwrap_or_default().shares().train };
        let needed = ((shape.reach() + horizon) as f64 / share).ceil() as usize;
        let has_closed_hours = series.timeline().is_some_and(|timeline| !timeline.closed().is_empty());
        ensure!(
            segments.days + segments.weeks == 0 || has_closed_hours || series.steps() >= needed,
            "these segments read {} steps back, so training needs at least {needed} steps, but there are {}; \
             give more readings, or fewer days and weeks in --segments",
            shape.reach(),
            series.steps()
        );
        Ok(shape)
    }

    fn astgcn(&self) -> AstgcnSettings {
        let (mut usual, by_authors) = (AstgcnSettings::default(), self.convention() == Convention::AstgcnAuthors);
        if self.is_best() {
            // Beside a bypass, a larger network learns the training days by heart.
            usual = AstgcnSettings { blocks: 1, graph_filters: 16, time_filters: 16, ..usual };
        }
        // The PyTorch code joins recent segments in one strided network, and fuses nothing.
        let is_plain = |segments: &Segments| self.reads_only_the_target() && segments.days + segments.weeks == 0;
        let joined = self.segments.filter(is_plain).map(|segments| segments.recent);
        AstgcnSettings {
            attention: self.model != Some(Model::Mstgcn),
            blocks: self.layers.unwrap_or(usual.blocks),
            terms: self.terms.unwrap_or(usual.terms),
            chebyshev: self.chebyshev.unwrap_or(if by_authors { Recursion::Elementwise } else { usual.chebyshev }),
            graph_filters: self.graph_filters.unwrap_or(usual.graph_filters),
            time_filters: self.time_filters.unwrap_or(usual.time_filters),
            stride: self.stride.or(joined).unwrap_or(usual.stride),
            segments: self.segments.filter(|_| joined.is_none()),
            embedding: if self.embeddings == Some(true) { AstgcnSettings::USUAL_EMBEDDING } else { 0 },
            init: self.init.unwrap_or(if by_authors { AstgcnInit::Pytorch } else { usual.init }),
        }
    }

    fn gman(&self) -> GmanSettings {
        let usual = GmanSettings::default();
        GmanSettings {
            layers: self.layers.unwrap_or(usual.layers),
            heads: self.heads.unwrap_or(if self.is_best() { 2 } else { usual.heads }),
            head_size: self.head_size.unwrap_or(usual.head_size),
            causal: self.causal.unwrap_or(usual.causal),
            dropout: self.dropout.unwrap_or(usual.dropout),
            ..usual
        }
    }

    fn bypass(&self, series: &Series, notes: &mut Notes) -> usize {
        if self.is_best() && self.bypass.is_none() {
            let times = match series.timeline() {
                Some(_) => "which embeds the sensor, the time of day and the weekday",
                None => "which embeds the sensor; with --start, it would embed the time too",
            };
            notes.push(format!(
                "The best recipe puts a small network beside an MLP on each sensor's own window, {times}."
            ));
            return BEST_BYPASS;
        }
        self.bypass.unwrap_or(0)
    }

    fn echoes(&self, series: &Series, protocol: &Protocol, notes: &mut Notes) -> Result<Vec<Echo>> {
        if !self.periodic.unwrap_or(self.is_best()) {
            return Ok(Vec::new());
        }
        let (lead, trained) = (protocol.shape.horizon(), seconds_before(series, protocol.steps(series).train.end));
        let echo = |days, repeats, lead| Echo { days, repeats, lead };
        let mut echoes = vec![echo(1, 1, lead), echo(7, 1, lead)];
        if self.is_best() {
            // A mean is less noisy than one day. Beside the history, it shows how far the present is from the usual.
            echoes.extend([echo(1, 7, lead), echo(7, 4, lead), echo(1, 7, 0), echo(7, 4, 0)]);
        }
        // Unless at least half of training has a period behind it, the model cannot learn to rely on it.
        echoes.retain(|echo| {
            let step = series.interval().map_or(i64::MAX, |interval| interval.seconds());
            echo.seconds() % step == 0 && lead as i64 <= echo.seconds() / step && 2 * echo.seconds() <= trained
        });
        let has = |days| echoes.iter().any(|echo| echo.days == days);
        let needs = "an --interval that divides a day, a horizon of at most a day, and two days of training readings";
        ensure!(!echoes.is_empty() || self.periodic.is_none(), "--periodic needs {needs}");
        notes.push(match (has(1), has(7)) {
            (true, true) => {
                "The model also reads earlier days and weeks, so a forecast needs a week of readings.".into()
            }
            (true, false) => "The model also reads earlier days. Earlier weeks need two weeks of training.".into(),
            (false, true) => "The model also reads earlier weeks, so a forecast needs a week of readings.".into(),
            (false, false) => format!("The best recipe would read earlier days, but that needs {needs}."),
        });
        Ok(echoes)
    }
}
