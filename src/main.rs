//! The `gvae` command.

use std::process::ExitCode;

/// With one worker for each of a few cores, Linux often wakes lavapipe's on the same core, and a short dispatch ends before it parts them.
fn give_lavapipe_spare_workers() {
    const WORKERS: &str = "LP_NUM_THREADS";
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    if (2..=4).contains(&cores) && std::env::var_os(WORKERS).is_none() {
        // SAFETY: no other thread has started.
        unsafe { std::env::set_var(WORKERS, (2 * cores).to_string()) };
    }
}

fn main() -> ExitCode {
    give_lavapipe_spare_workers();
    gvae::cli::main()
}
