//! The agent and its commands on one node, through the real binary.

#[macro_use]
extern crate testbed;

mod bad_input;
mod demo;
mod device_files;
mod devices;
mod doctor;
mod first_run;
mod full_log;
mod layouts;
mod lifecycle;
mod logging;
mod metrics;
mod mismatch;
mod pause;
mod real_capture;
mod real_library;
mod reload_timing;
mod routes;
mod running_jobs;
mod settings;
mod sick_device;
mod slow_clients;
mod slow_device;

use std::time::Duration;

use testbed::{Agent, Fault, Host, assert_mentions, eventually, maps};

const NVML: &str = "libnvidia-ml";

/// For scenarios that must not wait for a sample: none comes while a test is patient.
const NO_SAMPLE_DUE: &str = "interval: 1h";

/// Several samples and several looks at the stack.
const A_WHILE: Duration = Duration::from_secs(2);

/// How often the simulated NVML has been started, once its calls are logged.
fn library_starts(host: &Host) -> usize {
    host.calls().iter().filter(|call| call.function == "nvmlInit").count()
}

/// An agent whose child is in a call that never returns, and its children.
fn stuck(host: &Host) -> (Agent, Vec<u32>) {
    let agent = host.agent("probe_timeout: 1h");
    let gpu = host.gpu(0);
    gpu.fault(Fault::Hang);
    host.nvml().log_calls();
    eventually("the call that hangs", || host.calls().iter().any(|call| call.scope == gpu.pci));
    let children = agent.children();
    assert!(children.iter().any(|child| maps(*child, NVML)));
    (agent, children)
}

fn signal(pid: u32, signal: rustix::process::Signal) {
    // A short-lived child may be gone already.
    let _ = rustix::process::kill_process(
        rustix::process::Pid::from_raw(pid.cast_signed()).unwrap(),
        signal,
    );
}
