//! Errors on the PCIe links.

use testbed::{Fault, Switch, eventually_some, stays};

use crate::*;

/// The counters are read every 12 intervals.
pub const OFTEN: &str = "interval: 50ms\nfaults: {sustain: 500ms}";

/// Two GPUs and an adapter on one switch, and a third GPU elsewhere.
pub fn switched() -> (Host, Switch) {
    let host = Host::h100(3);
    let adapter = host.add_ports(1).remove(0).pci;
    let switch = host.add_switch(0x11, &[&host.gpu(0).pci, &host.gpu(1).pci, &adapter]);
    (host, switch)
}

fn log_error(host: &Host, source: &str, class: &str) {
    let root = "pcieport 0000:00:11.0";
    host.kernel_log(&format!("{root}: AER: Uncorrected ({class}) error received: {source}"));
    let details = "type=Transaction Layer, (Requester ID)";
    let error = format!("PCIe Bus Error: severity=Uncorrected ({class}), {details}");
    host.kernel_log(&format!("pcieport {source}: {error}"));
}

fn log_recovery(host: &Host, bridge: &str, outcome: &str) {
    host.kernel_log(&format!("pcieport {bridge}: AER: device recovery {outcome}"));
}

#[test]
fn a_fatal_error_takes_the_node_out_at_once_and_until_a_reboot() {
    let (host, switch) = switched();
    let mut agent = host.agent(NO_SAMPLE_DUE);
    let (gpu, port) = (host.gpu(1).pci, &switch.downstream[1]);
    log_error(&host, &gpu, "Fatal");
    log_recovery(&host, port, "failed");
    let report = agent.await_report("the outcome", |it| format!("{it:?}").contains("could not"));
    report.assert("unhealthy", &["PcieFatalError"]);
    report.says(&[&format!("link from {port} to {gpu}"), "Uncorrected (Fatal)", "reboot"]);
    assert_eq!(report.finding("PcieFatalError")["device"], gpu);

    // This is the outcome of a later, milder error.
    log_error(&host, &gpu, "Non-Fatal");
    log_recovery(&host, port, "successful");
    caught_up(&host, &agent).assert("unhealthy", &["PcieFatalError"]);
    await_stored(&host, "not_recovered");
    host.wrap_kernel_log();
    restart(&mut agent).assert("unhealthy", &["PcieFatalError"]);
    reboot(&host, &mut agent);
    agent.await_verdict("healthy");
}

#[test]
fn a_dead_switch_is_one_finding_for_all_that_is_behind_it() {
    let (host, switch) = switched();
    let agent = host.agent(QUICK);
    let port = &switch.root_port;
    host.kernel_log(&format!(
        "pcieport {port}: DPC: containment event, status:0x1f01 source:0x0000"
    ));
    log_error(&host, &switch.downstream[0], "Fatal");
    for index in 0..2 {
        host.gpu(index).log_xid(79, OFF_THE_BUS);
        host.remove(&format!("sys/bus/pci/devices/{}", host.gpu(index).pci));
        host.gpu(index).fault(Fault::Fail(15));
    }
    host.remove("sys/class/infiniband/mlx5_0").remove("sys/bus/pci/devices/0000:80:00.0");
    let report = agent.await_report("every symptom", |report| {
        let text = format!("{report:?}");
        report.devices().len() == 1 && text.contains("mlx5_0") && !report.has("SamplePending")
    });
    report.assert("unhealthy", &["PcieFatalError"]);
    report.says(&["to 0000:11:00.0", "Xid 79 on 0000:1b:00.0", "Xid 79 on 0000:1c:00.0"]);
}

#[test]
fn the_kernels_recovery_ends_only_a_links_first_fatal_error() {
    let (host, switch) = switched();
    let agent = host.agent(OFTEN);
    let port = &switch.downstream[2];
    log_error(&host, "0000:80:00.0", "Fatal");
    agent.await_verdict("unhealthy").says(&["mlx5_0"]);
    log_recovery(&host, &switch.downstream[0], "successful");
    caught_up(&host, &agent).assert("unhealthy", &["PcieFatalError"]);
    log_recovery(&host, port, "successful");
    agent.await_verdict("degraded").says(&["PcieErrors", "has recovered"]);

    // The counter shows the same error later.
    host.set_pcie_errors(port, [0, 0, 1]);
    agent.await_report("the count", |report| format!("{report:?}").contains("aer_dev_fatal"));
    agent.health().assert("degraded", &["PcieErrors"]);

    log_error(&host, "0000:80:00.0", "Fatal");
    log_recovery(&host, port, "successful");
    caught_up(&host, &agent);
    agent.await_verdict("unhealthy").says(&["2 fatal errors"]);
    clear(&host);
    agent.await_verdict("healthy");
}

