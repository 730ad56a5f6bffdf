//! Gaudi's ports and RDMA devices.

use testbed::{HLML, Host, assert_mentions, eventually};

const QUICK: &str = "faults: {sustain: 250ms}";

#[test]
fn external_ports_that_go_down_are_the_networks_fault_however_often() {
    let host = Host::gaudi2(2, "1.21.0");
    let (mut agent, card) = (host.agent(QUICK), host.gaudi(1));
    for _ in 0..5 {
        card.set_all([("link.8", 0), ("link.22", 0)]);
        // A sample that is under way may see only the later link down.
        let report = agent.await_report("both links", |it| {
            it.verdict() == "unhealthy" && it["findings"].to_string().contains("8, 22")
        });
        let finding = report.assert("unhealthy", &["ExternalLinkDown"]).finding("ExternalLinkDown");
        assert_mentions(finding, &[&card.pci, "8, 22", "cable", "switch"]);
        let text = finding.to_string().to_lowercase();
        assert!(!text.contains("reset") && !text.contains("reboot"), "{finding}");
        card.set_all([("link.8", 1), ("link.22", 1)]);
        agent.await_verdict("healthy");
    }
    eventually("the recovery to be stored", || {
        let state = std::fs::read_to_string(host.state_dir().join("faults.json"));
        state.is_ok_and(|it| !it.contains("open_findings"))
    });
    // With no agent, no sample sees the external link down and the inner one still up.
    agent.terminate();
    card.set_all([("link.8", 0), ("link.3", 0)]);
    agent.restart();
    agent.await_verdict("unhealthy").assert("unhealthy", &["LinkDown"]);
}

#[test]
fn a_lost_external_port_is_not_blamed_on_the_card_through_require_links() {
    let host = Host::gaudi2(2, "1.21.0");
    let agent = host.agent(&format!(
        "{QUICK}\nseverity: {{ExternalLinkDown: warning}}\nrequire: {{links: 24}}"
    ));
    agent.await_verdict("healthy");
    host.gaudi(1).set("link.8", 0);
    agent.await_verdict("degraded").assert("degraded", &["ExternalLinkDown"]);
}

fn without_rdma(release: &str) -> Host {
    let host = Host::gaudi2(8, release);
    host.remove("sys/class/infiniband").remove("sys/module/habanalabs_ib");
    host
}

#[test]
fn cards_without_their_rdma_devices_can_run_no_job() {
    let report = without_rdma("1.15.1").scenario().expect("unhealthy", &["RdmaDeviceMissing"]);
    report.says(&["8 Gaudi cards", "hlib_6", "modprobe -a ib_uverbs habanalabs_ib"]);

    let host = Host::gaudi2(2, "1.21.0");
    let agent = host.agent("driver_grace: 1s");
    host.remove("sys/class/infiniband/hbl_1");
    agent.await_verdict("unhealthy").says(&[&host.gaudi(1).pci, "habanalabs_ib is loaded", "udev"]);
    host.mkdir("sys/class/infiniband/hlib_1");
    agent.await_verdict("healthy");
}

#[test]
fn only_cards_with_ports_under_a_release_that_uses_them_need_rdma_devices() {
    without_rdma("1.8.0").scenario().expect("healthy", &[]);

    let no_ports = without_rdma("1.21.0");
    for index in 0..8 {
        no_ports.gaudi(index).set_all([("ports", 0), ("external_ports", 0)]);
    }
    no_ports.scenario().expect("healthy", &[]);

    let cannot_tell = without_rdma("1.21.0");
    cannot_tell.remove(HLML);
    cannot_tell.scenario().expect("degraded", &["RdmaDeviceMissing"]);
}
