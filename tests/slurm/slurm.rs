//! Slurm's own commands, inside `with-slurm.sh`.

use testbed::{Host, Launch, command, eventually, succeed};

pub const MISMATCH: &str = "accelwatch: DriverLibraryMismatch: ";

/// accelwatch, with the way to the test's own Slurm.
pub fn with_slurm(host: &Host) -> Launch<'_> {
    host.accelwatch().env("SLURM_CONF", std::env::var("SLURM_CONF").unwrap())
}

#[track_caller]
pub fn run(program: &str, args: &[&str]) -> String {
    succeed(command(program).args(args)).trim().into()
}

/// Why the node is drained, if it is.
pub fn drain() -> Option<String> {
    let shown = run("sinfo", &["-h", "-N", "-n", "bed", "-o", "%T|%E"]);
    let (state, reason) = shown.split_once('|').unwrap();
    state.starts_with("drain").then(|| reason.into())
}

#[track_caller]
pub fn await_our_drain() {
    eventually("our drain", || drain().is_some_and(|reason| reason.starts_with(MISMATCH)));
}

#[track_caller]
pub fn await_service() {
    eventually("the node to be back", || drain().is_none());
}

pub fn admin_drains(node: &str, reason: &str) {
    run(
        "scontrol",
        &["update", &format!("nodename={node}"), "state=drain", &format!("reason={reason}")],
    );
}

pub fn admin_undrains(node: &str) {
    run("scontrol", &["update", &format!("nodename={node}"), "state=undrain"]);
}

pub struct Job(pub String);

impl Job {
    pub fn submit(script: &str) -> Self {
        Self(run("sbatch", &["--parsable", "--output=/dev/null", "--chdir=/", "--wrap", script]))
    }

    pub fn show(&self, format: &str) -> String {
        run("squeue", &["-h", "--states=all", "-j", &self.0, "-o", format])
    }

    #[track_caller]
    pub fn await_state(&self, state: &str) {
        eventually(state, || self.show("%T") == state);
    }
}
