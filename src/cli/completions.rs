//! `greenwave completions`

use clap::CommandFactory;
use clap_complete::Shell;
use greenwave::Result;

use super::{Cli, console};

const EXAMPLES: &str = "\
Examples:
  greenwave completions bash > ~/.local/share/bash-completion/completions/greenwave
  greenwave completions fish > ~/.config/fish/completions/greenwave.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell.
    shell: Shell,
}

pub fn run(Args { shell }: Args) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_BIN_NAME"), &mut script);
    console::print(String::from_utf8_lossy(&script).trim_end())
}
