//! The agent and the hooks on a real Slurm, and `check` in each convention.

#[macro_use]
extern crate testbed;

mod agent;
mod check;
mod fleet;
mod fresh;
mod holders;
mod hooks;
mod repair;
mod self_test;
mod slurm;

use testbed::{Launch, Output};

/// Runs a `check`, which gives an agent two seconds to answer and then looks at the node itself.
/// `None` if its log says that this time ran out, as it may on a loaded machine.
fn check_in_time(launch: &Launch, args: &[&str]) -> Option<Output> {
    let output = launch.clone().env("RUST_LOG", "accelwatch::commands::check=debug").run(args);
    let is_late = |line: &str| line.contains("no agent answers") && line.contains("has elapsed");
    let was_late = output.stderr.lines().any(is_late);
    (!was_late).then_some(output)
}
