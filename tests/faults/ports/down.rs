//! A port that is down or flaps, and how that ends.

use testbed::{Cluster, json};

use super::*;

/// From <https://github.com/leptonai/gpud/pull/482>.
#[test]
fn a_port_that_polls_for_a_link_takes_the_node_out_until_it_is_back() {
    let (host, node) = (Host::h100(2), Cluster::shared().node());
    let port = host.add_adapter("mlx5_10", "0000:80:00.0");
    host.put_on_one_switch(0x40, &[&port.pci, &host.gpu(1).pci]);
    let agent = host.accelwatch().on(&node).config(QUICK).start();

    port.pull();
    eventually("the cordon", || node.is_cordoned());
    let report = agent.health();
    let finding = report.assert("unhealthy", &["PortDown"]).finding("PortDown");
    assert_eq!(finding["device"], port.pci);
    report.says(&["port 1 of mlx5_10 (0000:80:00.0) is down", "Polling"]);
    assert_mentions(&finding["fix"], &["cable", "port 1 of mlx5_10", &host.gpu(1).pci]);
    assert!(!finding["fix"].to_string().contains(&host.gpu(0).pci));
    assert_advises_no_reboot(finding);

    port.plug();
    eventually("the release", || !node.is_cordoned());
}

#[test]
fn with_no_past_a_port_that_still_has_its_lid_warns() {
    let host = Host::h100(8);
    host.add_adapter("mlx5_10", "0000:80:00.0").pull();
    host.scenario().expect("degraded", &["PortDown"]).says(&["mlx5_10", "LID", "cable"]);
}

#[test]
fn a_short_drop_is_no_fault() {
    let host = Host::h100(1);
    let ports = host.add_ports(1);
    let agent = host.agent("faults: {sustain: 1h}");
    ports[0].pull();
    await_state(&agent, &ports[0], "down").assert("healthy", &[]);
    ports[0].plug();
    assert!(await_state(&agent, &ports[0], "active").findings().is_empty());
}

#[test]
fn no_restart_reboot_rename_or_failed_read_releases_a_node_whose_port_is_down() {
    let (host, node) = (Host::h100(1), Cluster::shared().node());
    let ports = host.add_ports(2);
    let mut agent = host.accelwatch().on(&node).config(QUICK).start();
    ports[1].pull();
    eventually("the cordon", || node.is_cordoned());
    await_stored(&host, "PortDown");
    restart(&mut agent).assert("unhealthy", &["PortDown"]);

    agent.terminate();
    ports[1].remove();
    let renamed = host.add_adapter("ibp129s0", &ports[1].pci);
    renamed.uncable();
    reboot_stopped(&host, &mut agent).assert("unhealthy", &["PortDown"]).says(&["ibp129s0"]);

    renamed.set("state", "");
    agent.await_finding("PortUnreadable");
    stays(PAST_A_RELEASE, "the cordon", || node.is_cordoned());
    assert_eq!(agent.health().codes_of("critical"), ["PortDown"]);

    renamed.plug();
    eventually("the release", || !node.is_cordoned());
    assert!(agent.health().findings().is_empty());
}

#[test]
fn a_bus_that_is_numbered_anew_loses_no_port_and_hides_none() {
    let host = Host::h100(1);
    let ports = host.add_ports(2);
    let mut agent = start(&host, &format!("{QUICK}\ndriver_grace: 1s"));
    agent.terminate();
    ports.iter().for_each(RdmaPort::remove);
    host.add_adapter("mlx5_0", "0000:90:00.0");
    let moved = host.add_adapter("mlx5_1", "0000:91:00.0");
    moved.uncable();
    reboot_stopped(&host, &mut agent);
    let report = agent.await_verdict("unhealthy");
    assert_eq!(report.assert("unhealthy", &["PortDown"]).finding("PortDown")["device"], moved.pci);
    moved.plug();
    agent.await_verdict("healthy");
}

#[test]
fn a_port_gets_its_time_to_come_up_after_a_boot_and_no_more() {
    let host = Host::h100(1);
    let ports = host.add_ports(1);
    let mut agent = start(&host, QUICK);
    agent.terminate();
    ports[0].uncable();
    reboot_stopped(&host, &mut agent).assert("unknown", &["PortDown"]);
    assert_stays(&agent, "unknown");
    drop(agent);

    host.set_uptime(Duration::from_mins(11));
    host.agent(QUICK).await_verdict("unhealthy").assert("unhealthy", &["PortDown"]);
}

#[test]
fn clear_accepts_a_port_without_its_cable_until_it_is_used_again() {
    let host = Host::h100(8);
    let ports = host.add_ports(8);
    let mut agent = host.agent(QUICK);
    ports[3].pull();
    agent.await_verdict("unhealthy");
    clear(&host);
    agent.await_verdict("healthy");
    assert!(reboot(&host, &mut agent).findings().is_empty());

    await_state(&agent, ports[3].plug(), "active");
    ports[3].pull();
    agent.await_verdict("unhealthy").assert("unhealthy", &["PortDown"]);
}

#[test]
fn a_clear_does_not_cover_a_port_that_went_down_afterwards() {
    let host = Host::h100(1);
    let ports = host.add_ports(1);
    let mut agent = start(&host, QUICK);
    agent.terminate();
    clear(&host);
    ports[0].pull();
    agent.restart();
    agent.await_verdict("unhealthy").assert("unhealthy", &["PortDown"]);
}

