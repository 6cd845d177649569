//! The commands, one to a file, and what they share.

mod allocator;
mod completions;
mod console;
mod demo;
mod devices;
mod evaluate;
mod flags;
mod import;
mod inspect;
mod predict;
mod profile;
mod progress;
mod report;
mod scores;
mod table;
mod train;
mod verify;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use greenwave::Error;

const EXAMPLES: &str = "\
Examples:
  greenwave train --demo
  greenwave inspect --series flow.csv --graph roads.csv
  greenwave train --series flow.csv --graph roads.csv --out runs/flow
  greenwave predict runs/flow --series today.csv --out forecast.csv";

/// Trains and runs the traffic forecasters ASTGCN and GMAN on any GPU.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, max_term_width = 140)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Train a model, score it, and keep it in a run folder.
    Train(train::Args),
    /// Score a run beside the baselines, on its test part or on newer readings.
    Evaluate(evaluate::Args),
    /// Forecast the steps after the last reading, as CSV.
    Predict(predict::Args),
    /// Say what a series and a graph hold, and what training on them needs.
    Inspect(inspect::Args),
    /// Make a run from a checkpoint of the authors' PyTorch code.
    Import(import::Args),
    /// Write a run's report.html again.
    Report(report::Args),
    /// List the GPUs and what each can do.
    Devices(devices::Args),
    /// Check every kernel on this machine's GPU against the CPU reference.
    Verify(verify::Args),
    /// Show what a step costs, and where its time goes.
    Profile(profile::Args),
    /// Print a script that completes commands and flags in a shell.
    Completions(completions::Args),
}

/// Runs the command that the process was given.
pub fn run() -> ExitCode {
    let in_any_case = |flag: clap::Arg| if flag.get_action().takes_values() { flag.ignore_case(true) } else { flag };
    let parser = Cli::command().mut_subcommands(|command| command.mut_args(in_any_case));
    let cli = Cli::from_arg_matches(&parser.get_matches()).unwrap_or_else(|error| error.exit());
    let result = match cli.command {
        Command::Train(args) => train::run(args),
        Command::Evaluate(args) => evaluate::run(args),
        Command::Predict(args) => predict::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Import(args) => import::run(args),
        Command::Report(args) => report::run(args),
        Command::Devices(args) => devices::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Profile(args) => profile::run(args),
        Command::Completions(args) => completions::run(args),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    console::tell(format_args!("error: {error}{}", remedy(&error)));
    ExitCode::FAILURE
}

/// The system's messages name only the cause.
fn remedy(error: &Error) -> &'static str {
    let Error::Io { cause, .. } = error else { return "" };
    match cause.kind() {
        ErrorKind::NotFound => "; check the path",
        ErrorKind::BrokenPipe => "; its reader stopped early, so the output is incomplete",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "; make room and try again, with --resume if a run was under way"
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            "; choose another path, or change its permissions"
        }
        _ => "",
    }
}
