//! Each kernel's GFLOP/s and GB/s, over a range of sizes. Arguments after `--` go to `greenwave profile --kernels`.

use std::process::{Command, ExitCode};

fn main() -> std::io::Result<ExitCode> {
    let arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let status =
        Command::new(env!("CARGO_BIN_EXE_greenwave")).args(["profile", "--kernels"]).args(arguments).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