#[test]
fn the_counters_alone_tell_of_each_class() {
    let (host, switch) = switched();
    host.set_pcie_errors(&switch.upstream, [90_000, 4, 0]);
    let agent = host.agent(OFTEN);
    agent.health().assert("healthy", &[]);
    let mut count = 90_000;
    // The warning ends as soon as the count stands still, so a second look may miss it.
    let report = eventually_some("the rate", || {
        count += 500;
        host.set_pcie_errors(&switch.upstream, [count, 4, 0]);
        Some(agent.health()).filter(|report| report.has("PcieErrors"))
    });
    report.says(&["0000:00:11.0 to 0000:11:00.0", "errors a minute", "0000:1b:00.0"]);
    agent.await_verdict("healthy");

    host.set_pcie_errors(&switch.root_port, [0, 1, 0]);
    agent.await_verdict("degraded").says(&["not fatal", "aer_dev_nonfatal"]);
    host.set_pcie_errors(&switch.root_port, [0, 1, 1]);
    agent.await_verdict("unhealthy").assert("unhealthy", &["PcieFatalError"]);
    let labels =
        [("pci", &*switch.upstream), ("upstream", &switch.root_port), ("type", "non_fatal")];
    assert_eq!(agent.metric("accelwatch_pcie_link_errors_total", &labels), Some(5.0));

    host.set_pci(&switch.root_port, "aer_dev_fatal", "TOTAL_ERR_FATAL many");
    agent.await_finding("PathUnreadable");
    agent.health().assert("unhealthy", &["PcieFatalError"]);
}

#[test]
fn corrected_errors_are_counted_from_the_log_where_the_kernel_keeps_no_counts() {
    let host = Host::h100(1);
    let agent = host.agent(OFTEN);
    let line = "nvidia 0000:1b:00.0: PCIe Bus Error: severity=Corrected, type=Physical Layer";
    eventually("the rate", || {
        host.kernel_records(4, [line; 20]);
        agent.health().has("PcieErrors")
    });
}

#[test]
fn a_failed_recovery_after_a_harmless_error_only_warns_and_for_a_while() {
    let (host, switch) = switched();
    let agent = host.agent("faults: {warn_for: 1h}");
    log_error(&host, &host.gpu(0).pci, "Non-Fatal");
    log_recovery(&host, &switch.downstream[0], "failed");
    caught_up(&host, &agent);
    agent.await_verdict("degraded").assert("degraded", &["PcieErrors"]);
    agent.change_setting("faults", "{warn_for: 1ms}");
    agent.await_verdict("healthy");
}

#[test]
fn errors_of_other_devices_are_not_ours() {
    let (host, switch) = switched();
    host.bind(&host.gpu(2).pci, "vfio-pci").enumerate_bound_gpus();
    let agent = host.agent("");
    // A disk on the same switch, and a card that a virtual machine has.
    for (source, bridge) in [("0000:20:00.0", "0000:12:07.0"), ("0000:1d:00.0", "0000:00:1d.0")] {
        log_error(&host, source, "Fatal");
        log_recovery(&host, bridge, "failed");
    }
    let forged = format!("pcieport {}: DPC: containment event, status:0x1f01", switch.root_port);
    host.kernel_records(11, [forged]);
    caught_up(&host, &agent);
    stays(Duration::from_secs(1), "no finding", || agent.health().findings().is_empty());
}

#[test]
fn an_old_fatal_error_counts_if_recovery_failed_or_a_device_is_lost() {
    let (host, switch) = switched();
    log_error(&host, &host.gpu(0).pci, "Fatal");
    host.doctor().assert("degraded", &["PcieErrors"]).says(&["before the agent"]);
    host.gpu(0).fault(Fault::Fail(15));
    host.doctor().assert("unhealthy", &["PcieFatalError"]).says(&["lost contact"]);
    host.gpu(0).heal();
    log_recovery(&host, &switch.downstream[0], "failed");
    host.doctor().assert("unhealthy", &["PcieFatalError"]).says(&["could not recover"]);
    // It was removed from the bus, and a rescan has found it.
    host.kernel_log("pci 0000:1b:00.0: [10de:2330] type 00 class 0x030200");
    host.scenario().expect("healthy", &[]);
}

#[test]
fn amd_and_gaudi_links_are_watched_too() {
    for (host, card) in
        [(Host::mi300x(1), "0000:05:00.0"), (Host::gaudi2(1, "1.21.0"), "0000:33:00.0")]
    {
        log_error(&host, card, "Fatal");
        log_recovery(&host, "0000:00:11.0", "failed");
        host.scenario().expect("unhealthy", &["PcieFatalError"]).says(&[card]);
    }
}
