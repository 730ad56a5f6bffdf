//! Errors in the host's memory.

use crate::{pcie_errors::OFTEN, *};

#[test]
fn an_uncorrected_error_in_the_hosts_memory_takes_the_node_out() {
    let host = Host::h100(1);
    host.set_memory_errors(7, 0);
    let mut agent = host.agent(OFTEN);
    agent.health().assert("healthy", &[]);
    host.set_memory_errors(7, 1);
    let report = agent.await_verdict("unhealthy");
    report.assert("unhealthy", &["HostMemoryFailed"]).says(&["in DIMM_A1", "replace DIMM_A1"]);
    let count = agent.metric("accelwatch_host_memory_errors_total", &[("type", "corrected")]);
    assert_eq!(count, Some(7.0));
    clear(&host);
    agent.await_verdict("healthy");
    agent.terminate();
    restart(&mut agent).assert("healthy", &[]);
    host.kernel_log("mce: Uncorrected hardware memory error in user-access at 3710b3400");
    agent.await_verdict("unhealthy").says(&["user-access"]);
}

#[test]
fn the_firmwares_report_of_memory_warns_unless_it_was_corrected() {
    let host = Host::h100(1);
    let report = |class| {
        let severity = format!("event severity: {class}");
        let lines = [&*severity, "  section_type: memory error"];
        host.kernel_records(4, lines.map(|line| format!("{{1}}[Hardware Error]: {line}")));
    };
    report("corrected");
    host.doctor().assert("healthy", &[]);
    report("recoverable");
    host.scenario().expect("degraded", &["HostMemoryErrors"]).says(&["memory error"]);
}