#[test]
fn the_clear_annotation_covers_only_a_port_that_the_node_has_named() {
    let (host, node) = (Host::h100(1), Cluster::shared().node());
    let ports = host.add_ports(1);
    let agent = host.accelwatch().on(&node).config("faults: {sustain: 1h}").start();
    let annotate = |value: &str| {
        node.patch(json!({"metadata": {"annotations": {"accelwatch.io/clear": value}}}));
        eventually("the annotation to go", || node.annotation("accelwatch.io/clear").is_none());
    };
    await_state(&agent, ports[0].pull(), "down");
    annotate("before the finding");
    agent.change_setting("faults", "{sustain: 0s}");
    eventually("the cordon", || node.is_cordoned());
    annotate("after it");
    eventually("the release", || !node.is_cordoned());
}

#[test]
fn a_port_that_keeps_flapping_is_out_until_it_has_held() {
    let host = Host::h100(1);
    let ports = host.add_ports(1);
    // The kernel's counter is full, so only the state shows the drops.
    ports[0].set("counters/link_downed", 255);
    let mut agent = host.agent("faults: {sustain: 1h}");
    for _ in 0..3 {
        agent.health().assert("healthy", &[]);
        await_state(&agent, ports[0].pull(), "down");
        await_state(&agent, ports[0].plug(), "active");
    }
    let report = agent.health();
    report.assert("unhealthy", &["PortFlapping"]).says(&["port 1 of mlx5_0", "3 times", "cable"]);
    assert_advises_no_reboot(report.finding("PortFlapping"));
    reboot(&host, &mut agent).assert("unhealthy", &["PortFlapping"]);

    agent.change_setting("faults", "{sustain: 0s}");
    agent.await_verdict("healthy");
}

#[test]
fn drops_between_two_looks_show_in_the_counters_and_count_once() {
    let host = Host::h100(1);
    let ports = host.add_ports(3);
    ports[1].make_ethernet("rail1");
    host.put_on_one_switch(0x40, &[&ports[1].pci, &host.gpu(0).pci]);
    let agent = host.agent("faults: {sustain: 1h}");
    for drops in 1..=2 {
        await_state(&agent, ports[2].set("counters/link_downed", drops).pull(), "down");
        await_state(&agent, ports[2].plug(), "active");
    }
    ports[0].set("counters/link_downed", 3);
    for changes in [4, 6, 8] {
        await_carrier_changes(&agent, &ports[1], "rail1", changes);
    }
    let report = agent.await_report("both", |report| report.codes_of("critical").len() >= 2);
    let devices: Vec<_> =
        report.findings().iter().map(|it| it["device"].as_str().unwrap()).collect();
    assert_eq!(devices, [&ports[0].pci, &ports[1].pci]);

    clear(&host);
    agent.await_verdict("healthy");
}

#[track_caller]
fn await_carrier_changes(agent: &Agent, port: &RdmaPort, interface: &str, count: u64) -> Report {
    port.set_on_adapter(&format!("device/net/{interface}/carrier_changes"), &count.to_string());
    agent.await_report("the count", |it| listed(it, port)["counters"]["carrier_changes"] == count)
}

#[test]
fn tuning_a_roce_interface_is_no_flapping() {
    let host = Host::h100(1);
    let ports = host.add_ports(1);
    let rail = ports[0].make_ethernet("rail0");
    let agent = host.agent(QUICK);
    await_carrier_changes(&agent, rail, "rail0", 2);
    // New rings, channels and MTU each take the carrier away and bring it back.
    await_carrier_changes(&agent, rail, "rail0", 8).assert("healthy", &[]);
    assert_stays(&agent, "healthy");
}

#[test]
fn a_link_that_keeps_failing_before_it_is_active_flaps_if_it_once_worked() {
    let host = Host::h100(1);
    let ports = host.add_ports(2);
    ports[1].uncable();
    let agent = host.agent("faults: {sustain: 1h}");
    for port in [&ports[1], &ports[0]] {
        for _ in 0..3 {
            await_state(&agent, port.set("state", "2: INIT"), "init").assert("healthy", &[]);
            await_state(&agent, port.pull(), "down");
        }
    }
    let report = agent.await_verdict("unhealthy");
    report.assert("unhealthy", &["PortFlapping"]).says(&["port 1 of mlx5_0", "3 times", "cable"]);
}

#[test]
fn a_link_with_no_subnet_manager_warns_and_releases_nothing() {
    let host = Host::h100(1);
    let ports = host.add_ports(1);
    let agent = host.agent(QUICK);
    ports[0].set("state", "2: INIT");
    let report = agent.await_verdict("degraded");
    report.assert("degraded", &["SubnetManagerMissing"]).says(&["mlx5_0", "sminfo"]);

    ports[0].pull();
    agent.await_verdict("unhealthy");
    await_state(&agent, ports[0].set("state", "2: INIT"), "init");
    assert_stays(&agent, "unhealthy");
    ports[0].plug();
    agent.await_verdict("healthy");
}

#[test]
fn require_ports_states_a_number_and_a_label_overrides_it() {
    let (host, node) = (Host::h100(1), Cluster::shared().node());
    let ports = host.add_ports(3);
    ports[2].uncable();
    let agent = host.accelwatch().on(&node).config(QUICK).config("require: {ports: 3}").start();
    let report = agent.await_verdict("unhealthy");
    report
        .assert("unhealthy", &["TooFewPorts"])
        .says(&["3 active RDMA ports, but has 2", "mlx5_2"]);

    node.patch(json!({"metadata": {"labels": {"require.accelwatch.io/ports": "2"}}}));
    agent.await_verdict("healthy");
    ports[0].pull();
    agent.await_verdict("unhealthy").assert("unhealthy", &["PortDown"]);
}

#[test]
fn require_ports_also_holds_where_no_adapter_is_listed() {
    Host::h100(1).scenario().config("require: {ports: 8}").expect("unhealthy", &["TooFewPorts"]);
    let refused = Host::empty().accelwatch().config("require: {ports: many}").run(&["doctor"]);
    assert_mentions(refused.stderr, &["ports", "not a whole number"]);
}
