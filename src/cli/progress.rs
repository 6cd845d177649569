//! The progress bar, and a line for each epoch.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use greenwave::forecast::{Epoch, Step};
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use super::console::{figure, tell};

/// A log file gets no bar, but a line so often.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct Meter {
    bar: ProgressBar,
    /// When the present schedule was first seen, and how many of its updates were done then.
    began: Option<(Instant, usize)>,
    logged: Instant,
}

impl Meter {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {msg}").expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, began: None, logged: Instant::now() }
    }

    pub fn step(&mut self, Step { epoch, epochs, done, total, loss, validating }: Step) {
        self.began.take_if(|(_, first)| done < *first);
        let (began, first) = *self.began.get_or_insert((Instant::now(), done));
        let left = (done > first).then(|| began.elapsed().mul_f64((total - done) as f64 / (done - first) as f64));
        let state = match left {
            _ if validating => ", validating".into(),
            Some(left) => format!(", {} left", HumanDuration(left)),
            None => String::new(),
        };
        let (epoch, state) = (format!("Epoch {epoch}/{epochs}"), format!("loss {}{state}", figure(loss)));
        if !stderr().is_terminal() && self.logged.elapsed() >= LOG_INTERVAL {
            self.log(format!("{epoch}: update {done} of {total}, {state}"));
        }
        self.bar.update(|bar| {
            bar.set_len(total as u64);
            bar.set_pos(done as u64);
        });
        self.bar.set_prefix(epoch);
        self.bar.set_message(state);
    }

    pub fn epoch(&mut self, &Epoch { number, refit, train_loss, validation_loss, best, seconds, .. }: &Epoch) {
        let mark = if best { " (best)" } else { "" };
        let validation = validation_loss.map(|loss| format!(", validation {}{mark}", figure(loss))).unwrap_or_default();
        let kind = if refit { " (refit)" } else { "" };
        self.log(format!("Epoch {number}{kind}: {seconds:.1} s, training loss {}{validation}", figure(train_loss)));
    }

    fn log(&mut self, line: String) {
        self.bar.suspend(|| tell(line));
        self.logged = Instant::now();
    }
}
