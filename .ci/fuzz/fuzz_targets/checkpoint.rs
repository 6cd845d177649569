//! The pickle machine, and the tensors that are rebuilt from it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = greenwave::files::read_checkpoint(&greenwave_fuzz::file("checkpoint", bytes));
});
