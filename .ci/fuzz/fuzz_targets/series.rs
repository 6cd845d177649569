//! Tables, numbers, times and arrays, and then the preparation of whatever was read.
#![no_main]

use greenwave::data::{Preparation, Protocol, WindowShape};
use greenwave::files::{SeriesOptions, read_series};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (path, notes) = (greenwave_fuzz::file("series", bytes), &mut Vec::new());
    if let Ok(series) = read_series(&[path], &SeriesOptions::default(), notes) {
        let protocol = Protocol { shape: WindowShape::recent(1, 1).unwrap(), ..Protocol::default() };
        _ = Preparation::fit(series, &protocol, notes);
    }
});
