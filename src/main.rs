//! The `greenwave` command. It uses only the library's public API.

mod cli;

fn main() -> std::process::ExitCode {
    // Mesa's device-selection layer prints errors where there is no desktop to ask, as in a container.
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    cli::run()
}
