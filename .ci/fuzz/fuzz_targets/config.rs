//! Config files of both kinds, and the values of flags.
#![no_main]

use greenwave::data::{Interval, Segments, Split, Time};
use greenwave::forecast::Config;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for name in ["config.toml", "config.conf"] {
        if let Ok(config) = Config::read(&greenwave_fuzz::file(name, text.as_bytes()), &mut Vec::new()) {
            _ = config.options.check();
        }
    }
    _ = (text.parse::<Time>(), text.parse::<Interval>(), text.parse::<Split>(), text.parse::<Segments>());
});
