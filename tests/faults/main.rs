//! Hardware faults, through the real binary: the kernel log, events, readings and latches.

#[macro_use]
extern crate testbed;

mod bystanders;
mod cases;
mod checks;
mod control;
mod cordon;
mod forms;
mod holders;
mod host_memory;
#[path = "../monitoring/kubelet.rs"]
mod kubelet;
mod latches;
mod leaks;
mod links;
mod log;
mod lost_state;
mod pcie_errors;
mod pcie_path;
mod policy;
mod ports;
mod proof;
mod readings;
mod recent;
mod records;
mod repair;
mod required_links;
mod resets;
mod self_test;
mod severity;
mod stalls;
mod state;
mod stragglers;
mod strikes;

use std::time::Duration;

use testbed::{Agent, Host, Report, assert_mentions, eventually};

/// For scenarios that must not wait for a sample: none comes while a test is patient.
const NO_SAMPLE_DUE: &str = "interval: 1h";
const AT_ONCE: &str = "faults: {sustain: 0s}";
const QUICK: &str = "faults: {sustain: 500ms}";
/// Well past the test bed's `recover_after`, so that a wrong release would show.
const PAST_A_RELEASE: Duration = Duration::from_secs(3);
const EVENTS: &str = "accelwatch_fault_events_total";
const OFF_THE_BUS: &str = "pid=4021, name=python3, GPU has fallen off the bus.";

/// The report once the agent has read all that is in the log, which a harmless record shows.
#[track_caller]
fn caught_up(host: &Host, agent: &Agent) -> Report {
    let markers = || agent.metric(EVENTS, &[("code", "106")]);
    let before = markers();
    host.kernel_log("NVRM: Xid (PCI:0000:1b:00): 106, test message");
    eventually("the marker to be read", || markers() > before);
    agent.health()
}

#[track_caller]
fn clear(host: &Host) {
    let output = host.run(&["clear"]);
    assert_eq!(output.code, 0, "{output:?}");
}

#[track_caller]
fn reboot(host: &Host, agent: &mut Agent) -> Report {
    agent.terminate();
    reboot_stopped(host, agent)
}

#[track_caller]
fn reboot_stopped(host: &Host, agent: &mut Agent) -> Report {
    host.reboot();
    restart(agent)
}

/// A latch shows before the devices have answered; this waits for them too.
#[track_caller]
fn restart(agent: &mut Agent) -> Report {
    agent.restart();
    agent.await_report("a full sample", |report| !report.has("SamplePending"))
}

/// The state file is written in the background.
#[track_caller]
fn await_stored(host: &Host, text: &str) {
    let file = host.state_dir().join("faults.json");
    eventually("the state file", || {
        std::fs::read_to_string(&file).is_ok_and(|it| it.contains(text))
    });
}
